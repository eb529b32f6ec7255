"""Follow the mean and the size of a regressor's errors as outcomes arrive."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from skunc._maths.polyline import Polyline
from skunc._saved.parts import Saved

from .averages import FARTHEST, LEAST_MEMORY, WINDOWS, Level, follow
from .series import Series

_SLACK = 0.1  # Of a row's size, for rows that are sure to be on a bound.
# Feedback moves the normal score of each coverage by its step, for every miss too many.
_STEPS = {0.5: 0.04, 0.8: 0.06, 0.9: 0.08, 0.95: 0.11, 0.99: 0.2}
_NORMAL_SCORES = ndtri((1 + np.array(list(_STEPS))) / 2)
_MOST_STEPS = 30  # For one batch.
_MOST_NUDGE = 3  # As a factor.


class Outcomes(NamedTuple):
    """One target's errors, before any update, with what was expected of them.

    A size is the root of an absolute error, whose mean no outlier takes over. A unit is
    the row's own standard deviation. ``ranks`` are P(Y < y) and P(Y <= y) as predicted.
    ``turns`` count the rows of one time, from 1.
    """

    errors: np.ndarray
    sizes: np.ndarray
    units: np.ndarray
    ranks: np.ndarray
    turns: np.ndarray


@dataclass(frozen=True)
class Tracker(Saved, saved_as="tracker"):
    """One target's latest ``Outcomes``, less what their ``series`` had explained.

    Rows move by ``level * unit**power``: all alike, or each in its own units. They are
    multiplied by the ``width``. What that leaves wrong, feedback on the misses mends:
    the ``nudge`` maps normal scores to those that cover as much.
    """

    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))
    units: np.ndarray = field(default_factory=lambda: np.empty(0))
    turns: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    level: float = 0.0
    power: int = 0
    width: float = 1.0
    nudge: Polyline = field(default_factory=lambda: _mirrored(_NORMAL_SCORES))
    series: Series = field(default_factory=Series)

    def adjustment(self, units: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
        """Return the rows' shifts and widths. ``keys`` name their series, if any."""
        levels, widths = (0, 1) if keys is None else self.series.look_up(keys)
        shifts = self.level * units**self.power + levels * units
        return np.array(np.broadcast_arrays(shifts, self.width * widths))

    def updated(self, new: Outcomes, keys: np.ndarray | None) -> Self:
        # The first batch was predicted without a tracker, so it gives no feedback.
        nudge = self._nudged(new.ranks) if len(self.errors) else self.nudge
        followed = replace(self._remembering(new, keys), nudge=nudge)
        followed = followed._following(n_new=len(new.errors))
        return followed if keys is None else followed._with_series(new, keys)

    def _remembering(self, new: Outcomes, keys: np.ndarray | None) -> Self:
        levels, widths = (0, 1) if keys is None else self.series.look_up(keys)
        errors = new.errors - levels * new.units
        sizes = (new.sizes + _SLACK * np.sqrt(new.units)) * np.sqrt(widths)
        latest = slice(-WINDOWS[-1], None)
        return replace(
            self,
            errors=np.append(self.errors, errors)[latest],
            sizes=np.append(self.sizes, sizes)[latest],
            units=np.append(self.units, new.units)[latest],
            turns=np.append(self.turns, new.turns)[latest],
        )

    def _following(self, n_new: int) -> Self:
        errors, units = self.errors, self.units
        # A row of the next batch will be about half a batch ahead of what is known.
        lag = max(1, min(n_new // 2, len(errors) // 10))
        lags = np.maximum(lag, self.turns)  # Nor does it know the others of its time.
        each, misfits = [Level.of(errors, units, power, lags) for power in (0, 1)], []
        for power, (level, left) in enumerate(each):
            # A first batch of one time foretells nothing, so what fits it counts too.
            both = self._ratios(left) + self._ratios(errors - level * units**power)
            misfits.append(both[-max(n_new, LEAST_MEMORY) :].mean())
        level, left = each[power := int(np.argmin(misfits))]
        # A size takes more rows to measure than a mean.
        root, _ = follow(self._ratios(left), np.ones(len(left)), 1, lags, WINDOWS[4:])
        width = max(root + _SLACK * (root - 1), _SLACK / 3) ** 2
        return replace(self, level=level, power=power, width=width)

    def _ratios(self, errors: np.ndarray) -> np.ndarray:
        return (np.sqrt(np.abs(errors)) + _SLACK * np.sqrt(self.units)) / self.sizes

    def _with_series(self, new: Outcomes, keys: np.ndarray) -> Self:
        levels, _ = self.series.look_up(keys)
        left = (new.errors - self.level * new.units**self.power) / new.units - levels
        most = FARTHEST * max(self.width, 1)
        left = left.clip(-most, most)
        expected = new.sizes / np.sqrt(new.units) * np.sqrt(self.width)
        sizes = (np.sqrt(np.abs(left)) + _SLACK) / (expected + _SLACK)
        return replace(self, series=self.series.updated(keys, left + levels, sizes))

    def _nudged(self, ranks: np.ndarray) -> Polyline:
        coverages, steps = np.transpose(list(_STEPS.items()))
        # A point mass that straddles an end counts as covered in part.
        ends = np.array([1 - coverages, 1 + coverages])[..., None] / 2
        below = ((ends - ranks[0]) / np.maximum(ranks[1] - ranks[0], 1e-12)).clip(0, 1)
        shortfall = coverages - (below[1] - below[0]).mean(axis=1)
        normal, scores = _NORMAL_SCORES, self.nudge(_NORMAL_SCORES)
        scores = scores + steps * shortfall / (1 / ranks.shape[1] + 1 / _MOST_STEPS)
        least = normal / _MOST_NUDGE  # Less those, the scores must not fall.
        scores = np.maximum.accumulate(scores.clip(least, normal * _MOST_NUDGE) - least)
        return _mirrored(scores + least)


def _mirrored(scores: np.ndarray) -> Polyline:
    return Polyline(*(np.r_[-half[::-1], half] for half in (_NORMAL_SCORES, scores)))
