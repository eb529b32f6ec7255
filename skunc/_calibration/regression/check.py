"""The last step of calibration: make held-out rows' scores standard normal.

It reads only the ranks of the scores that the deployed formula gives. Whatever went
wrong before it, intervals therefore cover, and no single row can move them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from skunc._maths.conformal import effective_size, sorted_scores
from skunc._maths.distribution import log_normal_mass
from skunc._maths.leak import Heading, Leak
from skunc._maths.polyline import Polyline
from skunc._maths.robust import winsorise
from skunc._maths.support import Support
from skunc._saved.parts import Saved

# Each tail's shares at which the map meets the scores, and the scores that one needs.
# A knot costs about 1 / n nats a row in noise, so small tables get few.
_KNOTS = {0.05: 19, 0.25: 40, 0.1: 150, 0.01: 400, 0.002: 3000}
_LEAST_SLOPE = 1e-3  # Tied scores would make a density infinite.
_CONSTANTS = (1e-12, 0.001, 0.01, 0.03, 0.1, 0.3, 1)  # In mean variances.


class HeldOut(NamedTuple):
    """``(row, target)`` errors, the standard deviations to expect, and raw scores.

    The scores come from the very formula that new rows get, or they prove nothing.
    """

    errors: np.ndarray
    std: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None


@dataclass(frozen=True)
class RankCheck(Saved, saved_as="rank check"):
    """What held-out rows showed, for each target.

    The squared error is ``factor * (variance + constant)``. Only ``conformalize`` keeps
    its sorted ``scores``, for intervals with an exact guarantee.
    """

    support: Support
    to_normal: Polyline
    n_scores: int
    factor: np.ndarray
    constant: np.ndarray
    scores: np.ndarray | None = None

    @classmethod
    def fit(cls, rows: HeldOut, support: Support, is_exact: bool) -> Self:
        scores = [
            sorted_scores(column, rows.weights, rows.groups) for column in rows.scores.T
        ]
        totals = []
        for errors, std in zip(rows.errors.T, rows.std.T, strict=True):
            size = effective_size(np.abs(errors), rows.weights, rows.groups)
            size = np.inf if is_exact else size
            totals.append(_fit_total(errors**2, std**2, rows.weights, size))
        factor, constant = np.transpose(totals)
        to_normal = Polyline.stack([*map(_normal_map, scores)])
        exact = np.array(scores) if is_exact else None
        return cls(support, to_normal, min(map(len, scores)), factor, constant, exact)


def raw_scores(
    y: np.ndarray,
    loc: np.ndarray,
    scale: np.ndarray,
    shape: Callable[[np.ndarray], np.ndarray],
    support: Support,
    seed: int,
    heading: Heading | None = None,
) -> np.ndarray:
    """Score each value. One with a point mass gets a draw from its range of scores."""
    z = (np.array(support.latent_range(y)) - loc) / scale
    low, high = np.where(np.isinf(z), z, shape(np.where(np.isinf(z), 0, z)))
    if (leak := Leak.of(support, loc, scale, shape, heading)) is not None:
        low, high = leak.scores(y, [low, high])
    is_mass = low < high
    # Mirrored to the lower tail, whose logarithm is accurate.
    sign = np.where(low[is_mass] > -high[is_mass], -1, 1)
    near, far = np.sort([sign * low[is_mass], sign * high[is_mass]], axis=0)
    shares = np.random.default_rng(seed).random(len(sign))
    logs = np.log(shares) + log_normal_mass(near, far)
    drawn = ndtri_exp(np.minimum(np.logaddexp(log_ndtr(near), logs), -1e-16))
    low[is_mass] = sign * np.clip(np.nan_to_num(drawn, nan=np.inf), near, far)
    return low


def _normal_map(scores: np.ndarray) -> Polyline:
    """Map sorted scores to normal ones, through the ends of conformal intervals."""
    n = len(scores)
    if shares := sorted(share for share, needed in _KNOTS.items() if n >= needed):
        ranks = ((n + 1) * np.array(shares) + 1e-9).astype(int)
        middle = [n // 2] if len(shares) > 1 else []
        raw = scores[[*(ranks - 1), *middle, *(n - ranks[::-1])]]
        normal = np.array([*ndtri(shares), *[0] * len(middle), *-ndtri(shares[::-1])])
    else:
        # One miss cannot be shared between two tails.
        raw = np.abs(scores).max() * np.array([-1, 1])
        normal = ndtri(0.5 / (n + 1)) * np.array([1, -1])
    # Ties are parted outwards, so that they stay inside the intervals.
    if np.diff(raw).min() < _LEAST_SLOPE * np.diff(normal).min():
        raw = raw + _LEAST_SLOPE * normal
    slope = (raw[-1] - raw[0]) / (normal[-1] - normal[0])
    x = np.r_[raw[0] - slope, raw, raw[-1] + slope]
    return Polyline(x, np.r_[normal[0] - 1, normal, normal[-1] + 1])


def _fit_total(
    squares: np.ndarray, variances: np.ndarray, weights: np.ndarray, size: float
) -> tuple[float, float]:
    """Return the factor and the constant that make a variance the squared error.

    A likelihood discounts rare, large errors, which are most of a squared error. These
    minimise the Tweedie deviance of power 1.5, in which rows count by their standard
    deviation. The factor leaves 1 only as far as ``size`` independent rows can tell.
    """
    capped = np.minimum(variances, np.quantile(variances, 0.99))  # No far row decides.
    squares, shares = squares * (capped / variances), weights / weights.sum()
    # The second part is for variances that are all zero, as after a constant y.
    constants = np.multiply(_CONSTANTS, shares @ capped + 1e-12 * (shares @ squares))
    stds = np.sqrt(capped[:, None] + constants)
    parts, usual = winsorise(squares[:, None] / stds), shares @ stds
    # Each larger constant must gain a little, or chance would pick it.
    best = np.argmin((shares @ parts) * usual * 1.004 ** np.arange(len(constants)))
    ratios, emphasis = parts[:, best] / usual[best], stds[:, best] / usual[best]
    ratio = shares @ ratios
    # Few rows understate their own noise, so that of normal errors is added.
    noise = shares @ (ratios - ratio * emphasis) ** 2 + 2 * min(ratio, 1) ** 2
    error = np.sqrt(noise / size)
    return float(np.clip(1, ratio - error, ratio + 2 * error)) or 1.0, constants[best]
