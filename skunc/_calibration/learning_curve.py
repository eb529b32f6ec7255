"""Measure how much of a model's error more rows would remove.

Members share their bias, so their spread cannot show it. Two other things can. The gap
between the loss on training rows and on left-out rows says how much there is to learn,
and a few members on smaller bags say how fast it goes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, softmax

from skunc._maths.conformal import effective_size
from skunc._maths.decomposition import Uncertainty, from_parts
from skunc._maths.robust import winsorise
from skunc._saved.parts import Saved

from .evidence import Evidence

_HORIZON = 10  # Epistemic is what so many times the rows would remove.

# What there is to learn falls as rows**-rate. The spread of a fit has the rate 1.
_RATES = np.linspace(0, 1, 201)[1:, None]
# The standard deviation of the log of a real gain, around that of a power law.
_BEND = 0.5
_BOUNDS = ndtri([0.1, 0.9])[:, None]
_TINY = 1e-300


class Smaller(NamedTuple):
    """``(member, row, column)`` outputs of members with ``shrink`` times fewer rows.

    ``is_left_out`` marks the rows not seen, for each member or once for all.
    """

    values: np.ndarray
    is_left_out: np.ndarray
    shrink: float


class Gap(NamedTuple):
    """The out-of-bag loss less the training loss, over their sum, by target."""

    size: np.ndarray
    standard_error: np.ndarray


class Rise(NamedTuple):
    """The log of the loss with ``shrink`` times fewer rows over today's, by target."""

    size: np.ndarray
    standard_error: np.ndarray
    shrink: float


class Today(NamedTuple):
    """For each target, the loss, and the members' spread as a share of the total.

    ``derived`` is the part of that share which is worked out, as for rare levels.
    ``calibrated`` turns raw ``(..., row, column)`` outputs into what users get.
    """

    loss: np.ndarray
    spread: np.ndarray
    derived: np.ndarray
    calibrated: Callable[[np.ndarray], np.ndarray] = np.asarray


@dataclass(frozen=True)
class LearningCurve(Saved, saved_as="learning curve"):
    """``learnable`` is the share of each target's loss that endless rows might remove.

    ``chances`` holds the ``(rate, target)`` probability of each of the ``rates``.
    ``luck`` is how much the log of a loss varies by chance. See also ``Today``.
    """

    n_rows: int
    loss: np.ndarray
    spread: np.ndarray
    derived: np.ndarray
    learnable: np.ndarray
    rates: np.ndarray
    chances: np.ndarray
    luck: np.ndarray
    horizon: float = _HORIZON
    bend: float = _BEND

    @classmethod
    def fit(cls, n_rows: int, today: Today, gap: Gap, rise: Rise | None) -> Self:
        excess = (gap.size - today.spread).clip(0)
        trust = excess**2 / (excess**2 + (2 * gap.standard_error) ** 2 + _TINY)
        learnable = today.spread + trust * excess
        # Unless the smaller members show otherwise, the rate is near the spread's.
        logs = np.log(_RATES) + np.zeros(len(learnable))
        luck = np.sqrt(learnable / n_rows)
        if rise is not None:
            luck = rise.standard_error
            expected = np.log1p(learnable * (rise.shrink**_RATES - 1))
            logs -= ((expected - rise.size) / (luck + 1e-6)) ** 2 / 2
        shares = today.spread, today.derived, learnable
        return cls(n_rows, today.loss, *shares, _RATES, softmax(logs, axis=0), luck)

    @cached_property
    def gain(self) -> np.ndarray:
        """The share of each target's loss that is epistemic."""
        return np.sum(self.chances * self._gains(self.horizon), axis=0)

    def split(self, aleatoric: np.ndarray, epistemic: np.ndarray) -> Uncertainty:
        """Move uncertainty between the parts, so that epistemic has the share ``gain``.

        On real tables, rows gain in proportion to their error. Spread far above a row's
        noise is a warning, and stays.
        """
        surplus = self.gain - self.spread
        learned = surplus.clip(0) / (1 - self.spread + 1e-12) * aleatoric
        lasting = (-surplus).clip(0) / (self.spread + _TINY)
        lasting = lasting * np.minimum(epistemic, aleatoric)
        return from_parts(aleatoric - learned + lasting, epistemic + learned - lasting)

    def gain_with_bounds(self, factor: float) -> np.ndarray:
        """Return the gain of all targets' loss, and its 80% bounds."""
        gains = self._gains(factor)
        gain = np.sum(self.chances * gains, axis=0)
        falls = -np.log1p(-gains.clip(1e-12, 1 - 1e-12))  # Of the log of the loss.
        fall = np.sum(self.chances * falls, axis=0)
        variance = np.sum(self.chances * np.log(falls / fall) ** 2, axis=0)
        bent = fall * np.expm1(_BOUNDS * np.sqrt(variance + self.bend**2))
        margins = np.hypot(bent, _BOUNDS * self.luck * np.sqrt((1 - 1 / factor) / 2))
        bounds = 1 - (1 - gain) * np.exp(-np.sign(_BOUNDS) * margins)
        shares = (self.loss + _TINY) / np.sum(self.loss + _TINY)
        return np.vstack([gain, bounds.clip(0)]) @ shares

    def _gains(self, factor: float) -> np.ndarray:
        """The spread goes as 1 / rows, and the rest of what is learnable at each rate.

        No loss falls faster than it just did, so a forest's spread on pure noise stays.
        """
        gone = (1 - 1 / factor) / (1 - 1 / self.horizon)
        of_rest = (self.learnable - self.spread) * (1 - factor**-self.rates)
        at_last_pace = 1 - 1 / (1 + self.learnable * (factor**self.rates - 1))
        most = np.maximum(at_last_pace, gone * self.derived)
        return np.minimum(gone * self.spread + of_rest, most).clip(max=1)


