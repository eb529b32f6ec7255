"""Johnson's SU distribution, shifted and scaled to mean 0 and variance 1.

It is the law of ``sinh((N - skew) / lightness)`` for a standard normal ``N``.
Its two shape parameters cover skewed and heavy-tailed errors with a finite
variance, and it tends to the normal as ``lightness`` grows.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._types import Frozen


class Tail(NamedTuple):
    skew: float
    lightness: float

    def _moments(self) -> tuple[float, float]:
        """Mean and standard deviation before standardising."""
        excess = np.expm1(self.lightness**-2)
        ratio = self.skew / self.lightness
        mean = -np.sqrt(1 + excess) * np.sinh(ratio)
        return mean, np.sqrt(excess * ((1 + excess) * np.cosh(2 * ratio) + 1) / 2)

    def negative_log_density(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``-log p(z)``, up to a constant, and its slope in ``z``."""
        mean, std = self._moments()
        x = z * std + mean
        square = 1 + x * x
        root = np.sqrt(square)
        normal = self.skew + self.lightness * np.arcsinh(x)
        loss = (np.log(square) + normal**2) / 2 - np.log(self.lightness * std)
        return loss, std * (x / square + normal * self.lightness / root)


def frozen_distribution(
    tails: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> Frozen:
    """Give every row its mean and variance, and every target its tail."""
    per_target = np.array([(*tail, *Tail(*tail)._moments()) for tail in tails]).T
    skew, lightness, raw_mean, raw_std = per_target.reshape(4, *mean.shape[1:])
    scale = np.sqrt(variance) / raw_std
    return stats.johnsonsu(skew, lightness, loc=mean - raw_mean * scale, scale=scale)
