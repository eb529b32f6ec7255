"""Follow the mean and the size of a regressor's errors as outcomes arrive."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri

from skunc._maths.polyline import Polyline
from skunc._maths.robust import winsorise
from skunc._saved.parts import Saved

_PRIOR_ROWS = 4  # So many rows that went as expected come before the first outcome.
_WINDOWS = 2 ** np.arange(1, 12)  # In rows. No older error is kept.
_LEAST_MEMORY = 100
_SLACK = 0.1  # Of the mean size, for rows that are sure to be on a bound.
# Feedback moves the normal score of each coverage by its step, for every miss too many.
_STEPS = {0.5: 0.04, 0.8: 0.06, 0.9: 0.08, 0.95: 0.11, 0.99: 0.2}
_NORMAL_SCORES = ndtri((1 + np.array(list(_STEPS))) / 2)
_MOST_STEPS = 30  # For one batch.
_MOST_NUDGE = 3  # As a factor.


@dataclass(frozen=True)
class Tracker(Saved, saved_as="tracker"):
    """One target's latest errors and their expected sizes, both before any update.

    They give the ``shift`` to add and the ``width`` to multiply by. A size is the root
    of an absolute error, whose mean no outlier takes over. What they leave wrong,
    feedback on the misses mends: the ``nudge`` maps normal scores to those that cover
    as much.
    """

    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))
    shift: float = 0.0
    width: float = 1.0
    nudge: Polyline = field(default_factory=lambda: _mirrored(_NORMAL_SCORES))

    def updated(self, errors: np.ndarray, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        """Take a batch, and as ``ranks`` its predicted P(Y < y) and P(Y <= y)."""
        # The first batch was predicted without a tracker, so it gives no feedback.
        nudge = self._nudged(ranks) if len(self.errors) else self.nudge
        n_new = len(errors)
        errors = np.append(self.errors, errors)[-_WINDOWS[-1] :]
        sizes = np.append(self.sizes, sizes)[-_WINDOWS[-1] :]
        # A row of the next batch will be about half a batch ahead of what is known.
        lag = max(1, min(n_new // 2, len(errors) // 10))
        slack = _SLACK * sizes.mean() + 1e-50
        expected = sizes + slack
        padded = np.append(np.full(_PRIOR_ROWS, np.median(expected)) ** 2, abs(errors))
        capped = np.sign(errors) * winsorise(padded)[_PRIOR_ROWS:]
        weights = 1 / (1 + (expected / np.median(expected)) ** 4)
        shift, past_shifts = _follow(capped, weights, 0, lag, _WINDOWS)
        ratios = (np.sqrt(np.abs(capped - past_shifts)) + slack) / expected
        # A size takes more rows to measure than a mean.
        root, _ = _follow(ratios, np.ones(len(ratios)), 1, lag, _WINDOWS[4:])
        width = max(root + _SLACK * (root - 1), _SLACK / 3) ** 2
        return type(self)(errors, sizes, shift, width, nudge)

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


def _follow(
    values: np.ndarray, weights: np.ndarray, prior: float, lag: int, windows: np.ndarray
) -> tuple[float, np.ndarray]:
    """Blend moving averages by how well each has lately predicted ``lag`` rows ahead.

    Return the latest average, and the one by which each row was predicted.
    """
    n = len(values)
    padded = np.append(np.full(_PRIOR_ROWS, weights.mean()), weights)
    changes = padded * np.append(np.zeros(_PRIOR_ROWS), values - prior)
    sums, totals = (np.append(0, np.cumsum(part)) for part in (changes, padded))
    stops = _PRIOR_ROWS + np.append(np.arange(1, n + 1) - lag, n).clip(0)
    starts = (stops - windows[:, None]).clip(0)
    window_weights = (totals[stops] - totals[starts]).clip(1e-300)
    means = prior + (sums[stops] - sums[starts]) / window_weights
    memory = max(1, min(n // 3, max(_LEAST_MEMORY, 8 * lag)))
    losses = (means[:, -1 - memory : -1] - values[-memory:]) ** 2 @ weights[-memory:]
    losses += 1e-300
    trust = (losses.min() / losses) ** (memory / 4)
    blend = trust @ means / trust.sum()
    return float(blend[-1]), blend[:-1]
