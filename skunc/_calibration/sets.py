"""Conformal sets of labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._maths.conformal import fill_dips, lowest_plausible, sorted_scores
from .._saving import Saved


@dataclass(frozen=True)
class SetCalibration(Saved, saved_as="sets"):
    """The sorted probabilities that held-out rows got for their true class.

    ``order`` lists the columns from the lowest class to the highest, where sets
    must be contiguous.
    """

    scores: np.ndarray
    class_scores: list[np.ndarray]
    order: np.ndarray | None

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

    def thresholds(
        self, coverage: float, per_class: bool, classes: np.ndarray
    ) -> np.ndarray:
        if not per_class:
            return np.array(lowest_plausible(self.scores, coverage))
        return np.array(
            [
                lowest_plausible(scores, coverage, f"rows of class {label!r}")
                for label, scores in zip(
                    classes.tolist(), self.class_scores, strict=True
                )
            ]
        )

    def sets(self, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        # The margin keeps ties, which rounding would otherwise break either way.
        chosen = _contiguous(probabilities, self.order) >= thresholds * (1 - 1e-9)
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return _contiguous(chosen, self.order)


def _contiguous(values: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    return (
        values if order is None else fill_dips(values[:, order])[:, np.argsort(order)]
    )
