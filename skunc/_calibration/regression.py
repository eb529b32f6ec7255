"""Turn regressors' outputs into variances that match their real errors."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats

from .._maths.conformal import residual_bounds, sorted_scores
from .._maths.decomposition import Outputs
from .._maths.tails import Tail, frozen_distribution
from .evidence import Evidence, thin
from .likelihood import fit_variance
from .noise import NoiseModel

_OWN_NOISE, _LEARNED_NOISE, _CONSTANT, _SPREAD, _POSTERIOR = range(5)
_TINY_VARIANCE = 1e-200


@dataclass(frozen=True)
class RegressionCalibration:
    """The variance of a row, as a sum of five terms.

    ``coefficients`` is ``(term, target)``, for the members' own noise variance,
    the noise model's and a constant, which are aleatoric, then for the members'
    spread and their posterior variance, which are epistemic.
    ``posterior_levels`` is the part of each member's own variance that is noise.
    ``scores`` holds each target's sorted held-out residuals, over their std.
    """

    coefficients: np.ndarray
    noise_model: NoiseModel | None = None
    posterior_levels: np.ndarray | None = None
    tails: list[Tail] | None = None
    scores: list[np.ndarray] | None = None

    @classmethod
    def textbook(cls, n_targets: int) -> Self:
        return cls(np.tile([[1.0], [0], [0], [1], [0]], n_targets))

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        spread_factor: float,
        posterior_levels: np.ndarray | None,
    ) -> Self:
        """Fit to out-of-bag rows. ``spread_factor`` caps the spread's coefficient."""
        n_members = len(evidence.values)
        has_spread = evidence.pool.counts >= 2
        if has_spread.mean() >= 0.25:
            evidence = evidence.select(has_spread)
        else:
            # The spread cannot be checked, and the noise already holds it once.
            spread_factor = min(1, spread_factor)
        pool, weights, groups = evidence.pool, evidence.weights, evidence.groups
        mean = pool.mean(evidence.values)
        residuals = evidence.targets - mean
        spread = pool.variance(evidence.values, mean)

        terms = np.zeros((5, *mean.shape))
        terms[_CONSTANT] = 1
        terms[_SPREAD] = spread * (1 - 1 / n_members)
        noise_model = None
        if NoiseModel.can_learn_from(evidence):
            noise_model = NoiseModel(
                steady=spread.mean() < 0.1 * mean.var(axis=0).mean()
            )
            sizes = noise_model.fit_predict(evidence, mean, np.abs(residuals))
            terms[_LEARNED_NOISE] = sizes**2
        if evidence.variances is not None:
            if posterior_levels is None:
                terms[_OWN_NOISE] = pool.mean(evidence.variances)
            else:
                doubts = map(_above, evidence.variances, posterior_levels)
                terms[_POSTERIOR] = pool.mean(list(doubts))

        shape = terms[_LEARNED_NOISE if noise_model else _CONSTANT]
        excess = _excess(spread, shape, pool.counts[:, None], n_members)

        coefficients, tails, scores = [], [], []
        for target, errors in enumerate(residuals.T):
            own_terms, own_excess = terms[..., target].T, excess[:, target]
            unit = np.average(errors**2, weights=weights) + _TINY_VARIANCE
            noise_means = own_terms[:, :_SPREAD].mean(axis=0)
            noise_units = unit / np.where(noise_means, noise_means, 1)
            units = np.array([*noise_units, spread_factor, 1])
            fitted, tail = fit_variance(
                errors / np.sqrt(unit),
                _blur(errors, evidence.targets[:, target], np.sqrt(unit)),
                own_terms * (units / unit),
                own_excess / unit,
                weights,
                groups,
            )
            coefficients.append(fitted * units)
            tails.append(tail)
            std = np.sqrt(own_terms @ coefficients[-1] + own_excess)
            scores.append(sorted_scores(errors / std, weights, groups))
        return cls(
            np.transpose(coefficients), noise_model, posterior_levels, tails, scores
        )

    def decompose(
        self, X: Any, outputs: Outputs, mean: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the aleatoric and the epistemic variance."""
        own, learned, constant, spread, posterior = self.coefficients
        aleatoric = np.zeros_like(mean) + constant
        deviations = outputs.values - mean
        epistemic = np.einsum("mrt,mrt->rt", deviations, deviations)
        epistemic *= spread / len(deviations)
        if self.noise_model is not None:
            aleatoric += learned * self.noise_model.predict(X, mean) ** 2
        if outputs.variances is not None:
            if self.posterior_levels is None:
                aleatoric += own * outputs.variances.mean(axis=0)
            else:
                doubts = _above(outputs.variances, self.posterior_levels[:, None])
                epistemic += posterior * doubts.mean(axis=0)
        return aleatoric, epistemic

    @property
    def spread_scale(self) -> np.ndarray:
        return self.coefficients[_SPREAD]

    def distribution(self, mean: np.ndarray, total: np.ndarray) -> Any:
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
        coefficients = self.coefficients.copy()
        # Where raw members agree exactly, no factor could make room for an error.
        missing = 0.1 * (total == 0).any(axis=0) * np.mean(residuals**2, axis=0)
        coefficients[_CONSTANT] += missing
        z = residuals / np.sqrt(np.maximum(total + missing, _TINY_VARIANCE))
        factor = np.mean(z**2, axis=0)
        factor[factor == 0] = 1
        scores = list(np.sort(z / np.sqrt(factor), axis=0).T)
        return replace(self, coefficients=coefficients * factor, scores=scores)


def _excess(
    spread: np.ndarray, shape: np.ndarray, counts: np.ndarray, n_members: int
) -> np.ndarray:
    """Estimate how much noisier the mean of a few members is than that of all.

    The spread of so few is erratic, so it is shrunk towards what is usual for the
    row's noise, which counts as two more members.
    """
    usual = shape * (spread / shape).mean(axis=0)
    steadied = ((counts - 1) * spread + 2 * usual) / (counts + 1)
    return steadied * (1 / counts - 1 / n_members)


def _above(variances: np.ndarray, level: np.ndarray) -> np.ndarray:
    return np.maximum(variances - level, 0)


def _blur(errors: np.ndarray, targets: np.ndarray, error_size: float) -> np.ndarray:
    """Draw rounding noise, in units of the error's size.

    Exact hits on a discrete target would otherwise earn a spike of density.
    """
    gaps = np.diff(np.unique(targets[thin(len(targets), 10_000)]))
    step = min(1, np.median(gaps) / error_size) if len(gaps) else 1
    widths = np.where(np.abs(errors) < 1e-6 * error_size, 1, step)
    return widths * np.random.default_rng(0).uniform(-0.5, 0.5, len(errors))
