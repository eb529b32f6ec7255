"""What distance costs a row: variance for a regressor, and doubt for a classifier."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skunc._maths.robust import winsorise
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL
from skunc._maths.support import LEAST_SHARE_ON_A_BOUND
from skunc._saved.parts import Saved

from .distance import KNEE, Distance, KnownRows

_MOST_ERROR = 1.5  # For each squared distance, in variances of the predictions.
# A base that follows the trend keeps this share, or less if no noise could hide a bend.
_LINE_SHARE = 1 / 3
_STEEPER = 1.25  # The trend may be steeper at the edge than it is on average.


@dataclass(frozen=True)
class FarDoubt(Saved, saved_as="far doubt"):
    """The chance that a classifier's training says nothing about a row."""

    distance: Distance

    @classmethod
    def fit_all(cls, rows: KnownRows, targets: np.ndarray) -> list[Self]:
        return [cls(Distance.fit(rows)[0])]

    @staticmethod
    def of_novelty(targets: np.ndarray) -> np.ndarray:
        """Return the doubt about a kind of day that training never had."""
        return np.array([1 / 2])

    def predict(self, cells: np.ndarray) -> np.ndarray:
        beyond, holes, _ = self.distance.measure(cells)
        return 1 - 1 / (1 + ((beyond + holes) / self.distance.spacing**2) ** 2)


class Farness(NamedTuple):
    """The squared error to add, and where the members or their trend are heading.

    ``heading`` is NaN unless it lies beyond all that they gave for training rows.
    """

    variance: np.ndarray
    heading: np.ndarray


@dataclass(frozen=True)
class FarVariance(Saved, saved_as="far variance"):
    """The squared error to add for one target: between two ``rates`` of the distance.

    A base that goes flat beyond the data, as trees do, also misses the ``trend``: a
    line through its predictions, with the intercept last. The predictions for
    training rows stayed within ``usual_range``. The line is believed outside
    ``line_range``, which is open on a side where the targets heap up or it passed them.
    """

    distance: Distance
    trend: np.ndarray
    rates: tuple[float, float]
    steeper: float
    usual_range: tuple[float, float]
    line_range: tuple[float, float]

    @classmethod
    def fit_all(cls, rows: KnownRows, targets: np.ndarray) -> list[Self]:
        scale = rows.extent.scale.copy()
        scale[list(rows.schema.many_levels)] = np.inf  # Rarity covers their new levels.
        rows = rows._replace(extent=replace(rows.extent, scale=scale))
        return [
            cls._fit(rows._replace(predictions=own[:, None]), y)
            for own, y in zip(rows.predictions.T, targets.T, strict=True)
        ]

    @staticmethod
    def of_novelty(targets: np.ndarray) -> np.ndarray:
        """A kind of day that training never had may be two deviations off, or more."""
        return 4 * winsorise((targets - np.median(targets, axis=0)) ** 2).mean(axis=0)

    @classmethod
    def _fit(cls, rows: KnownRows, y: np.ndarray) -> Self:
        (distance, points), centred = Distance.fit(rows), rows.centred[:, 0]
        first = np.argsort(-distance.shares)[:COLUMNS_FOR_A_MODEL]
        # One sentinel among the rows would flatten its column's slope.
        inputs = points[:, first].clip(-KNEE, KNEE)
        inputs -= (middle := inputs.mean(axis=0))
        gram = inputs.T @ inputs + 1e-4 * np.eye(len(first))
        slopes = np.linalg.solve(gram, centred @ inputs)
        trend = np.zeros(len(distance.shares) + 1)
        trend[first] = slopes
        trend[-1] = np.median(rows.predictions[:, 0] - centred) - middle @ slopes
        mean, line = rows.predictions[:, 0], points @ trend[:-1] + trend[-1]
        signal, noise = centred.var(), winsorise((y - mean) ** 2).mean()
        least = min(_LINE_SHARE * signal, noise)
        rates = _MOST_ERROR * least, _MOST_ERROR * signal
        usual = mean.min(), mean.max()
        is_past = np.minimum(line, y) <= y.min(), np.maximum(line, y) >= y.max()
        is_refuted = np.mean(is_past, axis=1) > LEAST_SHARE_ON_A_BOUND
        low, high = np.where(is_refuted, [-np.inf, np.inf], usual)
        return cls(distance, trend, rates, _STEEPER, usual, (low, high))

    def predict(self, cells: np.ndarray, mean: np.ndarray) -> Farness:
        beyond, holes, points = self.distance.measure(cells)
        squares = beyond + holes / min(self.distance.spacing, 1) ** 2
        line = points @ self.trend[:-1] + self.trend[-1]
        (least, most), missed = self.rates, self.steeper * (mean - line) ** 2
        heading = np.where(mean != mean.clip(*self.usual_range), mean, np.nan)
        heading = np.where(line != line.clip(*self.line_range), line, heading)
        return Farness(np.minimum(least * squares + missed, most * squares), heading)
