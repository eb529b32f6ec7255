"""A regressor's variance as a sum of terms, weighed to match its out-of-bag errors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from skunc._calibration.evidence import Evidence
from skunc._calibration.rarity import Rarity
from skunc._calibration.side_model import SideModel, can_learn_from, fit_sizes
from skunc._data.tables.batch import Batch
from skunc._maths.conformal import effective_size
from skunc._maths.decomposition import Outputs
from skunc._maths.pooling import FullPool, Pool, Values
from skunc._maths.robust import winsorise
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin
from skunc._maths.tails import Tail
from skunc._saved.parts import Saved

TINY_VARIANCE = 1e-200

_NOISE_TERMS = ("stated noise", "learned noise", "constant")
_EPISTEMIC_TERMS = ("spread", "posterior", "rare levels")
_TERMS = _NOISE_TERMS + _EPISTEMIC_TERMS
# The likelihood alone would often shrink the epistemic terms, and with them the
# warning away from the data. They stay large for at most this many nats a row.
_EPISTEMIC_ALLOWANCE = 0.01
_COST_OF_VARYING = 4  # Of the noise, in nats for a table. Chance seldom gains that.
_ERRATIC_SPREAD = 0.1  # Of the mean's variance. Beyond it, the mean is a noisy input.
# A tail is searched as (skew / lightness, 1 / lightness), around a usual one.
_USUAL_TAIL = np.array([0.0, 0.5])
_TAIL_DOUBT = np.array([0.5, 0.3])
_TAIL_BOUNDS = [(-2.0, 2.0), (0.05, 1.4)]

Terms = dict[str, np.ndarray]


class Moments(NamedTuple):
    """The ``(row, target)`` mean of the members, and the two parts of its variance."""

    mean: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray

    def of_target(self, target: int) -> "Moments":
        return Moments(*(part[:, target] for part in self))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.aleatoric + self.epistemic + TINY_VARIANCE)


@dataclass(frozen=True)
class VarianceModel(Saved, saved_as="variance model"):
    """``coefficients`` holds each term's weight for each target.

    A member with a posterior has a usual variance, that on its own rows, and what
    exceeds that is its doubt. For the others it is infinite: they state noise.
    """

    coefficients: Terms
    usual_variances: np.ndarray | None = None
    rarity: Rarity | None = None
    noise_model: SideModel | None = None

    @classmethod
    def textbook(cls, n_targets: int) -> Self:
        return cls(dict.fromkeys(("stated noise", "spread"), np.ones(n_targets)))

    @classmethod
    def fit(cls, evidence: Evidence) -> tuple[Self, list[Tail], Moments, np.ndarray]:
        """Also return the tails, the pooled rows' moments, and their extra noise."""
        usual = evidence.usual_variances
        mean, terms = _terms(evidence.pool, evidence.values, evidence.variances, usual)
        rarity, terms["rare levels"] = Rarity.fit(evidence, evidence.targets)
        noise_model, residuals = None, evidence.targets - mean
        if can_learn_from(evidence):
            signal = winsorise((mean - np.median(mean, axis=0)) ** 2).mean()
            is_steady = winsorise(terms["spread"]).mean() < _ERRATIC_SPREAD * signal
            noise_model, logs = fit_sizes(evidence, mean, np.abs(residuals), is_steady)
            terms["learned noise"] = np.exp(2 * logs)
        extra = _noise_of_few_members(evidence, terms)
        coefficients, tails = [], []
        for target, errors in enumerate(residuals.T):
            own = np.transpose([terms[name][:, target] for name in _TERMS])
            unit = np.average(winsorise(errors**2), weights=evidence.weights)
            unit += TINY_VARIANCE
            # Noise terms count in shares of the squared error, others up to a cap.
            sizes = winsorise(own[:, : len(_NOISE_TERMS)]).mean(axis=0)
            caps = np.r_[unit / np.where(sizes, sizes, 1), evidence.spread_cap, 1, 1]
            scaled = errors / unit**0.5, own * (caps / unit), extra[:, target] / unit
            shares, tail = _weigh(*scaled, evidence)
            coefficients.append(shares * caps)
            tails.append(tail)
        named = dict(zip(_TERMS, np.transpose(coefficients), strict=True))
        model = cls(named, usual, rarity, noise_model)
        return model, tails, model._add_up(mean, terms), extra

    def predict(self, batch: Batch, outputs: Outputs) -> Moments:
        mean, terms = _terms(FullPool(), *outputs, self.usual_variances)
        if self.rarity is not None:
            terms["rare levels"] = self.rarity.predict(batch)
        if self.noise_model is not None:
            terms["learned noise"] = np.exp(2 * self.noise_model.predict(batch, mean))
        return self._add_up(mean, terms)

    def weighed_spread(self, evidence: Evidence) -> np.ndarray:
        """Return the part of the pooled rows' epistemic that is their spread."""
        _, terms = _terms(evidence.pool, evidence.values, None, None)
        return self.coefficients["spread"] * terms["spread"]

    def _add_up(self, mean: np.ndarray, terms: Terms) -> Moments:
        aleatoric, epistemic = np.zeros((2, *mean.shape))
        for name, coefficient in self.coefficients.items():
            part = aleatoric if name in _NOISE_TERMS else epistemic
            part += coefficient * terms[name]
        return Moments(mean, aleatoric, epistemic)


