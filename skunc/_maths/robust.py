"""Summaries that no single row can take over, or be read from."""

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
    ordered: np.ndarray, shares: ArrayLike, size: int = SEVERAL
) -> np.ndarray:
    """Return quantiles of sorted values, each the mean of a run of several of them.

    Runs never overlap, so no value can be worked out. One that fills a run stays exact.
    """
    if not (n := len(ordered)):
        return np.zeros(np.shape(shares))
    size = min(size, max(1, n // 2))
    n_gaps = max(n // size - 1, 1)
    starts = np.rint(np.multiply(shares, n_gaps)).astype(int) * (n - size) // n_gaps
    runs = ordered[starts[:, None] + np.arange(size)]
    return runs[:, 0] + (runs - runs[:, :1]).sum(axis=1) / size


def standard_error(values: np.ndarray) -> float:
    return values.std() / np.sqrt(len(values))


def surely_best(losses: np.ndarray, size: float | None = None) -> int:
    """Choose among ``(choice, row)`` losses, less those of a plain choice.

    Each is taken to be a standard error worse than it looks, for rows that are worth
    ``size``. On a path away from the plain choice, this shrinks and never jumps.
    """
    errors = losses.std(axis=1) / np.sqrt(size or losses.shape[1])
    return int(np.argmin(losses.mean(axis=1) + errors))
