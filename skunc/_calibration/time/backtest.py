"""Find the time column, and measure what a base loses on a period that is new to it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.tables.batch import Batch
from skunc._data.tables.calendar import period_of
from skunc._data.tables.columns import find_column
from skunc._data.tables.view import View
from skunc._maths.conformal import effective_size
from skunc._maths.robust import SEVERAL, winsorise
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin
from skunc._parallel.chunks import map_chunks

from .clock import Drift

_LATE_SHARE = 1 / 8
_UNCHECKED_GUESSES = 0.2  # Of what a classifier knows.


class Trial(NamedTuple):
    """A member's ``outputs`` on the early and late ``rows`` that it left out."""

    rows: np.ndarray
    outputs: np.ndarray
    is_late: np.ndarray
    times: np.ndarray


# Fits a member without the marked rows, and returns rows that it left out, and outputs.
Refit = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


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
    for column in view.schema.date_columns:
        times = map_chunks(Drift(view, column).times, batch)
        if not np.isnan(times).all():
            starts[column] = np.nanquantile(times, _LATE_SHARE)
    return Drift(view, max(starts, key=starts.__getitem__)) if starts else None


def backtest(
    drift: Drift,
    evidence: Evidence,
    refit: Refit | None,
    measure: Callable[[Evidence, Trial | None], np.ndarray],
) -> Drift:
    """``refit`` fits without the marked rows.

    A frozen model has seen none of the rows, so their two halves are compared.
    """
    times = map_chunks(drift.times, evidence.data.batch)
    first, last = period_of(times)
    times = np.where((first <= times) & (times <= last), times, np.nan)
    ordered = np.sort(times[~np.isnan(times)])
    cut = ordered[int(len(ordered) * (1 - _LATE_SHARE if refit else 1 / 2))]
    start, trial = ordered[ordered < cut].max(initial=ordered[0]), None
    is_late = times > start
    if refit and (strata := evidence.data.strata) is not None:
        for label in np.setdiff1d(strata, strata[~is_late]):
            is_late[np.argmax(strata == label)] = False  # It must know every class.
    try:
        if is_late.any() and np.sum(~is_late) >= 4 * SEVERAL:
            as_it_is = evidence.pool.rows, evidence.pooled
            rows, outputs = refit(is_late) if refit else as_it_is
            trial = Trial(rows, outputs, is_late[rows], times[rows])
    except ValueError as error:
        warnings.warn(
            "The base could not be checked on a later period, so later rows get a "
            f"cautious guess. Mend this, or set time_column=None. {error}",
            stacklevel=3,
        )
    span, sizes = ordered[-1] - start or np.inf, measure(evidence, trial)
    return replace(drift, last=ordered[-1], span=span, sizes=sizes)


def added_variance(
    evidence: Evidence,
    trial: Trial | None,
    variances: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """A regressor's drift, as a multiple of the ``variances`` that it gives some rows.

    Without a trial, the squared error is taken to double.
    """
    if trial is None:
        return np.ones(evidence.data.target.n_columns)
    some = thin(len(trial.rows), ROWS_FOR_A_MODEL)
    trial = Trial._make(part[some] for part in trial)
    squares = (evidence.data.targets[trial.rows] - trial.outputs) ** 2 / variances(
        trial.rows
    )
    for period in (trial.is_late, ~trial.is_late):
        squares[period] = winsorise(squares[period])
    return _excess(squares, trial, n_errors=1)


def fading_rate(evidence: Evidence, trial: Trial | None) -> np.ndarray:
    """A classifier's drift, by how much more than usual it gives the true class.

    That is zero on average for a guess, whether or not the member is calibrated.
    """
    if trial is None:
        return np.array([_UNCHECKED_GUESSES])
    labels = evidence.data.targets
    usual = trial.outputs @ np.bincount(labels) / len(labels)
    skill = (trial.outputs[np.arange(len(usual)), labels[trial.rows]] - usual)[:, None]
    known = skill[~trial.is_late].mean(axis=0)
    # It takes more proof than a regressor's, since a little doubt fills every set.
    guesses = _excess(-skill, trial, n_errors=2) / np.maximum(known, 1e-9)
    return -np.log1p(-np.minimum(guesses, 0.99))


def _excess(losses: np.ndarray, trial: Trial, n_errors: int) -> np.ndarray:
    """So many standard errors are taken off, so that a steady series gets little.

    Rows of one time may share their luck, and then count as fewer.
    """
    early, late = losses[~trial.is_late], losses[trial.is_late]
    times = np.unique(trial.times[~trial.is_late], return_inverse=True)[1]
    sizes = [effective_size(own, np.ones(len(own)), times) for own in early.T]
    error = np.sqrt(early.var(axis=0) / sizes * (1 + len(early) / len(late)))
    return np.maximum(late.mean(axis=0) - early.mean(axis=0) - n_errors * error, 0)
