"""Losses on ``(member, output, row)`` arrays.

Each returns the loss of every ``(member, row)``, and its slope in the outputs.
"""

import numpy as np

from .activations import sigmoid

Loss = tuple[np.ndarray, np.ndarray]


def squared_error(outputs: np.ndarray, targets: np.ndarray) -> Loss:
    # As in scikit-learn, the loss averages over the targets and its slope does not.
    errors = outputs - targets
    return np.einsum("mtr,mtr->mr", errors, errors) * (0.5 / errors.shape[1]), errors


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def class_probabilities(logits: np.ndarray) -> np.ndarray:
    """Give each class a probability. A single logit stands for two classes."""
    if logits.shape[1] > 1:
        return softmax(logits)
    return softmax(np.concatenate([np.zeros_like(logits), logits], axis=1))


def log_loss(logits: np.ndarray, targets: np.ndarray) -> Loss:
    """Cross-entropy for one-hot targets, or for one logit and a 0 or 1."""
    if logits.shape[1] == 1:
        slope = sigmoid(logits, out=np.empty_like(logits)) - targets
        likelihood = 1 - np.abs(slope[:, 0])
    else:
        probabilities = softmax(logits)
        slope = probabilities - targets
        likelihood = np.einsum("mkr,mkr->mr", probabilities, targets)
    return -np.log(np.maximum(likelihood, np.finfo(logits.dtype).eps)), slope


_DEGREES_OF_FREEDOM = 5
# Bounds on a variance head that suit a standardised target, and float32.
LEAST_VARIANCE = 1e-7
MOST_LOG_VARIANCE = 12


def variance_from(log_variance: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(log_variance, MOST_LOG_VARIANCE)) + LEAST_VARIANCE


def mean_and_variance_loss(outputs: np.ndarray, targets: np.ndarray) -> Loss:
    """Beta-NLL (Seitzer et al., 2022) for means followed by log variances.

    The mean follows the normal likelihood, so it stays a mean. The variance
    follows Student's t, so that one outlier cannot claim a region. Rows are
    weighted by their standard deviation, or hard regions would be left unfitted.
    """
    n_targets = targets.shape[1]
    errors = outputs[:, :n_targets] - targets
    variance = variance_from(outputs[:, n_targets:])
    squares = errors * errors / variance
    emphasis = np.sqrt(variance)
    emphasis *= errors.shape[2] / emphasis.sum(axis=2, keepdims=True)
    explained = squares * (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + squares)
    slopes = [
        emphasis * errors / variance,
        emphasis * (1 - explained) * (0.5 - 0.5 * LEAST_VARIANCE / variance),
    ]
    losses = (np.log(variance) + squares).sum(axis=1) / 2
    return losses, np.concatenate(slopes, axis=1)


def size_loss(logs: np.ndarray, sizes: np.ndarray) -> Loss:
    """A loss for non-negative sizes that is least where ``exp(log)`` is their mean.

    It is the Tweedie deviance of power 1.5, which weighs small and large sizes
    more evenly than Poisson's, and unlike the gamma deviance takes zeros.
    """
    root = np.exp(np.clip(logs, -20, 20) / 2)
    ratio = sizes / root
    return 2 * (root + ratio).sum(axis=1), root - ratio
