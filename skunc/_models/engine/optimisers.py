"""Adam on a stack's flat parameters, plain or in a rotated basis."""

from collections.abc import Sequence

import numpy as np

from .stack import Stack


class Adam:
    """Adam as in Kingma and Ba (2015), with the bias correction in the rate.

    The moments are kept as decayed sums instead of means, which saves two passes.
    """

    def __init__(self, stack: Stack, beta_1: float, beta_2: float, epsilon: float):
        self.stack = stack
        # Python floats, because NumPy's would promote float32 arrays.
        self._beta_1, self._beta_2 = float(beta_1), float(beta_2)
        self._epsilon = float(epsilon) / (1 - self._beta_2) ** 0.5
        self._first = np.zeros_like(stack.parameters)
        self._second = np.zeros_like(stack.parameters)
        self._n_steps = 0

    def step(self, learning_rate: float) -> None:
        """Update the parameters, using up the stack's gradient."""
        self._n_steps += 1
        self._turn_gradient_into_update(float(learning_rate))
        self.stack.parameters -= self.stack.gradient

    def keep(self, stack: Stack, members: Sequence[int]) -> None:
        """Carry on with ``stack``, which holds only these members of the old one."""
        self.stack = stack
        self._first, self._second = self._first[members], self._second[members]

    def _turn_gradient_into_update(self, learning_rate: float) -> None:
        beta_1, beta_2, steps = self._beta_1, self._beta_2, self._n_steps
        values = self.stack.gradient
        self._first *= beta_1
        self._first += values
        np.square(values, out=values)
        self._second *= beta_2
        self._second += values
        np.sqrt(self._second, out=values)
        values += self._epsilon
        np.divide(self._first, values, out=values)
        first_correction = (1 - beta_1) / (1 - beta_1**steps)
        second_correction = ((1 - beta_2**steps) / (1 - beta_2)) ** 0.5
        values *= learning_rate * first_correction * second_correction


class RotatedAdam(Adam):
    """Adam in the eigenbasis of each layer's input-side gradient covariance.

    This is one-sided SOAP (Vyas et al., 2024). Correlated inputs and units, which
    stall plain Adam, become separate directions with their own step sizes.
    """

    _STEPS_PER_COVARIANCE = 4
    _COVARIANCE_DECAY = 0.95
    _STEPS_PER_BASIS = 8, 100  # Bases change fast at first, and slowly later.

    def __init__(self, stack: Stack, depths: Sequence[int], **adam: float) -> None:
        super().__init__(stack, **adam)
        self._gradients = [stack.gradients[depth] for depth in depths]
        self._momenta = [stack.split(self._first)[depth] for depth in depths]
        self._bases = [
            np.tile(np.eye(layer.shape[2], dtype=layer.dtype), (len(stack), 1, 1))
            for layer in self._gradients
        ]
        self._covariances = [np.zeros_like(basis) for basis in self._bases]
        self._next_basis = 1

    def _turn_gradient_into_update(self, learning_rate: float) -> None:
        if self._n_steps % self._STEPS_PER_COVARIANCE == 1:
            for gradient, covariance in zip(
                self._gradients, self._covariances, strict=True
            ):
                covariance *= self._COVARIANCE_DECAY
                covariance += gradient.swapaxes(1, 2) @ gradient
        if self._n_steps == self._next_basis:
            self._next_basis += np.clip(self._n_steps // 2, *self._STEPS_PER_BASIS)
            self._renew_bases()
        for gradient, basis in zip(self._gradients, self._bases, strict=True):
            gradient[:] = gradient @ basis
        super()._turn_gradient_into_update(learning_rate)
        for update, basis in zip(self._gradients, self._bases, strict=True):
            update[:] = update @ basis.swapaxes(1, 2)

    def _renew_bases(self) -> None:
        for basis, covariance, momentum in zip(
            self._bases, self._covariances, self._momenta, strict=True
        ):
            # A diverged member is reported by the trainer, not by LAPACK.
            renewed = np.linalg.eigh(np.nan_to_num(covariance)).eigenvectors
            momentum[:] = momentum @ basis.swapaxes(1, 2) @ renewed
            basis[:] = renewed
