"""Conformal sets of labels."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._maths.conformal import (
    check_coverage,
    fill_dips,
    lowest_plausible,
    sorted_scores,
)
from skunc._maths.robust import SEVERAL
from skunc._saved.parts import Saved

MOST_OUTCOMES = 10_000

_MISSES_PER_WINDOW = 20


@dataclass(frozen=True)
class SetCalibration(Saved, saved_as="sets"):
    """The sorted probabilities that held-out rows got for their true class.

    ``order`` lists the columns from the lowest class to the highest, where sets
    must be contiguous. ``recent`` holds the scores and labels from ``update``. After
    that or ``conformalize``, the scores themselves know of any drift.
    """

    scores: np.ndarray
    class_scores: list[np.ndarray]
    order: np.ndarray | None
    recent: tuple[np.ndarray, np.ndarray] = (np.empty(0), np.empty(0, int))
    knows_drift: bool = False

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        order: np.ndarray | None,
        labels: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
    ) -> Self:
        scores = _contiguous(probabilities, order)[np.arange(len(labels)), labels]
        class_scores = [
            sorted_scores(
                scores[rows], weights[rows], None if groups is None else groups[rows]
            )
            for rows in (labels == label for label in range(probabilities.shape[1]))
        ]
        return cls(sorted_scores(scores, weights, groups), class_scores, order)

    def updated(self, probabilities: np.ndarray, labels: np.ndarray) -> Self:
        new = _contiguous(probabilities, self.order)[np.arange(len(labels)), labels]
        scores = np.append(self.recent[0], new)[-MOST_OUTCOMES:]
        labels = np.append(self.recent[1], labels)[-MOST_OUTCOMES:]
        return replace(self, recent=(scores, labels), knows_drift=True)

    def thresholds(
        self, coverage: float, per_class: bool, classes: np.ndarray
    ) -> np.ndarray:
        recent, labels = self.recent
        if not per_class:
            return np.array(_threshold(self.scores, recent, coverage, "rows"))
        names = [f"rows of class {label!r}" for label in classes.tolist()]
        return np.array(
            [
                _threshold(scores, recent[labels == n], coverage, names[n])
                for n, scores in enumerate(self.class_scores)
            ]
        )

    def sets(
        self,
        probabilities: np.ndarray,
        thresholds: np.ndarray,
        doubt: np.ndarray,
        coverage: float,
    ) -> np.ndarray:
        """``doubt`` is the chance that the probabilities say nothing about a row."""
        # The margin keeps ties, which rounding would otherwise break either way.
        chosen = _contiguous(probabilities, self.order) >= thresholds * (1 - 1e-9)
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        # Classes are added until that chance costs at most half the misses allowed.
        allowed = (1 - coverage) * (1 - doubt) / 2
        rows, n_classes = np.flatnonzero(doubt > allowed), chosen.shape[1]
        ranks = probabilities[rows].argsort(axis=1, kind="stable").argsort(axis=1) + 1
        chosen[rows] |= ranks / n_classes * doubt[rows, None] > allowed[rows, None]
        return _contiguous(chosen, self.order)


def unlinkable(probabilities: np.ndarray) -> np.ndarray:
    """Give runs of rows one probability of each class, whatever their labels.

    Out-of-bag probabilities are saved. Exact scores would tell each row's label.
    """
    n_rows, blurred = len(probabilities), probabilities.copy()
    size = max(SEVERAL, math.isqrt(n_rows) // 3)
    runs = np.arange(n_rows) * max(2, n_rows // size) // max(n_rows, 1)
    for column in blurred.T:
        order = np.argsort(column)
        column[order] = np.bincount(runs, column[order])[runs] / np.bincount(runs)[runs]
    return blurred


def _threshold(
    scores: np.ndarray, recent: np.ndarray, coverage: float, rows: str
) -> float:
    """Use the latest outcomes. While they are few, held-out scores make up the rest."""
    check_coverage(coverage)
    if len(recent):
        wanted = round(_MISSES_PER_WINDOW / (1 - max(coverage, 0.9)))
        n_old = np.clip(wanted - len(recent), 0, len(scores))
        places = ((np.arange(n_old) + 0.5) / max(n_old, 1) * len(scores)).astype(int)
        scores = np.sort(np.append(scores[places], recent[-wanted:]))
    return lowest_plausible(scores, coverage, rows)


def _contiguous(values: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    if order is None:
        return values
    return fill_dips(values[:, order])[:, np.argsort(order)]
