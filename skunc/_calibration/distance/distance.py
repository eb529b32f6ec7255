"""The distance from the training rows, in the columns that matter to a prediction.

Each standardised column is weighed by the root of its share of the prediction's
variance, so a distance of 1 would move a linear prediction by its standard deviation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skunc._maths.effects import slots_of
from skunc._maths.robust import winsorise
from skunc._saved.parts import Saved

from .extent import Extent
from .importance import column_shares, level_effects

_TREE_ROWS, _COVER_ROWS = 1000, 4000
# Beyond the knee, a column's distance grows as its logarithm. The knee falls away for
# shares that chance could give. Both shares are relative to the largest.
_KNEE, _CHANCE_SHARE, _LEAST_SHARE = 10, 0.015, 0.003
_COVER_COLUMNS, _MOST_CENTRES, _ROWS_PER_CENTRE = 8, 128, 6
_SLACK = 1.3  # New rows may lie a little outside the radius that holds the old.
_MOST_VALUE = 5  # In standard deviations. Outliers would use up the centres.
_TREND_COLUMNS = 50
# For each squared distance, in units of the predictions' variance: the most error, and
# that of a straight line. A line can hide a bend only within so many times its noise.
_MOST_ERROR, _LINE_ERROR, _HIDDEN_BEND = 1.2, 0.25, 4
_BEND_ERROR = 6  # Where a line describes the predictions badly, it earns no trust.
_STEEPER = 2  # The trend may be steeper at the edge than it is on average.
_LEAST_REACH = 0.4


@dataclass(frozen=True)
class Distance(Saved, saved_as="distance"):
    """It has two parts: in single columns, and in combinations of the first few.

    ``columns`` are those that matter. ``effects`` turns their categories into numbers,
    and within ``box`` every training row is within ``radius`` of one of the
    ``centres``. ``trend`` is a linear fit of the predictions, with its intercept last.
    ``error_rates`` are the least and the most variance for each squared distance.
    """

    columns: np.ndarray
    shares: np.ndarray
    extent: Extent
    effects: dict[int, np.ndarray]
    box: np.ndarray
    centres: np.ndarray
    radius: float
    trend: np.ndarray
    error_rates: tuple[float, float]

    @classmethod
    def fit(
        cls,
        cells: np.ndarray,
        is_category: np.ndarray,
        extent: Extent,
        predictions: np.ndarray,
        noise: float,
        seed: int,
    ) -> Self:
        """Learn from shuffled rows, of which the first have out-of-bag predictions.

        ``noise`` is the mean squared error of those.
        """
        middle = np.median(predictions, axis=0)
        tamed = np.sign(predictions - middle) * winsorise(np.abs(predictions - middle))
        centred, known = tamed - tamed.mean(axis=0), cells[: len(predictions)]
        inputs = np.arcsinh(np.nan_to_num(extent.standardise(known[:_TREE_ROWS])))
        effects = {}
        for column in np.flatnonzero(is_category).tolist():
            slots = slots_of(known[:, column])
            effect, crossed = level_effects(slots, centred, slots.max() + 2)
            effects[column] = effect / (effect[slots].std() or 1)
            inputs[:, column] = crossed[:_TREE_ROWS] / (crossed.std() or 1)
        shares = column_shares(inputs, centred[:_TREE_ROWS], seed)
        shares *= np.ptp(inputs, axis=0) > 0
        columns = np.flatnonzero(shares >= _LEAST_SHARE * shares.max())
        effects = {
            place: effects[c]
            for place, c in enumerate(columns.tolist())
            if c in effects
        }
        shares, extent = shares[columns], extent[columns]
        cells = cells[:_COVER_ROWS, columns]
        points = _points(cells, extent.standardise(cells), effects)
        box = np.clip([points.min(0), points.max(0)], -_MOST_VALUE, _MOST_VALUE)
        centres, radius = _cover(_weighed(points.clip(*box), shares))
        mean = (middle + tamed)[: len(points), 0]
        trend, bends = _trend(points[: len(mean)], mean, shares)
        signal = float(np.mean(centred**2))
        least = _BEND_ERROR * bends + _LINE_ERROR * min(signal, _HIDDEN_BEND * noise)
        rates = least, _MOST_ERROR * signal
        return cls(columns, shares, extent, effects, box, centres, radius, trend, rates)

    def variance(self, cells: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the squared error to add, given a regressor's predictions.

        A base that goes flat beyond the data, as trees do, misses the trend as well.
        """
        beyond, holes, points = self._measure(cells)
        squares = beyond + holes / min(self._reach, 1) ** 2
        missed = mean - points @ self.trend[:-1] - self.trend[-1]
        least, most = self.error_rates
        return np.minimum(least * squares + _STEEPER * missed**2, most * squares)

    def doubt(self, cells: np.ndarray) -> np.ndarray:
        """Return the chance that a classifier's training says nothing about a row."""
        beyond, holes, _ = self._measure(cells)
        return 1 - 1 / (1 + ((beyond + holes) / self._reach**2) ** 2)

    @property
    def _reach(self) -> float:
        """The room between training rows. Where they are dense, less is far."""
        return max(2 * self.radius, _LEAST_REACH)

    def _measure(self, cells: np.ndarray) -> list[np.ndarray]:
        """Return both squared distances, and the rows as numbers."""
        values = self.extent.standardise(cells)
        depths, points = (
            self.extent.depths(values),
            _points(cells, values, self.effects),
        )
        rows = np.flatnonzero(depths.any(axis=1))
        bent = self._knees * np.arcsinh(depths[rows] / self._knees)
        weighed = _weighed(points.clip(*self.box), self.shares)
        products = (-2 * self.centres) @ weighed.T
        products += np.sum(self.centres**2, axis=1)[:, None]
        nearest = products.min(axis=0) + np.einsum("ij,ij->i", weighed, weighed)
        holes = (np.sqrt(nearest.clip(0)) - _SLACK * self.radius).clip(0) ** 2
        return [np.bincount(rows, bent**2 @ self.shares, len(cells)), holes, points]

    @cached_property
    def _knees(self) -> np.ndarray:
        chance = _CHANCE_SHARE * self.shares.max() / np.maximum(self.shares, 1e-30)
        return _KNEE / (1 + chance**3)