def _terms(
    pool: Pool | FullPool,
    means: Values,
    variances: Values | None,
    usual_variances: np.ndarray | None,
) -> tuple[np.ndarray, Terms]:
    """Return the members' mean and the terms, for out-of-bag and new rows alike."""
    mean = pool.mean(means)
    terms = dict.fromkeys(_TERMS, np.zeros(mean.shape))
    terms["constant"] = np.ones(mean.shape)
    terms["spread"] = pool.variance(means, mean) * (1 - 1 / len(means))
    if variances is not None and usual_variances is not None:
        pairs = list(zip(variances, usual_variances, strict=True))
        terms["posterior"] = pool.mean([np.maximum(v - usual, 0) for v, usual in pairs])
        variances = [variance * np.isinf(usual) for variance, usual in pairs]
    if variances is not None:
        terms["stated noise"] = pool.mean(variances)
    return mean, terms


def _noise_of_few_members(evidence: Evidence, terms: Terms) -> np.ndarray:
    """Estimate how much noisier a row's out-of-bag mean is than that of all members.

    The spread of so few is erratic, so what is usual for its noise counts as two more.
    """
    n_members, counts = len(evidence.values), evidence.pool.counts[:, None]
    spread, noise = terms["spread"], terms["learned noise"] + 1e-9
    usual = noise * winsorise(spread / noise).mean(axis=0)
    shrunk = ((counts - 1) * spread + 2 * usual) / (counts + 1)
    return shrunk * (n_members / counts - 1) / (n_members - 1)


def _weigh(
    errors: np.ndarray, terms: np.ndarray, extra: np.ndarray, evidence: Evidence
) -> tuple[np.ndarray, Tail]:
    """Find the likeliest tail, and the weights in ``terms @ weights + extra``."""
    size = effective_size(np.abs(errors), evidence.weights, evidence.groups)
    rows = thin(len(errors), ROWS_FOR_A_MODEL)
    errors, terms, extra = errors[rows], terms[rows], extra[rows]
    shares = evidence.weights[rows] / evidence.weights[rows].sum()
    is_epistemic = np.isin(_TERMS, _EPISTEMIC_TERMS)
    # A pull of about a row keeps the noise of a small table ample.
    rewards = np.isin(_TERMS, ("constant", *_EPISTEMIC_TERMS)) / (size + 2)
    rewards += is_epistemic * _EPISTEMIC_ALLOWANCE

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs, shape = np.split(point, [len(_TERMS)])
        variance = terms @ np.exp(logs) + extra
        z = errors / np.sqrt(variance)
        losses, slopes = _tail(shape).negative_log_density(z)
        nudged = [_tail(s).negative_log_density(z)[0] for s in shape + 1e-6 * np.eye(2)]
        oddity = (shape - _USUAL_TAIL) / _TAIL_DOUBT
        prior = oddity @ oddity / 2 / size - rewards @ logs
        by_variance = shares * (1 - slopes * z) / (2 * variance)
        by_logs = by_variance @ terms * np.exp(logs) - rewards
        by_shape = (nudged - losses) @ shares / 1e-6 + oddity / _TAIL_DOUBT / size
        varying, by_varying = _varying_share(np.exp(logs) * ~is_epistemic)
        prior += _COST_OF_VARYING / size * varying
        by_logs += _COST_OF_VARYING / size * by_varying
        total = shares @ (losses + np.log(variance) / 2) + prior
        return total, np.r_[by_logs, by_shape]

    start = np.r_[np.where(is_epistemic, 0, -1), _USUAL_TAIL]
    bounds = [(-25, 0) if is_capped else (-25, 10) for is_capped in is_epistemic]
    search = {"bounds": [*bounds, *_TAIL_BOUNDS], "options": {"ftol": 1e-6}}
    point = minimize(loss, start, jac=True, **search).x
    return np.exp(point[: len(_TERMS)]), _tail(point[len(_TERMS) :])


def _varying_share(noise: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the noise's share that is not constant, and its slopes in the logs."""
    shares, is_varying = noise / noise.sum(), np.not_equal(_TERMS, "constant")
    varying = shares @ is_varying
    return varying, shares * (is_varying - varying)


def _tail(shape: np.ndarray) -> Tail:
    return Tail(float(shape[0] / shape[1]), float(1 / shape[1]))
