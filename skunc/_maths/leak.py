"""Probability beyond a bound that was only guessed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from skunc._saved.parts import Saved

from .support import Support

_MOST_SHARE = 0.5  # The bound may be real after all.


class Heading(NamedTuple):
    """Where unfamiliar rows are heading, or NaN, and the variance that they add."""

    values: np.ndarray
    variances: np.ndarray


class _Side(NamedTuple):
    """Beyond the ``edge`` lies an exponential tail, whose mean is ``reach``."""

    sign: int
    edge: np.ndarray
    log_mass: np.ndarray
    reach: np.ndarray

    def log_tail(self, latent: np.ndarray) -> np.ndarray:
        """Return the log probability beyond values that lie past the edge."""
        depth = np.maximum(self.sign * (latent - self.edge), 0)
        return self.log_mass - depth / self.reach


@dataclass(frozen=True)
class Leak(Saved, saved_as="leak"):
    """A share of the point mass on each bound, moved into a tail beyond it.

    It works on raw scores, so values and scores keep one rising map between them.
    """

    support: Support
    log_masses: list[np.ndarray]
    reaches: list[np.ndarray]

    @classmethod
    def of(
        cls,
        support: Support,
        loc: np.ndarray,
        scale: np.ndarray,
        shape: Callable[[np.ndarray], np.ndarray],
        heading: Heading | None = None,
    ) -> Self | None:
        """Strays take their share. A row that heads past a bound takes up to half."""
        shares, reaches = np.zeros((2, 2, *loc.shape))
        for n, (sign, bound) in enumerate([(-1, support.low), (1, support.high)]):
            if (strays := support.strays) is not None:
                shares[n], reaches[n] = strays.shares[n], strays.reaches[n]
            if heading is not None:
                depth = sign * (heading.values - bound)
                novelty = np.minimum(heading.variances / scale**2, _MOST_SHARE)
                is_past = (depth > 0) & (novelty > shares[n])
                shares[n] = np.where(is_past, novelty, shares[n])
                reaches[n] = np.where(is_past, np.hypot(depth, scale), reaches[n])
        if not shares.any():
            return None
        half, is_open = support.step / 2, shares > 0
        inner = [support.low + half - loc, support.high - half - loc]
        lower, upper = shape(np.where(is_open, inner, 0) / scale)
        with np.errstate(divide="ignore"):
            log_masses = np.log(shares) + log_ndtr([lower, -upper])
        return cls(support, list(log_masses), list(np.where(is_open, reaches, 1)))

    def scores(self, y: np.ndarray, clipped: list[np.ndarray]) -> list[np.ndarray]:
        """Replace the infinite scores of ``P(Y < y)`` and ``P(Y <= y)``."""
        scores = list(clipped)
        for side in self._sides():
            for n, end in enumerate(self.support.cell(y)):
                leaked = -side.sign * ndtri_exp(side.log_tail(end))
                scores[n] = np.where(
                    clipped[n] == side.sign * np.inf, leaked, scores[n]
                )
        return scores

    def values(self, scores: np.ndarray, clipped: np.ndarray) -> np.ndarray:
        """Move the values of the outermost scores off the bounds."""
        for sign, edge, log_mass, reach in self._sides():
            with np.errstate(invalid="ignore"):
                depth = reach * (log_mass - log_ndtr(-sign * scores))
            leaked = self.support.rounded(edge + sign * depth)
            clipped = np.where(depth > 0, leaked, clipped)
        return clipped

    def log_slopes(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return how fast the scores rise with values beyond the bounds."""
        below, above = (s.log_tail(y) - np.log(s.reach) for s in self._sides())
        log_density = np.where(y < self.support.low, below, above)
        return log_density + scores**2 / 2 + np.log(2 * np.pi) / 2

    def _sides(self) -> Iterator[_Side]:
        bounds, half = (self.support.low, self.support.high), self.support.step / 2
        for n, sign in enumerate((-1, 1)):
            edge = np.nan_to_num(bounds[n] + sign * half, posinf=0, neginf=0)
            yield _Side(sign, edge, self.log_masses[n], self.reaches[n])
