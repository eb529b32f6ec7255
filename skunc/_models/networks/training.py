"""The training loop of the built-in networks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skunc._data.bags import Bag
from skunc._maths.sampling import ROWS_FOR_A_TAIL, thin
from skunc._models.engine.dropout import TrainingMasks
from skunc._models.engine.optimisers import Adam, RotatedAdam
from skunc._models.engine.stack import Layers, Stack, members_in_cache
from skunc._models.objectives import Objective
from skunc._parallel.workers import Advance

_FIRST_CHECKPOINT = 12  # In steps.
_CHECKPOINT_RATIO = 1.45  # Of each one's step to the last one's.
_SMOOTH_SHARE = 0.25
_AVERAGED = 0.25  # A checkpoint is a mean over about this share of the steps so far.
_STEPS_PER_SHRINK = 4  # Shrinking costs about as much as a step.
_WEIGHT_DECAY = 0.01
# A short memory suits few steps.
_ADAM = {"beta_1": 0.9, "beta_2": 0.99, "epsilon": 1e-4}
_WARM_UP_SHARE = 0.05
_WIDEST_ROTATED = 260  # Beyond this, eigenvectors cost more than they save.
_ROWS_PER_ROTATED_INPUT = 20  # With fewer, whitening only helps to fit the noise.
_RAMP_VARIANCE = 1 / 5  # Beside that of a standardised number.


class Recipe(NamedTuple):
    """A way to train.

    ``sparsity`` is the group lasso's pull on each input, and ``pace`` multiplies
    the learning rate. A trial ends at ``patience`` times the step of its last gain.
    With ``smooth_noise``, no ramp reaches the second half of the outputs.
    """

    name: str
    ramps: bool
    sparsity: float
    dropout: float = 0.0
    rotate: bool = False
    pace: float = 1.0
    patience: float = 2.0
    smooth_noise: bool = False


@dataclass(frozen=True)
class NetworkTask:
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
    may_stop: bool = False

    @property
    def n_steps(self) -> int:
        return self.n_epochs * self.steps_per_epoch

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
    steps: list[int]
    checkpoints: list[Layers]
    validation_rows: np.ndarray
    outputs: list[np.ndarray]
    loss_curve: list[float]


def train_group(
    task: NetworkTask,
    recipe: Recipe,
    runs: Sequence[Run],
    advance: Advance,
    is_over: Callable[[list[History]], bool] | None = None,
) -> list[History]:
    """Train to the end, or until the checkpoints so far show that it ``is_over``."""
    widths = task.widths(recipe)
    inputs = np.ascontiguousarray(task.inputs[:, -widths[0] - 1 :])
    randoms = [np.random.default_rng(run.seed) for run in runs]
    networks = [
        run.layers or _draw_layers(random, widths, task.n_plain)
        for run, random in zip(runs, randoms, strict=True)
    ]
    stack = Stack(networks, task.activation, np.float32)
    links = _links(stack, task.n_plain) if recipe.smooth_noise else None
    if links is not None:
        stack.parameters *= links
    optimiser = _make_optimiser(stack, recipe, len(inputs))
    batches = _batches(randoms, [run.bag.seen for run in runs], task.batch_size)
    masks = None
    if recipe.dropout:
        seeds = [run.seed + 1 for run in runs]
        masks = TrainingMasks(seeds, task.hidden, task.batch_size, recipe.dropout)

    n_steps, average = task.n_steps, Stack(networks, task.activation, np.float32)
    # Denser at the start, where small and noisy tables peak.
    n_marks = max(1, round(math.log(n_steps / _FIRST_CHECKPOINT, _CHECKPOINT_RATIO)))
    marks = set(np.ceil(n_steps / _CHECKPOINT_RATIO ** np.arange(n_marks + 1)).tolist())
    curves = np.zeros((task.n_epochs, len(stack)))
    histories = [
        History(recipe, [], [], _validation_rows(task, r), [], []) for r in runs
    ]
    held_out = [
        run.fill_in(inputs[history.validation_rows], history.validation_rows)
        for run, history in zip(runs, histories, strict=True)
    ]
    with np.errstate(all="ignore"):  # Divergence is reported once, afterwards.
        for step, rows in zip(range(1, n_steps + 1), batches, strict=False):
            batch, weights = inputs.take(rows, axis=0), task.weights.take(rows)
            if runs[0].effects is not None:
                for run, own_inputs, own_rows in zip(runs, batch, rows, strict=True):
                    run.fill_in(own_inputs, own_rows)
            dealt = masks.deal(task.batch_size) if masks else None
            targets = task.targets.take(rows, axis=0).swapaxes(1, 2)
            losses, slope = task.objective.loss(stack.forward(batch, dealt), targets)
            slope *= weights[:, None]
            stack.backward(batch, slope, dealt)
            rate = task.learning_rate * recipe.pace * _schedule(step - 0.5, n_steps)
            optimiser.step(rate)
            if links is not None:
                stack.parameters *= links
            if step % _STEPS_PER_SHRINK == 0 or step in marks:
                if step % _STEPS_PER_SHRINK == 0:
                    _shrink(stack, rate * _STEPS_PER_SHRINK, recipe.sparsity)
                # The mean of the latest steps stands for a decayed rate's result.
                pull = _STEPS_PER_SHRINK / (_AVERAGED * step) if step < n_steps else 1
                change = stack.parameters - average.parameters
                average.parameters += min(pull, 1) * change
            curves[(step - 1) // task.steps_per_epoch] += np.vecdot(losses, weights)
            advance(len(stack) / n_steps)
            if step in marks:
                for member, history in enumerate(histories):
                    layers = average.network(member)
                    alone = Stack([layers], task.activation, np.float32)
                    history.outputs.append(alone.predict(held_out[member])[0].T)
                    history.checkpoints.append(layers)
                    history.steps.append(step)
                if is_over is not None and is_over(histories):
                    break
    if not np.isfinite(stack.parameters).all():
        raise ValueError(
            f"Training diverged. Lower learning_rate={task.learning_rate}."
        )
    n_epochs = max(1, step // task.steps_per_epoch)
    curves /= task.steps_per_epoch * task.batch_size
    for history, curve in zip(histories, curves.T, strict=True):
        history.loss_curve.extend(curve[:n_epochs].tolist())
    return histories


def _validation_rows(task: NetworkTask, run: Run) -> np.ndarray:
    n_rows = len(task.inputs)
    rows = run.bag.left_out if len(run.bag.left_out) else np.arange(n_rows)
    if len(rows) > 1000:  # All networks thin alike, so that their rows still pool.
        return rows[np.isin(rows, thin(n_rows, ROWS_FOR_A_TAIL), kind="table")]
    return rows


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


def _links(stack: Stack, n_plain: int) -> np.ndarray:
    """Mark the weights in use, if some units are to see only the plain inputs.

    Only those feed the noise variance. With ramps it would follow chance, and be
    jagged.
    """
    links = np.ones_like(stack.parameters)
    layers = stack.split(links)
    n_rough = layers[0].shape[2] - 1 - n_plain
    for layer in layers:
        n_units = layer.shape[1]
        share = 1 / 2 if layer is layers[-1] else _SMOOTH_SHARE
        n_smooth = math.ceil(n_units * share)
        layer[:, n_units - n_smooth :, :n_rough] = 0
        n_rough = n_units - n_smooth
    return links


def _make_optimiser(stack: Stack, recipe: Recipe, n_rows: int) -> Adam:
    if not recipe.rotate:
        return Adam(stack, **_ADAM)
    widths = np.array([layer.shape[2] for layer in stack.weights])
    rotated = widths <= _WIDEST_ROTATED
    rotated[0] &= widths[0] <= n_rows / _ROWS_PER_ROTATED_INPUT
    return RotatedAdam(stack, np.flatnonzero(rotated).tolist(), **_ADAM)


def _schedule(step: float, n_steps: int) -> float:
    """A short warm-up, then cosine decay."""
    warm_up = _WARM_UP_SHARE * n_steps
    return min(1, step / warm_up) * (1 + math.cos(math.pi * step / n_steps)) / 2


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
