"""Shapley values from paths that turn a background row into the row to explain.

A path swaps one column at a time, and credits that column with the change (Strumbelj
and Kononenko, 2014). Each is also walked in the opposite order, which is exact for
interactions of two columns.
"""

from typing import NamedTuple, Self

import numpy as np

_STEPS_PER_ROW = 2000
_LEAST_PAIRS = 16


class Paths(NamedTuple):
    """Each path's background row, and the ``(path, column)`` turns of its swaps."""

    starts: np.ndarray
    turns: np.ndarray

    @classmethod
    def plan(cls, background_values: np.ndarray, n_columns: int) -> Self:
        """Start from every background row, or from some that span their values."""
        n_rows = len(background_values)
        n_pairs = max(_LEAST_PAIRS, _STEPS_PER_ROW // (2 * (n_columns + 1)))
        if n_pairs >= n_rows:
            n_pairs -= n_pairs % n_rows
        places = (2 * np.arange(n_pairs) + 1) * n_rows // (2 * n_pairs)
        starts = np.argsort(background_values, kind="stable")[places]
        in_order = np.tile(np.arange(n_columns), (n_pairs, 1))
        turns = np.random.default_rng(0).permuted(in_order, axis=1)
        return cls(np.tile(starts, 2), np.vstack([turns, n_columns - 1 - turns]))

    def is_swapped(self, paths: np.ndarray) -> np.ndarray:
        """Mark the ``(path, step, column)`` cells that are the explained row's."""
        steps = np.arange(self.turns.shape[1] + 1)
        return self.turns[paths, None] < steps[:, None]

    def credits(self, paths: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Turn ``(path, step)`` values into the change that each column made."""
        return np.take_along_axis(np.diff(values), self.turns[paths], axis=1)


def adding_up(values: np.ndarray, sizes: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Share out what sampling has missed, by how much each column changed the value."""
    sizes = sizes + ~sizes.any(axis=1, keepdims=True)
    missed = (sums - values.sum(axis=1))[:, None]
    return values + missed * sizes / sizes.sum(axis=1, keepdims=True)
