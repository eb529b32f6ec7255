"""Measure the weight that members give to each class, so that calibration keeps it.

Class weights and resampling go by many names, but all shift the members' mean
probabilities. So does being too sure or too unsure, which calibration should mend.
"""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from skunc._calibration.evidence import Evidence
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin

_CLEAR_SHIFT = 4  # In standard errors, since there may be many classes.
# No weight makes a base certain and wrong this often. Naive Bayes is.
_CERTAIN_MISS = 0.01
_MOST_CERTAIN_MISSES = 0.03
# Weighted probabilities are about as sharp as the labels ask for, or else too sharp.
_RIGHT_POWERS = 0.7, 1.4
_SOME_VOTES = 0.1  # Of the class's frequency.


def measure_class_weights(evidence: Evidence, pooled: np.ndarray) -> np.ndarray:
    shares, n_classes = evidence.weights / evidence.weights.sum(), pooled.shape[1]
    size, truth = 1 / (shares @ shares), np.eye(n_classes)[evidence.targets]
    errors, frequencies = pooled - truth, shares @ truth + 1 / size
    shifts = shares @ errors / np.sqrt(shares**2 @ errors**2 + size**-2)
    misses = shares @ (np.vecdot(pooled, truth) < _CERTAIN_MISS)
    if np.abs(shifts).max() < _CLEAR_SHIFT or misses > _MOST_CERTAIN_MISSES:
        return np.ones(n_classes)

    # Under the members' own weights, as much probability flows into each class as out
    # of it. The weighted frequencies are therefore a Markov chain's stationary ones.
    flows = (truth * shares[:, None]).T @ pooled + 1 / size / n_classes
    moves = flows / frequencies[:, None] - np.eye(n_classes)
    weighted = np.linalg.solve(moves.T + 1, np.ones(n_classes))
    rows = thin(len(pooled), ROWS_FOR_A_MODEL)
    log_odds = np.log((pooled[rows] + 1 / size) / weighted)

    def loss(power: float) -> float:
        fitted = log_softmax(power * log_odds + np.log(frequencies), axis=1)
        return -shares[rows] @ np.vecdot(fitted, truth[rows])

    power, (low, high) = minimize_scalar(loss, bounds=(0, 3)).x, _RIGHT_POWERS
    favoured = shifts.argmax()
    votes = shares @ (pooled.argmax(axis=1) == favoured) / frequencies[favoured]
    # Scores and timid probabilities show a weight only by predicting a class too often.
    is_weighted = votes > 1
    if evidence.has_probabilities and power < high:
        is_weighted = power > low or votes > _SOME_VOTES
    return weighted / frequencies if is_weighted else np.ones(n_classes)


def measure_tilt(evidence: Evidence, pooled: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log power and the classes' factors that fit the labels best."""
    rows = thin(len(pooled), ROWS_FOR_A_MODEL)
    logs, weights = np.log(pooled[rows] + 0.1 / len(rows)), evidence.weights[rows]
    truth = np.eye(pooled.shape[1])[evidence.targets[rows]] * weights[:, None]
    logs -= logs.mean(axis=1, keepdims=True)
    logs -= (usual := logs.mean(axis=0))  # Or a high power would need huge factors.

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        # A standard normal prior keeps a class that y lacks possible.
        powers = np.exp(point[0]) * logs
        fitted = log_softmax(powers + usual + point[1:], axis=1)
        errors = np.exp(fitted) * weights[:, None] - truth
        slope = np.append(np.sum(errors * powers), errors.sum(axis=0))
        return point @ point / 2 - np.sum(truth * fitted), slope + point

    start = np.zeros(1 + pooled.shape[1])
    point = minimize(loss, start, jac=True, bounds=[(-5, 5)] * len(start)).x
    factors = point[1:] + (1 - np.exp(point[0])) * usual
    return point[0], np.exp(factors - factors.max())
