"""What each column of a table means, learned once and used to read later tables."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._saving import Saved
from .._types import Table
from .columns import Column, Kind, as_numbers, factorize, kind_of, read_columns


@dataclass(frozen=True)
class Schema(Saved, saved_as="schema"):
    """``levels`` numbers each category's values, from the commonest."""

    names: list[Any]
    kinds: list[Kind]
    levels: dict[int, dict[Any, int]]

    @classmethod
    def fit(cls, X: Table) -> Self:
        columns = read_columns(X)
        kinds = [kind_of(column) for column in columns]
        levels = {
            position: _levels(column)
            for position, column in enumerate(columns)
            if kinds[position] == "category"
        }
        return cls([column.name for column in columns], kinds, levels)

    @property
    def is_category(self) -> np.ndarray:
        return np.array([kind == "category" for kind in self.kinds])

    def read(self, X: Table, positions: np.ndarray | None = None) -> np.ndarray:
        """Return a number for each cell: NaN if it is missing, -1 for a new level."""
        if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and not self.levels:
            cells = X.reshape(len(X), -1)[
                :, slice(None) if positions is None else positions
            ].astype(float)
        else:
            columns = read_columns(X)
            chosen = range(len(columns)) if positions is None else positions
            cells = np.reshape(
                [self._cells(columns[p], p) for p in chosen],
                (len(chosen), len(columns[0].values)),
            ).T
        return np.where(np.isinf(cells), np.nan, cells)

    def _cells(self, column: Column, position: int) -> np.ndarray:
        if position not in self.levels:
            return as_numbers(column, self.kinds[position], strict=False)
        codes, values = factorize(column, strict=False)
        known = [self.levels[position].get(value, -1) for value in values]
        return np.array([*known, np.nan], np.float64)[codes]


def _levels(column: Column) -> dict[Any, int]:
    codes, values = factorize(column, strict=False)
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    if np.sum(counts == 1) > max(20, 0.9 * counts.sum()):  # Identifiers or sentences.
        return {}
    ranked = sorted(range(len(values)), key=lambda c: (-counts[c], str(values[c])))
    return {values[code]: rank for rank, code in enumerate(ranked)}
