"""The training loop of the built-in networks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._data.bags import Bag
from .._engine.dropout import TrainingMasks
from .._engine.optimisers import Adam, RotatedAdam
from .._engine.stack import Layers, Stack, members_in_cache
from .._engine.workers import Advance
from .._tables.rows import thin
from .objectives import Objective

MOST_VALIDATION_ROWS = 20_000  # More would cost time and change no choice.
_N_CHECKPOINTS = 10
_STEPS_PER_SHRINK = 4  # Shrinking costs about as much as a step.
_WEIGHT_DECAY = 0.01
_ADAM = {
    "beta_1": 0.9,
    "beta_2": 0.99,
    "epsilon": 1e-4,
}  # A short memory for few steps.
_WARM_UP_SHARE = 0.05
_WIDEST_ROTATED = 260  # Beyond this, eigenvectors cost more than they save.
_ROWS_PER_ROTATED_INPUT = 20  # With fewer, whitening only helps to fit the noise.
_RAMP_VARIANCE = 1 / 5  # Beside that of a standardised number.


class Recipe(NamedTuple):
    """A way to train.

    ``sparsity`` is the group lasso's pull on each input, and ``pace`` multiplies
    the learning rate.
    """

    name: str
    ramps: bool
    sparsity: float
    dropout: float = 0.0
    rotate: bool = False
    pace: float = 1.0


@dataclass(frozen=True)
class Task:
    """The encoded rows, and the settings that all networks on them share."""

    inputs: np.ndarray
    n_plain: int
    targets: np.ndarray
    weights: np.ndarray
    objective: Objective
    hidden: tuple[int, ...]
    activation: str
    learning_rate: float
    batch_size: int
    steps_per_epoch: int
    n_epochs: int

    def widths(self, recipe: Recipe) -> list[int]:
        n_inputs = self.inputs.shape[1] - 1 if recipe.ramps else self.n_plain
        return [n_inputs, *self.hidden, self.objective.n_outputs]

    def group_size(self, recipe: Recipe) -> int:
        return members_in_cache(self.widths(recipe), self.batch_size, itemsize=4)


class Run(NamedTuple):
    """A network to train, from ``layers`` if it has any.

    ``effects`` holds its own last inputs for every row, if there are any.
    """

    seed: int
    bag: Bag
    layers: Layers | None = None
    effects: np.ndarray | None = None

    def fill_in(self, inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.effects is not None:
            inputs[:, -1 - self.effects.shape[1] : -1] = self.effects[rows]
        return inputs


class History(NamedTuple):
    """A network at each checkpoint, with its outputs on its validation rows."""

    recipe: Recipe
    checkpoints: list[Layers]
    validation_rows: np.ndarray
    outputs: list[np.ndarray]
    loss_curve: list[float]


def train_group(
    task: Task, recipe: Recipe, runs: Sequence[Run], advance: Advance
) -> list[History]:
    widths = task.widths(recipe)
    inputs = np.ascontiguousarray(task.inputs[:, -widths[0] - 1 :])
    randoms = [np.random.default_rng(run.seed) for run in runs]
    networks = [
        run.layers or _draw_layers(random, widths, task.n_plain)
        for run, random in zip(runs, randoms, strict=True)
    ]
    stack = Stack(networks, task.activation, np.float32)
    optimiser = _make_optimiser(stack, recipe, len(inputs))
    batches = _batches(randoms, [run.bag.seen for run in runs], task.batch_size)
    masks = None
    if recipe.dropout:
        seeds = [run.seed + 1 for run in runs]
        masks = TrainingMasks(seeds, task.hidden, task.batch_size, recipe.dropout)

    n_steps = task.n_epochs * task.steps_per_epoch
    # Denser at the start, where small and noisy tables peak.
    marks = set(np.ceil(n_steps * np.linspace(0, 1, _N_CHECKPOINTS + 1) ** 2).tolist())
    checkpoints = []
    curves = np.zeros((task.n_epochs, len(stack)))
    with np.errstate(all="ignore"):  # Divergence is reported once, afterwards.
        for step, rows in zip(range(1, n_steps + 1), batches, strict=False):
            batch, weights = inputs.take(rows, axis=0), task.weights.take(rows)
            if runs[0].effects is not None:
                for run, own_inputs, own_rows in zip(runs, batch, rows, strict=True):
                    run.fill_in(own_inputs, own_rows)
            dealt = masks.deal(task.batch_size) if masks else None
            losses, slope = task.objective.loss(
                stack.forward(batch, dealt),
                task.targets.take(rows, axis=0).swapaxes(1, 2),
            )
            slope *= weights[:, None]
            stack.backward(batch, slope, dealt)
            rate = task.learning_rate * recipe.pace * _schedule((step - 0.5) / n_steps)
            optimiser.step(rate)
            if step % _STEPS_PER_SHRINK == 0:
                _shrink(stack, rate * _STEPS_PER_SHRINK, recipe.sparsity)
            curves[(step - 1) // task.steps_per_epoch] += np.vecdot(losses, weights)
            if step in marks:
                checkpoints.append([stack.network(i) for i in range(len(stack))])
            advance(len(stack) / n_steps)
    if not np.isfinite(stack.parameters).all():
        raise ValueError(
            f"Training diverged. Lower learning_rate={task.learning_rate}."
        )
    curves /= task.steps_per_epoch * task.batch_size
    return [
        _history(task, recipe, inputs, run, list(saved), curve)
        for run, curve, *saved in zip(runs, curves.T, *checkpoints, strict=True)
    ]


def _history(
    task: Task,
    recipe: Recipe,
    inputs: np.ndarray,
    run: Run,
    checkpoints: list[Layers],
    curve: np.ndarray,
) -> History:
    rows = run.bag.left_out if len(run.bag.left_out) else np.arange(len(inputs))
    if len(rows) > 1000:  # All networks thin alike, so that their rows still pool.
        rows = rows[
            np.isin(rows, thin(len(inputs), MOST_VALIDATION_ROWS), kind="table")
        ]
    stack = Stack(checkpoints, task.activation, np.float32)
    outputs = stack.predict(run.fill_in(inputs[rows], rows))
    return History(
        recipe, checkpoints, rows, list(outputs.swapaxes(1, 2)), curve.tolist()
    )


def _draw_layers(
    random: np.random.Generator, widths: list[int], n_plain: int
) -> Layers:
    layers = [
        random.uniform(-1, 1, (out, fan_in + 1)) for fan_in, out in pairwise(widths)
    ]
    first = max(1, n_plain + (widths[0] - n_plain) * _RAMP_VARIANCE)
    variances = [first, *widths[1:-1]]
    for layer, variance in zip(layers, variances, strict=True):
        layer *= np.sqrt(3 / variance)
    layers[-1] *= 0.1  # Training starts from nearly constant outputs.
    return layers


def _make_optimiser(stack: Stack, recipe: Recipe, n_rows: int) -> Adam:
    if not recipe.rotate:
        return Adam(stack, **_ADAM)
    widths = np.array([layer.shape[2] for layer in stack.weights])
    rotated = widths <= _WIDEST_ROTATED
    rotated[0] &= widths[0] <= n_rows / _ROWS_PER_ROTATED_INPUT
    return RotatedAdam(stack, np.flatnonzero(rotated).tolist(), **_ADAM)


def _schedule(progress: float) -> float:
    """A short warm-up, then cosine decay."""
    return min(1, progress / _WARM_UP_SHARE) * (1 + math.cos(math.pi * progress)) / 2


def _shrink(stack: Stack, rate: float, sparsity: float) -> None:
    """Decay all weights, and pull those of each input towards zero together."""
    stack.parameters *= 1 - rate * _WEIGHT_DECAY
    if sparsity:
        first = stack.weights[0][..., :-1]
        sizes = np.sqrt(np.einsum("mui,mui->mi", first, first) / first.shape[1])
        first *= np.maximum(0, 1 - rate * sparsity / (sizes + 1e-12))[:, None]


def _batches(
    randoms: list[np.random.Generator], bags: list[np.ndarray], batch_size: int
) -> Iterator[np.ndarray]:
    """Yield ``(member, row)`` indices, as each member goes round its shuffled bag."""
    block = 64 * batch_size
    queues = [bag[:0] for bag in bags]
    while True:
        for member, (random, bag) in enumerate(zip(randoms, bags, strict=True)):
            if len(queues[member]) < block:
                passes = np.tile(bag, (-(-block // len(bag)), 1))
                shuffled = random.permuted(passes, axis=1).ravel()
                queues[member] = np.concatenate([queues[member], shuffled])
        rows = np.stack([queue[:block] for queue in queues])
        queues = [queue[block:] for queue in queues]
        yield from rows.reshape(len(bags), -1, batch_size).swapaxes(0, 1)
