"""Weigh several kinds' ``(kind, row, column)`` means or probabilities.

Targets are ``(row, target)`` numbers, or a class code for each row.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_PRIOR = 1.0  # In rows for each kind. With few errors, the weights stay near even.
_PSEUDO_COUNT = 0.2  # In rows: keeps one confident miss from deciding.


def blend_losses(
    blend: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log loss or standardised squared error, and its slope."""
    if targets.ndim == 2:
        errors = (blend - targets) / (scale := targets.std(axis=0) + 1e-150)
        return np.sum(errors**2, axis=1), 2 * errors / scale
    slope, true_class = np.zeros(blend.shape), (np.arange(len(blend)), targets)
    likelihoods = blend[true_class] + _PSEUDO_COUNT / len(blend)
    slope[true_class] = -1 / likelihoods
    return -np.log(likelihoods), slope


def fit_weights(
    outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the non-negative weights, which add up to 1, of the best blend."""
    even = np.full(len(outputs), 1 / len(outputs))
    if len(outputs) == 1 or len(targets) < 2:
        return even
    if targets.ndim == 1:  # Only the true class counts.
        outputs, targets = (
            outputs[:, np.arange(len(targets)), targets, None],
            0 * targets,
        )

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(logits)
        losses, slope = blend_losses(np.tensordot(shares, outputs, 1), targets)
        total, slopes = (
            weights @ losses,
            np.tensordot(outputs, slope * weights[:, None], 2),
        )
        if (
            targets.ndim == 2
        ):  # As a normal likelihood, to be weighed against the prior.
            total, slopes = (
                len(losses) / 2 * np.log(total + 1e-300),
                len(losses) / 2 * slopes / (total + 1e-300),
            )
        pull = _PRIOR * (len(shares) * shares - 1)
        return total - _PRIOR * log_softmax(logits).sum(), shares * (
            slopes - shares @ slopes
        ) + pull

    bounds = [(-15, 15)] * len(even)
    return softmax(minimize(loss, 0 * even, jac=True, bounds=bounds).x)
