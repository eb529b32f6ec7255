"""The predictive distribution of a regressor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri
from sklearn.utils import check_random_state

from skunc._saved.parts import Saved
from skunc._types import Seed

from .conformal import residual_bounds
from .leak import Leak
from .polyline import Polyline
from .sampling import VALUES_PER_BLOCK, blocks
from .support import Support

_GRID = np.linspace(-7, 7, 281)  # Moments are sums over these normal scores.
_ROUNDING = 1e-14  # Of a value. The maps round a thousand times as much.
_SCORE_ROUNDING = 1e-10


def log_normal_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return ``log P(low < N < high)`` for a standard normal, far into either tail."""
    mirrored = low > -high
    upper = log_ndtr(np.where(mirrored, -low, high))
    lower = log_ndtr(np.where(mirrored, -high, low))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(high > low, upper + np.log(-np.expm1(lower - upper)), -np.inf)


@dataclass(frozen=True, repr=False, eq=False)
class Distribution(Saved, saved_as="distribution"):
    """The distribution of a new observation, for each row and target.

    It comes from ``predict_dist``, and has the methods of a frozen scipy distribution.
    Arguments broadcast against the shape of ``predict``, so ``ppf([[0.1], [0.9]])``
    gives two quantiles for every row. It may be continuous, on whole numbers, or have
    point masses on its bounds.

    Examples
    --------
    >>> import numpy as np
    >>> from skunc import EnsembleRegressor
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(1000, 1))
    >>> y = random.poisson(np.exp(X[:, 0]))
    >>> model = EnsembleRegressor(random_state=0).fit(X, y)
    >>> dist = model.predict_dist([[0.0], [1.0]])
    >>> dist.mean().round()
    array([1., 3.])
    >>> dist.pmf([[0], [1], [2]]).shape
    (3, 2)
    """

    # A latent value is standardised, mapped to a raw score by its row's shape, and then
    # to a standard normal score by the recalibration that all rows share.
    _loc: np.ndarray
    _scale: np.ndarray
    _shape: Polyline
    _recalibration: Polyline
    _support: Support
    _held_out_scores: np.ndarray | None = None
    _leak: Leak | None = None

    def __repr__(self) -> str:
        return f"<skunc.Distribution of shape {self._loc.shape}>"

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of ``y`` or less."""
        return ndtr(self._scores(y)[1])

    def sf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of more than ``y``."""
        return ndtr(-self._scores(y)[1])

    def logcdf(self, y: ArrayLike) -> np.ndarray:
        """Return the logarithm of ``cdf``."""
        return log_ndtr(self._scores(y)[1])

    def logsf(self, y: ArrayLike) -> np.ndarray:
        """Return the logarithm of ``sf``."""
        return log_ndtr(-self._scores(y)[1])

    def ppf(self, level: ArrayLike) -> np.ndarray:
        """Return the least value whose ``cdf`` reaches the level."""
        level = np.asarray(level, float)
        lowered = level * (1 - _ROUNDING * self._has_masses * (level < 1))
        return self._value(ndtri(lowered) - _SCORE_ROUNDING * self._has_masses)

    def isf(self, level: ArrayLike) -> np.ndarray:
        """Return ``ppf(1 - level)``, without its rounding in the far tail."""
        return self._value(-ndtri(level) - _SCORE_ROUNDING * self._has_masses)

    def median(self) -> np.ndarray:
        """Return ``ppf(0.5)``."""
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the central interval, ends included, as ``predict_interval`` does.

        After ``conformalize`` its ends are at the levels that the guarantee asks for.
        """
        confidence = np.asarray(confidence, float)
        if ((confidence < 0) | (confidence > 1)).any():
            raise ValueError(f"confidence must be between 0 and 1; got {confidence}.")
        # The two ends lie on a new first axis.
        sides = np.reshape([-1, 1], (2, *[1] * max(confidence.ndim, self._loc.ndim)))
        ends = self._recalibration.inverse(-sides * ndtri((1 - confidence) / 2))
        if self._held_out_scores is not None:
            each = confidence * np.ones(sides.shape[1:])
            exact = residual_bounds(self._held_out_scores, each)
            ends = np.where(np.isnan(exact), ends, exact)
        offsets = self._shape.inverse(ends) * self._scale
        # A hair of slack, or rounding could drop every value that ties with an end.
        offsets += sides * _ROUNDING * (np.abs(self._loc) + 1000 * np.abs(offsets))
        lower, upper = self._observed(ends + sides * _SCORE_ROUNDING, offsets)
        return lower, upper

    def support(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and the highest possible value."""
        return self.ppf(0), self.ppf(1)

    def pmf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of exactly ``y``."""
        return np.exp(self.logpmf(y))

    def logpmf(self, y: ArrayLike) -> np.ndarray:
        """Return the logarithm of ``pmf``."""
        return log_normal_mass(*self._scores(y))

    def pdf(self, y: ArrayLike) -> np.ndarray:
        """Return ``pmf`` at a point mass, and the density elsewhere."""
        return np.exp(self.logpdf(y))

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """Return the logarithm of ``pdf``."""
        y, support = np.asarray(y, float), self._support
        raw, slope = self._shape.with_slope((y - self._loc) / self._scale)
        log_slope = np.log(slope / self._scale)
        is_mass = (support.step > 0) | (y <= support.low) | (y >= support.high)
        if self._leak is not None:
            leaked = self._raw_scores(y)[0]
            is_leaked = ((y < support.low) | (y > support.high)) & np.isfinite(leaked)
            raw = np.where(is_leaked, leaked, raw)
            log_slope = np.where(is_leaked, self._leak.log_slopes(y, raw), log_slope)
            is_mass = is_mass & ~(is_leaked & (support.step == 0))
        score, gain = self._recalibration.with_slope(raw)
        density = log_slope + np.log(gain / np.sqrt(2 * np.pi)) - score**2 / 2
        return np.where(is_mass, self.logpmf(y), density)

    def rvs(
        self, size: int | tuple | None = None, random_state: Seed = None
    ) -> np.ndarray:
        """Draw values, independently for each row. ``size`` ends in the rows' shape."""
        random: Any = random_state
        if not isinstance(random, np.random.Generator):
            random = check_random_state(random)
        shape = self._loc.shape if size is None else tuple(np.atleast_1d(size).tolist())
        if np.broadcast_shapes(shape, self._loc.shape) != shape:
            raise ValueError(
                f"size must end in the rows' shape, {self._loc.shape}; got {size}."
            )
        return self._value(random.standard_normal(shape))

    def mean(self) -> np.ndarray:
        """Return the mean."""
        return self._moments()[0]

    def var(self) -> np.ndarray:
        """Return the variance."""
        return self._moments()[1]

    def std(self) -> np.ndarray:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    @property
    def _has_masses(self) -> np.ndarray:
        """Then rounding must not take ``ppf(cdf(k))`` past a point mass at k."""
        support = self._support
        return (support.step > 0) | np.isfinite(support.low) | np.isfinite(support.high)

    def _scores(self, y: ArrayLike) -> list[np.ndarray]:
        """Return the normal scores of ``P(Y < y)`` and of ``P(Y <= y)``."""
        return [*map(self._recalibration, self._raw_scores(np.asarray(y, float)))]

    def _raw_scores(self, y: np.ndarray) -> list[np.ndarray]:
        z = ((end - self._loc) / self._scale for end in self._support.latent_range(y))
        scores = [*map(self._shape, z)]
        return scores if self._leak is None else self._leak.scores(y, scores)

    def _value(self, score: np.ndarray) -> np.ndarray:
        raw = self._recalibration.inverse(score)
        return self._observed(raw, self._scale * self._shape.inverse(raw))

    def _observed(self, raw: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        values = self._support.observed(self._loc + offsets)
        return values if self._leak is None else self._leak.values(raw, values)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        centre, first, second = self.median(), 0.0, 0.0
        for values, masses in self._cells():
            first += np.sum(masses * (values - centre), axis=0)
            second += np.sum(masses * (values - centre) ** 2, axis=0)
        return centre + first, np.maximum(second - first**2, 0)

    def _cells(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of values that stand for the distribution, with their masses."""
        grid = _GRID.reshape(-1, *[1] * self._loc.ndim)
        for block in blocks(len(grid) - 1, min(self._loc.size, VALUES_PER_BLOCK // 8)):
            scores = grid[block.start : block.stop + 1]
            edges = self._value(scores)
            values = self._value((scores[1:] + scores[:-1]) / 2)
            masses = np.diff(ndtr(scores), axis=0)
            if (step := self._support.step).any():
                # Cells that end on whole numbers are exact where they hold only one.
                reached = np.where(scores == _GRID[0], 0, self.cdf(edges))
                middles = np.minimum((edges[:-1] + 1 + edges[1:]) / 2, edges[1:])
                middles = np.where(scores[:-1] == _GRID[0], edges[1:], middles)
                values = np.where(step, middles, values)
                masses = np.where(step, np.diff(reached, axis=0), masses)
            yield values, masses
