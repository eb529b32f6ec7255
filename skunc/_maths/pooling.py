"""Combine, row by row, the outputs of the members that left each row out."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

# A ``(row, column)`` array for each member.
Values = Sequence[np.ndarray] | np.ndarray


class Pool:
    """Averages over members that each hold values for their own distinct rows.

    Results have one entry for each of ``rows``: those that any member holds.
    """

    def __init__(self, member_rows: Sequence[np.ndarray], n_rows: int) -> None:
        counts = np.zeros(n_rows, np.int32)
        for rows in member_rows:
            counts[rows] += 1
        self.n_rows = n_rows
        self.rows = np.flatnonzero(counts)
        self.counts = counts[self.rows]
        self.places = member_rows
        if len(self.rows) < n_rows:
            place = np.cumsum(counts > 0) - 1
            self.places = [place[rows] for rows in member_rows]

    def mean(self, values: Values) -> np.ndarray:
        """Average each member's ``(row, column)`` values."""
        sums = np.zeros((values[0].shape[1], len(self.rows)))
        for places, member in zip(self.places, values, strict=True):
            for total, column in zip(sums, member.T, strict=True):
                np.add.at(total, places, column.astype(np.float64, copy=False))
        return (sums / self.counts).T

    def variance(self, values: Values, mean: np.ndarray) -> np.ndarray:
        """Estimate the variance without bias. It is zero for a single member."""
        squares = [
            (member - mean[places]) ** 2
            for places, member in zip(self.places, values, strict=True)
        ]
        unbiasing = self.counts / np.maximum(self.counts - 1, 1)
        return self.mean(squares) * unbiasing[:, None]


class FullPool:
    """The same averages where all members hold all rows, as at predict time."""

    def mean(self, values: Values) -> np.ndarray:
        return np.asarray(values).mean(axis=0)

    def variance(self, values: Values, mean: np.ndarray) -> np.ndarray:
        deviations = values - mean
        return np.einsum("mrc,mrc->rc", deviations, deviations) / (len(values) - 1)


def places_by(keys: Iterable[Hashable]) -> dict[Any, list[int]]:
    """List the positions at which each key stands."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return places
