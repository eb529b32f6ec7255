"""Summaries that no single row can take over, or be read from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SEVERAL = 5  # The fewest rows that a saved value may be the mean of.
FAR_OUTLIER = 4  # In ranges between the first and the last decile.

_CAP = 10  # Far enough out that even a heavy tail seldom reaches it.
_ROWS_PER_OUTLIER = 2000


def winsorise(sizes: np.ndarray) -> np.ndarray:
    """Cap non-negative values at ten times about the third largest in their column."""
    n_rows = len(sizes)
    place = n_rows - 1 - min(2, n_rows // 10) - n_rows // _ROWS_PER_OUTLIER
    cap = _CAP * np.partition(sizes, place, axis=0)[place]
    return np.minimum(sizes, np.where(cap > 0, cap, np.inf))


def run_quantiles(
    ordered: np.ndarray, shares: ArrayLike, size: Any = SEVERAL
) -> np.ndarray:
    """Return quantiles along a sorted last axis, each the mean of a run of values.

    Runs never overlap, so no value can be worked out. One that fills a run stays exact.
    NaN do not count, and without any values the quantiles are zero.
    """
    n = np.sum(~np.isnan(ordered), axis=-1, keepdims=True)
    size = np.clip(n // 2, 1, size)
    n_gaps = np.maximum(n // size - 1, 1)
    starts = np.rint(n_gaps * shares).astype(int) * (n - size).clip(0) // n_gaps
    steps = [np.minimum(step, size - 1) for step in range(size.max(initial=1))]
    runs = np.array([np.take_along_axis(ordered, starts + s, -1) for s in steps])
    return np.nan_to_num(runs[0] + (runs - runs[0]).mean(axis=0))


def standard_error(values: np.ndarray) -> float:
    return values.std() / np.sqrt(len(values))


def surely_best(losses: np.ndarray, size: float | None = None) -> int:
    """Choose among ``(choice, row)`` losses, less those of a plain choice.

    Each is taken to be a standard error worse than it looks, for rows that are worth
    ``size``. On a path away from the plain choice, this shrinks and never jumps.
    """
    errors = losses.std(axis=1) / np.sqrt(size or losses.shape[1])
    return int(np.argmin(losses.mean(axis=1) + errors))
