"""Draw many rows' values together, so that their sum has an honest interval.

Each row keeps its own distribution. Its normal score is the sum of its own noise and
of errors that it shares with other rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from skunc._maths.conformal import effective_size
from skunc._maths.sampling import blocks
from skunc._types import AnyDistribution

from .check import HeldOut
from .errors import Forecast

_SCORES = np.linspace(-5, 5, 41)[:, None, None]
_MOST_SHIFT = 0.5  # In normal scores.


class Doubts(NamedTuple):
    """``(row, target)`` variances, and the ``(row, member, target)`` predictions.

    ``drift`` is the part of ``epistemic`` that is for being late.
    """

    total: np.ndarray
    epistemic: np.ndarray
    drift: np.ndarray
    members: np.ndarray

    def loadings(self) -> np.ndarray:
        """Spread each row's epistemic share over the members, as they deviate."""
        deviations = self.members - self.members.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(deviations, axis=1)
        has_spread = lengths > 1e-12 * np.abs(self.members[:, 0])
        shares = has_spread * (self.epistemic - self.drift).clip(0) / self.total
        gains = np.sqrt(shares) / np.where(has_spread, lengths, 1)
        return deviations * gains[:, None]

    def usual_loadings(self) -> np.ndarray:
        """Return the loadings that ordinary rows have in common."""
        emphasis = np.sqrt(self.total) / np.sqrt(self.total).sum(axis=0)
        return np.einsum("rmt,rt->mt", self.loadings(), emphasis)


def fit_bias(
    rows: HeldOut, distribution: AnyDistribution, sample: Forecast
) -> np.ndarray:
    """Return the shift in score that makes held-out sums right, and its standard error.

    Quantiles can be right while the mean is not, and a sum adds that up. The last two
    arguments are for some of the rows.
    """
    errors, std, _, weights, groups = rows
    unit = weights @ std / weights.sum()
    bias = weights @ errors / weights.sum() / unit
    sizes = [effective_size(column, weights, groups) for column in errors.T]
    noise = np.sqrt(weights @ (errors - bias * std) ** 2 / weights.sum() / sizes) / unit
    masses = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
    offsets = distribution.ppf(ndtr(_SCORES)) - sample.centre
    offsets *= masses / sample.std.sum(axis=0)
    # By Stein's lemma, this is how fast the mean moves with the score.
    slope = np.maximum(np.sum(offsets * _SCORES, axis=(0, 1)), 1e-9)
    shifts = np.array([bias - offsets.sum(axis=(0, 1)), noise]) / slope
    return shifts.clip(-_MOST_SHIFT, _MOST_SHIFT)


def joint_scores(
    doubts: Doubts,
    bias: np.ndarray,
    usual_loadings: np.ndarray,
    n_samples: int,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield blocks of ``(sample, row, target)`` scores.

    Rows share errors as the members do. Members also differ in their overall bias, but
    that error has been measured, so it takes the place of theirs. All rows share it,
    and whatever of epistemic the members do not show.
    """
    total, loadings = doubts.total, doubts.loadings()
    shift, shift_error = bias
    unshown = doubts.epistemic / total - np.sum(loadings**2, axis=1)
    common = np.sqrt(shift_error**2 + unshown.clip(0))
    loadings -= usual_loadings
    own = np.sqrt((1 - np.sum(loadings**2, axis=1) - common**2).clip(0))
    for block in blocks(n_samples, total.size):
        count = block.stop - block.start
        scores = shift + own * random.standard_normal((count, *total.shape))
        scores += common * random.standard_normal((count, 1, total.shape[1]))
        shocks = random.standard_normal((count, loadings.shape[1]))
        yield scores + np.tensordot(shocks, loadings, (1, 1))
