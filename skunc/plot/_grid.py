"""Rows that vary one or two features, and hold the others at typical values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skunc._data.tables.columns import find_column
from skunc._data.tables.dates import Dates
from skunc._data.tables.numbers import DURATIONS, Numbers
from skunc._data.tables.rows import as_frame, is_frame
from skunc._data.tables.schema import Schema
from skunc._types import Table

from ._display import without_outliers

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


def read_axis(
    frame: pd.DataFrame, feature: Feature, limits: Limits, resolution: int
) -> Axis:
    """Read a column of numbers or dates. Dates with a zone count by its clock."""
    column = frame[_column_name(frame, feature)]
    name = column.name if isinstance(column.name, str) else f"x{column.name}"
    schema = Schema.fit(column.to_frame())
    observed = schema.read(column.to_frame()).numbers[:, 0]
    if schema.holds == ["category"]:
        raise ValueError(
            f"Feature {column.name!r} has dtype {column.dtype}; choose a numeric one, "
            "or a date."
        )
    if schema.holds == ["number"]:
        bulk = without_outliers(observed)
        low, high = limits or (bulk.min(), bulk.max())
        return Axis(name, observed, np.linspace(low, high, resolution))
    dates = pd.to_datetime(observed, unit="D").round("ms")
    ends = [
        pd.Timestamp(end).tz_localize(None)
        for end in limits or (dates.min(), dates.max())
    ]
    grid = pd.date_range(*ends, resolution)
    if dates.normalize().equals(dates):  # The model has seen no other time of day.
        grid = grid.round("D")
    return Axis(name, dates.to_numpy(), grid.to_numpy())


def _like(column: pd.Series, values: np.ndarray) -> Any:
    """Give a grid the type that the model knows from the column."""
    (meaning,) = Schema.fit(column.to_frame()).meanings
    if isinstance(meaning, Dates):
        dates = pd.DatetimeIndex(values).round("s")
        if meaning.zone:
            dates = dates.tz_localize(meaning.zone, False, "shift_forward")
        return dates if column.dtype.kind == "M" else dates.astype(str)
    if isinstance(meaning, Numbers) and meaning.unit == DURATIONS:
        return pd.to_timedelta(values, "D")
    if isinstance(meaning, Numbers) and not meaning.takes(""):
        return [f"{value:f}{meaning.unit}" for value in values]
    return values.astype(np.float32 if column.dtype == np.float32 else np.float64)


def _column_name(frame: pd.DataFrame, feature: Feature) -> Any:
    return frame.columns[find_column(frame.columns.tolist(), feature, "feature")]


def _typical_row(column: pd.Series) -> int:
    """Find the median of numbers and dates, and the commonest of anything else."""
    present = column.reset_index(drop=True).dropna()
    if present.empty:
        return 0
    if column.dtype.kind in "iufmM":
        return present.sort_values().index[len(present) // 2]
    return (present == present.mode().iloc[0]).idxmax()
