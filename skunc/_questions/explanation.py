"""Say which columns make a row's uncertainty, or its prediction, what it is."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import gen_batches
from tqdm import tqdm

from skunc._data import checks
from skunc._data.labels import find_labels
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import as_frame, as_indexable, column_names
from skunc._ensemble.wrappers import innermost
from skunc._maths.decomposition import Uncertainty
from skunc._maths.shapley import Paths, adding_up
from skunc._types import Estimator, Table

from .access import predict_uncertainty

_MOST_COLUMNS = 2000
_CELLS_PER_QUERY = 2**20
_QUIET_SECONDS = 2  # Before a progress bar appears.


class Explanation(NamedTuple):
    """Each row of ``values``, plus ``base``, adds up to what was explained."""

    values: pd.DataFrame
    """What each column adds, with the index and the columns of ``X``."""
    base: float | np.ndarray
    """The mean over the background, or one for each row if their classes differ."""


def explain(
    model: Estimator,
    X: Table,
    background: Table,
    of: str = "total",
    *,
    measure: str | None = None,
    target: Hashable = None,
) -> Explanation:
    """Split each row's uncertainty, or its prediction, into a share for each column.

    These are Shapley values, from about 2,000 mixes of the row with background rows. A
    progress bar appears after two seconds. See :ref:`explain`.

    Parameters
    ----------
    model : estimator
        A fitted skunc estimator, bare or within Pipelines and searches.
    X : table with n_rows rows
        The rows to explain, as ``model.predict`` takes them. At most 2,000 columns.
    background : table with the same columns
        Ordinary rows to compare with, such as the training rows.
    of : {"total", "aleatoric", "epistemic", "prediction"}, default="total"
        What to explain. A classifier's prediction is a probability.
    measure : str, default=None
        For a classifier's uncertainty, as for :func:`predict_uncertainty`.
    target : int or label, default=None
        The position of one of several targets, or the class whose probability to
        explain. None is the second of two classes, or each row's likeliest of more.

    Returns
    -------
    Explanation
        ``(values, base)``.

    Examples
    --------
    >>> import skunc
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = skunc.EnsembleRegressor(random_state=0).fit(X, y)
    >>> values, base = skunc.explain(model, X[:1].assign(bmi=250), X, of="epistemic")
    >>> values.iloc[0].idxmax()
    'bmi'
    """
    checks.require_argument("of", of, checks.one_of(*Uncertainty._fields, "prediction"))
    if measure is not None and (of == "prediction" or not is_classifier(model)):
        raise ValueError(
            f"measure={measure!r} is for a classifier's uncertainty. Leave it out."
        )
    rows, others = _read_table(X, "X"), _read_table(background, "background")
    are_named = column_names(X) is not None, column_names(background) is not None
    others = _with_columns_of(rows, others, by_name=all(are_named))
    ask = partial(_ask, model, of, measure, are_named[0])
    own, usual = ask(rows), ask(others)
    outputs = _choose_outputs(model, of, target, own)
    values, bases = np.empty(rows.shape), usual.mean(axis=0)[outputs]
    layout = "{l_bar}{bar}| {n:.0f}/{total_fmt} rows [{elapsed}<{remaining}]"
    with tqdm(
        None, "Explaining", len(rows), bar_format=layout, delay=_QUIET_SECONDS
    ) as bar:
        for output in np.unique(outputs):
            chosen = np.flatnonzero(outputs == output)
            paths = Paths.plan(usual[:, output], rows.shape[1])
            walked = _walk(ask, output, rows.iloc[chosen], others, paths, bar)
            values[chosen] = adding_up(*walked, own[chosen, output] - bases[chosen])
    frame = pd.DataFrame(values, rows.index, rows.columns)
    return Explanation(frame, bases if np.ptp(outputs) else float(bases[0]))


def _read_table(X: Table, name: str) -> pd.DataFrame:
    batch = Batch(as_indexable(X, name))
    if not batch.is_table or len(getattr(X, "shape", ())) > 2 or not len(batch):
        raise ValueError(
            f"explain needs {name} as a dense table with at least one row; got "
            f"{type(X).__name__} of shape {getattr(X, 'shape', (len(batch),))}. One "
            "row is frame.iloc[[i]]. Put text in a column, and make sparse rows dense."
        )
    if (frame := as_frame(X)).shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"explain takes at most {_MOST_COLUMNS:,} columns; {name} has "
            f"{frame.shape[1]:,}. If a step made them, explain the whole Pipeline."
        )
    return frame


def _with_columns_of(
    rows: pd.DataFrame, others: pd.DataFrame, by_name: bool
) -> pd.DataFrame:
    if by_name and (odd := set(rows) ^ set(others)):
        raise ValueError(
            "X and background need the same columns; only one of them has "
            f"{sorted(odd, key=str)!r:.200}."
        )
    if rows.shape[1] != others.shape[1]:
        raise ValueError(
            f"X and background need the same columns; X has {rows.shape[1]} and "
            f"background has {others.shape[1]}."
        )
    return others[rows.columns] if by_name else others.set_axis(rows.columns, axis=1)


def _ask(
    model: Estimator, of: str, measure: str | None, is_named: bool, rows: pd.DataFrame
) -> np.ndarray:
    """Return ``(row, output)`` values, where an output is a target or a class."""
    X = rows if is_named else rows.to_numpy(copy=True)
    if of != "prediction":
        values = getattr(predict_uncertainty(model, X, measure), of)
    else:
        values = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.reshape(values, (len(rows), -1))


def _choose_outputs(
    model: Estimator, of: str, target: Hashable, values: np.ndarray
) -> np.ndarray:
    n_rows, n_outputs = values.shape
    if is_classifier(model) and of == "prediction":
        if target is not None:
            return find_labels(np.array([target]), innermost(model).classes_).repeat(
                n_rows
            )
        return values.argmax(axis=1) if n_outputs != 2 else np.ones(n_rows, int)
    if is_classifier(model) and target is not None:
        raise ValueError(
            f'target={target!r} is for of="prediction": a classifier\'s {of} '
            "uncertainty is over all classes. Leave it out."
        )
    position = 0 if target is None and n_outputs == 1 else target
    name = f"target, the position of one of the model's {n_outputs} target(s),"
    checks.require_argument(name, position, checks.count(0, n_outputs - 1))
    return np.full(n_rows, position)


def _walk(
    ask: Callable[[pd.DataFrame], np.ndarray],
    output: int,
    rows: pd.DataFrame,
    others: pd.DataFrame,
    paths: Paths,
    bar: tqdm,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``(row, column)`` mean of the credits, and the sum of their sizes."""
    n_paths, n_columns = paths.turns.shape
    both = pd.concat([others.iloc[paths.starts], rows], ignore_index=True)
    sums, sizes = np.zeros((2, *rows.shape))
    walks_per_query = max(1, _CELLS_PER_QUERY // (n_columns + 1) ** 2)
    for walks in gen_batches(len(rows) * n_paths, walks_per_query):
        row, path = np.divmod(np.arange(walks.start, walks.stop), n_paths)
        ends = n_paths + row[:, None, None], path[:, None, None]
        sources = np.where(paths.is_swapped(path), *ends).reshape(-1, n_columns)
        values = ask(_mixed(both, sources))[:, output]
        credits = paths.credits(path, values.reshape(len(path), -1))
        np.add.at(sums, row, credits)
        np.add.at(sizes, row, np.abs(credits))
        bar.update(min(len(path) / n_paths, bar.total - bar.n))
    return sums / n_paths, sizes


def _mixed(table: pd.DataFrame, sources: np.ndarray) -> pd.DataFrame:
    """Take each cell from the row that ``sources`` names, and keep the dtypes."""
    pairs = zip(table.items(), sources.T, strict=True)
    return pd.DataFrame({name: c.array.take(rows) for (name, c), rows in pairs})
