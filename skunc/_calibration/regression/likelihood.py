"""Weigh the terms of a variance, and choose a tail, to explain held-out residuals."""

import numpy as np
from scipy.optimize import minimize

from skunc._data.tables.rows import thin
from skunc._maths.conformal import effective_size
from skunc._maths.tails import Tail

from .terms import TERMS

_MOST_ROWS = 10_000
# The likelihood alone would often shrink the epistemic terms, and with them the
# warning away from the data. They stay large for at most this many nats a row.
_EPISTEMIC_ALLOWANCE = 0.01
# A tail is searched as (skew / lightness, 1 / lightness).
_USUAL_TAIL, _TAIL_DOUBT = np.array([0.0, 0.5]), np.array([0.5, 0.3])
# Log coefficients. An epistemic one is at most 1 before the total is rescaled.
_TERM_BOUNDS = [(-25, 0 if term.is_epistemic else 10) for term in TERMS.values()]
_TAIL_BOUNDS = [(-2.0, 2.0), (0.05, 1.4)]
_SEARCH = {"jac": True, "method": "L-BFGS-B", "options": {"ftol": 1e-6, "maxiter": 60}}


def fit_variance(
    residuals: np.ndarray,
    jitter: np.ndarray,
    terms: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
) -> tuple[np.ndarray, Tail]:
    """Fit ``variance = terms @ coefficients + offset``, in units of the mean square.

    The columns of ``terms`` follow ``TERMS``. ``jitter`` is added to the residuals
    wherever a density is fitted.
    """
    size = effective_size(np.abs(residuals), weights, groups)
    sample = thin(len(residuals), _MOST_ROWS)
    likelihood = _Likelihood((residuals + jitter)[sample], weights[sample], size)
    rewards = [
        term.prior_rows / (size + 2) + term.is_epistemic * _EPISTEMIC_ALLOWANCE
        for term in TERMS.values()
    ]
    sampled_terms, sampled_offset = terms[sample], offset[sample]

    def joint(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs, shape = np.split(point, [len(TERMS)])
        variance = sampled_terms @ np.exp(logs) + sampled_offset
        loss, per_row, tail_slope = likelihood(variance, shape)
        slope = per_row @ sampled_terms * np.exp(logs) - rewards
        return loss - rewards @ logs, np.concatenate([slope, tail_slope])

    start = [*(term.start for term in TERMS.values()), *_USUAL_TAIL]
    point = minimize(joint, start, bounds=_TERM_BOUNDS + _TAIL_BOUNDS, **_SEARCH).x
    logs, shape = np.split(point, [len(TERMS)])
    return np.exp(logs), _tail(shape)


def _tail(shape: np.ndarray) -> Tail:
    return Tail(float(shape[0] / shape[1]), float(1 / shape[1]))


class _Likelihood:
    def __init__(self, residuals: np.ndarray, weights: np.ndarray, size: float) -> None:
        self._residuals = residuals
        self._shares = weights / weights.sum()
        self._size = size

    def __call__(
        self, variance: np.ndarray, shape: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the mean loss, and its slopes in each variance and in the shape."""
        z = self._residuals / np.sqrt(variance)
        losses, slopes = _tail(shape).negative_log_density(z)
        loss = self._shares @ losses
        nudged = [
            _tail(shape + step).negative_log_density(z)[0] for step in 1e-6 * np.eye(2)
        ]
        oddity = (shape - _USUAL_TAIL) / _TAIL_DOUBT
        return (
            loss
            + self._shares @ np.log(variance) / 2
            + oddity @ oddity / 2 / self._size,
            self._shares * (1 - slopes * z) / (2 * variance),
            (nudged @ self._shares - loss) / 1e-6 + oddity / _TAIL_DOUBT / self._size,
        )
