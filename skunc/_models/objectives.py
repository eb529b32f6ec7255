"""What a built-in model predicts, and how validation rows score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from skunc._data.labels import find_labels
from skunc._data.targets import PSEUDO_COUNT, ClassTarget, NumericTarget, read_numbers
from skunc._maths.pooling import Pool
from skunc._maths.support import Support
from skunc._models.engine import losses
from skunc._saved.parts import Saved

Members = Sequence[np.ndarray]

_MOST_MEAN_GAIN = 2
_EXACT = 0.005
_GAINS = (1.0, 0.7, 0.5, 0.35)  # On the logits. Training only makes them too large.


class Validation(NamedTuple):
    """Each pooled row's loss, after outputs become ``outputs * gain + shift``.

    ``is_exact`` says that hardly any of the targets' variance is left.
    """

    losses: np.ndarray
    gain: np.ndarray | float = 1.0
    shift: np.ndarray | float = 0.0
    is_exact: bool = False


class Objective(Protocol):
    @property
    def n_outputs(self) -> int: ...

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
    support: Support
    least_variance: float = losses.LEAST_VARIANCE

    loss = staticmethod(losses.mean_and_variance_loss)

    @classmethod
    def of(cls, target: NumericTarget, targets: np.ndarray) -> Self:
        return cls(target.shape, targets.mean(0), targets.std(0), target.support)

    @property
    def n_outputs(self) -> int:
        return 2 * len(self.mean)

    def encode(self, y: ArrayLike) -> np.ndarray:
        return self._standardise(read_numbers(y).reshape(-1, len(self.mean)))

    def decode(self, means: np.ndarray) -> np.ndarray:
        return np.clip(means * self.scale + self.mean, *self.support.limits)

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        # By squared error, since a robust loss prefers the mode of a skewed target.
        means, logs = zip(*(np.hsplit(member, 2) for member in outputs), strict=True)
        bounds = self._standardise(np.array(self.support.limits))
        means = tuple(np.clip(member, *bounds) for member in means)
        mean = pool.mean(means)
        squares = (targets - mean) ** 2
        error = np.average(squares, 0, weights) + 1e-12
        noise = pool.mean([losses.variance_from(member) for member in logs])
        ratio = np.average(squares / (noise + pool.variance(means, mean)), 0, weights)
        # Training gives noisy rows less weight, and those tend to be the large ones.
        # Stretching the means from the smallest target restores their average.
        least = targets.min(axis=0)
        wanted, found = (weights @ (values - least) for values in (targets, mean))
        gain = np.minimum(wanted / np.maximum(found, 1e-12), _MOST_MEAN_GAIN)
        return Validation(
            (squares / error + np.log(error)).sum(axis=1),  # Targets count alike.
            np.concatenate([gain, np.ones(len(gain))]),
            np.concatenate([least * (1 - gain), np.log(ratio + 1e-12)]),
            1e-12 < error.max() < _EXACT,
        )

    def _standardise(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self.mean) / np.where(self.scale, self.scale, 1)


@dataclass(frozen=True)
class Classes(Saved, saved_as="classes"):
    """A logit for each class."""

    classes: np.ndarray

    loss = staticmethod(losses.log_loss)

    @classmethod
    def of(cls, target: ClassTarget, targets: np.ndarray) -> Self:
        return cls(target.classes)

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def encode(self, y: ArrayLike) -> np.ndarray:
        return find_labels(y, self.classes)[:, None] == np.arange(len(self.classes))

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        def at(gain: float) -> Validation:
            pooled = pool.mean([losses.softmax(member * gain) for member in outputs])
            likelihood = np.einsum("rk,rk->r", pooled, targets)
            return Validation(-np.log(likelihood + PSEUDO_COUNT / len(targets)), gain)

        return min(map(at, _GAINS), key=lambda validation: weights @ validation.losses)
