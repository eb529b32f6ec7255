"""What is predicted. All that differs between numbers and classes in ``y`` is here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skunc._maths.decomposition import sum_classes
from skunc._maths.support import Support
from skunc._saved.parts import Saved
from skunc._types import Table

from .labels import find_labels, read_classes, read_labels, without_missing
from .tables.numbers import Numbers
from .tables.rows import take_rows
from .tables.text import unreadable

PSEUDO_COUNT = 0.2  # In rows: keeps one confident miss from deciding a log loss.


class Target(Saved):
    """Reads ``y`` as ``targets``. Members give ``n_columns`` outputs for a row."""

    @property
    def n_columns(self) -> int:
        raise NotImplementedError

    def read(self, y: Table) -> np.ndarray:
        raise NotImplementedError

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def squares(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return ``(row, target)`` squared errors. All classes make one target."""
        raise NotImplementedError

    def strata(self, targets: np.ndarray) -> np.ndarray | None:
        """Return a code for each row, if every bag must hold every code."""
        return None

    def for_members(self, y: Table, targets: np.ndarray) -> Table:
        """Return ``y`` in a form that any base can read."""
        return y

    def for_member(self, y: Table, targets: np.ndarray, rows: np.ndarray) -> Table:
        return take_rows(y, rows)


@dataclass(frozen=True)
class NumericTarget(Target, saved_as="numeric target"):
    """Its ``targets`` are ``(row, target)`` floats. ``shape`` is that of a row of y.

    If y was text, ``spellings`` says how to read each target.
    """

    shape: tuple[int, ...]
    support: Support
    spellings: Sequence[Numbers] = ()

    @classmethod
    def of(cls, y: Table, bounds: tuple[float, float] | None = None) -> Self:
        values = read_numbers(y, spellings := _spellings_of(without_missing(y)))
        support = Support.read(values.reshape(len(values), -1), bounds)
        return cls(values.shape[1:], support, spellings)

    @property
    def n_columns(self) -> int:
        return math.prod(self.shape)

    def read(self, y: Table) -> np.ndarray:
        values = read_numbers(y, self.spellings)
        if values.size != len(values) * self.n_columns:
            wanted = len(values), *self.shape
            raise ValueError(f"y must have shape {wanted}; got {values.shape}.")
        return values.reshape(len(values), -1)

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return squared errors, in which all targets count alike."""
        errors = (outputs - targets) / (targets.std(axis=0) + 1e-150)
        return np.sum(errors**2, axis=1)

    def squares(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs - targets) ** 2

    def for_members(self, y: Table, targets: np.ndarray) -> Table:
        return self.shaped(targets) if self.spellings else y

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """Give the last axis, of targets, the shape that it had in ``y``."""
        return values.reshape((*values.shape[:-1], *self.shape))


@dataclass(frozen=True)
class ClassTarget(Target, saved_as="class target"):
    """Its ``targets`` are positions in ``classes``."""

    classes: np.ndarray

    @classmethod
    def of(cls, y: Table) -> Self:
        return cls(read_classes(y))

    @property
    def n_columns(self) -> int:
        return len(self.classes)

    def read(self, y: Table) -> np.ndarray:
        codes = find_labels(read_labels(y), self.classes)
        return codes.astype(np.min_scalar_type(self.n_columns))

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return log losses."""
        likelihoods = outputs[np.arange(len(targets)), targets]
        slack = PSEUDO_COUNT / len(targets)
        return np.log((1 + slack) / (likelihoods + slack))

    def squares(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        truth = targets[:, None] == np.arange(self.n_columns)
        return sum_classes((outputs - truth) ** 2)[:, None]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def for_member(self, y: Table, targets: np.ndarray, rows: np.ndarray) -> Table:
        return self.classes[targets[rows]]


def read_numbers(y: ArrayLike, spellings: Sequence[Numbers] = ()) -> np.ndarray:
    """Return a regressor's targets as float64, in the shape they came in."""
    values = without_missing(y)
    if values.dtype.kind in "mM":
        raise ValueError(
            f"A regressor needs numbers as y; got {values.dtype}. Convert it to a "
            "count of days or seconds."
        )
    if values.dtype.kind in "OUS" and values.size:
        columns = values.astype(object).reshape(len(values), -1).T
        each = map(_read_column, columns, chain(spellings, repeat(Numbers())))
        values = without_missing(np.transpose([*each]).reshape(values.shape))
    return check_array(values, dtype=np.float64, ensure_2d=False, input_name="y")


def _read_column(cells: np.ndarray, spelling: Numbers) -> np.ndarray:
    numbers, problem, row = spelling.read(cells)
    if problem == unreadable("numbers", cells[row]):
        problem = f"is {cells[row]!r:.60}, which is no number. Correct or drop it."
    if problem:
        raise ValueError(f"Row {row}: y {problem}")
    return numbers


def _spellings_of(y: np.ndarray) -> list[Numbers]:
    if y.dtype.kind not in "OUS" or not any(isinstance(c, str) for c in y.flat):
        return []
    spellings = []
    for cells in y.reshape(len(y), -1).T:
        if (found := Numbers.of_cells(list(pd.unique(cells)))) is None:
            words = [c for c in cells.tolist() if Numbers.of_cells([c]) is None]
            raise ValueError(
                f"A regressor needs numbers as y; got {words[0]!r} in row "
                f"{cells.tolist().index(words[0])}. For labels, use a classifier."
            )
        spellings.append(replace(found, is_open=False))
    return spellings