def gap_of_loss(evidence: Evidence, rows: np.ndarray, outputs: np.ndarray) -> Gap:
    """Compare the out-of-bag loss with that of ``outputs`` on some training rows.

    For least squares this gives the parameters over the rows (Akaike, 1970).
    """
    data = evidence.data
    inside = winsorise(data.target.squares(outputs, data.targets[rows]))
    outside = _losses(evidence, evidence.pooled)
    # Each row's part of the gap's error. It mostly cancels for a row on both sides.
    by_row, means = np.zeros((len(data), inside.shape[1])), []
    for sign, places, losses in [(1, evidence.pool.rows, outside), (-1, rows, inside)]:
        weights = data.weights_or_ones[places] / data.weights_or_ones[places].sum()
        means.append(mean := weights @ losses + _TINY)
        by_row[places] += sign * weights[:, None] * (losses / mean - 1)
    size = (means[0] - means[1]) / (means[0] + means[1])
    return Gap(size, (1 - size**2) / 2 * np.linalg.norm(by_row, axis=0))


def rise_of_loss(evidence: Evidence, smaller: Smaller) -> Rise:
    """Compare single members, since a mean of several has seen more rows.

    Both the rows and the few smaller members might have been others.
    """
    target, targets, pool = evidence.data.target, evidence.targets, evidence.pool
    each = zip(evidence.values, pool.places, strict=True)
    usual = pool.mean([target.squares(own, targets[rows]) for own, rows in each])
    usual = winsorise(usual) + _TINY
    small = np.array([_losses(evidence, own) for own in smaller.values]) + _TINY
    is_left_out = np.broadcast_to(smaller.is_left_out, small.shape[:2])
    weights = (is_left_out * evidence.weights)[..., None]
    small_sums = np.sum(weights * small, axis=1) + _TINY
    usual_sums = np.sum(weights * usual, axis=1) + _TINY
    small_total, usual_total = small_sums.sum(axis=0), usual_sums.sum(axis=0)
    by_member = np.log(small_sums) - np.log(usual_sums)
    by_row = np.sum(weights * (small / small_total - usual / usual_total), axis=0)
    n_units = effective_size(by_row[:, 0], np.ones(len(by_row)), evidence.groups)
    variance = np.sum(by_row**2, axis=0) * len(by_row) / n_units
    variance += by_member.var(axis=0) / max(len(by_member) - 1, 1)
    size = np.log(small_total) - np.log(usual_total)
    return Rise(size, np.sqrt(variance), smaller.shrink)


def _losses(evidence: Evidence, outputs: np.ndarray) -> np.ndarray:
    return winsorise(evidence.data.target.squares(outputs, evidence.targets))
