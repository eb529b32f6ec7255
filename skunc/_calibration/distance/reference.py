"""What a fitted model remembers of its training rows, to tell how new rows differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from skunc._data.tables.batch import Batch
from skunc._data.tables.view import View
from skunc._maths.effects import slots_of
from skunc._saved.parts import Saved

from .distance import Distance
from .extent import Extent
from .oddness import Oddness

_KEPT_ROWS, _KEPT_CELLS = (300, 2000), 200_000
_TURNS = np.sqrt([2, 3, 5, 7])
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
        is_regression: bool,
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
        if is_regression:  # There, a new level of many is a term of the variance.
            extent.scale[list(view.schema.many_levels)] = np.inf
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

    def variance(self, batch: Batch, mean: np.ndarray) -> np.ndarray:
        """Return the ``(row, target)`` epistemic variance of far and of later rows."""
        cells, drift = self._read(batch)
        pairs = zip(self.distances, cells, mean.T, strict=True)
        return np.transpose([far.variance(*row) for far, *row in pairs]) + drift

    def drift_variance(self, batch: Batch) -> np.ndarray:
        return self._read(batch)[1]

    def doubts(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return a classifier's share of guesses: for distance alone, and for all."""
        (cells,), drift = self._read(batch)
        far = self.distances[0].doubt(cells)
        return far, 1 - (1 - far) * np.exp(-drift[:, 0])

    def judge(self, batch: Batch) -> list[np.ndarray]:
        """Return each row's p-value, and the position of the column to blame."""
        return self._oddness.judge(self.view.read(batch))

    def points(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return rows as numbers, and each number's share in the prediction."""
        cells, is_category = self.view.read(batch), self.view.schema.is_category
        shares = np.zeros(len(is_category))
        for distance in self.distances:
            shares[distance.columns] += distance.shares / len(self.distances)
        numbers = pd.DataFrame(cells[:, ~is_category])
        # Each level gets a direction of its own, in a few dimensions.
        turns = slots_of(cells[:, is_category])[..., None] * _TURNS
        blocks = (
            numbers.fillna(numbers.median()).fillna(0),
            np.sin(turns).reshape(len(cells), -1),
        )
        spread = np.repeat(shares[is_category] / len(_TURNS), len(_TURNS))
        return np.hstack(blocks), np.concatenate([shares[~is_category], spread])

    def times(self, batch: Batch) -> np.ndarray | None:
        return (
            None if self.drift is None else self.view.read(batch)[:, self.drift.column]
        )

    def _read(self, batch: Batch) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each distance's cells, and the drift."""
        cells, drift = self.view.read(batch), self.drift
        each = [cells[:, distance.columns] for distance in self.distances]
        if drift is None:
            return each, np.zeros((len(cells), 1))
        return each, drift.at(cells[:, drift.column])

    @cached_property
    def _oddness(self) -> Oddness:
        return Oddness(self.neighbours, self.others, self.view.schema.is_category)


def _is_lone_level(codes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mark the levels that one unit has to itself: to the other units they are new."""
    slots = np.where(codes >= 0, codes + 1, 0).astype(int)
    any_unit = np.zeros(slots.max() + 1, int)
    any_unit[slots] = units
    return (np.bincount(slots, any_unit[slots] != units)[slots] == 0) & (slots > 0)
