"""Let held-out rows choose the recipe and the stopping step of a set of networks."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._engine.stack import Layers
from .._engine.workers import Workers
from .._maths.pooling import Pool
from .objectives import Validation
from .training import History, Recipe, Run, Task, train_group

_ROWS_FOR_ONE_TRIAL = 10_000  # One bag then leaves out enough to tell recipes apart.


class Trained(NamedTuple):
    """A network at its chosen checkpoint, with its outputs on the validation rows."""

    history: History
    layers: Layers
    outputs: np.ndarray


def train_with_best_recipe(
    task: Task,
    recipes: Sequence[Recipe],
    runs: Sequence[Run],
    workers: Workers,
) -> list[Trained]:
    """Climb from the simplest recipe while the next is clearly better on trial bags.

    If two are close, the runs alternate between them.
    """
    trials = runs[: 1 if len(task.inputs) > _ROWS_FOR_ONE_TRIAL else 2]
    tried = [_train(task, recipes[0], trials, workers)]
    order = [0]
    for step, recipe in enumerate(recipes[1:], 1):
        tried.append(_train(task, recipe, trials, workers))
        lead, error = _lead(task, tried[step], tried[step - 1])
        if lead > 2 * error:
            order = [step]
            continue
        if lead > -2 * error:
            order = [step, step - 1] if lead > 0 else [step - 1, step]
        break

    trained: dict[int, Trained] = {}
    for turn, choice in enumerate(order[: len(runs)]):
        places = range(turn, len(runs), len(order))
        kept = [tried[choice][place] for place in places if place < len(trials)]
        rest = [runs[place] for place in places[len(kept) :]]
        histories = kept + _train(task, recipes[choice], rest, workers)
        trained.update(zip(places, _stop_together(task, histories), strict=True))
    return [trained[place] for place in range(len(runs))]


def train_with_recipe(
    task: Task,
    recipe: Recipe,
    runs: Sequence[Run],
    workers: Workers,
    early_stopping: bool = True,
) -> list[Trained]:
    histories = _train(task, recipe, runs, workers)
    if not early_stopping:
        for history in histories:
            del history.checkpoints[:-1], history.outputs[:-1]
    return _stop_together(task, histories)


def _train(
    task: Task, recipe: Recipe, runs: Sequence[Run], workers: Workers
) -> list[History]:
    # One BLAS thread, since the count could change rounding, which training amplifies.
    return workers.fit(
        partial(train_group, task, recipe), runs, task.group_size(recipe), threads=1
    )


def _pool(task: Task, histories: Sequence[History]) -> Pool:
    return Pool([history.validation_rows for history in histories], len(task.inputs))


def _best_checkpoint(
    task: Task, histories: Sequence[History]
) -> tuple[int, Validation]:
    pool = _pool(task, histories)
    targets, weights = task.targets[pool.rows], task.weights[pool.rows]
    validations = [
        task.objective.validate(pool, outputs, targets, weights)
        for outputs in zip(*(history.outputs for history in histories), strict=True)
    ]
    best = int(np.argmin([weights @ validation.losses for validation in validations]))
    return best, validations[best]


def _lead(
    task: Task, challenger: Sequence[History], holder: Sequence[History]
) -> tuple[float, float]:
    """Return the challenger's mean gain in validation, and its standard error."""
    new, old = (_best_checkpoint(task, side)[1].losses for side in (challenger, holder))
    gains = task.weights[_pool(task, holder).rows] * (old - new)
    return gains.mean(), gains.std() / np.sqrt(len(gains))


def _stop_together(task: Task, histories: Sequence[History]) -> list[Trained]:
    """Choose one checkpoint for all, and fold its rescaling into the last layers.

    A checkpoint for each member would fit the rows that calibration relies on.
    """
    best, validation = _best_checkpoint(task, histories)
    trained = []
    for history in histories:
        layers = history.checkpoints[best]
        layers[-1] *= np.reshape(validation.gain, (-1, 1))
        layers[-1][:, -1] += validation.shift
        outputs = history.outputs[best] * validation.gain + validation.shift
        trained.append(Trained(history, layers, outputs))
    return trained
