"""Bound the work on large tables: by some rows or columns, or by blocks of rows."""

import numpy as np

FEW_ROWS = 30  # Fewer tell little beyond chance.
# More rows would cost time and change little: in a mean, in a model of a few dozen
# parameters, and in a far quantile.
ROWS_FOR_A_MEAN = 300
ROWS_FOR_A_MODEL = 5000
ROWS_FOR_A_TAIL = 20_000
COLUMNS_FOR_A_MODEL = 100

VALUES_PER_BLOCK = 2**18


def thin(n_rows: int, most: int) -> np.ndarray:
    """Pick at most so many rows, at random: every other row may have one source."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def blocks(n_rows: int, values_per_row: int) -> list[slice]:
    """Cut rows into runs whose values stay in the processor's cache."""
    size = max(1, VALUES_PER_BLOCK // max(values_per_row, 1))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def likeliest(inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Pick the columns whose value or size goes most with some centred values."""
    if inputs.shape[1] <= COLUMNS_FOR_A_MODEL:
        return np.arange(inputs.shape[1])
    strengths = sum(
        np.sum((values.T @ (part - part.mean(0))) ** 2, 0) / (part.var(0) + 1e-12)
        for part in (inputs, np.abs(inputs))
    )
    return np.argsort(-strengths)[:COLUMNS_FOR_A_MODEL]
