"""Count and cut rows, leaving them in the container they came in."""

from collections.abc import Hashable, Mapping

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skunc._types import Table


def is_frame(X: Table) -> bool:
    known = nw.dependencies
    tests = known.is_pandas_like_dataframe, known.is_polars_dataframe
    return any(test(X) for test in (*tests, known.is_pyarrow_table))


def column_names(X: Table) -> list | None:
    if isinstance(X, Mapping):
        return list(X)
    if not is_frame(X):
        return None
    # Wrapping a frame in narwhals takes as long as reading a row of it.
    return list(X.column_names if nw.dependencies.is_pyarrow_table(X) else X.columns)


def as_frame(X: Table) -> pd.DataFrame:
    frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
    return frame.infer_objects()


def as_indexable(X: Table, name: str = "X") -> Table:
    """Return ``X`` itself if its rows can be picked, and an equivalent otherwise."""
    if sparse.issparse(X):
        return X.tocsr()
    if nw.dependencies.is_pyarrow_table(X):
        return _without_views(X)
    if nw.dependencies.is_polars_dataframe(X):
        return _without_long_integers(X)
    if isinstance(X, Mapping):
        _check_lengths(X, name)
    if hasattr(X, "__getitem__") and hasattr(X, "__len__") and not isinstance(X, str):
        return X
    if hasattr(X, "__array__") and np.ndim(array := np.asarray(X)):
        return array
    raise TypeError(
        f"{name} must be an array, a data frame or a list of rows; got "
        f"{type(X).__name__} {X!r:.40}."
    )


def _without_long_integers(frame: Table) -> Table:
    """NumPy has no integers of 128 bits."""
    long = [name for name, dtype in frame.schema.items() if "Int128" in str(dtype)]
    return frame.cast(dict.fromkeys(long, float)) if long else frame


def _without_views(table: Table) -> Table:
    """Arrow cannot pick rows from a column of string views."""
    for place, field in enumerate(table.schema):
        if field.type == "string_view":
            table = table.set_column(place, field.name, table[place].cast("string"))
    return table


def _check_lengths(columns: Mapping, name: str) -> None:
    lengths = {
        key: None if cells is None or np.isscalar(cells) else count_rows(cells)
        for key, cells in columns.items()
    }
    if len(set(lengths.values())) != 1 or None in lengths.values():
        raise ValueError(
            f"A dict as {name} needs a column of one length for each key, as in "
            f"{{'age': [42]}} for one row; got the lengths {lengths!r:.200}."
        )


def count_rows(X: Table) -> int:
    if isinstance(X, Mapping):
        return count_rows(next(iter(X.values())))
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Table, rows: np.ndarray | slice) -> Table:
    if isinstance(X, Mapping):
        return {name: take_rows(values, rows) for name, values in X.items()}
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(rows, slice):
        return X[rows]
    if isinstance(X, list | tuple | range):
        return [X[row] for row in rows]
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return X.take(rows, axis=0)  # Much faster than X[rows] on narrow arrays.
    if hasattr(X, "to_pylist") and not is_frame(X):  # narwhals knows no plain array.
        return X.take(rows)
    if is_frame(X):
        return nw.from_native(X)[rows].to_native()
    return X[rows]


def named_columns(frame: Table) -> list[tuple[Hashable, Table]]:
    """List the columns of a pandas, polars or Arrow table."""
    if isinstance(frame, pd.DataFrame | Mapping):
        return list(frame.items())
    columns = nw.from_native(frame, eager_only=True).iter_columns()
    return [(column.name, column.to_native()) for column in columns]


def check_length(values: Table, name: str, n_rows: int) -> None:
    if (length := count_rows(as_indexable(values, name))) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and {name} has {length}."
        )
