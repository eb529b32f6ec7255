"""Follow the level and the size of a regressor's errors as outcomes arrive."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri

from skunc._maths.polyline import Polyline
from skunc._maths.robust import winsorise
from skunc._saved.parts import Saved

_MOST_ROWS = 2000
_LEVEL_WINDOWS, _WIDTH_WINDOWS = 2 ** np.arange(1, 12), 2 ** np.arange(5, 12)
_PRIOR_ROWS = 4  # So many rows that went as expected come before the first outcome.
_LEAST_MEMORY = 100
_LEAST_WIDTH = 1e-3
_SLACK = 0.1  # Of the mean size, for rows that are sure to be on a bound.
# Feedback moves the normal score of each coverage by a step for every miss too many.
_COVERAGES = np.array([0.5, 0.8, 0.9, 0.95, 0.99])
_SCORES = ndtri((1 + _COVERAGES) / 2)
_STEPS = np.array([0.04, 0.06, 0.08, 0.11, 0.2])
_MOST_STEPS, _MOST_NUDGE = 30, 3
# Levels whose quantiles stand for a distribution.
LEVELS = (np.arange(32) + 0.5) / 32


def expected_size(quantiles: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the mean root of the absolute error, which no outlier takes over."""
    return np.sqrt(np.abs(quantiles - mean)).mean(axis=0)


@dataclass(frozen=True)
class Tracker(Saved, saved_as="tracker"):
    """One target's latest errors and their expected sizes, both before any update.

    They give the ``level`` to add and the ``width`` to multiply by. What that leaves
    wrong, feedback on the misses mends through ``scores``, one for each coverage.
    """

    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))
    level: float = 0.0
    width: float = 1.0
    scores: np.ndarray = field(default_factory=_SCORES.copy)

    def updated(self, errors: np.ndarray, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        """Take a batch, and as ``ranks`` its predicted P(Y < y) and P(Y <= y)."""
        # The first batch was predicted without a tracker, so it gives no feedback.
        scores = self._nudged(ranks) if len(self.errors) else self.scores
        n_new = len(errors)
        errors = np.append(self.errors, errors)[-_MOST_ROWS:]
        sizes = np.append(self.sizes, sizes)[-_MOST_ROWS:]
        # A row of the next batch will be about half a batch ahead of what is known.
        lag = max(1, min(n_new // 2, len(errors) // 10))
        slack = _SLACK * sizes.mean() + 1e-50
        expected = sizes + slack
        padded = np.append(np.full(_PRIOR_ROWS, np.median(expected)) ** 2, abs(errors))
        tamed = np.sign(errors) * winsorise(padded)[_PRIOR_ROWS:]
        weights = 1 / (1 + (expected / np.median(expected)) ** 4)
        level, past = _follow(tamed, weights, 0, lag, _LEVEL_WINDOWS)
        ratios = (np.sqrt(np.abs(tamed - past)) + slack) / expected
        root, _ = _follow(ratios, np.ones(len(ratios)), 1, lag, _WIDTH_WINDOWS)
        width = max(root + _SLACK * (root - 1), _LEAST_WIDTH**0.5) ** 2
        return type(self)(errors, sizes, level, width, scores)

    def after(self, recalibration: Polyline) -> Polyline:
        """Extend a map to normal scores by the feedback."""
        nudge = Polyline(*(np.r_[-s[::-1], s] for s in (self.scores, _SCORES)))
        y = np.unique(np.r_[recalibration.y, nudge.x, 2 * nudge.x[[0, -1]]].round(6))
        knots = np.unique(recalibration.x, return_index=True)[1]
        return Polyline(
            Polyline(*(p[knots] for p in recalibration)).inverse(y), nudge(y)
        )

    def _nudged(self, ranks: np.ndarray) -> np.ndarray:
        # A point mass that straddles an end counts as covered in part.
        ends = np.array([1 - _COVERAGES, 1 + _COVERAGES])[..., None] / 2
        below = ((ends - ranks[0]) / np.maximum(ranks[1] - ranks[0], 1e-12)).clip(0, 1)
        shortfall = _COVERAGES - (below[1] - below[0]).mean(axis=1)
        n_steps = 1 / (1 / ranks.shape[1] + 1 / _MOST_STEPS)
        scores = self.scores + _STEPS * n_steps * shortfall
        scores = scores.clip(_SCORES / _MOST_NUDGE, _SCORES * _MOST_NUDGE)
        gaps = _SCORES / _MOST_NUDGE  # The scores must keep rising.
        return np.maximum.accumulate(scores - gaps) + gaps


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
    means = prior + (sums[stops] - sums[starts]) / (
        totals[stops] - totals[starts]
    ).clip(1e-300)
    memory = max(1, min(n // 3, max(_LEAST_MEMORY, 8 * lag)))
    losses = (means[:, -1 - memory : -1] - values[-memory:]) ** 2 @ weights[-memory:]
    losses += 1e-300
    trust = (losses.min() / losses) ** (memory / 4)
    blend = trust @ means / trust.sum()
    return float(blend[-1]), blend[:-1]
