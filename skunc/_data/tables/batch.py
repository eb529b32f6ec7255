"""A user's rows, which are read once however many parts of a model need them."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skunc._types import Table

from .levels import Identifiers
from .rows import count_rows, is_frame, take_rows
from .schema import Cells, Schema


class Batch:
    """``X`` is the rows as they were given.

    A part of a batch takes its cells from the whole, so that each distinct text is
    parsed once, and errors count the user's rows. Arrays of numbers need no such copy.
    """

    def __init__(self, X: Table) -> None:
        self._whole: Self | None = None
        self._rows: np.ndarray | slice = slice(None)
        self._cells: dict[int, tuple[Schema, Cells]] = {}
        self._n_rows = count_rows(X)
        vars(self)["X"] = X

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        part = object.__new__(type(self))
        part._whole, part._rows, part._cells = self, rows, {}
        part._n_rows = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        return part

    def __reduce__(self) -> tuple:
        return type(self), (self.X,)  # Workers need no second copy.

    @cached_property
    def X(self) -> Table:
        return take_rows(self._whole and self._whole.X, self._rows)

    @cached_property
    def schema(self) -> Schema:
        """What the columns mean, if these are the training rows."""
        return Schema.fit(self.X) if self._whole is None else self._whole.schema

    @cached_property
    def schema_for_models(self) -> Schema:
        """The same, with one warning for each column that the built-in models skip."""
        if self._whole is not None:
            return self._whole.schema_for_models
        for name, meaning in zip(self.schema.names, self.schema.meanings, strict=True):
            if isinstance(meaning, Identifiers):
                warnings.warn(
                    f"Column {name!r} has a different text in most rows, so it is "
                    "ignored as an identifier. If it holds numbers or dates, convert "
                    "it; if sentences, add a vectoriser.",
                    stacklevel=2,
                )
        return self.schema

    @cached_property
    def is_table(self) -> bool:
        """Whether it has dense columns, unlike text or rows of unequal length."""
        if self._whole is not None:
            return self._whole.is_table
        X = np.array(self.X, object) if isinstance(self.X, list | tuple) else self.X
        is_dense = len(getattr(X, "shape", ())) > 1 and not sparse.issparse(X)
        return isinstance(X, Mapping) or ((is_frame(X) or is_dense) and all(X.shape))

    def cells(self, schema: Schema, strict: bool = False) -> np.ndarray:
        """Return a number for each cell, in an array that must not be changed.

        Unless ``strict``, a cell that cannot be read counts as missing. That suits the
        helpers of a base, which may well ignore its column.
        """
        numbers, error = self._read(schema)
        if strict and error is not None:
            raise error
        return numbers

    def _read(self, schema: Schema) -> Cells:
        if id(schema) not in self._cells:
            cells = None
            if self._whole is None or self._holds_numbers():
                cells = schema.read(self.X)
            if self._whole is not None and (cells is None or cells.error):
                numbers, error = self._whole._read(schema)
                cells = Cells(numbers[self._rows], error)
            assert cells is not None
            self._cells[id(schema)] = schema, cells  # Holding it keeps its id its own.
        return self._cells[id(schema)][1]

    def _holds_numbers(self) -> bool:
        if self._whole is not None:
            return self._whole._holds_numbers()
        # A tensor's dtype has no kind.
        return hasattr(self.X, "dtype") and getattr(self.X.dtype, "kind", "f") in "biuf"
