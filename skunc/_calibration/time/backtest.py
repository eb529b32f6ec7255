"""Find the time column, and measure what a base loses on a period that is new to it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.tables.batch import Batch
from skunc._data.tables.columns import find_column
from skunc._data.tables.view import View
from skunc._maths.robust import SEVERAL, winsorise
from skunc._parallel.chunks import map_chunks

from .clock import Drift

_LATE_SHARE = 1 / 8
_UNCHECKED_GUESSES = 0.2  # Of what a classifier knows.


class Trial(NamedTuple):
    """A member's ``outputs`` on the early and late ``rows`` that it left out."""

    rows: np.ndarray
    outputs: np.ndarray
    is_late: np.ndarray


def read_times(batch: Batch, view: View | None, wanted: object) -> Drift | None:
    """Return a drift whose size is still to be measured, if there is a time column."""
    if wanted is None or (wanted == "auto" and view is None):
        return None
    if view is not None and wanted == "auto":
        return _latest_dates(batch, view)
    if view is None or view.kept is None:
        column = find_column(view.names if view else [], wanted, "time_column")
    else:  # The view of a wide table may have dropped the column.
        position = find_column(range(batch.X.shape[1]), wanted, "time_column")
        view, column = View.of_column(batch, position), 0
    assert view is not None
    drift = Drift(view, column)
    is_empty = np.isnan(map_chunks(drift.times, batch)).all()
    if is_empty or view.schema.is_category[drift.column]:
        raise ValueError(
            f"time_column={wanted!r} must hold dates or numbers, but is empty or holds "
            "text that is ambiguous or no date. Convert it, as with pandas.to_datetime."
        )
    return drift


def _latest_dates(batch: Batch, view: View) -> Drift | None:
    """A visit comes after a birth. Most of an end date may stand for "never"."""
    starts = {}
    for column in np.flatnonzero(np.equal(view.schema.holds, "date")).tolist():
        times = map_chunks(Drift(view, column).times, batch)
        if not np.isnan(times).all():
            starts[column] = np.nanquantile(times, _LATE_SHARE)
    return Drift(view, max(starts, key=starts.__getitem__)) if starts else None


def backtest(
    drift: Drift,
    evidence: Evidence,
    refit: Callable[[np.ndarray], Trial] | None,
    measure: Callable[[Evidence, Trial | None], np.ndarray],
) -> Drift:
    """``refit`` fits without the marked rows.

    A frozen model has seen none of the rows, so their two halves are compared.
    """
    times = map_chunks(drift.times, evidence.data.batch)
    ordered = np.sort(times[~np.isnan(times)])
    cut = ordered[int(len(ordered) * (1 - _LATE_SHARE if refit else 1 / 2))]
    start, trial = ordered[ordered < cut].max(initial=ordered[0]), None
    is_late = times > start
    if refit and (strata := evidence.data.strata) is not None:
        for label in np.setdiff1d(strata, strata[~is_late]):
            is_late[np.argmax(strata == label)] = False  # It must know every class.
    try:
        if is_late.any() and np.sum(~is_late) >= 4 * SEVERAL:
            rows = evidence.pool.rows
            as_it_is = Trial(rows, evidence.pooled, is_late[rows])
            trial = refit(is_late) if refit else as_it_is
    except ValueError as error:
        warnings.warn(
            "The base could not be checked on a later period, so later rows get a "
            f"cautious guess. Mend this, or set time_column=None. {error}",
            stacklevel=3,
        )
    span, sizes = ordered[-1] - start or np.inf, measure(evidence, trial)
    return replace(drift, last=ordered[-1], span=span, sizes=sizes)


def added_variance(evidence: Evidence, trial: Trial | None) -> np.ndarray:
    """A regressor's drift. Without a trial, the squared error is taken to double."""
    if trial is None:
        return winsorise((evidence.targets - evidence.pooled) ** 2).mean(axis=0)
    squares = (evidence.data.targets[trial.rows] - trial.outputs) ** 2
    early, late = squares[~trial.is_late], squares[trial.is_late]
    return _excess(winsorise(early), winsorise(late), n_errors=1)


def fading_rate(evidence: Evidence, trial: Trial | None) -> np.ndarray:
    """A classifier's drift, by how much more than usual it gives the true class.

    That is zero on average for a guess, whether or not the member is calibrated.
    """
    if trial is None:
        return np.array([_UNCHECKED_GUESSES])
    labels = evidence.data.targets
    usual = trial.outputs @ np.bincount(labels) / len(labels)
    skill = (trial.outputs[np.arange(len(usual)), labels[trial.rows]] - usual)[:, None]
    early, late = skill[~trial.is_late], skill[trial.is_late]
    # It takes more proof than a regressor's, since a little doubt fills every set.
    guesses = _excess(-early, -late, n_errors=2) / np.maximum(early.mean(axis=0), 1e-9)
    return -np.log1p(-np.minimum(guesses, 0.99))


def _excess(early: np.ndarray, late: np.ndarray, n_errors: int) -> np.ndarray:
    """So many standard errors are taken off, so that a steady series gets little."""
    error = np.sqrt(early.var(axis=0) * (1 / len(early) + 1 / len(late)))
    return np.maximum(late.mean(axis=0) - early.mean(axis=0) - n_errors * error, 0)
