"""Conformal quantiles: from held-out scores to intervals and sets."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Interval(NamedTuple):
    """The ends of a prediction interval, each shaped like ``predict``."""

    lower: np.ndarray
    """The lower ends."""
    upper: np.ndarray
    """The upper ends."""


def check_coverage(coverage: float) -> None:
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise ValueError(
            f"coverage must be between 0 and 1, such as 0.9 for 90%; got {coverage!r}."
        )


def effective_size(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> float:
    """Count how many independent, equally weighted rows these are worth.

    This is Kish's count, divided by the design effect that groups have on the
    mean of ``values``: near-copies count once, unrelated rows fully.
    """
    size = weights.sum() ** 2 / (weights @ weights)
    deviations = weights * (values - np.average(values, weights=weights))
    if groups is None or not deviations.any():
        return size
    group_sums = np.bincount(groups, deviations)
    design_effect = max(1, (group_sums @ group_sums) / (deviations @ deviations))
    return min(size, max(size / design_effect, len(np.unique(groups))))


def sorted_scores(
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Sort scores, thinned to as many equal ones as they are worth."""
    if len(scores) == 0:
        return scores
    order = np.argsort(scores)
    size = round(effective_size(scores, weights, groups))
    cumulative = np.cumsum(weights[order])
    middles = (np.arange(size) + 0.5) / size * cumulative[-1]
    return scores[order[np.searchsorted(cumulative, middles)]]


def allowed_misses(n_scores: int, coverage: float, rows: str = "rows") -> int:
    """Count the gaps between sorted scores that may be left uncovered.

    A new score falls in each of the ``n + 1`` gaps with equal probability.
    """
    check_coverage(coverage)
    misses = int((n_scores + 1) * (1 - coverage) + 1e-9)
    if misses == 0:
        highest = np.floor(1e4 * n_scores / (n_scores + 1)) / 1e4
        needed = int(np.ceil(coverage / (1 - coverage) - 1e-9))
        raise ValueError(
            f"coverage={coverage} needs {needed} independent calibration {rows}, but "
            f"there are {n_scores}, which support a coverage of at most {highest:g}. "
            "Lower the coverage, or fit or conformalize on more rows."
        )
    return min(misses, n_scores)


def residual_bounds(residuals: np.ndarray, coverage: ArrayLike) -> np.ndarray:
    """Bound a new signed residual, given ``([target,] row)`` sorted held-out ones.

    The bounds are NaN where the coverage is out of reach.
    """
    n = residuals.shape[-1]
    misses = np.minimum(((n + 1) * (1 - np.asarray(coverage)) + 1e-9).astype(int), n)
    start = np.arange(0, residuals.size, n).reshape(residuals.shape[:-1])
    lower = residuals.take(start + np.maximum(misses // 2, 1) - 1)
    upper = residuals.take(start + n - np.maximum(misses - misses // 2, 1))
    # One miss cannot be shared between two tails.
    largest = np.where(misses == 1, np.maximum(-lower, upper), np.nan)
    return np.where(misses > 1, [lower, upper], [-largest, largest])


def lowest_plausible(scores: np.ndarray, coverage: float, rows: str = "rows") -> float:
    """Bound a new row's true-class score from below, given sorted held-out ones."""
    return scores[allowed_misses(len(scores), coverage, rows) - 1]


def fill_dips(values: np.ndarray) -> np.ndarray:
    """Raise each row to the lowest single-peaked row above it.

    Any threshold on the result picks a contiguous run of columns.
    """
    rising = np.maximum.accumulate(values, axis=1)
    falling = np.maximum.accumulate(values[:, ::-1], axis=1)[:, ::-1]
    return np.minimum(rising, falling)
