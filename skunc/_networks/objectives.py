"""What a built-in network predicts, and how held-out rows judge it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._engine.losses import (
    log_loss,
    mean_and_variance_loss,
    size_loss,
    softmax,
    variance_from,
)
from .._maths.pooling import Pool


class Verdict(NamedTuple):
    """Each pooled row's loss, after outputs become ``outputs * gain + shift``."""

    losses: np.ndarray
    gain: float = 1.0
    shift: np.ndarray | float = 0.0


class Objective(Protocol):
    outputs_per_target: int

    def loss(
        self, outputs: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The training loss, as in the engine."""

    def judge(
        self,
        pool: Pool,
        outputs: Sequence[np.ndarray],
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> Verdict:
        """Score members' ``(row, output)`` arrays together, forgiving their scale.

        Calibration mends overconfidence, so it should not end training early.
        """


class MeanAndVariance:
    outputs_per_target = 2
    loss = staticmethod(mean_and_variance_loss)

    def judge(
        self,
        pool: Pool,
        outputs: Sequence[np.ndarray],
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> Verdict:
        n_targets = targets.shape[1]
        means = [member[:, :n_targets] for member in outputs]
        mean = pool.mean(means)
        squares = (targets - mean) ** 2
        noise = pool.mean([variance_from(member[:, n_targets:]) for member in outputs])
        spread = pool.variance(means, mean)
        shape = noise + spread + 0.05 * np.median(squares, axis=0)
        # Student's t with 4 degrees of freedom, whose square has a median near 0.55.
        scale = shape * (np.median(squares / shape, axis=0) / 0.55 + 1e-12)
        losses = np.log(scale) / 2 + 2.5 * np.log1p(squares / scale / 4)
        ratio = np.average(squares / (noise + spread), axis=0, weights=weights)
        shift = np.concatenate([np.zeros(n_targets), np.log(ratio + 1e-12)])
        return Verdict(losses.sum(axis=1), shift=shift)


class Classes:
    outputs_per_target = 1
    loss = staticmethod(log_loss)

    def judge(
        self,
        pool: Pool,
        outputs: Sequence[np.ndarray],
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> Verdict:
        verdicts = []
        for gain in (1.0, 0.7, 0.5, 0.35):
            pooled = pool.mean([softmax(member * gain) for member in outputs])
            likelihood = np.einsum("rk,rk->r", pooled, targets) + 0.2 / len(targets)
            verdicts.append(Verdict(-np.log(likelihood), gain))
        return min(verdicts, key=lambda verdict: weights @ verdict.losses)


class Sizes:
    outputs_per_target = 1
    loss = staticmethod(size_loss)

    def judge(
        self,
        pool: Pool,
        outputs: Sequence[np.ndarray],
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> Verdict:
        return Verdict(size_loss(pool.mean(outputs), targets)[0])
