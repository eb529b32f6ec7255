"""Weigh several kinds of base by their out-of-bag outputs, and find idle ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skunc._calibration.evidence import Evidence
from skunc._data.targets import Target
from skunc._maths.robust import standard_error
from skunc._maths.sampling import ROWS_FOR_A_TAIL, thin

# A kind must gain a standard error, but within these shares of the loss. Less is not
# worth its time, and more is worth a try.
_GAINS = 0.002, 0.02


def fit_weights(each: Sequence[Evidence]) -> np.ndarray:
    """Return the non-negative weights, which add up to 1, of the best blend."""
    return np.ones(1) if len(each) == 1 else _CommonRows.of(each).best_weights()


def least_helpful(each: dict[int, Evidence]) -> int | None:
    """Name the kind that the blend would miss least, unless all clearly help."""
    if len(each) == 1:
        return None
    if len((rows := _CommonRows.of(list(each.values()))).targets) < 2:
        return max(each)
    whole, margins = rows.losses(rows.best_weights()), {}
    for number, place in enumerate(list(each)[1:], 1):
        others = rows._replace(outputs=np.delete(rows.outputs, number, axis=0))
        gains = others.losses(others.best_weights()) - whole
        needed = np.clip(standard_error(gains), *np.multiply(_GAINS, whole.mean()))
        margins[place] = gains.mean() - needed
    worst = min(margins, key=margins.__getitem__)
    return worst if margins[worst] <= 0 else None


class _CommonRows(NamedTuple):
    """``(kind, row, column)`` outputs, on the rows that every kind has left out."""

    target: Target
    outputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, each: Sequence[Evidence]) -> "_CommonRows":
        first, data = each[0], each[0].data
        outputs = np.array([own.for_all_rows(own.pooled) for own in each])
        rows = np.flatnonzero(~np.isnan(outputs[..., 0]).any(axis=0))
        rows = rows[thin(len(rows), ROWS_FOR_A_TAIL)]
        weights = data.weights_or_ones[rows]
        if first.variances is not None:  # Or a few noisy rows would decide for all.
            noise = first.for_all_rows(first.pool.mean(first.variances))[rows]
            noise = np.mean(noise / (noise.sum(axis=0) + 1e-300), axis=1) * len(noise)
            weights = weights / np.sqrt(noise + 0.05)
        return cls(data.target, outputs[:, rows], data.targets[rows], weights)

    def losses(self, shares: np.ndarray) -> np.ndarray:
        blend = np.tensordot(shares, self.outputs, 1)
        return self.weights * self.target.losses(blend, self.targets)

    def best_weights(self) -> np.ndarray:
        """Each kind counts as right in one more row, so few errors keep them even."""

        def loss(logits: np.ndarray) -> float:
            total = self.losses(softmax(logits)).sum() + 1e-300
            return len(self.targets) / 2 * np.log(total) - log_softmax(logits).sum()

        even = np.zeros(len(self.outputs))
        if len(even) == 1 or len(self.targets) < 2:
            return softmax(even)
        # A smaller step would be lost in the rounding of a target with a large mean.
        search = {"bounds": [(-15, 15)] * len(even), "options": {"eps": 1e-3}}
        logits = minimize(loss, even, **search).x
        return softmax(logits.round(2))  # Further digits change with the units of y.
