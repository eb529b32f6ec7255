"""Dropout masks for a stack's hidden layers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .stack import Layers


class Dropout(NamedTuple):
    """The share of units to drop, and the number of masks to predict with."""

    rate: float
    n_masks: int


NO_DROPOUT = Dropout(0.0, 0)


def draw_masks(
    random: np.random.Generator, widths: Sequence[int], dropout: Dropout
) -> Layers:
    """Draw ``(n_masks, width)`` multipliers with a mean of 1 for each layer."""
    rate, n_masks = dropout
    return [
        (random.random((n_masks, width)) >= rate) / np.float32(1 - rate)
        for width in widths
    ]


def _with_bias_unit(masks: np.ndarray) -> np.ndarray:
    """Extend masks on axis 1 to the unit of ones that ends each hidden layer."""
    return np.concatenate([masks, np.ones_like(masks[:, :1])], axis=1)


def fixed_masks(masks: Layers) -> Layers:
    """Shape masks for a stack, so that each holds for all rows."""
    return [_with_bias_unit(mask)[..., None] for mask in masks]


class TrainingMasks:
    """Deals masks from a pool, since drawing them anew costs more than a step."""

    _POOL_SIZE = 1021  # A prime, so that batches of any size visit every start.

    def __init__(
        self, seeds: Sequence[int], widths: Sequence[int], batch_size: int, rate: float
    ) -> None:
        size = self._POOL_SIZE + batch_size
        pools = [
            draw_masks(np.random.default_rng(seed), widths, Dropout(rate, size))
            for seed in seeds
        ]
        self._pools = [
            np.ascontiguousarray(_with_bias_unit(np.stack(layer).swapaxes(1, 2)))
            for layer in zip(*pools, strict=True)
        ]
        self._start = 0

    def deal(self, n_rows: int) -> Layers:
        self._start = (self._start + n_rows) % self._POOL_SIZE
        return [pool[..., self._start : self._start + n_rows] for pool in self._pools]
