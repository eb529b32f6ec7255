"""Turn classifiers' outputs into probabilities that match their real errors."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import minimize

from skunc._calibration.evidence import Evidence
from skunc._calibration.learning_curve import Today
from skunc._calibration.rarity import Rarity
from skunc._calibration.side_model import SideModel, can_learn_from, fit_sizes
from skunc._data.tables.batch import Batch
from skunc._maths.conformal import effective_size
from skunc._maths.decomposition import MEASURES, sum_classes
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin
from skunc._saved.parts import Saved

from .balance import measure_class_weights, measure_tilt

# The search, over the log power, the offset and the slope, starts near no change.
_START = [0, 0.02, 0.3]
_BOUNDS = [(-3, 3), (0, 1), (0, 10)]


@dataclass(frozen=True)
class ProbabilityCalibration(Saved, saved_as="probability calibration"):
    """Tempers each member, then moves a share of it to the classes it confuses.

    A deep tree says only 0 or 1, which would make a coin flip look epistemic.
    The share, ``offset + slope * error``, follows the expected out-of-bag error.
    Row ``j`` of ``confusion`` is where class ``j`` goes when it is pure noise, and
    ``floor`` keeps every class as probable as one training row could make it.
    ``brier`` is the out-of-bag squared error, against which ``rarity`` is weighed.
    ``tilt`` multiplies each class first.
    """

    confusion: np.ndarray
    floor: np.ndarray
    power: float = 1.0
    tilt: np.ndarray | float = 1.0
    offset: float = 0.0
    slope: float = 0.0
    noise_model: SideModel | None = None
    rarity: Rarity | None = None
    brier: float = 1.0

    @classmethod
    def fit(
        cls, evidence: Evidence, raw: np.ndarray
    ) -> tuple["ProbabilityCalibration", np.ndarray, Today]:
        """Also return what it makes of the pooled probabilities, and how they do."""
        data, labels, n_classes = evidence.data, evidence.targets, raw.shape[1]
        log_power, tilt, class_weights = 0.0, np.ones(n_classes), np.ones(n_classes)
        if evidence.is_frozen:
            log_power, tilt = measure_tilt(evidence, raw)
        else:
            class_weights = measure_class_weights(evidence, raw)
        weights = evidence.weights * class_weights[labels]
        truth = labels[:, None] == np.arange(n_classes)
        brier = data.target.squares(raw, labels)
        noise_model, errors = None, np.zeros(len(labels))
        if evidence.needs_noise_model and can_learn_from(evidence):
            noise_model, logs = fit_sizes(evidence, _favourite(raw), brier, False)
            errors = np.exp(logs[:, 0])

        size = effective_size(brier[:, 0], evidence.weights, evidence.groups)
        all_weights = data.weights_or_ones * class_weights[data.targets]
        counts = np.bincount(data.targets, all_weights, n_classes)
        prior = (counts + counts.sum() / size / 2) / counts.sum()
        prior /= prior.sum()
        shares = weights / weights.sum()
        confusion = _confusion(raw.T @ (truth * shares[:, None]), prior, size)
        rarity, rare = Rarity.fit(evidence, truth)
        start = cls(confusion, prior / (size + 1), np.exp(log_power), tilt)
        start = replace(
            start, noise_model=noise_model, rarity=rarity, brier=brier.mean()
        )

        rows = thin(len(labels), ROWS_FOR_A_MODEL)
        sample = evidence.select(rows)
        fitted = start._tuned(sample, errors[rows], weights[rows], size)
        pooled = fitted._smooth(fitted._pooled(evidence), errors)
        loss = np.average(data.target.losses(pooled, labels), weights=evidence.weights)
        spread, derived = fitted._epistemic_shares(sample, errors[rows], rare[rows])
        on_average = partial(fitted._at_error, errors.mean(keepdims=True))
        return fitted, pooled, Today(np.array([loss]), spread, derived, on_average)

    @classmethod
    def unchecked(cls, n_classes: int) -> Self:
        """With no row out of bag, trust members as Laplace's rule trusts one row."""
        even = np.full((n_classes, n_classes), 1 / n_classes)
        offset = n_classes / (n_classes + 1)
        return cls(even, np.zeros(n_classes), offset=offset)

    def apply(self, batch: Batch, members: np.ndarray) -> np.ndarray:
        """Calibrate ``(member, row, class)`` probabilities."""
        errors = np.zeros(members.shape[1])
        if self.noise_model is not None:
            logs = self.noise_model.predict(batch, _favourite(members.mean(axis=0)))
            errors = np.exp(logs[:, 0])
        members = self._at_error(errors, members)
        if self.rarity is not None:
            # Members move towards guesses that keep their mean: only the split moves.
            guesses = _guesses(members.mean(axis=0), len(members))
            share = self._guessed_share(self.rarity.predict(batch))[:, None]
            members += np.sqrt(share) * (guesses - members)
        return members

    def _guessed_share(self, rare: np.ndarray) -> np.ndarray:
        variance = sum_classes(rare)
        return variance / (variance + self.brier + 1e-12)

    def _at_error(self, errors: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self._smooth(self._temper(probabilities), errors)

    def _temper(self, probabilities: np.ndarray) -> np.ndarray:
        powers = probabilities**self.power * self.tilt
        powers /= sum_classes(powers)[..., None]
        return powers

    def _pooled(self, evidence: Evidence) -> np.ndarray:
        return evidence.pool.mean([self._temper(member) for member in evidence.values])

    def _smooth(self, probabilities: np.ndarray, errors: np.ndarray) -> np.ndarray:
        share = np.clip(self.offset + self.slope * errors, 0, 1)[:, None]
        mixed = probabilities @ self.confusion
        mixed -= probabilities
        mixed *= share
        mixed += probabilities
        mixed *= 1 - self.floor.sum()
        mixed += self.floor
        return mixed

    def _epistemic_shares(
        self, evidence: Evidence, errors: np.ndarray, rare: np.ndarray
    ) -> np.ndarray:
        """Estimate all members' share by the variance, and that of rare levels."""
        pool, each = (
            evidence.pool,
            zip(evidence.values, evidence.pool.places, strict=True),
        )
        members = [self._at_error(errors[rows], own) for own, rows in each]
        mean = pool.mean(members)
        spread = sum_classes(pool.variance(members, mean))
        total = MEASURES["variance"](mean) + spread / pool.counts
        spread *= 1 - 1 / len(members)
        guessed = self._guessed_share(rare) * (total - spread)
        weights = evidence.weights * (pool.counts > 1)
        shares = np.array([spread + guessed, guessed]) @ weights
        return shares[:, None] / (weights @ total + 1e-300)

    def _tuned(
        self, evidence: Evidence, errors: np.ndarray, weights: np.ndarray, size: float
    ) -> "ProbabilityCalibration":
        """Fit the power and the share to the pooled log loss."""
        true_class = np.arange(len(errors)), evidence.targets
        shares, top_error = weights / weights.sum(), errors.max() or 1
        pooled: dict[float, np.ndarray] = {}

        def candidate(point: np.ndarray) -> "ProbabilityCalibration":
            log_power, offset, slope = point
            power = self.power * np.exp(log_power)
            return replace(self, power=power, offset=offset, slope=slope / top_error)

        def loss(point: np.ndarray) -> float:
            trial = candidate(point)
            if trial.power not in pooled:
                pooled.clear()
                pooled[trial.power] = trial._pooled(evidence)
            likelihood = trial._smooth(pooled[trial.power], errors)[true_class]
            return point[0] ** 2 / size - shares @ np.log(likelihood)

        options = {"ftol": 1e-6, "maxiter": 40}
        return candidate(minimize(loss, _START, bounds=_BOUNDS, options=options).x)


def _guesses(shares: np.ndarray, n_members: int) -> np.ndarray:
    """Deal the members out to the classes, in each row's shares."""
    edges = n_members * shares.cumsum(axis=1) - np.arange(n_members)[:, None, None]
    return np.diff(edges.clip(0, 1), prepend=0)


def _favourite(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(axis=1)[:, None]


def _confusion(joint: np.ndarray, prior: np.ndarray, size: float) -> np.ndarray:
    """Spread each predicted class over those it is mistaken for, and itself.

    A class keeps as much as its closest rival gets, relative to their priors. For
    two classes, or errors at random, every row is therefore the prior.
    """
    expected = np.outer(prior, prior)
    lift = (joint + joint.T + expected * len(prior) / size) / expected
    np.fill_diagonal(lift, 0)
    np.fill_diagonal(lift, lift.max(axis=1))
    confusion = lift * prior
    return confusion / confusion.sum(axis=1, keepdims=True)
