"""Measure how much worse a base does on a period that it has not seen."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._adapters import adapter_of
from .._data.bags import BagPlan
from .._data.training_set import Fingerprint, TrainingSet
from .._engine.workers import Workers
from .._familiarity.reference import Drift
from .._maths.robust import winsorise
from .._types import Estimator
from .bagged import BaggedCommittee
from .base import Committee

_LATE_SHARE, _LEAST_ROWS = 1 / 8, 20
_UNCHECKED_GUESSES, _MOST_GUESSES = 0.2, 0.99


@dataclass(frozen=True)
class Backtest:
    """Fits one more member on the early rows, and tries it before and after the cut."""

    base: Estimator
    reset: bool
    committee: Committee
    data: TrainingSet

    def drift(
        self, column: int, times: np.ndarray, pooled: np.ndarray, workers: Workers
    ) -> Drift:
        """``pooled`` holds the committee's out-of-bag predictions, or NaN."""
        ordered, labels = np.sort(times[~np.isnan(times)]), self.data.labels
        cut = ordered[int(len(ordered) * (1 - _LATE_SHARE))]
        start = ordered[ordered < cut].max(initial=ordered[0])
        is_late = times > start
        if isinstance(self.base, FrozenEstimator):  # What it has seen is not known.
            start, is_late = ordered[0], np.zeros(len(times), bool)
        if labels is None:  # Unless it can be checked, the error is taken to double.
            squares = (self.data.targets - pooled)[~np.isnan(pooled[:, 0])] ** 2
            sizes = winsorise(squares).mean(axis=0)
        else:
            sizes = np.array([_UNCHECKED_GUESSES])
            for label in np.setdiff1d(labels, labels[~is_late]):
                is_late[np.argmax(labels == label)] = False  # It must know every class.
        try:
            if is_late.any() and np.sum(~is_late) >= _LEAST_ROWS:
                sizes = self._excess(is_late, workers)
        except ValueError as error:
            warnings.warn(
                "The base could not be checked on a later period, so later rows get a "
                f"cautious guess. Mend this, or set time_column=None. {error}",
                stacklevel=4,
            )
        return Drift(column, ordered[-1], ordered[-1] - start or np.inf, sizes)

    def _excess(self, is_late: np.ndarray, workers: Workers) -> np.ndarray:
        data, seed, response = self.data, self.committee.seed, self.committee.response
        early = replace(data.only(~is_late), targets=data.targets[~is_late])
        early = replace(early, classes=data.classes, support=data.support)
        early = replace(early, batch=data.batch[np.flatnonzero(~is_late)])
        share = adapter_of(self.base).bag_share
        plan = BagPlan.of(len(early), early.groups, share, False, seed)
        trial = BaggedCommittee([], [], response, seed, plan, Fingerprint(""), None)
        trial = trial.grown(self.base, early, 1, self.reset, workers)
        left_out = np.flatnonzero(~is_late)[trial.bags[0].left_out]
        before, after = (
            _losses(data, rows, trial.first_member_on(data.batch, rows))
            for rows in (left_out, np.flatnonzero(is_late))
        )
        # What chance could give is taken off, so that a steady series gets little.
        error = np.sqrt(before.var(axis=0) * (1 / len(before) + 1 / len(after)))
        excess = np.maximum(after.mean(axis=0) - before.mean(axis=0) - error, 0)
        if data.labels is None:
            return excess
        guesses = excess / np.maximum(-before.mean(axis=0), 1e-9)
        return -np.log1p(-np.minimum(guesses, _MOST_GUESSES))


def _losses(data: TrainingSet, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return squared errors, or minus the true class's probability beyond its usual.

    The second is zero on average for a guess, whether or not the member is calibrated.
    """
    if not len(rows):
        raise ValueError("No early row was left out of its bag.")
    if data.labels is None:
        return winsorise((data.targets[rows] - outputs) ** 2)
    labels = data.labels[rows]
    usual = np.bincount(data.labels) @ outputs.T / len(data)
    return (usual - outputs[np.arange(len(rows)), labels])[:, None]
