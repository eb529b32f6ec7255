"""Learn how the size of out-of-bag errors varies from row to row."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from .._data.bags import BagPlan
from .._data.columns import Column, read_columns
from .._data.encoder import TableEncoder
from .._data.rows import count_rows, take_rows
from .._engine.chunks import map_chunks
from .._engine.stack import Stack
from .._engine.workers import Workers
from .._networks.objectives import Sizes
from .._networks.selection import train_with_recipe
from .._networks.training import MOST_VALIDATION_ROWS, Recipe, Run, Task
from .._saving import Saved
from .._types import Table
from .evidence import Evidence, thin

_N_FOLDS = 3
_LEAST_ROWS = 30
_MOST_COLUMNS = 1000
_SPARSE_COLUMNS = 100
# The lasso's pull follows sqrt(log(columns) / rows), the largest slope that chance
# gives. The offset leaves some pull on a lone column, and the cap some signal.
_SPARSITY_GAIN, _COLUMN_OFFSET, _MOST_SPARSITY = 11, 0.3, 0.5


class NoiseModel(Saved, saved_as="noise model"):
    """A few tiny networks on the engine, each of which leaves one fold out.

    They see ``X`` where it is a table, and a summary of the members' outputs,
    such as their mean, which is all there is for text or images. Beside a table they
    read it only if asked, since an erratic summary would pass its own noise on.
    """

    def __init__(self, reads_summary: bool) -> None:
        self._reads_summary, self._activation = reads_summary, "relu"

    @staticmethod
    def can_learn_from(evidence: Evidence) -> bool:
        groups = evidence.groups
        has_folds = groups is None or len(np.unique(groups)) >= _N_FOLDS
        return has_folds and len(evidence.weights) >= _LEAST_ROWS

    def fit_predict(
        self, evidence: Evidence, summary: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Learn ``(row, target)`` sizes, and return them cross-fitted, near mean 1."""
        X, rows = evidence.data.X, evidence.pool.rows
        sample = thin(len(rows), MOST_VALIDATION_ROWS)
        mean_size = sizes[sample].mean(axis=0)
        fitted = self._fit(
            take_rows(X, rows[sample]),
            summary[sample],
            sizes[sample] / np.where(mean_size, mean_size, 1),
            evidence.weights[sample],
            None if evidence.groups is None else evidence.groups[sample],
            evidence.seed,
        )
        result = np.empty(sizes.shape)
        result[sample] = fitted
        rest = np.delete(np.arange(len(rows)), sample)
        if len(rest):
            (result[rest],) = map_chunks(
                lambda part: [self.predict(take_rows(X, rows[part]), summary[part])],
                rest,
            )
        return result

    def predict(self, X: Table, summary: np.ndarray) -> np.ndarray:
        # Nothing is known of the noise beyond the data, so it stays as at the edge.
        cells = np.clip(
            self._encoder.read(self._columns(X, summary)), *self._cell_range
        )
        inputs = self._encoder.expand(cells, ramps=True, dtype=np.float64)
        logs = Stack(self._networks, self._activation, np.float64).predict(inputs)
        return np.exp(np.clip(logs.mean(axis=0).T, *self._log_range))

    def _fit(
        self,
        X: Table,
        summary: np.ndarray,
        sizes: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
        seed: int,
    ) -> np.ndarray:
        self._choose_columns(X)
        self._encoder = TableEncoder(ramp_budget=1, strict=False)
        cells = self._encoder.fit_read(self._columns(X, summary))
        self._cell_range = np.fmin.reduce(cells), np.fmax.reduce(cells)
        task = Task(
            inputs=self._encoder.expand(cells, ramps=True, dtype=np.float32),
            n_plain=self._encoder.n_plain,
            targets=sizes.astype(np.float32),
            weights=weights.astype(np.float32),
            objective=Sizes(),
            hidden=(16,),
            activation=self._activation,
            learning_rate=0.03,
            batch_size=min(128, len(sizes)),
            steps_per_epoch=250,
            n_epochs=1,
        )
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1]
        folds = BagPlan.of(len(sizes), groups, 1 - 1 / _N_FOLDS, False, seed)
        runs = [Run(seed + fold, folds.draw(fold, groups)) for fold in range(_N_FOLDS)]
        chance = np.sqrt(np.log(max(task.n_plain, 1) + _COLUMN_OFFSET) / len(sizes))
        recipe = Recipe(
            "noise", True, min(_SPARSITY_GAIN * float(chance), _MOST_SPARSITY)
        )
        trained = train_with_recipe(task, recipe, runs, Workers())
        self._networks = [network.layers for network in trained]
        logs = np.empty(sizes.shape)
        for network in trained:
            logs[network.history.validation_rows] = network.outputs
        self._log_range = logs.min(axis=0), logs.max(axis=0)
        return np.exp(logs)

    def _choose_columns(self, X: Table) -> None:
        self._fullest = None
        if sparse.issparse(X):
            filled = np.bincount(X.indices, minlength=X.shape[1])
            self._fullest = np.argsort(-filled, kind="stable")[:_SPARSE_COLUMNS]
        if isinstance(X, list | tuple):
            # Rows of unequal length stay one-dimensional.
            X = np.array(X, dtype=object)
        shape = getattr(X, "shape", ())
        if isinstance(X, Mapping) and all(np.ndim(v) == 1 for v in X.values()):
            shape = (count_rows(X), len(X))
        self._is_table = len(shape) > 1 and np.prod(shape[1:]) <= _MOST_COLUMNS

    def _columns(self, X: Table, summary: np.ndarray) -> list[Column]:
        table = []
        if self._fullest is not None:
            table = read_columns(sparse.csr_array(X)[:, self._fullest])
        elif self._is_table:
            table = read_columns(X)
        return (
            table + read_columns(summary) if self._reads_summary or not table else table
        )
