"""Find targets so far from all others that they can only be typing errors."""

import warnings

import numpy as np

from .training_set import TrainingSet

_GAP = 100  # Even a Pareto tail with no mean leaves it only once in a hundred tables.
_LEAST_ORDINARY_ROWS = 20  # Away from the median, to know what is ordinary.


def without_wild_rows(
    data: TrainingSet, targets: np.ndarray, low: float, high: float
) -> TrainingSet:
    """A stated bound says that even a far value on its side is possible."""
    is_open = np.isinf(np.where(targets > np.median(targets), high, low))
    if not (is_wild := _wild_values(targets) & is_open).any():
        return data
    keep = ~is_wild.any(axis=1)
    warnings.warn(
        f"y is {targets[is_wild][0]:g} in row {data.users_rows[~keep][0]}, over 100 "
        f"times as far out as the ordinary values. {np.sum(~keep)} such row(s) are "
        "left out as errors. Correct them, or if they are real, state a support that "
        "holds them.",
        stacklevel=5,
    )
    return data.only(keep)


def _wild_values(targets: np.ndarray) -> np.ndarray:
    """Mark ``(row, target)`` values a hundred times as far out as all but a few."""
    distances = np.abs(targets - np.median(targets, axis=0))
    is_wild = np.zeros(targets.shape, bool)
    for target, column in enumerate(distances.T):
        largest = -np.sort(-column[column > 0])
        n_wild = min(1 + len(column) // _GAP, len(largest) - _LEAST_ORDINARY_ROWS)
        top = largest[: max(0, n_wild + 1)]
        if len(gaps := np.flatnonzero(top[:-1] > _GAP * top[1:])):
            is_wild[:, target] = column >= top[gaps[-1]]
    return is_wild
