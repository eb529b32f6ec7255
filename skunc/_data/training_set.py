"""Check what ``fit`` was given, and cut it into bags."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from .rows import as_indexable, count_rows, take_rows

_VALIDATION_NAME = re.compile(r"(^|_)(val|valid|validation|eval)(_|$)")


@dataclass(frozen=True)
class TrainingSet:
    """The rows with a non-zero weight. ``X`` and ``y`` are as the user gave them.

    ``weights`` is None where all are equal, and ``groups`` holds codes.
    ``kept`` says which of the user's rows these are, or None for all.
    """

    X: Any
    y: Any
    weights: np.ndarray | None
    groups: np.ndarray | None
    kept: np.ndarray | None

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> "TrainingSet":
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        X, y = as_indexable(X), as_indexable(y, "y")
        n_rows = count_rows(X)
        for name, values in {"y": y, "groups": groups}.items():
            if values is not None:
                check_length(values, name, n_rows)
        weights = kept = None
        if sample_weight is not None:
            weights = read_weights(sample_weight, n_rows)
            if not weights.all():
                kept = weights > 0
                rows = np.flatnonzero(kept)
                X, y, weights = take_rows(X, rows), take_rows(y, rows), weights[rows]
                groups = None if groups is None else take_rows(groups, rows)
            # Rounding keeps the weights' scale from moving penalties and tree splits.
            weights = (weights / weights.mean()).astype(np.float32).astype(np.float64)
            if weights.min() == weights.max():
                weights = None
        return cls(X, y, weights, _read_groups(groups), kept)

    def __len__(self) -> int:
        return count_rows(self.X)

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def drop_weightless(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Cut fit parameters that came with the user's rows to the rows kept."""
        if self.kept is None:
            return parameters
        return cut_parameters(parameters, np.flatnonzero(self.kept), len(self.kept))

    def restore_weightless(self, values: np.ndarray) -> np.ndarray:
        """Line values up with the user's rows, with NaN for those dropped."""
        if self.kept is None:
            return values
        restored = np.full((len(self.kept), *values.shape[1:]), np.nan)
        restored[self.kept] = values
        return restored


def check_length(values: Any, name: str, n_rows: int) -> None:
    if (length := count_rows(as_indexable(values, name))) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and {name} has {length}."
        )


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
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


def _read_groups(groups: Any) -> np.ndarray | None:
    if groups is None:
        return None
    codes, _ = pd.factorize(column_or_1d(np.asarray(groups), input_name="groups"))
    if codes.min() < 0:
        raise ValueError(
            f"groups has a missing value in row {codes.argmin()}. Give it a group."
        )
    return codes


def without_missing(y: Any) -> np.ndarray:
    values = np.asarray(y)
    if isinstance(y, list | tuple) and values.dtype.kind == "U":
        # NumPy turns the numbers and NaN among strings into strings too.
        cells = np.array(y, object)
        values = values if (cells == values).all() else cells
    if (missing := pd.isna(values)).any():
        raise ValueError(
            f"Input y contains NaN or another missing value, first in row "
            f"{np.argwhere(missing)[0, 0]}. Drop the rows that have no target."
        )
    return values


def read_targets(y: Any) -> np.ndarray:
    """Return a regressor's targets as float64, in the shape they came in."""
    values = without_missing(y)
    if values.dtype.kind in "mM":
        raise ValueError(
            f"A regressor needs numbers as y; got {values.dtype}. Convert it to a "
            "count of days or seconds."
        )
    try:
        return check_array(values, dtype=np.float64, ensure_2d=False, input_name="y")
    except ValueError as error:
        if values.dtype.kind not in "OUS":
            raise
        raise ValueError(
            f"A regressor needs numbers as y ({error}). For labels, use a classifier."
        ) from error


def cut_parameters(
    parameters: dict[str, Any], rows: np.ndarray, n_rows: int
) -> dict[str, Any]:
    """Cut the fit parameters that have a value per row. Validation sets stay whole."""
    return {
        name: take_rows(value, rows) if _is_per_row(name, value, n_rows) else value
        for name, value in parameters.items()
    }


def _is_per_row(name: str, value: Any, n_rows: int) -> bool:
    return (
        not _VALIDATION_NAME.search(name.rpartition("__")[2])
        and not isinstance(value, str | Mapping)
        and hasattr(value, "__len__")
        and getattr(value, "shape", None) != ()
        and count_rows(value) == n_rows
    )