def _points(
    cells: np.ndarray, values: np.ndarray, effects: dict[int, np.ndarray]
) -> np.ndarray:
    points = np.where(np.isnan(values), 0, values)
    for column, effect in effects.items():
        points[:, column] = effect.take(slots_of(cells[:, column]), mode="clip")
    return points


def _weighed(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    first = np.argsort(-shares, kind="stable")[:_COVER_COLUMNS]
    return points[:, first] * np.sqrt(shares[first])


def _cover(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Pick the farthest row again and again. All then lie within the radius of one."""
    chosen, lengths = [0], np.sum(points**2, axis=1)
    nearest = np.full(len(points), np.inf)
    for _ in range(np.clip(len(points) // _ROWS_PER_CENTRE, 1, _MOST_CENTRES)):
        squares = lengths + points @ (-2 * points[chosen[-1]]) + lengths[chosen[-1]]
        chosen.append(int(np.minimum(nearest, squares, out=nearest).argmax()))
    return points[chosen[:-1]], float(np.sqrt(max(nearest.max(), 0)))


def _trend(
    points: np.ndarray, mean: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit a line to the predictions. Also return the variance that it leaves."""
    first, trend = np.argsort(-shares)[:_TREND_COLUMNS], np.zeros(len(shares) + 1)
    # One sentinel among the rows would flatten its column's slope.
    inputs = points[:, first].clip(-_KNEE, _KNEE)
    inputs -= (middle := inputs.mean(axis=0))
    trend[first] = np.linalg.solve(
        inputs.T @ inputs + 1e-4 * np.eye(len(first)), mean @ inputs
    )
    trend[-1] = mean.mean() - middle @ trend[first]
    return trend, float(np.var(mean - inputs @ trend[first]))
