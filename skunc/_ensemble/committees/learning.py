"""Gather what a committee's learning curve is measured from."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._calibration.learning_curve import (
    LearningCurve,
    Smaller,
    Today,
    gap_of_loss,
    rise_of_loss,
)
from skunc._data.bags import BagPlan
from skunc._maths.decomposition import Outputs
from skunc._maths.robust import SEVERAL
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin

from .base import Committee

_SHRINK = 4
_ROWS_FOR_A_GAP = 1000  # All members are queried on them.


class Recall(NamedTuple):
    """What all members say about some of the training rows."""

    rows: np.ndarray
    outputs: Outputs


class Shrinking(NamedTuple):
    """A committee's ``plan``, and how to fit a few such members on another plan."""

    plan: BagPlan
    refit: Callable[[BagPlan], Committee]


def recall(committee: Committee, evidence: Evidence) -> Recall:
    """Ask about pooled rows where it can, so that noise cancels in a comparison."""
    rows = evidence.pool.rows
    if len(committee.bags) == 1 and not evidence.is_frozen:
        rows = committee.bags[0].seen
    rows = rows[thin(len(rows), _ROWS_FOR_A_GAP)]
    return Recall(rows, committee.on_training_rows(evidence.data, rows, variances=True))


def measure_learning(
    evidence: Evidence, recalled: Recall, shrinking: Shrinking, today: Today
) -> LearningCurve:
    few = _sample(evidence, _ROWS_FOR_A_GAP, today)
    some = _sample(evidence, ROWS_FOR_A_MODEL, today)
    mean = today.calibrated(recalled.outputs.values).mean(axis=0)
    gap, rise = gap_of_loss(few, recalled.rows, mean), None
    if (smaller := _try_smaller(some, shrinking)) is not None:
        rise = rise_of_loss(
            some, smaller._replace(values=today.calibrated(smaller.values))
        )
    return LearningCurve.fit(len(evidence.data), today, gap, rise)


def _sample(evidence: Evidence, most: int, today: Today) -> Evidence:
    some = evidence.select(thin(len(evidence.pool.rows), most))
    return replace(some, values=[*map(today.calibrated, some.values)])


def _try_smaller(evidence: Evidence, shrinking: Shrinking) -> Smaller | None:
    plan, refit = shrinking
    rows, n_draws = evidence.pool.rows, plan.n_draws // _SHRINK
    if n_draws < SEVERAL:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # They are not the user's fits.
            small = refit(BagPlan(plan.n_units, n_draws, plan.bootstrap, plan.seed + 1))
            values = small.on_training_rows(evidence.data, rows, variances=False).values
    except Exception:  # A base may need more rows, and libraries say so in many ways.
        return None
    is_left_out = np.array([np.isin(rows, bag.left_out) for bag in small.bags])
    return Smaller(values, is_left_out, plan.n_draws / n_draws)
