"""A conformal p-value for how odd a row is, whatever the model makes of it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skunc._data.tables.schema import Schema
from skunc._maths.clusters import cluster, offsets_from
from skunc._maths.robust import SEVERAL
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL
from skunc._models.encoder import NO_RAMPS, TableEncoder
from skunc._saved.parts import Saved

from .extent import Extent

_LEAST_VARIANCE = 0.003  # In any direction, so that rounding is not blown up.
_CELL_WEIGHT = 6  # A new level is as odd as a row ten times as far out as most.


class Familiarity(NamedTuple):
    """How well rows resemble the training rows, as two arrays of shape (n_rows,)."""

    p_value: np.ndarray
    """The share of training rows that are at least as odd."""
    column: np.ndarray
    """The name, or else the position, of the column that is most to blame."""

    def to_frame(self, index: ArrayLike | None = None) -> pd.DataFrame:
        """Return both as columns, with ``index`` as the row labels."""
        return pd.DataFrame(self._asdict(), index=index)


@dataclass(frozen=True)
class Oddness(Saved, saved_as="oddness"):
    """Scores rows against summaries of some training rows, and ranks them among others.

    A score adds how far a row is from the nearest of the ``centres``, each the mean of
    several rows, to how far each cell is from its column's values. For the first, each
    of the main ``axes`` of the inputs shrinks by its gain, so that all vary alike.
    """

    encoder: TableEncoder
    extent: Extent
    cell_weight: float
    axes: np.ndarray
    gains: np.ndarray
    centres: np.ndarray
    usual_square: float = 1.0
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(cls, schema: Schema, cells: np.ndarray, others: np.ndarray) -> Self:
        """Summarise some shuffled rows, and score the ``others``."""
        encoder = TableEncoder(schema)
        encoder.fit(encoder.arrange(cells), 0, COLUMNS_FOR_A_MODEL)
        inputs = _encode(encoder, cells)
        _, sizes, axes = np.linalg.svd(inputs - inputs.mean(0), full_matrices=False)
        # With few rows, a direction in which they happen to agree means little.
        crowding = min(1, inputs.shape[1] / len(inputs)) ** 2
        floor = _LEAST_VARIANCE + crowding * inputs.var(axis=0).mean()
        n_axes = len(inputs) // SEVERAL  # All of them would span single rows.
        gains = np.sqrt(floor / (sizes[:n_axes] ** 2 / len(inputs) + floor))
        extent = Extent.fit(cells, schema.is_category)
        model = cls(encoder, extent, _CELL_WEIGHT, axes[:n_axes].copy(), gains, inputs)
        model = replace(model, centres=cluster(model._whiten(inputs)))
        squares = np.sum(model._offsets(others) ** 2, axis=1)
        model = replace(model, usual_square=np.quantile(squares, 0.9) or floor)
        scores = model._cell_scores(others).sum(axis=1) + model._joint_scores(squares)
        return replace(model, scores=np.sort(scores))

    def judge(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's p-value, and the position of the column to blame."""
        own, offsets = self._cell_scores(cells), self._offsets(cells)
        joint = self._joint_scores(squares := np.sum(offsets**2, axis=1))
        # The slack keeps ties, which rounding would otherwise break either way.
        n_below = self.scores.searchsorted(own.sum(axis=1) + joint - 1e-9)
        # How much of the distance would go if one input were free to move.
        leverages = 1 + (self.gains**2 - 1) @ self.axes**2
        pulls = self._whiten(offsets) ** 2 / leverages
        pulls *= (joint / squares.clip(1e-300))[:, None]
        blame = np.zeros(own.shape)
        np.maximum.at(blame.T, self.encoder.plain_sources, pulls.T[:-1])
        return 1 - n_below / (len(self.scores) + 1), (blame + own).argmax(axis=1)

    def _cell_scores(self, cells: np.ndarray) -> np.ndarray:
        depths = self.extent.depths(values := self.extent.standardise(cells))
        edges = np.nan_to_num(np.abs(values) - depths)  # A step counts less far out.
        return self.cell_weight * np.arcsinh(depths / np.hypot(1, edges)) ** 2

    def _joint_scores(self, squares: np.ndarray) -> np.ndarray:
        return np.log1p(squares / self.usual_square)

    def _offsets(self, cells: np.ndarray) -> np.ndarray:
        points = self._whiten(_encode(self.encoder, cells))
        return offsets_from(self.centres, points)

    def _whiten(self, inputs: np.ndarray) -> np.ndarray:
        return inputs + (inputs @ self.axes.T * (self.gains - 1)) @ self.axes


def _encode(encoder: TableEncoder, cells: np.ndarray) -> np.ndarray:
    """Heavy tails are bent in."""
    return np.arcsinh(encoder.expand(encoder.arrange(cells), NO_RAMPS, np.float64))
