"""Train scikit-learn's MLPs on the stacked engine.

Random draws, updates and stopping rules follow ``MLPRegressor.fit`` and
``MLPClassifier.fit``, so that the results agree with theirs up to rounding.
"""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_array, check_random_state

from skunc._data.checks import COUNT, SHARE, number
from skunc._data.tables.rows import take_rows
from skunc._models.engine.dropout import TrainingMasks
from skunc._models.engine.losses import log_loss, squared_error
from skunc._models.engine.optimisers import Adam
from skunc._models.engine.stack import Layers, Stack
from skunc._parallel.workers import Advance
from skunc._types import Estimator, Table


def engine_can_fit(mlp: Estimator) -> bool:
    """Tell whether the engine implements these settings.

    Invalid ones also go to scikit-learn, which has the error message for them.
    """
    return (
        mlp.loss != "poisson"
        and mlp.solver == "adam"
        and not mlp.verbose
        and not hasattr(mlp, "coefs_")
        and COUNT.accepts(mlp.max_iter)
        and (mlp.batch_size == "auto" or COUNT.accepts(mlp.batch_size))
        and SHARE.accepts(mlp.validation_fraction)
        and (COUNT.accepts(mlp.n_iter_no_change) or mlp.n_iter_no_change == np.inf)
        and number(lambda tol: tol >= 0, "non-negative").accepts(mlp.tol)
    )


def batch_size_of(mlp: Estimator, n_rows: int) -> int:
    return min(n_rows, 200 if mlp.batch_size == "auto" else mlp.batch_size)


