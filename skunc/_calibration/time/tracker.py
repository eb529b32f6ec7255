"""Follow the mean and the size of a regressor's errors as outcomes arrive."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri

from skunc._maths.polyline import Polyline
from skunc._saved.parts import Saved

from .series import Series

_PRIOR_ROWS = 4  # So many rows that went as expected come before the first outcome.
_WINDOWS = 2 ** np.arange(1, 12)  # In rows. No older error is kept.
_LEAST_MEMORY = 100
_PRIOR_TRUST = 0.1  # Until it has done better than the averages.
_SLACK = 0.1  # Of a row's size, for rows that are sure to be on a bound.
_NEIGHBOURS = 15
_FARTHEST = 5  # In standard deviations.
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
        levels, widths = (0, 1) if keys is None else self.series.look_up(keys)
        errors, sizes, units, turns = (
            np.append(old, own)[-_WINDOWS[-1] :]
            for old, own in [
                (self.errors, new.errors - levels * new.units),
                (
                    self.sizes,
                    (new.sizes + _SLACK * np.sqrt(new.units)) * np.sqrt(widths),
                ),
                (self.units, new.units),
                (self.turns, new.turns),
            ]
        )
        # A row of the next batch will be about half a batch ahead of what is known.
        lag = max(1, min(len(new.errors) // 2, len(errors) // 10))
        lags = np.maximum(lag, turns)  # Nor does it know the others of its time.
        each = [_Level.follow(errors, units, power, lags) for power in (0, 1)]
        # A first batch of one time foretells nothing, so what fits it counts too.
        misfits = [
            _ratios(own.left, sizes, units)
            + _ratios(errors - own.level * units**power, sizes, units)
            for power, own in enumerate(each)
        ]
        power = int(
            np.argmin(
                [own[-max(len(new.errors), _LEAST_MEMORY) :].mean() for own in misfits]
            )
        )
        # A size takes more rows to measure than a mean.
        ratios = _ratios(each[power].left, sizes, units)
        root, _ = _follow(ratios, np.ones(len(errors)), 1, lags, _WINDOWS[4:])
        width = max(root + _SLACK * (root - 1), _SLACK / 3) ** 2
        # The first batch was predicted without a tracker, so it gives no feedback.
        nudge = self._nudged(new.ranks) if len(self.errors) else self.nudge
        level = each[power].level
        followed = type(self)(errors, sizes, units, turns, level, power, width, nudge)
        return (
            followed if keys is None else followed._with_series(self.series, new, keys)
        )

    def _with_series(self, series: Series, new: Outcomes, keys: np.ndarray) -> Self:
        levels, _ = series.look_up(keys)
        left = (new.errors - self.level * new.units**self.power) / new.units - levels
        left = left.clip(*np.multiply([-1, 1], _FARTHEST * max(self.width, 1)))
        expected = new.sizes / np.sqrt(new.units) * np.sqrt(self.width)
        sizes = (np.sqrt(np.abs(left)) + _SLACK) / (expected + _SLACK)
        return replace(self, series=series.updated(keys, left + levels, sizes))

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


class _Level(NamedTuple):
    """The latest level, and what its forerunners left of each error."""

    level: float
    left: np.ndarray

    @classmethod
    def follow(
        cls, errors: np.ndarray, units: np.ndarray, power: int, lags: np.ndarray
    ) -> Self:
        values, scales = errors / units**power, units ** (1 - power)
        values = _without_outliers(values, scales)
        weights = 1 / (1 + (scales / np.median(scales)) ** 2)
        windows = _WINDOWS[np.searchsorted(_WINDOWS, lags.min()) :]
        level, past = _follow(values, weights, 0, lags, windows)
        return cls(level, (values - past) * units**power)


def _ratios(errors: np.ndarray, sizes: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (np.sqrt(np.abs(errors)) + _SLACK * np.sqrt(units)) / sizes


def _without_outliers(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Pull in what lies far from its neighbours. A run that lasts is a jump."""
    padded = np.append(np.zeros(_PRIOR_ROWS), values)
    usual = median_filter(padded, _NEIGHBOURS, mode="reflect")
    usual[-_NEIGHBOURS // 2 :] = np.median(padded[-_NEIGHBOURS // 2 - 1 :])
    offsets = (values - usual[_PRIOR_ROWS:]) / scales
    sizes = np.append(np.ones(_PRIOR_ROWS), np.abs(offsets))
    most = _FARTHEST * np.maximum(
        1, median_filter(sizes, 2 * _NEIGHBOURS + 1) / ndtri(0.75)
    )
    return (
        usual[_PRIOR_ROWS:]
        + offsets.clip(-most[_PRIOR_ROWS:], most[_PRIOR_ROWS:]) * scales
    )


def _mirrored(scores: np.ndarray) -> Polyline:
    return Polyline(*(np.r_[-half[::-1], half] for half in (_NORMAL_SCORES, scores)))


def _follow(
    values: np.ndarray,
    weights: np.ndarray,
    prior: float,
    lags: np.ndarray,
    windows: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Blend moving averages by how well each has lately predicted ``lags`` rows ahead.

    Return the latest average, and the one by which each row was predicted. The
    ``prior`` competes too, as a window of no rows.
    """
    n = len(values)
    padded = np.append(np.full(_PRIOR_ROWS, weights.mean()), weights)
    changes = padded * np.append(np.zeros(_PRIOR_ROWS), values - prior)
    sums, totals = (np.append(0, np.cumsum(part)) for part in (changes, padded))
    stops = _PRIOR_ROWS + np.append(np.arange(1, n + 1) - lags, n).clip(0)
    starts = (stops - np.append(0, windows)[:, None]).clip(0)
    window_weights = (totals[stops] - totals[starts]).clip(1e-300)
    means = prior + (sums[stops] - sums[starts]) / window_weights
    memory = max(1, min(n // 3, max(_LEAST_MEMORY, 8 * int(np.median(lags)))))
    losses = (means[:, -1 - memory : -1] - values[-memory:]) ** 2 @ weights[-memory:]
    losses += 1e-300
    trust = (losses.min() / losses) ** (memory / 4)
    trust[0] *= _PRIOR_TRUST
    blend = trust @ means / trust.sum()
    return float(blend[-1]), blend[:-1]
