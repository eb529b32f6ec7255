"""Rows that vary one or two features, and hold the others at typical values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._tables.columns import kind_of, read_columns
from .._tables.rows import is_frame
from .._types import Table

Feature = int | str
Limits = tuple[Any, Any] | None


class Axis(NamedTuple):
    name: str
    observed: np.ndarray
    grid: np.ndarray


def vary(
    X: Table, features: Sequence[Feature], limits: Sequence[Limits], resolution: int
) -> tuple[Any, list[Axis]]:
    """Return a grid of rows in the form of ``X``, with the first feature fastest."""
    frame = as_frame(X)
    names = [_column_name(frame, feature) for feature in features]
    axes = [
        read_axis(frame, name, ends, resolution)
        for name, ends in zip(names, limits, strict=True)
    ]
    typical = {name: c.iloc[[_typical_row(c)]].array for name, c in frame.items()}
    rows = pd.DataFrame(typical).loc[np.zeros(resolution ** len(names), int)]
    rows = rows.reset_index(drop=True)
    grids = np.meshgrid(*(axis.grid for axis in axes))
    for name, values in zip(names, grids, strict=True):
        rows[name] = _like(frame[name], values.ravel())
    return rows if is_frame(X) else rows.to_numpy(copy=True), axes


def as_frame(X: Table) -> pd.DataFrame:
    frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
    return frame.infer_objects()


def read_axis(
    frame: pd.DataFrame, feature: Feature, limits: Limits, resolution: int
) -> Axis:
    """Read a column of numbers or dates. Dates with a zone are given in UTC."""
    column = frame[_column_name(frame, feature)]
    name = column.name if isinstance(column.name, str) else f"x{column.name}"
    (cells,) = read_columns(column.to_frame())
    if column.dtype.kind in "iuf":
        observed = column.to_numpy(np.float64, na_value=np.nan)
        low, high = limits or (np.nanmin(observed), np.nanmax(observed))
        return Axis(name, observed, np.linspace(low, high, resolution))
    if kind_of(cells) != "date":
        raise ValueError(
            f"Feature {column.name!r} has dtype {column.dtype}; choose a numeric one, "
            "or a date."
        )
    dates = _in_utc(column)
    grid = pd.date_range(*_in_utc(limits or (dates.min(), dates.max())), resolution)
    if dates.normalize().equals(dates):  # The model has seen no other time of day.
        grid = grid.round("D")
    return Axis(name, dates.to_numpy(), grid.to_numpy())


def _in_utc(dates: Any) -> pd.DatetimeIndex:
    parsed = pd.to_datetime(list(dates), utc=True, errors="coerce", format="ISO8601")
    return parsed.tz_localize(None)


def _like(column: pd.Series, values: np.ndarray) -> Any:
    """Give a grid the type that the model knows from the column."""
    if values.dtype.kind != "M":
        return values.astype(np.float32 if column.dtype == np.float32 else np.float64)
    dates = pd.DatetimeIndex(values)
    if (zone := getattr(column.dtype, "tz", None)) is not None:
        return dates.tz_localize("UTC").tz_convert(zone)
    return dates if column.dtype.kind == "M" else dates.round("s").astype(str)


def _column_name(frame: pd.DataFrame, feature: Feature) -> Any:
    if feature in frame.columns:
        return feature
    if not isinstance(feature, str) and 0 <= feature < frame.shape[1]:
        return frame.columns[feature]
    raise ValueError(f"X has no feature {feature!r}; it has {frame.columns.tolist()}.")


def _typical_row(column: pd.Series) -> int:
    """Find the median of numbers and dates, and the commonest of anything else."""
    present = column.reset_index(drop=True).dropna()
    if present.empty:
        return 0
    if column.dtype.kind in "iufmM":
        return present.sort_values().index[len(present) // 2]
    return (present == present.mode().iloc[0]).idxmax()