class MLPRun:
    """One MLP's data, random state and stopping rule while it trains."""

    def __init__(
        self, mlp: Estimator, X: Table, y: Table, weights: np.ndarray | None
    ) -> None:
        self.mlp = mlp
        values = check_array(
            X, dtype=(np.float64, np.float32), estimator=mlp, input_name="X"
        )
        targets = self._prime(X, np.asarray(y)).astype(values.dtype)
        self.random = check_random_state(mlp.random_state)
        self.layers = self._draw_layers(values.dtype)
        # A row is its inputs, a one, its targets and its weight: one gather a batch.
        self.n_inputs = values.shape[1] + 1
        self.is_weighted = weights is not None
        ones = np.ones(len(values), values.dtype)
        weights = ones if weights is None else weights.astype(values.dtype)
        self.table = np.column_stack([values, ones, targets, weights])
        if mlp.early_stopping:
            self._split_off_validation(targets)
        self.losses: list[float] = []
        self.scores: list[float] = []
        self._best = -np.inf
        self._stalled_epochs = 0

    def _prime(self, X: Table, y: np.ndarray) -> np.ndarray:
        """Fit briefly on a few rows, and return the targets as columns.

        This has scikit-learn check the parameters and set up its private state.
        """
        mlp = self.mlp
        if is_classifier(mlp):
            classes, rows, labels = np.unique(
                y.ravel(), return_index=True, return_inverse=True
            )
            targets = labels[:, None] == np.arange(len(classes))
            targets = targets[:, 1:] if len(classes) == 2 else targets
        else:
            rows, targets = np.zeros(1, int), y.reshape(len(y), -1)
        rows = np.tile(rows, 4)
        brief = {
            "max_iter": 5,
            "tol": 1e30,  # It stops by itself, with no warning.
            "n_iter_no_change": 1,
            "batch_size": "auto",
            "validation_fraction": 0.5,
            "random_state": 0,
            "shuffle": False,
        }
        settings = {name: getattr(mlp, name) for name in brief}
        mlp.__dict__.update(brief)
        mlp.fit(take_rows(X, rows), y[rows])
        mlp.__dict__.update(settings)
        return targets

    def _draw_layers(self, dtype: np.dtype) -> Layers:
        gain = 2 if self.mlp.activation == "logistic" else 6
        widths = [len(layer) for layer in self.mlp.coefs_] + [self.mlp.n_outputs_]
        layers = []
        for fan_in, fan_out in pairwise(widths):
            bound = np.sqrt(gain / (fan_in + fan_out))
            drawn = self.random.uniform(-bound, bound, (fan_in + 1, fan_out))
            layers.append(drawn.T.astype(dtype))
        return layers

    def _split_off_validation(self, targets: np.ndarray) -> None:
        is_binary = is_classifier(self.mlp) and self.mlp.n_outputs_ == 1
        self.table, self._validation = train_test_split(
            self.table,
            test_size=self.mlp.validation_fraction,
            random_state=self.random,
            stratify=targets[:, 0] if is_binary else None,
        )
        if len(self._validation) < 2:
            raise ValueError(
                "The validation set is too small. Raise validation_fraction="
                f"{self.mlp.validation_fraction}, or turn early_stopping off."
            )

    def end_epoch(self, loss: float, stack: Stack, position: int) -> bool:
        """Record an epoch, and tell whether training goes on."""
        mlp = self.mlp
        self.losses.append(loss)
        merit = -loss
        if mlp.early_stopping:
            layers = stack.network(position)
            merit = self._validation_score(layers)
            self.scores.append(merit)
            if merit > self._best:
                self.layers = layers
        stalled = merit < self._best + mlp.tol
        self._stalled_epochs = self._stalled_epochs + 1 if stalled else 0
        self._best = max(self._best, merit)
        converged = self._stalled_epochs > mlp.n_iter_no_change
        if not converged and len(self.losses) < mlp.max_iter:
            return True
        if not mlp.early_stopping:
            self.layers = stack.network(position)
        self._write_back()
        if not converged:
            warnings.warn(
                f"Maximum iterations ({mlp.max_iter}) reached before the "
                f"{type(mlp).__name__} converged. Raise max_iter to train on.",
                ConvergenceWarning,
                stacklevel=1,
            )
        return False

    def _validation_score(self, layers: Layers) -> float:
        """Accuracy or R squared, without the per-call checks of ``sklearn.metrics``."""
        inputs, targets, weights = np.split(self._validation, [self.n_inputs, -1], 1)
        weights = weights[:, 0].astype(np.float64)
        stack = Stack([layers], self.mlp.activation, inputs.dtype)
        outputs = stack.predict(inputs)[0].T
        if is_classifier(self.mlp):
            if outputs.shape[1] == 1:
                correct = (outputs[:, 0] > 0) == targets[:, 0]
            else:
                correct = outputs.argmax(axis=1) == targets.argmax(axis=1)
            return weights @ correct / weights.sum()
        unexplained = weights @ (targets - outputs) ** 2
        spread = weights @ (targets - weights @ targets / weights.sum()) ** 2
        share = np.divide(
            unexplained, spread, out=np.sign(unexplained), where=spread > 0
        )
        return 1 - share.mean()

    def _write_back(self) -> None:
        mlp = self.mlp
        if not all(np.isfinite(layer).all() for layer in self.layers):
            raise ValueError(
                "Training produced non-finite weights. Scale X and y, or lower "
                f"learning_rate_init={mlp.learning_rate_init}."
            )
        # In place, because the MLP's private state refers to these arrays.
        for depth, layer in enumerate(self.layers):
            mlp.coefs_[depth][:] = layer[:, :-1].T
            mlp.intercepts_[depth][:] = layer[:, -1]
        mlp.loss_curve_, mlp.loss_ = self.losses, self.losses[-1]
        mlp.n_iter_ = len(self.losses)
        mlp.t_ = mlp.n_iter_ * len(self.table)
        if mlp.early_stopping:
            mlp.validation_scores_, mlp.best_validation_score_ = self.scores, self._best
        else:
            mlp.best_loss_ = -self._best


