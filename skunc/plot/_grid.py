"""Rows that vary one or two features, and hold the others at typical values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.rows import is_frame
from .._types import Table

Feature = int | str
Limits = tuple[float, float] | None


class Axis(NamedTuple):
    name: str
    observed: np.ndarray
    grid: np.ndarray


def vary(
    X: Table, features: Sequence[Feature], limits: Sequence[Limits], resolution: int
) -> tuple[Any, list[Axis]]:
    """Return a grid of rows in the form of ``X``, with the first feature fastest."""
    frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
    frame = frame.infer_objects()
    names = [_column_name(frame, feature) for feature in features]
    axes = [
        _axis(frame[n], ends, resolution) for n, ends in zip(names, limits, strict=True)
    ]
    typical = {name: c.iloc[[_typical_row(c)]].array for name, c in frame.items()}
    rows = pd.DataFrame(typical).loc[np.zeros(resolution ** len(names), int)]
    grids = np.meshgrid(*(axis.grid for axis in axes))
    for name, values in zip(names, grids, strict=True):
        is_single = frame[name].dtype == np.float32
        rows[name] = values.ravel().astype(np.float32 if is_single else np.float64)
    rows = rows.reset_index(drop=True) if is_frame(X) else rows.to_numpy(copy=True)
    return rows, axes


def _column_name(frame: pd.DataFrame, feature: Feature) -> Any:
    if feature in frame.columns:
        return feature
    if not isinstance(feature, str) and 0 <= feature < frame.shape[1]:
        return frame.columns[feature]
    raise ValueError(f"X has no feature {feature!r}; it has {frame.columns.tolist()}.")


def _axis(column: pd.Series, limits: Limits, resolution: int) -> Axis:
    if column.dtype.kind not in "iuf":
        raise ValueError(
            f"Feature {column.name!r} has dtype {column.dtype}; choose a numeric one."
        )
    observed = column.to_numpy(np.float64, na_value=np.nan)
    low, high = limits or (np.nanmin(observed), np.nanmax(observed))
    name = column.name if isinstance(column.name, str) else f"x{column.name}"
    return Axis(name, observed, np.linspace(low, high, resolution))


def _typical_row(column: pd.Series) -> int:
    """Find the median of numbers and dates, and the commonest of anything else."""
    present = column.reset_index(drop=True).dropna()
    if present.empty:
        return 0
    if column.dtype.kind in "iufmM":
        return present.sort_values().index[len(present) // 2]
    return (present == present.mode().iloc[0]).idxmax()
