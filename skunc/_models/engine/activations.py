"""Hidden-layer activations that work in place on preallocated buffers.

``forward(values, scratch)`` turns pre-activations into activations.
``backward(values, scratch, delta)`` multiplies ``delta`` by the slope, and may
overwrite the other two.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Activation(NamedTuple):
    forward: Callable[[np.ndarray, np.ndarray], None]
    backward: Callable[[np.ndarray, np.ndarray, np.ndarray], None]


def _identity(*buffers: np.ndarray) -> None:
    pass


def _relu(values: np.ndarray, scratch: np.ndarray) -> None:
    # Scratch stays zero here: NumPy vectorises maximum for two arrays only.
    np.maximum(values, scratch, out=values)


def _relu_slope(values: np.ndarray, scratch: np.ndarray, delta: np.ndarray) -> None:
    delta *= (values > 0).view(np.uint8)  # Converts to float faster than bool.


def _tanh(values: np.ndarray, scratch: np.ndarray) -> None:
    np.tanh(values, out=values)


def _tanh_slope(values: np.ndarray, scratch: np.ndarray, delta: np.ndarray) -> None:
    np.square(values, out=scratch)
    np.subtract(1, scratch, out=scratch)
    delta *= scratch


def sigmoid(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    # Through tanh, which is vectorised and cannot overflow.
    np.multiply(values, 0.5, out=out)
    np.tanh(out, out=out)
    out *= 0.5
    out += 0.5
    return out


def _logistic(values: np.ndarray, scratch: np.ndarray) -> None:
    sigmoid(values, out=values)


def _logistic_slope(values: np.ndarray, scratch: np.ndarray, delta: np.ndarray) -> None:
    delta *= values
    np.subtract(1, values, out=scratch)
    delta *= scratch


def _silu(values: np.ndarray, scratch: np.ndarray) -> None:
    values *= sigmoid(values, out=scratch)


def _silu_slope(values: np.ndarray, scratch: np.ndarray, delta: np.ndarray) -> None:
    # With s the sigmoid and a the activation, the slope is 1 + (a - 1)(1 - s).
    values -= 1
    scratch *= values
    values -= scratch
    values += 1
    delta *= values


def _squareswish(values: np.ndarray, scratch: np.ndarray) -> None:
    """SiLU with the gate ``(1 + t) / 2``, where ``t = x / sqrt(x**2 + 3)``.

    NumPy takes a fifth as long for that root as for a tanh, or less.
    """
    np.square(values, out=scratch)
    scratch += 3
    np.sqrt(scratch, out=scratch)
    np.divide(values, scratch, out=scratch)
    scratch *= 0.5
    scratch += 0.5
    values *= scratch


def _squareswish_slope(values: np.ndarray, gate: np.ndarray, delta: np.ndarray) -> None:
    # The slope is 1/2 + t - t**3 / 2, or 1/2 + 4 u (1/2 - u**2) with u = t / 2.
    gate -= 0.5
    np.square(gate, out=values)
    values *= -4
    values += 2
    values *= gate
    values += 0.5
    delta *= values


ACTIVATIONS = {
    "identity": Activation(_identity, _identity),
    "logistic": Activation(_logistic, _logistic_slope),
    "relu": Activation(_relu, _relu_slope),
    "silu": Activation(_silu, _silu_slope),
    "squareswish": Activation(_squareswish, _squareswish_slope),
    "tanh": Activation(_tanh, _tanh_slope),
}
