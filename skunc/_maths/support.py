"""The values that a target can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._saved.parts import Saved

from .robust import SEVERAL

_LEAST_SHARE_ON_A_BOUND = 0.02
_LARGEST_WHOLE = 2.0**50  # Beyond it, floats cannot hold the halves in between.


@dataclass(frozen=True)
class Support(Saved, saved_as="support"):
    """Each target's bounds, and its step: 1 for whole numbers, and otherwise 0.

    A target is a continuous *latent* value, rounded to the step and then clipped. What
    lies beyond a bound thus becomes a point mass on it.
    """

    low: np.ndarray
    high: np.ndarray
    step: np.ndarray

    @classmethod
    def unbounded(cls, n_targets: int) -> Self:
        return cls(*np.repeat([[-np.inf], [np.inf], [0.0]], n_targets, axis=1))

    @classmethod
    def read(cls, targets: np.ndarray, stated: tuple | None = None) -> Self:
        """Read ``(row, target)`` values. ``stated`` bounds replace those found."""
        least, most = targets.min(axis=0), targets.max(axis=0)
        many = max(SEVERAL, _LEAST_SHARE_ON_A_BOUND * len(targets))
        low = np.where(least >= 0, 0, -np.inf)
        low = np.where((targets == least).sum(axis=0) >= many, least, low)
        high = np.where((targets == most).sum(axis=0) >= many, most, np.inf)
        is_whole = ((targets % 1 == 0) & (abs(targets) < _LARGEST_WHOLE)).all(axis=0)
        if stated is not None:
            low, high = (np.full(low.shape, end, float) for end in stated)
            is_whole &= np.isfinite(low) | np.isfinite(high)
            low = np.where(is_whole, np.ceil(low), low)
            high = np.where(is_whole, np.floor(high), high)
        return cls(low, high, is_whole.astype(float))

    def __getitem__(self, target: int | slice) -> Self:
        return type(self)(self.low[target], self.high[target], self.step[target])

    def including(self, targets: np.ndarray) -> Self:
        """Give up whatever these ``(row, target)`` values contradict."""
        low = np.where(targets.min(axis=0) < self.low, -np.inf, self.low)
        high = np.where(targets.max(axis=0) > self.high, np.inf, self.high)
        return type(self)(low, high, self.step * (targets % 1 == 0).all(axis=0))

    def observed(self, latent: np.ndarray) -> np.ndarray:
        rounded = np.where(self.step, np.ceil(latent - 0.5) + 0.0, latent)
        return np.clip(rounded, self.low, self.high)

    def latent_range(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latent values that part ``Y < y``, ``Y == y`` and ``Y > y``."""
        below = np.where(self.step, np.ceil(y) - 0.5, y)
        above = np.where(self.step, np.floor(y) + 0.5, y)
        below = np.where(y <= self.low, -np.inf, np.where(y > self.high, np.inf, below))
        above = np.where(y < self.low, -np.inf, np.where(y >= self.high, np.inf, above))
        return below, above
