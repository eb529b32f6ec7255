"""The named terms of a regressor's variance, for out-of-bag and new rows alike."""

from typing import NamedTuple

import numpy as np

from skunc._maths.pooling import FullPool, Pool, Values


class Term(NamedTuple):
    """How a term's coefficient is fitted.

    ``start`` is the logarithm at which its search starts. ``prior_rows`` is a pull
    towards a large value, worth so many rows: on a few dozen it keeps the noise near
    constant, and allows for the error in its estimate.
    """

    is_epistemic: bool
    start: float
    prior_rows: float


# The three noise terms start at about a third of the squared error each.
TERMS = {
    "stated noise": Term(is_epistemic=False, start=-1, prior_rows=0),
    "learned noise": Term(is_epistemic=False, start=-1, prior_rows=0),
    "constant": Term(is_epistemic=False, start=-1.5, prior_rows=1.5),
    "spread": Term(is_epistemic=True, start=-0.5, prior_rows=1),
    "posterior": Term(is_epistemic=True, start=0, prior_rows=1),
    "rare levels": Term(is_epistemic=True, start=0, prior_rows=1),
}


def member_terms(
    pool: Pool | FullPool,
    means: Values,
    variances: Values | None,
    posterior_levels: np.ndarray | None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the members' mean, and all terms. Those that need ``X`` are zero.

    A member with a posterior has a level: its mean variance on its own rows. What
    exceeds that is its doubt. The others' level is infinite, and they state noise.
    """
    mean = pool.mean(means)
    terms = dict.fromkeys(TERMS, np.zeros(mean.shape))
    terms["constant"] = np.ones(mean.shape)
    terms["spread"] = pool.variance(means, mean) * (1 - 1 / len(means))
    if variances is not None and posterior_levels is not None:
        pairs = list(zip(variances, posterior_levels, strict=True))
        terms["posterior"] = pool.mean([np.maximum(v - level, 0) for v, level in pairs])
        variances = [variance * np.isinf(level) for variance, level in pairs]
    if variances is not None:
        terms["stated noise"] = pool.mean(variances)
    return mean, terms


def add_up(
    terms: dict[str, np.ndarray], coefficients: dict[str, np.ndarray]
) -> list[np.ndarray]:
    """Return the aleatoric and the epistemic variance."""
    parts = [np.zeros_like(terms["constant"]) for _ in range(2)]
    for name, coefficient in coefficients.items():
        parts[TERMS[name].is_epistemic] += coefficient * terms[name]
    return parts
