"""Find targets so far from all others that they can only be typing errors."""

import numpy as np

_GAP = (
    100  # Even a Pareto tail with no mean leaves such a gap once in a hundred tables.
)
_LEAST_ORDINARY_ROWS = 20  # Away from the median, to know what is ordinary.
_ROWS_PER_WILD_ROW = 100


def wild_rows(targets: np.ndarray) -> np.ndarray:
    """Mark ``(row, target)`` values a hundred times as far out as all but a few."""
    distances = np.abs(targets - np.median(targets, axis=0))
    is_wild = np.zeros(targets.shape, bool)
    for target, column in enumerate(distances.T):
        largest = -np.sort(-column[column > 0])
        n_wild = min(
            1 + len(column) // _ROWS_PER_WILD_ROW, len(largest) - _LEAST_ORDINARY_ROWS
        )
        top = largest[: max(0, n_wild + 1)]
        if len(gaps := np.flatnonzero(top[:-1] > _GAP * top[1:])):
            is_wild[:, target] = column >= top[gaps[-1]]
    return is_wild
