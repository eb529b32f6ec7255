"""Averages that no single row can take over."""

import numpy as np

# Far enough out that even a heavy tail seldom reaches the cap.
_CAP = 10
_ROWS_PER_OUTLIER = 2000


def winsorise(sizes: np.ndarray) -> np.ndarray:
    """Cap non-negative values at ten times about the third largest in their column."""
    n_rows = len(sizes)
    place = n_rows - 1 - min(2, n_rows // 10) - n_rows // _ROWS_PER_OUTLIER
    cap = _CAP * np.partition(sizes, place, axis=0)[place]
    return np.minimum(sizes, np.where(cap > 0, cap, np.inf))
