"""What distance costs a row: variance for a regressor, and doubt for a classifier."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._maths.robust import winsorise
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL
from skunc._saved.parts import Saved

from .distance import KNEE, Distance, KnownRows

_MOST_ERROR = 2  # For each squared distance, in variances of the predictions.
# A base that follows the trend keeps this share, or less if no noise could hide a bend.
_LINE_SHARE = 0.25
_STEEPER = 1.25  # The trend may be steeper at the edge than it is on average.


@dataclass(frozen=True)
class FarDoubt(Saved, saved_as="far doubt"):
    """The chance that a classifier's training says nothing about a row."""

    distance: Distance

    @classmethod
    def fit_all(cls, rows: KnownRows, targets: np.ndarray) -> list[Self]:
        return [cls(Distance.fit(rows)[0])]

    def predict(self, cells: np.ndarray, mean: np.ndarray) -> np.ndarray:
        beyond, holes, _ = self.distance.measure(cells)
        return 1 - 1 / (1 + ((beyond + holes) / self.distance.spacing**2) ** 2)


@dataclass(frozen=True)
class FarVariance(Saved, saved_as="far variance"):
    """The squared error to add for one target: between two ``rates`` of the distance.

    A base that goes flat beyond the data, as trees do, also misses the ``trend``: a
    line through its predictions, with the intercept last.
    """

    distance: Distance
    trend: np.ndarray
    rates: tuple[float, float]
    steeper: float

    @classmethod
    def fit_all(cls, rows: KnownRows, targets: np.ndarray) -> list[Self]:
        scale = rows.extent.scale.copy()
        scale[list(rows.schema.many_levels)] = np.inf  # Rarity covers their new levels.
        rows = rows._replace(extent=replace(rows.extent, scale=scale))
        noises = winsorise((targets - rows.predictions) ** 2).mean(axis=0)
        return [
            cls._fit(rows._replace(predictions=own[:, None]), noise)
            for own, noise in zip(rows.predictions.T, noises, strict=True)
        ]

    @classmethod
    def _fit(cls, rows: KnownRows, noise: float) -> Self:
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
        signal = centred.var()
        least = min(_LINE_SHARE * signal, noise)
        rates = _MOST_ERROR * least, _MOST_ERROR * signal
        return cls(distance, trend, rates, _STEEPER)

    def predict(self, cells: np.ndarray, mean: np.ndarray) -> np.ndarray:
        beyond, holes, points = self.distance.measure(cells)
        squares = beyond + holes / min(self.distance.spacing, 1) ** 2
        missed = mean - points @ self.trend[:-1] - self.trend[-1]
        least, most = self.rates
        return np.minimum(least * squares + self.steeper * missed**2, most * squares)