def train_mlps(runs: Sequence[MLPRun], advance: Advance, dropout: float = 0.0) -> None:
    """Train MLPs that differ only in their seeds and in the rows of their tables.

    A member leaves the stack when its own stopping rule says so.
    """
    mlp, dtype = runs[0].mlp, runs[0].table.dtype
    stack = Stack([run.layers for run in runs], mlp.activation, dtype)
    optimiser = Adam(stack, mlp.beta_1, mlp.beta_2, mlp.epsilon)
    epochs = _Epochs(runs, stack, dropout)
    while runs:
        losses = epochs.run(optimiser).tolist()
        going_on = [
            position
            for position, run in enumerate(runs)
            if run.end_epoch(losses[position], stack, position)
        ]
        epochs_left = mlp.max_iter - len(runs[0].losses)
        advance((len(runs) + epochs_left * (len(runs) - len(going_on))) / mlp.max_iter)
        if len(going_on) < len(runs):
            runs = [runs[position] for position in going_on]
            if runs:
                networks = [*map(stack.network, going_on)]
                stack = Stack(networks, mlp.activation, dtype)
                optimiser.keep(stack, going_on)
                epochs.keep(going_on)


class _Epochs:
    """Runs passes over the tables of the members that are still training."""

    def __init__(self, runs: Sequence[MLPRun], stack: Stack, dropout: float) -> None:
        self._first = first = runs[0]
        self._loss = log_loss if is_classifier(first.mlp) else squared_error
        self._randoms = [run.random for run in runs]
        self._table = np.concatenate([run.table for run in runs])
        self._order = np.arange(len(self._table)).reshape(len(runs), -1)
        self._batch_size = batch_size_of(first.mlp, len(first.table))
        self._penalty = np.zeros_like(stack.parameters[:1])
        for layer in stack.split(self._penalty):
            layer[..., :-1] = first.mlp.alpha
        self._masks = None
        if dropout:
            seeds = [random.randint(2**31) for random in self._randoms]
            widths = [len(layer) for layer in first.layers[:-1]]
            self._masks = TrainingMasks(seeds, widths, self._batch_size, dropout)

    def keep(self, members: list[int]) -> None:
        self._randoms = [self._randoms[member] for member in members]
        self._order = self._order[members]

    def run(self, optimiser: Adam) -> np.ndarray:
        """Make one pass, and return each member's mean loss."""
        n_rows = self._order.shape[1]
        # The order of the rows within a single batch changes nothing.
        if self._first.mlp.shuffle and self._batch_size < n_rows:
            for random, order in zip(self._randoms, self._order, strict=True):
                random.shuffle(order)
        total = np.zeros(len(self._order))
        for start in range(0, n_rows, self._batch_size):
            rows = self._order[:, start : start + self._batch_size]
            batch = self._table.take(rows, axis=0)
            total += rows.shape[1] * self._step(optimiser, batch)
        return total / n_rows

    def _step(self, optimiser: Adam, batch: np.ndarray) -> np.ndarray:
        stack, n_inputs, n_rows = optimiser.stack, self._first.n_inputs, batch.shape[1]
        inputs, targets = batch[..., :n_inputs], batch[..., n_inputs:-1].swapaxes(1, 2)
        masks = self._masks.deal(n_rows) if self._masks else None
        losses, slope = self._loss(stack.forward(inputs, masks), targets)
        weight_sums: Any = n_rows
        if self._first.is_weighted:
            weights = batch[..., -1]
            losses *= weights
            slope *= weights[:, None]
            weight_sums = weights.sum(axis=1, keepdims=True)
        stack.backward(inputs, slope, masks)
        shrinkage = stack.parameters * self._penalty
        penalties = np.vecdot(shrinkage, stack.parameters)
        stack.gradient += shrinkage
        stack.gradient *= 1 / weight_sums
        optimiser.step(self._first.mlp.learning_rate_init)
        totals = losses.sum(axis=1) + penalties / 2
        return totals / np.ravel(weight_sums).astype(batch.dtype)
