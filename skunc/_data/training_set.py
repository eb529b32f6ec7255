"""Check what ``fit`` was given, and cut it into bags."""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from skunc._types import FitParameters, Table

from .tables.batch import Batch
from .tables.columns import refuse_repeated_header
from .tables.rows import as_indexable, check_length, count_rows, take_rows
from .targets import Target

_VALIDATION_NAME = re.compile(r"(^|_)(val|valid|validation|eval)(_|$)")


@dataclass(frozen=True)
class TrainingSet:
    """The rows with a non-zero weight, and the members' other fit parameters.

    ``batch.X`` and ``y`` are as the user gave them. ``targets`` is ``y`` as the
    ``target`` has read it: as columns of numbers, or as class codes.
    ``weights`` is None where all are equal, and ``groups`` holds codes. ``kept`` says
    which of the user's rows these are, or None for all.
    """

    batch: Batch
    y: Table
    weights: np.ndarray | None
    groups: np.ndarray | None
    kept: np.ndarray | None
    parameters: FitParameters
    target: Target
    targets: np.ndarray

    @classmethod
    def read(cls, X: Table, y: Table, parameters: FitParameters) -> Self:
        """Check all but ``y``, which only ``with_target`` reads."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        X, y = as_indexable(X), as_indexable(y, "y")
        n_rows = count_rows(X)
        for name, values in {"y": y, "groups": parameters.get("groups")}.items():
            if values is not None:
                check_length(values, name, n_rows)
        refuse_repeated_header(X)
        weights = parameters.pop("sample_weight", None)
        unread = Target(), np.empty(n_rows)
        data = cls(Batch(X), y, None, None, None, parameters, *unread)
        if weights is not None:
            weights = read_weights(weights, n_rows)
            data = replace(data, weights=weights).only(weights > 0)
        if len(data) < 2:
            raise ValueError(f"fit needs at least 2 rows; got {len(data)} sample(s).")
        return replace(data, groups=_read_groups(data.parameters.pop("groups", None)))

    def with_target(self, target: Target) -> Self:
        y = target.for_members(self.y, targets := target.read(self.y))
        return replace(self, y=y, target=target, targets=targets)

    def only(self, keep: np.ndarray) -> Self:
        """Keep the marked rows, with weights that average 1."""
        data, weights = self, self.weights_or_ones[keep]
        if not keep.all():
            X, _, parameters = self.cut(rows := np.flatnonzero(keep))
            y = take_rows(self.y, rows)
            kept = np.ones(len(self), bool) if self.kept is None else self.kept.copy()
            kept[kept] = keep
            groups = None if self.groups is None else _read_groups(self.groups[rows])
            targets = self.target, self.targets[rows]
            data = type(self)(Batch(X), y, None, groups, kept, parameters, *targets)
        # Rounding keeps the weights' scale from moving penalties and tree splits.
        weights = (weights / weights.mean()).astype(np.float32).astype(np.float64)
        return replace(data, weights=weights if np.ptp(weights) else None)

    def part(self, keep: np.ndarray) -> Self:
        """Keep the marked rows for an extra fit, read as the whole table was."""
        return replace(self.only(keep), batch=self.batch[np.flatnonzero(keep)])

    @property
    def users_rows(self) -> np.ndarray:
        """Each row's position among those that ``fit`` was given."""
        return np.arange(len(self)) if self.kept is None else np.flatnonzero(self.kept)

    @property
    def X(self) -> Table:
        return self.batch.X

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def strata(self) -> np.ndarray | None:
        return self.target.strata(self.targets)

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def cut(self, rows: np.ndarray) -> tuple[Table, Table, FitParameters]:
        """Return the arguments for a fit on these rows."""
        parameters = {
            name: _cut_parameter(name, value, rows, len(self))
            for name, value in self.parameters.items()
        }
        y = self.target.for_member(self.y, self.targets, rows)
        return take_rows(self.X, rows), y, parameters


def read_weights(sample_weight: ArrayLike, n_rows: int) -> np.ndarray:
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one value per row, shape ({n_rows},); "
            f"got {weights.shape}."
        )
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"sample_weight must be finite and non-negative; got {weights[wrong][0]} "
            f"in row {wrong.argmax()}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
    return weights


def _read_groups(groups: Table) -> np.ndarray | None:
    if groups is None:
        return None
    codes, _ = pd.factorize(column_or_1d(np.asarray(groups), input_name="groups"))
    if codes.min() < 0:
        raise ValueError(
            f"groups has a missing value in row {codes.argmin()}. Give it a group."
        )
    return codes


def _cut_parameter(name: str, value: Any, rows: np.ndarray, n_rows: int) -> object:
    is_validation = _VALIDATION_NAME.search(name.rpartition("__")[2])
    if is_validation or isinstance(value, str | Mapping):
        return value
    has_rows = hasattr(value, "__len__") and getattr(value, "shape", None) != ()
    if has_rows and count_rows(value) == n_rows:
        return take_rows(value, rows)
    # Callbacks keep state, such as the best round so far, so each fit gets its own.
    return deepcopy(value) if callable(value) or isinstance(value, list) else value
