"""Weigh the terms of a regressor's variance to match its out-of-bag errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._calibration.noise import fit_noise_model
from skunc._calibration.rarity import Rarity
from skunc._calibration.side_model import SideModel
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import thin
from skunc._maths.decomposition import Outputs
from skunc._maths.pooling import FullPool
from skunc._maths.robust import winsorise
from skunc._maths.tails import Tail
from skunc._saved.parts import Saved

from .likelihood import fit_variance
from .terms import TERMS, add_up, member_terms

TINY_VARIANCE = 1e-200
_ERRATIC_SPREAD = 0.1  # Of the mean's variance. Beyond it, the mean is a noisy input.


@dataclass(frozen=True)
class VarianceModel(Saved, saved_as="variance model"):
    """``coefficients`` holds each target's weight for each of ``TERMS``."""

    coefficients: dict[str, np.ndarray]
    noise_model: SideModel | None = None
    posterior_levels: np.ndarray | None = None
    rarity: Rarity | None = None

    @classmethod
    def textbook(cls, n_targets: int) -> Self:
        used = ("stated noise", "spread")
        return cls({name: np.full(n_targets, float(name in used)) for name in TERMS})

    @classmethod
    def fit(cls, evidence: Evidence) -> tuple[Self, list[Tail], list[np.ndarray]]:
        """Also return the targets' tails, and four columns for the pooled rows.

        They are the mean, the total, the spread and the Monte Carlo variance.
        """
        pool, levels = evidence.pool, evidence.posterior_levels
        mean, terms = member_terms(pool, evidence.values, evidence.variances, levels)
        residuals, n_members = evidence.targets - mean, len(evidence.values)
        spread = terms["spread"] / (1 - 1 / n_members)
        rarity, terms["rare levels"] = Rarity.fit(evidence, evidence.targets)
        noise_model, shape = None, terms["constant"]
        if SideModel.can_learn_from(evidence):
            signal = winsorise((mean - np.median(mean, axis=0)) ** 2).mean()
            is_steady = winsorise(spread).mean() < _ERRATIC_SPREAD * signal
            noise_model, sizes = fit_noise_model(
                evidence, mean, np.abs(residuals), is_steady
            )
            shape = terms["learned noise"] = sizes**2
        offsets = _monte_carlo_variance(spread, shape, pool.counts[:, None], n_members)

        coefficients, tails = [], []
        for target, errors in enumerate(residuals.T):
            unit = np.average(winsorise(errors**2), weights=evidence.weights)
            unit += TINY_VARIANCE
            own = {name: values[:, target] for name, values in terms.items()}
            # A noise term's coefficient counts in shares of the squared error.
            units = {name: unit / (winsorise(v).mean() or 1) for name, v in own.items()}
            units |= {"spread": evidence.spread_cap, "posterior": 1, "rare levels": 1}
            fitted, tail = fit_variance(
                errors / np.sqrt(unit),
                _jitter(errors, evidence.targets[:, target], np.sqrt(unit)),
                np.transpose([own[name] * (units[name] / unit) for name in TERMS]),
                offsets[:, target] / unit,
                evidence.weights,
                evidence.groups,
            )
            coefficients.append(fitted * [units[name] for name in TERMS])
            tails.append(tail)
        named = dict(zip(TERMS, np.transpose(coefficients), strict=True))
        rows = [mean, np.add(*add_up(terms, named)) + TINY_VARIANCE, spread, offsets]
        return cls(named, noise_model, levels, rarity), tails, rows

    def decompose(self, batch: Batch, outputs: Outputs) -> list[np.ndarray]:
        """Return the mean, the aleatoric variance and the epistemic one."""
        mean, terms = member_terms(FullPool(), *outputs, self.posterior_levels)
        if self.noise_model is not None:
            terms["learned noise"] = np.exp(2 * self.noise_model.predict(batch, mean))
        if self.rarity is not None:
            terms["rare levels"] = self.rarity.predict(batch)
        return [mean, *add_up(terms, self.coefficients)]


def _monte_carlo_variance(
    spread: np.ndarray, shape: np.ndarray, counts: np.ndarray, n_members: int
) -> np.ndarray:
    """Estimate how much noisier the mean of a few members is than that of all.

    The spread of so few is erratic, so it is shrunk towards what is usual for the
    row's noise, which counts as two more members.
    """
    ratios = spread / shape
    usual = shape * np.minimum(ratios, np.quantile(ratios, 0.98, axis=0)).mean(axis=0)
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
