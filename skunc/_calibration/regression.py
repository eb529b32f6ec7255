"""Turn regressors' outputs into variances that match their real errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from .._maths.conformal import residual_bounds, sorted_scores
from .._maths.decomposition import Outputs
from .._maths.pooling import FullPool
from .._maths.tails import frozen_distribution
from .._saving import Saved
from .._types import Frozen, Table
from .evidence import Evidence, thin
from .likelihood import fit_variance
from .noise import NoiseModel
from .terms import TERMS, add_up, member_terms

_TINY_VARIANCE = 1e-200
_LEAST_SHARE_WITH_SPREAD = 0.25  # Of the pooled rows, to fit on those alone.
_ERRATIC_SPREAD = 0.1  # Of the mean's variance. Beyond it, the mean is a noisy input.


@dataclass(frozen=True)
class RegressionCalibration(Saved, saved_as="regression calibration"):
    """The variance of a row, as a weighted sum of the terms in ``TERMS``.

    For each target, ``coefficients`` holds each term's weight, ``tails`` a skew and
    a lightness, and ``scores`` the sorted held-out residuals over their std.
    """

    coefficients: dict[str, np.ndarray]
    noise_model: NoiseModel | None = None
    posterior_levels: np.ndarray | None = None
    tails: np.ndarray | None = None
    scores: list[np.ndarray] | None = None

    @classmethod
    def textbook(cls, n_targets: int) -> Self:
        used = ("stated noise", "spread")
        return cls({name: np.full(n_targets, float(name in used)) for name in TERMS})

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        spread_cap, levels = evidence.spread_cap, evidence.posterior_levels
        has_spread = evidence.pool.counts >= 2
        if has_spread.mean() >= _LEAST_SHARE_WITH_SPREAD:
            evidence = evidence.select(has_spread)
        else:
            # The spread cannot be checked, and the noise already holds it once.
            spread_cap = min(1, spread_cap)
        pool, weights, groups = evidence.pool, evidence.weights, evidence.groups
        mean, terms = member_terms(pool, evidence.values, evidence.variances, levels)
        residuals, n_members = evidence.targets - mean, len(evidence.values)
        spread = terms["spread"] / (1 - 1 / n_members)
        noise_model, shape = None, terms["constant"]
        if NoiseModel.can_learn_from(evidence):
            noise_model = NoiseModel(
                spread.mean() < _ERRATIC_SPREAD * mean.var(axis=0).mean()
            )
            sizes = noise_model.fit_predict(evidence, mean, np.abs(residuals))
            shape = terms["learned noise"] = sizes**2
        offsets = _monte_carlo_variance(spread, shape, pool.counts[:, None], n_members)

        coefficients, tails, scores = [], [], []
        for target, (errors, offset) in enumerate(
            zip(residuals.T, offsets.T, strict=True)
        ):
            unit = np.average(errors**2, weights=weights) + _TINY_VARIANCE
            own = {name: values[:, target] for name, values in terms.items()}
            # A noise term's coefficient counts in shares of the squared error.
            units = {name: unit / (values.mean() or 1) for name, values in own.items()}
            units |= {"spread": spread_cap, "posterior": 1}
            scaled = np.transpose([own[name] * (units[name] / unit) for name in TERMS])
            jitter = _jitter(errors, evidence.targets[:, target], np.sqrt(unit))
            fitted, tail = fit_variance(
                errors / np.sqrt(unit), jitter, scaled, offset / unit, weights, groups
            )
            coefficients.append(fitted * [units[name] for name in TERMS])
            tails.append(tail)
            std = np.sqrt(unit * (scaled @ fitted) + offset)
            scores.append(sorted_scores(errors / std, weights, groups))
        named = dict(zip(TERMS, np.transpose(coefficients), strict=True))
        return cls(named, noise_model, levels, np.array(tails), scores)

    def decompose(self, X: Table, outputs: Outputs) -> list[np.ndarray]:
        """Return the mean, the aleatoric variance and the epistemic one."""
        mean, terms = member_terms(FullPool(), *outputs, self.posterior_levels)
        if self.noise_model is not None:
            terms["learned noise"] = self.noise_model.predict(X, mean) ** 2
        return [mean, *add_up(terms, self.coefficients)]

    def distribution(self, mean: np.ndarray, total: np.ndarray) -> Frozen:
        total = np.maximum(total, _TINY_VARIANCE)
        if self.tails is None:
            return stats.norm(mean, np.sqrt(total))
        return frozen_distribution(self.tails, mean, total)

    def bounds(self, coverage: float) -> np.ndarray:
        """Return each target's interval in standard deviations, as ``(2, target)``."""
        if self.scores is None:
            raise ValueError(
                "With calibration=None, intervals need held-out rows: call "
                'conformalize(X, y) first, or fit with calibration="oob".'
            )
        return np.transpose(
            [residual_bounds(scores, coverage) for scores in self.scores]
        )

    def conformalized(self, residuals: np.ndarray, total: np.ndarray) -> Self:
        """Rescale to these held-out rows, and take the quantiles from them alone."""
        # Where raw members agree exactly, no factor could make room for an error.
        missing = 0.1 * (total == 0).any(axis=0) * np.mean(residuals**2, axis=0)
        z = residuals / np.sqrt(np.maximum(total + missing, _TINY_VARIANCE))
        factor = np.mean(z**2, axis=0)
        factor[factor == 0] = 1
        scores = list(np.sort(z / np.sqrt(factor), axis=0).T)
        coefficients = {name: c * factor for name, c in self.coefficients.items()}
        coefficients["constant"] += missing * factor
        return replace(self, coefficients=coefficients, scores=scores)


def _monte_carlo_variance(
    spread: np.ndarray, shape: np.ndarray, counts: np.ndarray, n_members: int
) -> np.ndarray:
    """Estimate how much noisier the mean of a few members is than that of all.

    The spread of so few is erratic, so it is shrunk towards what is usual for the
    row's noise, which counts as two more members.
    """
    usual = shape * (spread / shape).mean(axis=0)
    shrunk = ((counts - 1) * spread + 2 * usual) / (counts + 1)
    return shrunk * (1 / counts - 1 / n_members)


def _jitter(errors: np.ndarray, targets: np.ndarray, error_size: float) -> np.ndarray:
    """Draw rounding noise, in units of the error's size.

    Exact hits on a discrete target would otherwise earn a spike of density.
    """
    gaps = np.diff(np.unique(targets[thin(len(targets), 10_000)]))
    step = min(1, np.median(gaps) / error_size) if len(gaps) else 1
    widths = np.where(np.abs(errors) < 1e-6 * error_size, 1, step)
    return widths * np.random.default_rng(0).uniform(-0.5, 0.5, len(errors))
