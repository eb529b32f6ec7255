"""The last step of calibration: make held-out rows' scores standard normal.

It reads only the ranks of the scores that the deployed formula gives. Whatever went
wrong before it, intervals therefore cover, and no single row can move them.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from skunc._maths.distribution import log_normal_mass
from skunc._maths.polyline import Polyline
from skunc._maths.support import Support

# Each tail's levels at which the map meets the scores, and the scores that one needs.
# A level costs about 1 / n nats a row in noise, so small tables get few.
_LEVELS = {0.05: 19, 0.25: 40, 0.1: 150, 0.01: 400, 0.002: 3000}
_ROWS_FOR_MEDIAN = 40
_LEAST_SLOPE = 1e-3  # Tied scores would make a density infinite.


def raw_scores(
    y: np.ndarray,
    loc: np.ndarray,
    scale: np.ndarray,
    shape: Callable[[np.ndarray], np.ndarray],
    support: Support,
    seed: int,
) -> np.ndarray:
    """Score each value. One with a point mass gets a draw from its range of scores."""
    z = (np.array(support.latent_range(y)) - loc) / scale
    low, high = np.where(np.isinf(z), z, shape(np.where(np.isinf(z), 0, z)))
    is_mass = low < high
    # Mirrored to the lower tail, whose logarithm is accurate.
    sign = np.where(low[is_mass] > -high[is_mass], -1, 1)
    near, far = np.sort([sign * low[is_mass], sign * high[is_mass]], axis=0)
    shares = np.random.default_rng(seed).random(len(sign))
    logs = np.log(shares) + log_normal_mass(near, far)
    drawn = ndtri_exp(np.minimum(np.logaddexp(log_ndtr(near), logs), -1e-16))
    low[is_mass] = sign * np.clip(np.nan_to_num(drawn, nan=np.inf), near, far)
    return low


def recalibration(scores: np.ndarray) -> Polyline:
    """Map sorted scores to normal ones, through the ends of conformal intervals."""
    n = len(scores)
    if levels := sorted(level for level, needed in _LEVELS.items() if n >= needed):
        ranks = ((n + 1) * np.array(levels) + 1e-9).astype(int)
        middle = [n // 2] * (n >= _ROWS_FOR_MEDIAN)
        raw = scores[[*(ranks - 1), *middle, *(n - ranks[::-1])]]
        normal = np.array([*ndtri(levels), *[0] * len(middle), *-ndtri(levels[::-1])])
    else:
        # One miss cannot be shared between two tails.
        raw = np.abs(scores).max() * np.array([-1, 1])
        normal = ndtri(0.5 / (n + 1)) * np.array([1, -1])
    # Ties are parted outwards, so that they stay inside the intervals.
    if np.diff(raw).min() < _LEAST_SLOPE * np.diff(normal).min():
        raw = raw + _LEAST_SLOPE * normal
    slope = (raw[-1] - raw[0]) / (normal[-1] - normal[0])
    return Polyline(
        np.array([raw[0] - slope, *raw, raw[-1] + slope]),
        np.array([normal[0] - 1, *normal, normal[-1] + 1]),
    )
