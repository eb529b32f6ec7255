"""Check a model's coverage in each segment of held-out rows."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import is_classifier

from skunc._data.tables.batch import Batch
from skunc._data.tables.columns import Column, find_column, read_columns
from skunc._data.tables.levels import Identifiers
from skunc._data.tables.rows import as_indexable, check_length
from skunc._data.tables.schema import meaning_of
from skunc._ensemble.wrappers import innermost
from skunc._maths.sampling import FEW_ROWS
from skunc._types import Estimator, Table

from .access import call_inner, held_out

_FALSE_ALARMS = 0.05  # For a whole audit, and outside each segment's bounds.
_MOST_BINS = 5
_FEW_NUMBERS = 10  # Up to so many distinct numbers or dates are a segment each.
_MOST_SEARCHED_LEVELS = 30
_PREDICTION = "(prediction)"


def audit(
    model: Estimator,
    X: Table,
    y: ArrayLike,
    by: Hashable | ArrayLike | None = None,
    coverage: float = 0.9,
) -> pd.DataFrame:
    """Measure the coverage of intervals or sets in each segment of held-out rows.

    Parameters
    ----------
    model : estimator
        A fitted skunc estimator, bare or within Pipelines and searches.
    X : table with n_rows rows
        Rows that ``fit`` has not seen.
    y : array-like of shape (n_rows[, n_targets])
        Their targets.
    by : str, int or array-like of shape (n_rows,), default=None
        A column's name or position, or a value for each row. Over ten distinct numbers
        or dates are cut into up to five bins. None tries every column and the
        prediction, and puts the worst segment first.
    coverage : float, default=0.9
        The coverage to ask for.

    Returns
    -------
    DataFrame
        A line for each segment, under its column if ``by`` is None. It holds ``rows``,
        ``coverage`` with its 95% bounds ``coverage_low`` and ``coverage_high``, the
        mean ``width`` or ``set_size``, and ``too_low``. That flag allows for the number
        of segments and the size of the calibration, so at most about 5% of a sound
        model's audits raise one.
    """
    truth, inner = held_out(model, X, y), innermost(model)
    if is_classifier(inner):
        sets = call_inner("predict_set", model, X, coverage)
        hits = sets[np.arange(len(sets)), truth]
        size_name, sizes = "set_size", sets.sum(axis=1)
    else:
        interval = call_inner("predict_interval", model, X, coverage)
        ends = np.reshape(interval, (2, *truth.shape))
        hits = np.mean((ends[0] <= truth) & (truth <= ends[1]), axis=1)
        size_name, sizes = "width", np.mean(ends[1] - ends[0], axis=1)
    table = pd.concat(
        {
            column.name: _summary(*segments, hits, sizes)
            for column in _columns(model, X, by)
            if (segments := _segments(column, is_search=by is None))
        },
        names=["column", "segment"],
    )
    rows, n_hits = table["rows"], table.pop("hits").round()
    bounds = stats.beta.ppf(
        [[_FALSE_ALARMS / 2], [1 - _FALSE_ALARMS / 2]],
        [n_hits, n_hits + 1],
        [rows - n_hits + 1, rows - n_hits],
    )
    # The model learned a segment's coverage from a limited number of rows too.
    n_learned = inner._n_calibration_rows * np.sqrt(rows / len(hits)) + 1
    p_values = stats.betabinom.cdf(
        n_hits, rows, coverage * n_learned, (1 - coverage) * n_learned
    )
    table.insert(2, "coverage_low", np.nan_to_num(bounds[0], nan=0))
    table.insert(3, "coverage_high", np.nan_to_num(bounds[1], nan=1))
    table = table.rename(columns={"size": size_name})
    table["too_low"] = p_values < _FALSE_ALARMS / len(table)
    if by is None:
        return table.iloc[np.argsort(p_values, kind="stable")]
    return table.droplevel("column").rename_axis(table.index[0][0])


def _columns(model: Estimator, X: Table, by: Any) -> list[Column]:
    batch = Batch(as_indexable(X))
    if not (by is None or isinstance(by, str | Integral)):
        check_length(by, "by", len(batch))
        return read_columns({getattr(by, "name", None) or "segment": by})
    columns = read_columns(batch.X) if batch.is_table else []
    if by is None:
        predicted = np.asarray(model.predict(X)).reshape(len(batch), -1)[:, 0]
        return columns + read_columns({_PREDICTION: predicted})
    return [columns[find_column([column.name for column in columns], by, "by")]]


def _segments(column: Column, is_search: bool) -> tuple[np.ndarray, list] | None:
    """Return each row's segment, and the segments' names."""
    meaning = meaning_of(column)
    if isinstance(meaning, Identifiers) and not is_search:
        raise ValueError(
            f"by has a different text in most rows, such as {column.values[0]!r:.60}. "
            "Give values that rows share."
        )
    try:
        numbers = meaning.read(column.values).numbers
    except TypeError:  # Cells that hold lists, which the base may ignore.
        if is_search:
            return None
        raise
    is_known, cells = np.isfinite(numbers), pd.Series(column.values)
    if meaning.holds != "category" and len(np.unique(numbers[is_known])) > _FEW_NUMBERS:
        return _bins(numbers, is_known, cells)
    others = {np.inf: "(missing)"}
    if meaning.holds == "category" and is_search:
        numbers = np.minimum(numbers, _MOST_SEARCHED_LEVELS)
        others[_MOST_SEARCHED_LEVELS] = "(other levels)"
    numbers = np.where(is_known, numbers, np.inf)
    values, firsts, codes = np.unique(numbers, return_index=True, return_inverse=True)
    if is_search and len(values) < 2 and column.name != _PREDICTION:
        return None
    pairs = zip(values, cells.iloc[firsts], strict=True)
    return codes, [others.get(value, cell) for value, cell in pairs]


def _bins(
    numbers: np.ndarray, is_known: np.ndarray, cells: pd.Series
) -> tuple[np.ndarray, list]:
    """Name each bin by its own first and last cell, as the user spelled them."""
    n_bins = np.clip(is_known.sum() // FEW_ROWS, 2, _MOST_BINS)
    edges = np.quantile(numbers[is_known], np.arange(1, n_bins) / n_bins)
    bins = np.where(is_known, edges.searchsorted(numbers), n_bins)
    order = np.flatnonzero(is_known)[np.argsort(numbers[is_known])]
    ends = cells.iloc[order].groupby(bins[order]).agg(["first", "last"]).map(_short)
    names = [f"{first} to {last}" for first, last in ends.to_numpy()]
    codes = np.unique(bins, return_inverse=True)[1]
    return codes, names if is_known.all() else [*names, "(missing)"]


def _short(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.5g}"
    return str(cell).removesuffix(" 00:00:00")


def _summary(
    codes: np.ndarray, names: list, hits: np.ndarray, sizes: np.ndarray
) -> pd.DataFrame:
    rows, n_hits, total_size = (np.bincount(codes, w) for w in (None, hits, sizes))
    columns = {"rows": rows, "coverage": n_hits / rows, "size": total_size / rows}
    return pd.DataFrame(columns | {"hits": n_hits}, pd.Index(names, dtype=object))
