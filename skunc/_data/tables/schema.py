"""What each column of a table means, learned once and used to read later tables."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from skunc._saved.parts import Saved
from skunc._types import Table

from .columns import Column, read_columns
from .dates import Dates
from .levels import Identifiers, Levels
from .numbers import Numbers, are_names
from .text import BLANK, MANY_VALUES, tidy

Meaning = Numbers | Dates | Levels | Identifiers

_LONE_SHARE = 0.9  # Of the rows. Where so many have a text of their own, it names them.


class Cells(NamedTuple):
    """A number for each cell, NaN if it is missing, and the first that is unreadable.

    A category's number is its level's code. Unreadable cells count as missing.
    """

    numbers: np.ndarray
    error: Exception | None = None


@dataclass(frozen=True)
class Schema(Saved, saved_as="schema"):
    names: list[Hashable]
    meanings: list[Meaning]

    @classmethod
    def fit(cls, X: Table) -> Self:
        columns = read_columns(X)
        return cls([column.name for column in columns], [*map(meaning_of, columns)])

    @cached_property
    def holds(self) -> list[str]:
        return [meaning.holds for meaning in self.meanings]

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([held == "category" for held in self.holds], bool)

    @cached_property
    def date_columns(self) -> list[int]:
        return [position for position, held in enumerate(self.holds) if held == "date"]

    @cached_property
    def many_levels(self) -> dict[int, int]:
        """The number of levels, by position, of each category that has many."""
        levels = {p: m for p, m in enumerate(self.meanings) if isinstance(m, Levels)}
        return {p: m.size for p, m in levels.items() if m.size > MANY_VALUES}

    def read(self, X: Table) -> Cells:
        if is_numeric(X) and X.size == len(X) * len(self.names) and self._are_plain:
            numbers = X.reshape(len(X), -1).astype(np.float64, copy=False)
            names, error = range(len(self.names)), None
        else:
            numbers, names, error = self._read_columns(read_columns(X))
        if (infinite := np.isinf(numbers)).any():
            numbers = np.where(infinite, np.nan, numbers)
            row, column = np.argwhere(infinite)[0]
            error = error or ValueError(
                f"Input X contains infinity in column {names[column]!r}, in row {row}. "
                "Replace it with a number, or with NaN if it is unknown."
            )
        return Cells(numbers, error)

    @cached_property
    def _are_plain(self) -> bool:
        return all(isinstance(m, Numbers) and m.takes("") for m in self.meanings)

    def _read_columns(self, columns: list[Column]) -> tuple:
        if len(columns) != len(self.meanings):
            raise ValueError(
                f"X has {len(columns)} values per row, but had {len(self.meanings)} "
                "during fit."
            )
        numbers = np.empty((len(columns), len(columns[0].values)))
        error: Exception | None = None
        for (name, values), meaning, own in zip(
            columns, self.meanings, numbers, strict=True
        ):
            try:
                own[:], problem, row = meaning.read(values)
            except TypeError as cause:
                own[:], problem = np.nan, None
                error = error or TypeError(
                    f"Column {name!r} holds lists or the like ({cause}). Each cell of "
                    "the X argument must be a string, a number or a date: split or "
                    "drop it."
                )
            if problem:
                error = error or ValueError(f"Row {row}: Column {name!r} {problem}")
        return numbers.T, [column.name for column in columns], error


def is_numeric(X: Table) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def meaning_of(column: Column) -> Meaning:
    name, values = column
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: see column {name!r}.")
    if values.dtype.kind != "O" and pd.isna(values[0]) and pd.isna(values).all():
        return Levels.of_codes({})  # Whatever it holds later is new.
    if values.dtype.kind == "M":
        return Dates.of_array(values)
    return _of_objects(values) if values.dtype.kind == "O" else Numbers.of_array(values)


def _of_objects(values: np.ndarray | pd.Categorical) -> Meaning:
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # Reading it will say so.
        return Levels.of_codes({})
    cells = [cell for cell in distinct if not BLANK.fullmatch(tidy(cell))]
    found: Meaning | None = Numbers.of_flags(cells)
    if not isinstance(values, pd.Categorical):
        numbers = Numbers.of_cells(cells)
        if numbers is None or not are_names(cells, len(values)):
            found = found or numbers
        found = found or Dates.of_cells(cells)
    if found is not None:
        return found
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)
    if np.sum(counts[1:] == 1) > max(MANY_VALUES, _LONE_SHARE * counts[1:].sum()):
        return Identifiers()
    return Levels.of(list(distinct), counts[1:], has_gaps=counts[0] > 0)
