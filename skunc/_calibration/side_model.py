"""Small networks that learn, beside the members, how errors vary from row to row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skunc._data.bags import BagPlan
from skunc._data.tables.batch import Batch
from skunc._data.tables.schema import Schema
from skunc._data.tables.view import View
from skunc._data.targets import NumericTarget
from skunc._maths.pooling import Pool
from skunc._maths.robust import winsorise
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL, FEW_ROWS, ROWS_FOR_A_TAIL, thin
from skunc._models.date_use import choose_date_uses
from skunc._models.encoder import ALL_RAMPS, MOST_INPUTS, TableEncoder
from skunc._models.engine.losses import Loss, size_loss
from skunc._models.engine.stack import Layers, Stack
from skunc._models.networks.selection import train_with_recipe
from skunc._models.networks.training import NetworkTask, Recipe, Run
from skunc._models.objectives import Members, Validation
from skunc._parallel.chunks import map_chunks
from skunc._parallel.workers import Workers
from skunc._saved.parts import Saved

from .evidence import Evidence

_N_FOLDS = 3
_N_UNITS = 16
_LEARNING_RATE = 0.035
# Standardised, a rare value would be a lever that a few rows set for all its like.
_INPUT_LIMIT = 3


class Effort(NamedTuple):
    """How to train. ``lasso`` multiplies the pull that chance alone would call for."""

    n_steps: int
    lasso: float
    most_rows: int


_SIZE_EFFORT = Effort(n_steps=300, lasso=11, most_rows=ROWS_FOR_A_TAIL)


class SideObjective(NamedTuple):
    n_outputs: int
    loss: Callable[[np.ndarray, np.ndarray], Loss]

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        return Validation(self.loss(pool.mean(outputs).T[None], targets.T[None])[0][0])


@dataclass(frozen=True)
class SideInputs(Saved, saved_as="side inputs"):
    """Encodes the rows' columns, if there is a ``view``, and a summary of the members.

    Nothing is known of the errors beyond the data, so cells stay within ``cell_range``.
    """

    view: View | None
    encoder: TableEncoder
    cell_range: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(
        cls,
        batch: Batch,
        summary: np.ndarray,
        ramp_budget: int,
        reads_summary: bool = True,
        sizes: np.ndarray | None = None,
    ) -> Self:
        """Where there are no columns, the summary is always read.

        Dates are read as far as they foretell the ``sizes`` of errors. What moves a
        probability or a centre gives none, since later dates are new.
        """
        view = View.find(batch, most_sparse=COLUMNS_FOR_A_MODEL)
        if view is not None and len(view.names) > MOST_INPUTS:
            view = None
        if view is not None and sizes is None:
            view = view.without_dates()
        n_extra = summary.shape[1] if reads_summary or view is None else 0
        schema, cells = (
            view.schema if view else Schema([], []),
            _joined(view, batch, summary),
        )
        dates = {}
        if view is not None and sizes is not None:
            dates = choose_date_uses(schema, cells[:, : len(schema.names)], sizes)
        encoder = TableEncoder(schema, n_extra, dates=dates)
        cells = encoder.arrange(cells)
        encoder.fit(cells, ramp_budget, COLUMNS_FOR_A_MODEL)
        inputs = encoder.expand(cells, ALL_RAMPS, np.float32)
        is_end = (inputs == inputs.min(axis=0)) | (inputs == inputs.max(axis=0))
        limits = np.where(is_end.all(axis=0), 1, _INPUT_LIMIT).astype(np.float32)
        return cls(view, encoder, encoder.ranges(cells), limits)

    def encode(
        self, batch: Batch, summary: np.ndarray, dtype: type = float
    ) -> np.ndarray:
        cells = self.encoder.arrange(_joined(self.view, batch, summary))
        cells = cells.clip(*self.cell_range)
        inputs = self.encoder.expand(cells, ALL_RAMPS, dtype)
        return np.clip(inputs, -self.limits, self.limits, out=inputs)


def _joined(view: View | None, batch: Batch, summary: np.ndarray) -> np.ndarray:
    return summary if view is None else np.hstack([view.read(batch), summary])


@dataclass(frozen=True)
class SideModel(Saved, saved_as="side model"):
    """The mean of some dense ``networks``, within ``output_range``."""

    inputs: SideInputs
    networks: list[Layers]
    activation: str
    output_range: np.ndarray

    def predict(self, batch: Batch, summary: np.ndarray) -> np.ndarray:
        stack = Stack(self.networks, self.activation, np.float64)
        outputs = stack.predict(self.inputs.encode(batch, summary))
        return outputs.mean(axis=0).T.clip(*self.output_range)


def can_learn_from(evidence: Evidence) -> bool:
    groups = evidence.groups
    has_folds = groups is None or len(np.unique(groups)) >= _N_FOLDS
    return has_folds and len(evidence.weights) >= FEW_ROWS


def fit_side_model(
    evidence: Evidence,
    summary: np.ndarray,
    targets: np.ndarray,
    objective: SideObjective,
    effort: Effort,
    reads_summary: bool = True,
) -> tuple[SideModel, np.ndarray]:
    """Learn the pooled rows' targets. Also return their outputs, cross-fitted."""
    batch, groups = evidence.data.batch[evidence.pool.rows], evidence.groups
    sample = thin(len(batch), effort.most_rows)
    table, sizes = batch[sample], None
    if isinstance(evidence.data.target, NumericTarget):
        sizes = np.sqrt(np.abs(evidence.targets - evidence.pooled)[sample])
        sizes /= sizes.std(axis=0) + 1e-300
    inputs = SideInputs.fit(table, summary[sample], 1, reads_summary, sizes)
    task = NetworkTask(
        inputs=inputs.encode(table, summary[sample], np.float32),
        n_plain=inputs.encoder.n_plain,
        targets=targets[sample].astype(np.float32),
        weights=evidence.weights[sample].astype(np.float32),
        objective=objective,
        hidden=(_N_UNITS,),
        activation="relu",
        learning_rate=_LEARNING_RATE,
        batch_size=min(128, len(sample)),
        steps_per_epoch=effort.n_steps,
        n_epochs=1,
    )
    if groups is not None:
        groups = np.unique(groups[sample], return_inverse=True)[1]
    folds = BagPlan.of(len(sample), groups, 1 - 1 / _N_FOLDS, False, evidence.seed)
    runs = [Run(folds.seed + n, folds.draw(n, groups)) for n in range(_N_FOLDS)]
    # The largest slope that chance gives. The offset leaves some pull on a lone column.
    chance = np.sqrt(np.log(max(task.n_plain, 1) + 0.3) / len(sample))
    recipe = Recipe("side", ramps=True, sparsity=min(effort.lasso * float(chance), 0.5))
    trained = train_with_recipe(task, recipe, runs, Workers())

    outputs = np.zeros((len(batch), objective.n_outputs))
    for network in trained:
        outputs[sample[network.history.validation_rows]] = network.outputs
    ends = np.array([outputs[sample].min(axis=0), outputs[sample].max(axis=0)])
    model = SideModel(inputs, [network.layers for network in trained], "relu", ends)
    if len(rest := np.delete(np.arange(len(batch)), sample)):
        outputs[rest] = map_chunks(lambda r: model.predict(batch[r], summary[r]), rest)
    return model, outputs


def fit_sizes(
    evidence: Evidence, summary: np.ndarray, sizes: np.ndarray, reads_summary: bool
) -> tuple[SideModel, np.ndarray]:
    """Learn the logarithm of ``(row, target)`` sizes of errors over their mean."""
    sizes = winsorise(sizes)
    sizes /= np.where(mean := sizes.mean(axis=0), mean, 1)
    objective = SideObjective(sizes.shape[1], size_loss)
    return fit_side_model(
        evidence, summary, sizes, objective, _SIZE_EFFORT, reads_summary
    )
