"""Keep a file's row numbers from the model.

In a file that is sorted by its target they predict it perfectly, and never again.
"""

import re
import warnings
from collections.abc import Mapping, Sequence

import narwhals as nw
import numpy as np

from skunc._types import Table

from .tables.rows import column_names, count_rows, is_frame
from .tables.schema import Schema

# What pandas, polars, Arrow and R call them.
_NAMES = re.compile(
    r"|Unnamed: [\d.]+|__index_level_\d__|level_0|index|rownames|\.\.\.1"
)


def find_row_labels(X: Table, time_column: object) -> list[str]:
    """A column that the user gave as the time, by name or position, is a feature."""
    found, names = [], column_names(X) or []
    for position, name in enumerate(names):
        is_time = time_column in (name, position, position - len(names))
        if isinstance(name, str) and _NAMES.fullmatch(name) and not is_time:
            schema = Schema.fit(column := {name: X[name]})
            numbers = schema.read(column).numbers
            is_whole = schema.holds == ["number"] and np.all(numbers % 1 == 0)
            # An index of prices is whole too, but does not count up from about zero.
            is_count = name != "index" or numbers.min() < len(numbers) / 2
            is_distinct = len(np.unique(numbers)) > max(1, len(numbers) / 2)
            if is_whole and is_count and is_distinct:
                found.append(name)
                warnings.warn(
                    f"Column {name!r} holds row numbers, so it is left out: the model "
                    "sees zeros. Drop it, as with read_csv's index_col=0, or rename it "
                    "if it is a feature.",
                    stacklevel=4,
                )
    return found


def blanked(X: Table, names: Sequence[str]) -> Table:
    """Return a copy with zeros in these columns, which any base can take."""
    if names and isinstance(X, Mapping):
        return {**X, **dict.fromkeys(names, np.zeros(count_rows(X), int))}
    if names and is_frame(X):
        zeros = [nw.lit(0).alias(name) for name in names]
        return nw.from_native(X).with_columns(zeros).to_native()
    return X
