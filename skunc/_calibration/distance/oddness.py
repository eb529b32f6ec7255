"""A conformal p-value for how odd a row is, whatever the model makes of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .extent import Extent

_N_NEIGHBOURS = 3
_MOST_FLAGS = 12  # For each category's commonest levels.
_LEAST_VARIANCE = 0.003  # In any direction, so that rounding is not blown up.
_CELL_WEIGHT = 4  # A new level is as odd as a row fifty times as far out as most.


class Familiarity(NamedTuple):
    """How well rows resemble the training rows, as two arrays of shape (n_rows,)."""

    p_value: np.ndarray
    """The share of training rows that are at least as odd."""
    column: np.ndarray
    """The name, or else the position, of the column that is most to blame."""

    def to_frame(self, index: ArrayLike | None = None) -> pd.DataFrame:
        """Return both as columns, with ``index`` as the row labels."""
        return pd.DataFrame(self._asdict(), index=index)


class Oddness:
    """Scores rows against some training rows, and ranks them among the others.

    A score adds a row's whitened distance from its neighbours to the distance of each
    cell from its column's values. Heavy tails are bent in first.
    """

    def __init__(
        self, reference: np.ndarray, others: np.ndarray, is_category: np.ndarray
    ) -> None:
        self._is_category, self._raw = is_category, Extent.fit(reference, is_category)
        self._extent = Extent.fit(bent := self._bend(reference), is_category)
        categories, every = np.flatnonzero(is_category), np.arange(len(is_category))
        self._flagged = categories.repeat(_MOST_FLAGS)
        self._flag_codes = np.tile(np.arange(_MOST_FLAGS), len(categories))
        self._varies = np.ptp(inputs := self._inputs(bent), axis=0) > 0
        self._owners = np.concatenate([every, every, self._flagged])[self._varies]
        self._mean = inputs[:, self._varies].mean(axis=0)
        inputs = inputs[:, self._varies] - self._mean
        _, sizes, self._axes = np.linalg.svd(inputs, full_matrices=False)
        variances = sizes**2 / len(inputs)
        # With few rows, a direction in which they happen to agree means little.
        crowding = min(1, inputs.shape[1] / len(inputs)) ** 2
        floor = _LEAST_VARIANCE + crowding * variances.sum() / max(inputs.shape[1], 1)
        self._gains = np.sqrt(floor / (variances + floor)) - 1
        self._leverages = 1 + ((1 + self._gains) ** 2 - 1) @ self._axes**2
        self._reference = self._whiten(inputs)
        cells, distances, _ = self._measure(others)
        self._usual = np.quantile(distances, 0.9) or floor
        self._scores = np.sort(cells.sum(axis=1) + np.log1p(distances / self._usual))

    def judge(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return each row's p-value, and the position of the column to blame."""
        cells, distances, offsets = self._measure(rows)
        joint = np.log1p(distances / self._usual)
        # The slack keeps ties, which rounding would otherwise break either way.
        n_below = self._scores.searchsorted(cells.sum(axis=1) + joint - 1e-9)
        # How much of the distance would go if one input were free to move.
        pulls = self._whiten(offsets) ** 2 / self._leverages
        pulls *= (joint / np.sum(offsets**2, axis=1).clip(1e-300))[:, None]
        blame = np.zeros(cells.shape)
        np.maximum.at(blame.T, self._owners, pulls.T)
        return [1 - n_below / (len(self._scores) + 1), (blame + cells).argmax(axis=1)]

    def _measure(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the cells' scores, and the rows' distances and offsets from others."""
        bent = self._bend(rows)
        cells = _CELL_WEIGHT * self._extent.depths(self._extent.standardise(bent)) ** 2
        points = self._whiten(self._inputs(bent)[:, self._varies] - self._mean)
        squares = points @ (-2 * self._reference.T) + np.sum(self._reference**2, axis=1)
        count = min(_N_NEIGHBOURS, len(self._reference))
        nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
        offsets = points[:, None] - self._reference[nearest]
        return cells, np.sum(offsets**2, axis=2).mean(axis=1), offsets.mean(axis=1)

    def _bend(self, rows: np.ndarray) -> np.ndarray:
        return np.where(
            self._is_category, rows, np.arcsinh(self._raw.standardise(rows))
        )

    def _inputs(self, bent: np.ndarray) -> np.ndarray:
        gaps, flags = np.isnan(bent), bent[:, self._flagged] == self._flag_codes
        return np.hstack([np.where(gaps | self._is_category, 0, bent), gaps, flags])

    def _whiten(self, inputs: np.ndarray) -> np.ndarray:
        return inputs + (inputs @ self._axes.T * self._gains) @ self._axes
