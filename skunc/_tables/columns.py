"""Read the columns of a user's table as numbers, dates or categories."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from .._types import Table
from .rows import is_frame, named_columns

Kind = Literal["number", "date", "category"]

_MOST_DENSE_CELLS = 100_000_000
_MISSING_MARK = re.compile(r"(?i)\W*(n/?a|nan|nat|null|none|missing|unknown)?\W*")
_DATE_TYPES = ("date", "datetime", "datetime64", "period")
_DURATION_TYPES = ("timedelta", "timedelta64")
_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


class Column(NamedTuple):
    name: Any
    values: np.ndarray
    is_categorical: bool = False


def read_columns(X: Table) -> list[Column]:
    """Split any table into NumPy columns. Further axes of an array are flattened."""
    if isinstance(X, Mapping):
        X = pd.DataFrame(X)
    if isinstance(X, pd.DataFrame):
        columns = [_pandas_column(name, series) for name, series in X.items()]
    elif hasattr(X, "column_names"):  # Arrow
        columns = read_columns(X.to_pandas())
    elif is_frame(X):  # polars
        columns = [
            Column(name, series.to_numpy(), hasattr(series.dtype, "categories"))
            for name, series in named_columns(X)
        ]
    else:
        columns = [Column(*column) for column in enumerate(_as_matrix(X).T)]
    if not columns:
        raise ValueError(f"X has no columns; got shape {X.shape}.")
    return columns


def _pandas_column(name: Any, series: pd.Series) -> Column:
    if isinstance(series.dtype, np.dtype):
        return Column(name, series.to_numpy())
    if series.dtype.kind in "iufb":
        return Column(name, series.to_numpy(np.float64, na_value=np.nan))
    if series.dtype.kind == "M":
        return Column(name, series.dt.tz_localize(None).to_numpy("M8[us]"))
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
    return Column(name, np.asarray(series, dtype=object), is_categorical)


def _as_matrix(X: Table) -> np.ndarray:
    if sparse.issparse(X):
        if X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
            raise ValueError(
                f"The built-in network needs dense input, and this sparse X of shape "
                f"{X.shape} is too large to convert. Reduce it with TruncatedSVD, or "
                "use a base that takes sparse input, such as a linear model."
            )
        return X.toarray()
    array = np.asarray(X)
    if array.dtype.kind in "US":
        array = np.asarray(X, dtype=object)  # Keeps the numbers in mixed rows.
    if array.ndim < 2 or array.size == 0 or array.dtype.kind == "c":
        check_array(array, dtype=None, input_name="X")  # Raises with the remedy.
    return array.reshape(len(array), -1)


def kind_of(column: Column) -> Kind:
    values = column.values
    if column.is_categorical:
        return "category"
    if values.dtype.kind != "O":
        return "date" if values.dtype.kind == "M" else "number"
    inferred = pd.api.types.infer_dtype(values[pd.notna(values)])
    if inferred in _NUMBER_TYPES or inferred in _DURATION_TYPES:
        return "number"
    if inferred in _DATE_TYPES:
        return "date"
    # Text may spell numbers or dates, beside marks for missing such as "?".
    spelled = _without_marks(factorize(column, strict=False)[1])
    if len(spelled) and not np.isnan(_parse_numbers(spelled)).any():
        return "number"
    if len(spelled) and not np.isnan(_parse_dates(spelled)).any():
        return "date"
    return "category"


def factorize(column: Column, strict: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's code, -1 where missing, and the distinct values."""
    try:
        return pd.factorize(column.values)
    except TypeError as error:
        if not strict:
            return np.full(len(column.values), -1), np.empty(0, object)
        raise TypeError(
            f"Column {column.name!r} holds lists or the like ({error}). Each cell of "
            "the X argument must be a string, a number or a date: split or drop it."
        ) from error


def as_numbers(column: Column, kind: Kind, strict: bool) -> np.ndarray:
    """Convert to float64, with dates in days and NaN for missing values.

    With ``strict``, a value that is neither readable nor missing is an error.
    """
    values = column.values
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: see column {column.name!r}.")
    if values.dtype.kind in "mM":
        return _days(values)
    if values.dtype.kind != "O":
        return values.astype(np.float64, copy=False)
    numbers = _parse_dates(values) if kind == "date" else _parse_numbers(values)
    unread = values[np.isnan(numbers) & pd.notna(values)]
    if strict and len(unread := _without_marks(unread)):
        raise ValueError(
            f"Column {column.name!r} held {kind}s during fit, but has the value "
            f"{unread[0]!r}. Correct it, or mark it as missing."
        )
    return numbers


def _without_marks(values: np.ndarray) -> np.ndarray:
    texts = [text for text in map(str, values) if not _MISSING_MARK.fullmatch(text)]
    return np.array(texts, dtype=object)


def _parse_numbers(values: np.ndarray) -> np.ndarray:
    if pd.api.types.infer_dtype(values) in _DURATION_TYPES:
        return _days(pd.to_timedelta(values).to_numpy())
    values = np.where(pd.isna(values), np.nan, values)
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return pd.to_numeric(values, errors="coerce").astype(np.float64)


def _parse_dates(values: np.ndarray) -> np.ndarray:
    if pd.api.types.infer_dtype(values) == "period":
        return _days(pd.PeriodIndex(values).to_timestamp().to_numpy())
    # ISO 8601 only: other spellings, such as 01/02/2024, are ambiguous.
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
    return _days(dates.tz_localize(None).to_numpy())


def _days(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        values = values.astype("M8[us]") - np.datetime64(0, "us")
    return values / np.timedelta64(1, "D")
