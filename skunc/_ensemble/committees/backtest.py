"""Measure how much worse a base does on a period that it has not seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from skunc._calibration.distance.reference import Drift
from skunc._data.bags import BagPlan
from skunc._data.training_set import Fingerprint, TrainingSet
from skunc._maths.robust import winsorise
from skunc._parallel.workers import Workers

from .bagged import BaggedCommittee
from .routing import Kind

_LATE_SHARE, _LEAST_ROWS = 1 / 8, 20
_UNCHECKED_GUESSES, _MOST_GUESSES = 0.2, 0.99


@dataclass(frozen=True)
class Backtest:
    """Fits one more member on the early rows, and tries it before and after the cut."""

    kinds: Sequence[Kind]
    weights: np.ndarray
    reset: bool
    plan_share: float
    seed: int

    @property
    def data(self) -> TrainingSet:
        return self.kinds[0].data

    def drift(
        self, column: int, times: np.ndarray, pooled: np.ndarray, workers: Workers
    ) -> Drift:
        """``pooled`` holds the committee's out-of-bag predictions, or NaN."""
        ordered, labels = np.sort(times[~np.isnan(times)]), self.data.labels
        cut = ordered[int(len(ordered) * (1 - _LATE_SHARE))]
        start = ordered[ordered < cut].max(initial=ordered[0])
        is_late = times > start
        # What a frozen model has seen is not known.
        if isinstance(self.kinds[0].base, FrozenEstimator):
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
        data, early = self.data, np.flatnonzero(~is_late)
        outputs: Any = 0
        for (base, own, response), weight in zip(self.kinds, self.weights, strict=True):
            if weight:
                cut = replace(
                    own.only(~is_late),
                    targets=own.targets[early],
                    batch=own.batch[early],
                )
                cut = replace(cut, classes=own.classes, support=own.support)
                plan = BagPlan.of(
                    len(cut), cut.groups, self.plan_share, False, self.seed
                )
                trial = BaggedCommittee(
                    [], [], response, self.seed, plan, Fingerprint(""), None
                )
                trial = trial.grown(base, cut, 1, self.reset, workers)
                rows = np.append(early[trial.bags[0].left_out], np.flatnonzero(is_late))
                outputs = outputs + weight * trial.first_member_on(data.batch, rows)
        before, after = (
            _losses(data, rows[part], outputs[part])
            for part in (~is_late[rows], is_late[rows])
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
