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
from .polyline import Polyline
from .sampling import VALUES_PER_BLOCK, blocks
from .support import Support

_GRID = np.linspace(-7, 7, 281)  # Moments are sums over these normal scores.
_ROUNDING = 1e-14  # Of a value. The maps round a thousand times as much.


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

    def __repr__(self) -> str:
        return f"<skunc.Distribution of shape {self._loc.shape}>"

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of ``y`` or less."""
        return ndtr(self._scores(y)[1])

    def sf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of more than ``y``."""
        return ndtr(-self._scores(y)[1])

    def ppf(self, level: ArrayLike) -> np.ndarray:
        """Return the least value whose ``cdf`` reaches the level."""
        return self._value(ndtri(level))

    def isf(self, level: ArrayLike) -> np.ndarray:
        """Return ``ppf(1 - level)``, without its rounding in the far tail."""
        return self._value(-ndtri(level))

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
        ends = self._shape.inverse(ends) * self._scale
        # A hair of slack, or rounding could drop every value that ties with an end.
        ends += sides * _ROUNDING * (np.abs(self._loc) + 1000 * np.abs(ends))
        lower, upper = self._support.observed(self._loc + ends)
        return lower, upper

    def support(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and the highest possible value."""
        zeros = np.zeros(self._loc.shape)
        return zeros + self._support.low, zeros + self._support.high

    def pmf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of exactly ``y``."""
        return np.exp(log_normal_mass(*self._scores(y)))

    def pdf(self, y: ArrayLike) -> np.ndarray:
        """Return ``pmf`` at a point mass, and the density elsewhere."""
        return np.exp(self.logpdf(y))

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """Return the logarithm of ``pdf``."""
        y, support = np.asarray(y, float), self._support
        raw, slope = self._shape.with_slope((y - self._loc) / self._scale)
        score, gain = self._recalibration.with_slope(raw)
        density = np.log(slope * gain / self._scale / np.sqrt(2 * np.pi)) - score**2 / 2
        is_mass = (support.step > 0) | (y <= support.low) | (y >= support.high)
        return np.where(is_mass, log_normal_mass(*self._scores(y)), density)

    def rvs(
        self, size: int | tuple | None = None, random_state: Seed = None
    ) -> np.ndarray:
        """Draw values, independently for each row. ``size`` ends in the rows' shape."""
        random: Any = random_state
        if not isinstance(random, np.random.Generator):
            random = check_random_state(random)
        shape = self._loc.shape if size is None else size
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

    def _scores(self, y: ArrayLike) -> list[np.ndarray]:
        """Return the normal scores of ``P(Y < y)`` and of ``P(Y <= y)``."""
        latent = self._support.latent_range(np.asarray(y, float))
        z = ((end - self._loc) / self._scale for end in latent)
        return [*map(self._recalibration, map(self._shape, z))]

    def _value(self, score: np.ndarray) -> np.ndarray:
        z = self._shape.inverse(self._recalibration.inverse(score))
        return self._support.observed(self._loc + self._scale * z)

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
