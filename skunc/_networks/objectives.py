"""What a built-in network predicts, and how validation rows score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.labels import encode_labels, find_labels
from .._data.training_set import read_targets
from .._engine import losses
from .._maths.pooling import Pool
from .._saving import Saved

Members = Sequence[np.ndarray]

# Student's t with 4 degrees of freedom, so that outliers do not pick the checkpoint.
_T_FREEDOM, _T_MEDIAN_SQUARE = 4, 0.55
_VARIANCE_FLOOR = 0.05  # In median squared errors: exact hits earn no more than this.
_GAINS = (1.0, 0.7, 0.5, 0.35)  # On the logits. Training only makes them too large.
_PSEUDO_COUNT = 0.2  # In rows: keeps one confident miss from deciding.


class Validation(NamedTuple):
    """Each pooled row's loss, after outputs become ``outputs * gain + shift``."""

    losses: np.ndarray
    gain: float = 1.0
    shift: np.ndarray | float = 0.0


class Objective(Protocol):
    outputs_per_target: ClassVar[int]

    def loss(self, outputs: np.ndarray, targets: np.ndarray, /) -> losses.Loss:
        """The training loss, as in the engine."""

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        """Score members' ``(row, output)`` arrays together, forgiving their scale.

        Calibration mends overconfidence, so it should not end training early.
        """


@dataclass(frozen=True)
class MeanAndVariance(Saved, saved_as="mean and variance"):
    """Standardised targets, each with a mean and a log variance."""

    shape: tuple[int, ...]
    mean: np.ndarray
    scale: np.ndarray
    least_variance: float = losses.LEAST_VARIANCE

    outputs_per_target: ClassVar = 2
    loss = staticmethod(losses.mean_and_variance_loss)

    @classmethod
    def fit(cls, y: ArrayLike) -> Self:
        targets = read_targets(y)
        columns = targets.reshape(len(targets), -1)
        return cls(targets.shape[1:], columns.mean(axis=0), columns.std(axis=0))

    def encode(self, y: ArrayLike) -> np.ndarray:
        targets = read_targets(y).reshape(-1, len(self.mean))
        return (targets - self.mean) / np.where(self.scale, self.scale, 1)

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        means, logs = zip(*(np.hsplit(member, 2) for member in outputs), strict=True)
        mean = pool.mean(means)
        squares = (targets - mean) ** 2
        total = pool.mean([*map(losses.variance_from, logs)]) + pool.variance(
            means, mean
        )
        shape = total + _VARIANCE_FLOOR * np.median(squares, axis=0)
        scale = shape * (np.median(squares / shape, axis=0) / _T_MEDIAN_SQUARE + 1e-12)
        misfit = (_T_FREEDOM + 1) * np.log1p(squares / scale / _T_FREEDOM)
        ratio = np.average(squares / total, axis=0, weights=weights)
        shift = np.concatenate([np.zeros(len(ratio)), np.log(ratio + 1e-12)])
        return Validation((np.log(scale) + misfit).sum(axis=1) / 2, shift=shift)


@dataclass(frozen=True)
class Classes(Saved, saved_as="classes"):
    """A logit for each class."""

    classes: np.ndarray

    outputs_per_target: ClassVar = 1
    loss = staticmethod(losses.log_loss)

    @classmethod
    def fit(cls, y: ArrayLike) -> Self:
        return cls(encode_labels(y)[0])

    def encode(self, y: ArrayLike) -> np.ndarray:
        return find_labels(y, self.classes)[:, None] == np.arange(len(self.classes))

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        def at(gain: float) -> Validation:
            pooled = pool.mean([losses.softmax(member * gain) for member in outputs])
            likelihood = np.einsum("rk,rk->r", pooled, targets)
            return Validation(-np.log(likelihood + _PSEUDO_COUNT / len(targets)), gain)

        return min(map(at, _GAINS), key=lambda validation: weights @ validation.losses)


class Sizes:
    """The logarithm of a non-negative size's mean."""

    outputs_per_target: ClassVar = 1
    loss = staticmethod(losses.size_loss)

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        return Validation(losses.size_loss(pool.mean(outputs), targets)[0])
