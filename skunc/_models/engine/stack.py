"""Networks of one shape, run forward and backward together.

A layer of one network is a ``(fan_out, fan_in + 1)`` matrix whose last column
is the bias. Activations are ``(member, unit, row)`` arrays whose last unit is
one, so that a layer of all members is a single ``np.matmul``.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .activations import ACTIVATIONS

Layers = list[np.ndarray]

_CACHE_BYTES = 4_000_000


class _Buffers(NamedTuple):
    hidden: np.ndarray
    scratch: np.ndarray
    delta: np.ndarray


def with_ones(X: np.ndarray, dtype: np.dtype | type) -> np.ndarray:
    """Append the column of ones that the first layer's bias multiplies."""
    inputs = np.ones((X.shape[0], X.shape[1] + 1), dtype)
    inputs[:, :-1] = X
    return inputs


def members_in_cache(widths: Sequence[int], batch_size: int, itemsize: int) -> int:
    """Count the networks of these layer widths that train fastest together.

    More members share each NumPy call's overhead, until they outgrow the cache.
    """
    n_weights = sum(fan_out * (fan_in + 1) for fan_in, fan_out in pairwise(widths))
    n_values = 5 * n_weights + batch_size * (widths[0] + 3 * sum(widths[1:]))
    return max(1, _CACHE_BYTES // (n_values * itemsize))


class Stack:
    """The weights and gradients of several networks, one flat row for each.

    No step mixes members, so a member's numbers are the same in any company.
    """

    def __init__(
        self, networks: Sequence[Layers], activation: str, dtype: np.dtype | type
    ) -> None:
        self._activation = ACTIVATIONS[activation]
        self._shapes = [(len(networks), *layer.shape) for layer in networks[0]]
        layers = [layer for network in networks for layer in network]
        flat = np.concatenate(layers, axis=None, dtype=dtype)
        self.parameters = flat.reshape(len(networks), -1)
        self.gradient = np.empty_like(self.parameters)
        self.weights = self.split(self.parameters)
        self.gradients = self.split(self.gradient)
        self._buffers: dict[int, list[_Buffers]] = {}

    def __len__(self) -> int:
        return len(self.parameters)

    def split(self, flat: np.ndarray) -> Layers:
        """View an array laid out like ``parameters`` as one array per layer."""
        layers, start = [], 0
        for _, fan_out, fan_in in self._shapes:
            stop = start + fan_out * fan_in
            layers.append(flat[:, start:stop].reshape(-1, fan_out, fan_in))
            start = stop
        return layers

    def network(self, member: int) -> Layers:
        """Copy out the layers of one member."""
        return [layer[member].copy() for layer in self.weights]

    def forward(self, inputs: np.ndarray, masks: Layers | None = None) -> np.ndarray:
        """Map ``([member,] row, feature + 1)`` to ``(member, output, row)``.

        ``masks`` holds one dropout multiplier per hidden layer. A lone network
        may be given many masks, which then share its first layer's work.
        """
        values = inputs.swapaxes(-1, -2)
        for depth, (hidden, scratch, _) in enumerate(self._buffers_for(values, masks)):
            np.matmul(self.weights[depth], values, out=hidden[:, :-1])
            # Whole buffers are contiguous, which outweighs restoring the ones.
            self._activation.forward(hidden, scratch)
            values = hidden if masks is None else hidden * masks[depth]
            values[:, -1] = 1
        return self.weights[-1] @ values

    def backward(
        self, inputs: np.ndarray, delta: np.ndarray, masks: Layers | None = None
    ) -> None:
        """Fill ``gradient``, given the loss's slope at the last ``forward`` output."""
        buffers = self._buffers[delta.shape[-1]]
        for depth in range(len(buffers), 0, -1):
            hidden, scratch, below = buffers[depth - 1]
            values = hidden
            if masks is not None:
                values = hidden * masks[depth - 1]
                values[:, -1] = 1
            np.matmul(delta, values.swapaxes(1, 2), out=self.gradients[depth])
            transposed = self.weights[depth].swapaxes(1, 2)
            if delta.shape[1] == 1:
                # matmul leaves BLAS for an outer product, so make it two halves.
                transposed, delta = transposed.repeat(2, 2), (delta / 2).repeat(2, 1)
            np.matmul(transposed, delta, out=below)
            if masks is not None:
                below *= masks[depth - 1]
            self._activation.backward(hidden, scratch, below)
            delta = below[:, :-1]
        np.matmul(delta, inputs, out=self.gradients[0])

    def predict(self, inputs: np.ndarray, masks: Layers | None = None) -> np.ndarray:
        """Run ``forward`` on any number of rows, in blocks that stay in cache."""
        members, n_outputs = len(masks[0] if masks else self), self._shapes[-1][1]
        n_rows = inputs.shape[-2]
        widest = max(fan_out for _, fan_out, _ in self._shapes)
        block = max(64, 65_536 // (members * widest))
        outputs = np.empty((members, n_outputs, n_rows), self.parameters.dtype)
        for start in range(0, n_rows, block):
            rows = slice(start, start + block)
            outputs[..., rows] = self.forward(inputs[..., rows, :], masks)
        return outputs

    def _buffers_for(self, values: np.ndarray, masks: Layers | None) -> list[_Buffers]:
        n_rows = values.shape[-1]
        if n_rows not in self._buffers:
            members = len(masks[0] if masks else self)
            shapes = [
                (3, members if depth else len(self), units + 1, n_rows)
                for depth, (_, units, _) in enumerate(self._shapes[:-1])
            ]
            dtype = self.parameters.dtype
            self._buffers[n_rows] = [_Buffers(*np.zeros(s, dtype)) for s in shapes]
        return self._buffers[n_rows]
