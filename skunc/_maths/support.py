"""The values that a target can take."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._saved.parts import Saved

from .robust import SEVERAL

LEAST_SHARE_ON_A_BOUND = 0.02
_LARGEST_WHOLE = 2.0**50  # Beyond it, floats cannot hold the halves in between.


@dataclass(frozen=True)
class Strays(Saved, saved_as="strays"):
    """Outcomes beyond the bounds, as ``(side, target)`` arrays with the low side first.

    ``excess`` adds up how far they went, each to the nearest power of two, which hides
    the value. They are set against the rows that sat ``on`` the bound.
    """

    counts: np.ndarray
    excess: np.ndarray
    on: np.ndarray

    @classmethod
    def none(cls, n_targets: int, n_rows: int) -> Self:
        zeros = np.zeros((2, n_targets))
        return cls(zeros, zeros, zeros + LEAST_SHARE_ON_A_BOUND * n_rows)

    def __getitem__(self, target: int | slice) -> Self:
        parts = self.counts, self.excess, self.on
        return type(self)(*(part[:, target] for part in parts))

    def including(self, depths: np.ndarray) -> Self:
        """Count ``(side, row, target)`` depths, which are positive beyond a bound."""
        is_stray = depths > 0
        rounded = is_stray * 2 ** np.log2(np.where(is_stray, depths, 1)).round()
        return type(self)(
            self.counts + is_stray.sum(axis=1),
            self.excess + rounded.sum(axis=1),
            self.on + np.sum(depths == 0, axis=1),
        )

    @property
    def shares(self) -> np.ndarray:
        """The part of a bound's probability that lies beyond it."""
        return self.counts / np.maximum(self.counts + self.on, 1)

    @property
    def reaches(self) -> np.ndarray:
        return self.excess / np.maximum(self.counts, 1)


@dataclass(frozen=True)
class Support(Saved, saved_as="support"):
    """Each target's bounds, and its step: 1 for whole numbers, and otherwise 0.

    A target is a continuous *latent* value, rounded to the step and then clipped. What
    lies beyond a bound thus becomes a point mass on it. A few ``strays`` do not undo a
    bound, nor do a few fractions undo the step.
    """

    low: np.ndarray
    high: np.ndarray
    step: np.ndarray
    strays: Strays | None = None
    n_fractions: np.ndarray | int = 0

    @classmethod
    def unbounded(cls, n_targets: int) -> Self:
        return cls(*np.repeat([[-np.inf], [np.inf], [0.0]], n_targets, axis=1))

    @classmethod
    def read(cls, targets: np.ndarray, stated: tuple | None = None) -> Self:
        """Read ``(row, target)`` values. ``stated`` bounds replace those found."""
        n_fractions = np.sum((targets % 1 != 0) | (abs(targets) > _LARGEST_WHOLE), 0)
        few = LEAST_SHARE_ON_A_BOUND * np.count_nonzero(targets, axis=0)
        is_whole = n_fractions <= np.minimum(few, SEVERAL - 1)
        if stated is None:
            low, high = np.transpose([_guess_bounds(column) for column in targets.T])
        else:
            low, high = (np.full(is_whole.shape, end, float) for end in stated)
            is_whole &= (np.isfinite(low) | np.isfinite(high)) & (n_fractions == 0)
        ends = np.where(is_whole, [np.ceil(low), np.floor(high)], [low, high])
        strays = Strays.none(len(low), len(targets))
        return cls(ends[0], ends[1], is_whole.astype(float), strays).including(targets)

    def __getitem__(self, target: int | slice) -> Self:
        strays = self.strays and self.strays[target]
        return type(self)(
            self.low[target], self.high[target], self.step[target], strays
        )

    def including(self, targets: np.ndarray) -> Self:
        """Count ``(row, target)`` values, and give up what too many contradict."""
        strays = self.strays or Strays.none(len(self.low), 0)
        strays = strays.including(np.array([self.low - targets, targets - self.high]))
        n_fractions = self.n_fractions + np.sum(targets % 1 != 0, axis=0)
        step = self.step * (n_fractions < SEVERAL)
        counted = type(self)(self.low, self.high, step, strays, n_fractions)
        return counted.opened(SEVERAL * strays.counts > strays.on)

    def opened(self, is_open: np.ndarray) -> Self:
        """Give up the marked ``(side, target)`` bounds."""
        low, high = np.where(is_open, [[-np.inf], [np.inf]], [self.low, self.high])
        if (strays := self.strays) is not None:
            counts, excess = strays.counts * ~is_open, strays.excess * ~is_open
            strays = replace(strays, counts=counts, excess=excess)
        return replace(self, low=low, high=high, strays=strays)

    @property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold the strays too."""
        if self.strays is None:
            return self.low, self.high
        below, above = 2 * self.strays.excess
        return self.low - below, self.high + above

    def rounded(self, latent: np.ndarray) -> np.ndarray:
        return np.where(self.step, np.ceil(latent - 0.5) + 0.0, latent)

    def observed(self, latent: np.ndarray) -> np.ndarray:
        return np.clip(self.rounded(latent), self.low, self.high)

    def cell(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the latent values that round to ``y``."""
        below = np.where(self.step, np.ceil(y) - 0.5, y)
        return below, np.where(self.step, np.floor(y) + 0.5, y)

    def latent_range(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latent values that part ``Y < y``, ``Y == y`` and ``Y > y``."""
        below, above = self.cell(y)
        below = np.where(y <= self.low, -np.inf, np.where(y > self.high, np.inf, below))
        above = np.where(y < self.low, -np.inf, np.where(y >= self.high, np.inf, above))
        return below, above


def _guess_bounds(y: np.ndarray) -> tuple[float, float]:
    """A heap at either end is a bound. Without one, so is zero if few are negative."""
    values, counts = np.unique(y, return_counts=True)
    low = _first_heap(values, counts)
    if np.isinf(low) and SEVERAL * np.sum(y < 0) <= LEAST_SHARE_ON_A_BOUND * len(y):
        low = 0.0
    high = -_first_heap(-values[::-1], counts[::-1])
    # A heap with strays on both sides ends only the side that has fewer.
    if high <= low and len(values) > 1:
        is_floor = np.sum(y < low) <= np.sum(y > high)
        return (low, np.inf) if is_floor else (-np.inf, high)
    return low, high


def _first_heap(values: np.ndarray, counts: np.ndarray) -> float:
    """Find the lowest value that many rows have, and far fewer than expected pass.

    Counts that fall off towards it, as in a tail, are expected to fall faster still.
    """
    many = max(SEVERAL, LEAST_SHARE_ON_A_BOUND * counts.sum())
    n_below, inner = counts.cumsum() - counts, np.append(counts[1:], 1)
    expected = counts * np.minimum(counts / inner, 1) ** 2
    is_heap = (counts >= many) & (n_below < many)
    is_heap &= expected >= SEVERAL * np.maximum(n_below, 1)
    return values[is_heap.argmax()] if is_heap.any() else -np.inf
