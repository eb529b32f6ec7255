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
_UNCHECKED_GUESSES = 0.2  # Of a classifier's members.


class Trial(NamedTuple):
    """A member's ``outputs`` on the early and late ``rows`` that it left out."""

    rows: np.ndarray
    outputs: np.ndarray
    is_late: np.ndarray


def read_times(batch: Batch, view: View | None, wanted: object) -> Drift | None:
    """Return a drift whose size is still to be measured, if there is a time column."""
    names, holds = ([], []) if view is None else (view.names, view.schema.holds)
    if wanted is None or (wanted == "auto" and "date" not in holds):
        return None
    if wanted == "auto":
        column = holds.index("date")
    else:
        column = find_column(names, wanted, "time_column")
    assert view is not None
    drift = Drift(view, column, np.nan, np.nan, np.empty(0))
    if (
        holds[column] != "category"
        and not np.isnan(map_chunks(drift.times, batch)).all()
    ):
        return drift
    if wanted == "auto":
        return None
    raise ValueError(
        f"time_column={wanted!r} must hold dates or numbers, but is empty or holds "
        "text that is ambiguous or no date. Convert it, as with pandas.to_datetime."
    )


def backtest(
    drift: Drift,
    evidence: Evidence,
    refit: Callable[[np.ndarray], Trial] | None,
    measure: Callable[[Evidence, Trial | None], np.ndarray],
) -> Drift:
    """``refit`` fits without the marked rows. What a frozen model saw is not known."""
    times = map_chunks(drift.times, evidence.data.batch)
    ordered = np.sort(times[~np.isnan(times)])
    cut = ordered[int(len(ordered) * (1 - _LATE_SHARE))] if refit else ordered[0]
    start, trial = ordered[ordered < cut].max(initial=ordered[0]), None
    is_late = times > start
    if (strata := evidence.data.strata) is not None:
        for label in np.setdiff1d(strata, strata[~is_late]):
            is_late[np.argmax(strata == label)] = False  # It must know every class.
    try:
        if refit and is_late.any() and np.sum(~is_late) >= 4 * SEVERAL:
            trial = refit(is_late)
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
    return _excess(winsorise(early), winsorise(late))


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
    guesses = _excess(-early, -late) / np.maximum(early.mean(axis=0), 1e-9)
    return -np.log1p(-np.minimum(guesses, 0.99))


def _excess(early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """What chance could give is taken off, so that a steady series gets little."""
    error = np.sqrt(early.var(axis=0) * (1 / len(early) + 1 / len(late)))
    return np.maximum(late.mean(axis=0) - early.mean(axis=0) - error, 0)
