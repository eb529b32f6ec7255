"""What each level of a category adds to a value, as in a mixed model.

A column is an array of slots: 0 for a gap, 1 for a new level, and the known levels
from 2. Values are centred ``(row, output)`` arrays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .sampling import ROWS_FOR_A_MODEL

_NEW_SLOT = 1

_N_ROUNDS = 2
_LEAST_NOISE = 0.001  # Of the variance. Without any, nothing would be shrunk.
_MOST_ROWS_COUNTED = 20  # Of one level, in the variance of the effects.
_PENALTY = 0.25  # For each input, as if the noise were a fifth of the variance.


class Effects(NamedTuple):
    """Each slot's shrunken mean, and the variance of the true effects."""

    means: np.ndarray
    variance: np.ndarray


def slots_of(codes: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(codes), 0, codes + 2).astype(np.int32)


def shrunken_means(slots: np.ndarray, n_slots: int, values: np.ndarray) -> Effects:
    """Shrink each level's mean by how well the rows of one level agree."""
    counts = np.bincount(slots, minlength=n_slots)[:, None]
    counts[_NEW_SLOT] = 0  # Its rows have nothing in common.
    sums, squares = (
        np.transpose([np.bincount(slots, column, n_slots) for column in part.T])
        for part in (values, values**2)
    )
    sizes = counts[has_pairs := counts[:, 0] > 1]
    products = (sums**2 - squares)[has_pairs] / (sizes * (sizes - 1))
    total = squares.sum(axis=0) / max(len(values), 1)
    # The noise is what the levels leave of each row, but no level may decide the rest.
    among_rows, variance = (
        (np.sum(products * votes, axis=0) / max(votes.sum(), 1)).clip(0)
        for votes in (sizes, np.minimum(sizes - 1, _MOST_ROWS_COUNTED))
    )
    noise = np.maximum(total - among_rows, _LEAST_NOISE * total)
    weights = variance / (counts * variance + noise + 1e-300)
    return Effects(sums * weights * (counts > 0), variance)


def backfit(
    columns: Sequence[np.ndarray], sizes: Sequence[int], values: np.ndarray
) -> list[Effects]:
    """Fit each column to what the others leave. Coarse columns go first."""
    rest, fitted = values.copy(), dict[int, Effects]()
    for _ in range(_N_ROUNDS if len(columns) > 1 else 1):
        for place in np.argsort(sizes, kind="stable"):
            if place in fitted:
                rest += fitted[place].means[columns[place]]
            fitted[place] = shrunken_means(columns[place], sizes[place], rest)
            rest -= fitted[place].means[columns[place]]
    return [fitted[place] for place in range(len(columns))]


def without_trend(
    columns: Sequence[np.ndarray],
    sizes: Sequence[int],
    values: np.ndarray,
    inputs: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Take off what standardised inputs explain beside the levels, and centre.

    Otherwise a level's few rows would credit it with their other columns' effects.
    """
    rows = random.permutation(len(values))[:ROWS_FOR_A_MODEL]
    sample = inputs[rows] - inputs[rows].mean(axis=0)
    width = sample.shape[1]
    gram = sample.T @ sample + (1 + _PENALTY * width) * np.eye(width)
    explained = np.zeros(values.shape)
    for is_last in (False, True):
        slopes = np.linalg.solve(gram, sample.T @ (values - explained)[rows])
        rest = values - inputs @ slopes.astype(inputs.dtype)
        rest -= rest.mean(axis=0)
        if not is_last:
            pairs = zip(backfit(columns, sizes, rest), columns, strict=True)
            explained = sum((fit.means[slots] for fit, slots in pairs), explained)
    return rest
