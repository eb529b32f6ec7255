"""Split any container into named columns of NumPy or pandas values."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skunc._types import Table

from .rows import column_names, is_frame, named_columns

_MOST_DENSE_CELLS = 100_000_000

# An array, or pandas' own for categories and for dates with a zone.
Values = Any


class Column(NamedTuple):
    name: Hashable
    values: Values


def read_columns(X: Table) -> list[Column]:
    """Further axes of an array are flattened."""
    if isinstance(X, pd.DataFrame):
        columns = [Column(name, _from_pandas(series)) for name, series in X.items()]
    elif is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        columns = [Column(c.name, _from_narwhals(c)) for c in frame.iter_columns()]
    elif isinstance(X, Mapping):
        columns = [Column(name, _from_sequence(cells)) for name, cells in X.items()]
    else:
        columns = [Column(*column) for column in enumerate(_as_matrix(X).T)]
    if not columns:
        raise ValueError(f"X has no columns; got shape {X.shape}.")
    return columns


def find_column(names: Sequence[Hashable], wanted: object, argument: str) -> int:
    """Return the position of a column that is given by its name or its position."""
    if wanted in names:
        return names.index(wanted)
    if isinstance(wanted, Integral) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    raise ValueError(
        f"{argument}={wanted!r} is none of the {len(names)} columns of X, which start "
        f"{list(names[:8])}. Give a name or a position. If an earlier step drops "
        "the column or its name, move that step inside the base."
    )


def refuse_repeated_header(X: Table) -> None:
    """Files that were joined may hold their header as a row, which makes all text."""
    if len(names := column_names(X) or []) < 2:
        return
    is_header = None
    for name, cells in named_columns(X):
        values = _from_sequence(cells)
        if values.dtype.kind != "O" or not isinstance(name, str):
            return
        is_name = pd.Series(values).isin([name]).to_numpy()
        # A ticked box may hold its column's name, but not only where all are ticked.
        if not is_name.any() or (is_header is not None and any(is_header != is_name)):
            return
        is_header = is_name
    raise ValueError(
        f"Row {np.argmax(is_name)} of X repeats the header {names!r:.80}. Drop it."
    )


def factorize(values: Values) -> tuple[np.ndarray, Values]:
    """Return each row's place among the distinct cells, or -1 for a gap, and those."""
    return pd.factorize(pd.Index(values) if values.dtype.kind in "mM" else values)


def _from_pandas(series: pd.Series) -> Values:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return series.values
    if isinstance(dtype, pd.CategoricalDtype | pd.DatetimeTZDtype):
        return series.array
    if dtype.kind in "iufb":
        return series.array.to_numpy(np.float64, na_value=np.nan)
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind != "U":
        return _from_narwhals(nw.from_native(series, series_only=True))
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp().to_numpy()
    return np.asarray(series.array, dtype=object)


def _from_narwhals(series: nw.Series) -> Values:
    dtype = series.dtype
    if dtype.is_numeric():
        return series.to_native().to_numpy()
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(dtype.time_zone).array
    if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):  # to_numpy pads text.
        values = np.array(series.to_list(), object)
        return values if isinstance(dtype, nw.String) else pd.Categorical(values)
    values = series.to_numpy()
    return np.fromiter(values, object) if values.ndim > 1 else values


def _from_sequence(cells: Table) -> Values:
    if len(getattr(cells, "shape", ())) > 1:
        return np.fromiter(np.asarray(cells), object)
    if nw.dependencies.is_into_series(cells) and not isinstance(cells, pd.Series):
        return _from_narwhals(nw.from_native(cells, series_only=True))
    cells = cells.to_pandas() if hasattr(cells, "to_pandas") else cells
    return _from_pandas(pd.Series(cells))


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
