"""Read any distribution alike: skunc's, and scipy's frozen and newer ones."""

import numpy as np
from scipy.special import ndtr

from skunc._maths.distribution import Distribution
from skunc._types import AnyDistribution

_NEWER_NAMES = {"sf": "ccdf", "ppf": "icdf", "isf": "iccdf"}
_SCORES = np.linspace(-6, 6, 301)  # The normal scores of the cells that sum a CRPS.


def call(dist: AnyDistribution, name: str, values: np.ndarray | float) -> np.ndarray:
    return getattr(dist, name if hasattr(dist, name) else _NEWER_NAMES[name])(values)


def mass(dist: AnyDistribution, y: np.ndarray) -> np.ndarray:
    return dist.pmf(y) if hasattr(dist, "pmf") else np.zeros(np.shape(y))


def log_likelihood(dist: AnyDistribution, y: np.ndarray) -> np.ndarray:
    """Return the log probability at a point mass, and the log density elsewhere."""
    if isinstance(dist, Distribution) or not hasattr(dist, "logpmf"):
        return dist.logpdf(y)
    log_mass = dist.logpmf(y)
    if not hasattr(dist, "logpdf"):
        return log_mass
    return np.where(log_mass > -np.inf, log_mass, dist.logpdf(y))


def crps_of(dist: AnyDistribution, y: np.ndarray) -> np.ndarray:
    median = call(dist, "ppf", np.full(y.shape, 0.5))
    has_masses = mass(dist, y).any() or mass(dist, median).any()
    return (_crps_over_values if has_masses else _crps_over_probabilities)(dist, y)


def _crps_over_probabilities(dist: AnyDistribution, y: np.ndarray) -> np.ndarray:
    """Integrate twice the pinball loss, which is very accurate if it is smooth."""
    nodes, node_weights = np.polynomial.legendre.leggauss(40)
    # The loss has a kink at the cdf of y, so integrate each side of it. The
    # substitution crowds the nodes towards the ends, where quantiles diverge.
    u = (nodes + 1) / 2
    shares, slopes = u**3 * (10 - 15 * u + 6 * u**2), 30 * (u - u**2) ** 2
    below, above = np.maximum([dist.cdf(y), call(dist, "sf", y)], 1e-200)
    scores = np.zeros(y.shape)
    for share, weight in zip(shares, slopes * node_weights, strict=True):
        under = below**2 * (y - call(dist, "ppf", below * share))
        over = above**2 * (call(dist, "isf", above * share) - y)
        scores += weight * share * (under + over)
    return scores


def _crps_over_values(dist: AnyDistribution, y: np.ndarray) -> np.ndarray:
    """Integrate the squared error of the cdf between quantiles.

    This is exact between neighbouring point masses, where the cdf is flat.
    """
    left = call(dist, "ppf", np.full(y.shape, ndtr(_SCORES[0])))
    start, scores = dist.cdf(left), np.maximum(left - y, 0)
    for probability in ndtr(_SCORES[1:]):
        right = call(dist, "ppf", probability)
        reached, split = dist.cdf(right), np.clip(y, left, right)
        middle = (start + reached - mass(dist, right)) / 2
        scores += (split - left) * middle**2 + (right - split) * (1 - middle) ** 2
        left, start = right, reached
    return scores + np.maximum(y - left, 0)
