"""What a fitted model remembers of its training rows, to tell how new rows differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._saving import Saved
from .._types import Table
from .distance import Distance
from .extent import Extent
from .oddness import Oddness
from .view import View

_KEPT_ROWS, _KEPT_CELLS = (300, 2000), 200_000
_NEIGHBOUR_SHARE = 0.4  # The other rows set the p-values, and so the least of them.


@dataclass(frozen=True)
class Drift(Saved, saved_as="drift"):
    """How much worse the base did over a ``span`` of time that it had not seen.

    ``sizes`` holds a variance for each target, or for a classifier the rate at which
    its knowledge fades: minus the logarithm of the share that is left.
    """

    column: int
    last: float
    span: float
    sizes: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """It grows as a random walk does, and errs high: one period is one draw."""
        ahead = times[:, None] - self.last
        return np.where(ahead > 0, 1 + ahead / self.span, 0) * self.sizes


@dataclass(frozen=True)
class Reference(Saved, saved_as="reference"):
    """A distance for each target or for all classes, and two samples of the rows."""

    view: View
    distances: list[Distance]
    neighbours: np.ndarray
    others: np.ndarray
    drift: Drift | None = None

    @classmethod
    def fit(
        cls,
        view: View,
        cells: np.ndarray,
        units: np.ndarray,
        predictions: list[tuple[np.ndarray, float]],
        seed: int,
    ) -> Self:
        """Learn from shuffled rows, of which the first have out-of-bag predictions.

        There is a block of those, with its mean squared error, for each distance. Rows
        of one unit are related, and stay on one side of the split.
        """
        is_category, cells = view.schema.is_category, cells.copy()
        units = np.unique(units, return_inverse=True)[1]
        for column in np.flatnonzero(is_category):
            cells[_is_lone_level(cells[:, column], units), column] = -1
        extent = Extent.fit(cells, is_category)
        distances = [
            Distance.fit(cells, is_category, extent, *each, seed)
            for each in predictions
        ]
        random, n_units = np.random.default_rng(seed), units.max() + 1
        rows = random.permutation(len(cells))
        rows = rows[: np.clip(_KEPT_CELLS // cells.shape[1], *_KEPT_ROWS)]
        is_near = random.permutation(n_units)[units[rows]] < _NEIGHBOUR_SHARE * n_units
        if is_near.all() or not is_near.any():
            is_near = np.arange(len(rows)) % 2 == 0
        return cls(view, distances, cells[rows[is_near]], cells[rows[~is_near]])

    def variance(self, X: Table, mean: np.ndarray) -> np.ndarray:
        """Return the ``(row, target)`` epistemic variance of far and of later rows."""
        cells, drift = self._read(X)
        pairs = zip(self.distances, cells, mean.T, strict=True)
        return np.transpose([far.variance(*row) for far, *row in pairs]) + drift

    def doubts(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return a classifier's share of guesses: for distance alone, and for all."""
        (cells,), drift = self._read(X)
        far = self.distances[0].doubt(cells)
        return far, 1 - (1 - far) * np.exp(-drift[:, 0])

    def judge(self, X: Table) -> list[np.ndarray]:
        """Return each row's p-value, and the position of the column to blame."""
        return self._oddness.judge(self.view.read(X))

    def times(self, X: Table) -> np.ndarray | None:
        if self.drift is None:
            return None
        return self.view.read(X, np.array([self.drift.column]))[:, 0]

    def _read(self, X: Table) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each distance's cells and the drift, from one pass over the table."""
        needed = self._needed
        cells, drift = self.view.read(X, needed), self.drift
        each = [cells[:, needed.searchsorted(far.columns)] for far in self.distances]
        if drift is None:
            return each, np.zeros((len(cells), 1))
        return each, drift.at(cells[:, needed.searchsorted(drift.column)])

    @cached_property
    def _needed(self) -> np.ndarray:
        time = [] if self.drift is None else [[self.drift.column]]
        return np.unique(np.concatenate([*(d.columns for d in self.distances), *time]))

    @cached_property
    def _oddness(self) -> Oddness:
        return Oddness(self.neighbours, self.others, self.view.schema.is_category)


def _is_lone_level(codes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mark the levels that one unit has to itself: to the other units they are new."""
    slots = np.where(codes >= 0, codes + 1, 0).astype(int)
    any_unit = np.zeros(slots.max() + 1, int)
    any_unit[slots] = units
    return (np.bincount(slots, any_unit[slots] != units)[slots] == 0) & (slots > 0)
