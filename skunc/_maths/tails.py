"""Johnson's SU distribution, shifted and scaled to mean 0 and variance 1.

It is the law of ``sinh((N - skew) / lightness)`` for a standard normal ``N``.
Its two shape parameters cover skewed and heavy-tailed errors with a finite
variance, and it tends to the normal as ``lightness`` grows.
"""

from typing import NamedTuple

import numpy as np

from .polyline import Polyline

_KNOTS = np.array([0.4, 0.75, 1.1, 1.5, 2, 2.5, 3, 3.6, 4.5, 6, 9])  # Normal scores.


class Tail(NamedTuple):
    skew: float
    lightness: float

    def moments(self) -> tuple[float, float]:
        """Mean and standard deviation before standardising."""
        excess = np.expm1(self.lightness**-2)
        ratio = self.skew / self.lightness
        mean = -np.sqrt(1 + excess) * np.sinh(ratio)
        return mean, np.sqrt(excess * ((1 + excess) * np.cosh(2 * ratio) + 1) / 2)

    def negative_log_density(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``-log p(z)``, up to a constant, and its slope in ``z``."""
        mean, std = self.moments()
        x = z * std + mean
        square = 1 + x * x
        root = np.sqrt(square)
        normal = self.skew + self.lightness * np.arcsinh(x)
        loss = (np.log(square) + normal**2) / 2 - np.log(self.lightness * std)
        return loss, std * (x / square + normal * self.lightness / root)

    def polyline(self) -> Polyline:
        """Approximate the map from a value to its normal score."""
        mean, std = self.moments()
        scores = np.r_[-_KNOTS[::-1], 0, _KNOTS]
        values = np.sinh((scores - self.skew) / self.lightness)
        return Polyline((values - mean) / std, scores)
