"""Small networks that learn, beside the members, how errors vary from row to row."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skunc._data.bags import BagPlan
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import thin
from skunc._data.tables.schema import Schema
from skunc._models.encoder import ALL_RAMPS, TableEncoder
from skunc._models.engine.stack import Stack
from skunc._models.networks.objectives import Objective
from skunc._models.networks.selection import train_with_recipe
from skunc._models.networks.training import MOST_VALIDATION_ROWS, Recipe, Run, Task
from skunc._parallel.chunks import map_chunks
from skunc._parallel.workers import Workers
from skunc._saved.parts import Saved

from .evidence import Evidence

_N_FOLDS = 3
_N_UNITS, _BATCH_SIZE = 16, 128
_LEAST_ROWS = 30
# Standardised, a rare value would be a lever that a few rows set for all its like.
_NUMBER_LIMIT, _FLAG_LIMIT = 3, 1
_MOST_COLUMNS = 1000
_SPARSE_COLUMNS = 100
_RAMP_BUDGET, _FLAG_BUDGET = 1, 200
# The lasso's pull follows sqrt(log(columns) / rows), the largest slope that chance
# gives. The offset leaves some pull on a lone column, and the cap some signal.
_COLUMN_OFFSET, _MOST_SPARSITY = 0.3, 0.5


class Effort(NamedTuple):
    """How to train. ``lasso`` multiplies the pull that chance alone would call for."""

    n_steps: int
    learning_rate: float
    lasso: float
    most_rows: int = MOST_VALIDATION_ROWS


class SideModel(Saved, saved_as="side model"):
    """A few tiny networks on the engine, each of which leaves one fold out.

    They read ``X`` where it is a table, and if asked a summary of the members' outputs,
    such as their mean. For text or images, the summary is all there is.
    """

    def __init__(self, reads_summary: bool) -> None:
        self._reads_summary, self._activation = reads_summary, "relu"

    @staticmethod
    def can_learn_from(evidence: Evidence) -> bool:
        groups = evidence.groups
        has_folds = groups is None or len(np.unique(groups)) >= _N_FOLDS
        return has_folds and len(evidence.weights) >= _LEAST_ROWS

    def fit_predict(
        self,
        evidence: Evidence,
        summary: np.ndarray,
        targets: np.ndarray,
        objective: Objective,
        effort: Effort,
    ) -> np.ndarray:
        """Learn the pooled rows' targets, and return their outputs, cross-fitted."""
        batch, rows, groups = evidence.data.batch, evidence.pool.rows, evidence.groups
        sample = thin(len(rows), effort.most_rows)
        table = batch[rows[sample]]
        schema = self._choose_columns(table)
        self._reads_summary |= not schema.names
        self._encoder = TableEncoder(schema, summary.shape[1] * self._reads_summary)
        cells = self._cells(table, summary[sample])
        self._encoder.fit(cells, _RAMP_BUDGET, _FLAG_BUDGET)
        self._cell_range = np.fmin.reduce(cells), np.fmax.reduce(cells)
        inputs = self._encoder.expand(cells, ALL_RAMPS, np.float32)
        is_end = (inputs == inputs.min(axis=0)) | (inputs == inputs.max(axis=0))
        limits = np.where(is_end.all(axis=0), _FLAG_LIMIT, _NUMBER_LIMIT)
        self._input_limit = limits.astype(np.float32)
        task = Task(
            inputs=inputs.clip(-self._input_limit, self._input_limit),
            n_plain=self._encoder.n_plain,
            targets=targets[sample].astype(np.float32),
            weights=evidence.weights[sample].astype(np.float32),
            objective=objective,
            hidden=(_N_UNITS,),
            activation=self._activation,
            learning_rate=effort.learning_rate,
            batch_size=min(_BATCH_SIZE, len(sample)),
            steps_per_epoch=effort.n_steps,
            n_epochs=1,
        )
        if groups is not None:
            groups = np.unique(groups[sample], return_inverse=True)[1]
        folds = BagPlan.of(len(sample), groups, 1 - 1 / _N_FOLDS, False, evidence.seed)
        runs = [Run(folds.seed + n, folds.draw(n, groups)) for n in range(_N_FOLDS)]
        chance = np.sqrt(np.log(max(task.n_plain, 1) + _COLUMN_OFFSET) / len(sample))
        sparsity = min(effort.lasso * float(chance), _MOST_SPARSITY)
        trained = train_with_recipe(
            task, Recipe("side", True, sparsity), runs, Workers()
        )
        self._networks = [network.layers for network in trained]
        outputs = np.zeros((len(rows), objective.n_outputs))
        for network in trained:
            outputs[sample[network.history.validation_rows]] = network.outputs
        self._output_range = outputs[sample].min(axis=0), outputs[sample].max(axis=0)
        if len(rest := np.delete(np.arange(len(rows)), sample)):
            (outputs[rest],) = map_chunks(
                lambda part: [self.predict(batch[rows[part]], summary[part])],
                rest,
            )
        return outputs

    def predict(self, batch: Batch, summary: np.ndarray) -> np.ndarray:
        # Nothing is known of the errors beyond the data, so they stay as at the edge.
        cells = self._cells(batch, summary).clip(*self._cell_range)
        inputs = self._encoder.expand(cells, ALL_RAMPS, np.float64)
        np.clip(inputs, -self._input_limit, self._input_limit, out=inputs)
        outputs = Stack(self._networks, self._activation, np.float64).predict(inputs)
        return outputs.mean(axis=0).T.clip(*self._output_range)

    def _choose_columns(self, batch: Batch) -> Schema:
        self._fullest = None
        if batch.is_table:
            is_narrow = len(batch.schema.names) <= _MOST_COLUMNS
            return batch.schema if is_narrow else Schema([], [])
        if not sparse.issparse(batch.X):
            return Schema([], [])
        filled = np.bincount(batch.X.indices, minlength=batch.X.shape[1])
        self._fullest = np.argsort(-filled, kind="stable")[:_SPARSE_COLUMNS]
        return Schema.fit(batch.X[:, self._fullest])

    def _cells(self, batch: Batch, summary: np.ndarray) -> np.ndarray:
        if self._fullest is not None:
            batch = Batch(sparse.csr_array(batch.X)[:, self._fullest])
        schema = self._encoder.schema
        table = [batch.cells(schema)] if schema.names else []
        return self._encoder.arrange(
            np.hstack(table + [summary] * int(self._reads_summary))
        )
