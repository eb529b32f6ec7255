"""Let held-out rows choose the recipe and the stopping step of a set of networks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skunc._data.bags import TRIAL_BAGS
from skunc._maths.pooling import Pool
from skunc._maths.robust import standard_error
from skunc._models.engine.stack import Layers
from skunc._models.objectives import MeanAndVariance, Validation
from skunc._parallel.workers import Advance, Workers

from .training import History, NetworkTask, Recipe, Run, train_group

_ROWS_FOR_ONE_TRIAL = 10_000  # One bag then leaves out enough to tell recipes apart.
_LEAST_STEPS = 50  # Of a trial, and of the members after it.
_FINE_RAMPS = 20  # For each plain input.
_LARGE_GAIN = 0.02  # It counts even where a few rows make it uncertain.
_STRETCH = 2  # The members' rate decays, so they get this times a trial's best step.


class Trained(NamedTuple):
    """A network at its chosen checkpoint, with its outputs on the validation rows."""

    history: History
    layers: Layers
    outputs: np.ndarray


def train_with_best_recipe(
    task: NetworkTask, recipes: Sequence[Recipe], runs: Sequence[Run], workers: Workers
) -> list[Trained]:
    """Climb from the simplest recipe while the next is clearly better on trial bags.

    If two are close, the runs alternate between them.
    """
    trials = runs[: 1 if len(task.inputs) > _ROWS_FOR_ONE_TRIAL else TRIAL_BAGS]
    tried = workers.fit(partial(_try_each, task, trials), recipes[:2], threads=1)
    order = [0]
    for step, recipe in enumerate(recipes[1:], 1):
        if step == len(tried):
            tried += workers.fit(partial(_try_each, task, trials), [recipe], threads=1)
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
        own_task = _schedule_after(task, tried[choice])
        kept = [
            tried[choice][p] for p in places if p < len(trials) and own_task is task
        ]
        recipe = recipes[choice]
        if len(order) > 1 and _has_fine_ramps(task, recipe):
            # They hardly help the mean, and would make the noise jagged.
            kept, recipe = [], recipe._replace(smooth_noise=True)
        rest = [runs[place] for place in places[len(kept) :]]
        histories = kept + _train(own_task, recipe, rest, workers)
        trained.update(zip(places, _stop_together(task, histories), strict=True))
    return [trained[place] for place in range(len(runs))]


def train_with_recipe(
    task: NetworkTask,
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


def _schedule_after(task: NetworkTask, trials: Sequence[History]) -> NetworkTask:
    """Shorten or lengthen the task by what its trials showed, or return it as it is."""
    best, validation = _best_checkpoint(task, trials)
    if trials[0].steps[-1] < task.n_steps:
        n_steps = max(_STRETCH * trials[0].steps[best], _LEAST_STEPS)
        n_epochs = math.ceil(n_steps / task.steps_per_epoch)
        return replace(task, n_epochs=min(n_epochs, task.n_epochs))
    if task.may_stop and validation.is_exact:  # What error is left is the optimiser's.
        return replace(task, n_epochs=_STRETCH * task.n_epochs)
    return task


def _has_fine_ramps(task: NetworkTask, recipe: Recipe) -> bool:
    has_noise = isinstance(task.objective, MeanAndVariance)
    return has_noise and task.widths(recipe)[0] > _FINE_RAMPS * task.n_plain


def _try_each(
    task: NetworkTask, runs: Sequence[Run], recipes: Sequence[Recipe], advance: Advance
) -> list[list[History]]:
    """Train the trial runs by each recipe, for as long as their left-out rows gain."""

    def share(members: float) -> None:
        advance(members / len(runs))

    tried = [train_group(task, recipe, runs, share, _Watch(task)) for recipe in recipes]
    advance(sum(1 - first.steps[-1] / task.n_steps for first, *_ in tried))
    return tried


class _Watch:
    """Tells that training is over when its last clear gain lies far enough back."""

    def __init__(self, task: NetworkTask) -> None:
        self._task, self._step = task, 0
        self._losses: np.ndarray | None = None

    def __call__(self, histories: list[History]) -> bool:
        task, step = self._task, histories[0].steps[-1]
        if not task.may_stop or 2 * step > task.n_steps:  # It may as well finish.
            return False
        pool, latest = _pool(task, histories), [h.outputs[-1] for h in histories]
        targets, weights = task.targets[pool.rows], task.weights[pool.rows]
        validation = task.objective.validate(pool, latest, targets, weights)
        losses = weights * validation.losses
        gains = None if self._losses is None else self._losses - losses
        if gains is None or gains.mean() > min(standard_error(gains), _LARGE_GAIN):
            self._step, self._losses = step, losses
        return step >= max(histories[0].recipe.patience * self._step, _LEAST_STEPS)


def _train(
    task: NetworkTask, recipe: Recipe, runs: Sequence[Run], workers: Workers
) -> list[History]:
    # One BLAS thread, since the count could change rounding, which training amplifies.
    train = partial(train_group, task, recipe)
    return workers.fit(train, runs, task.group_size(recipe), threads=1)


def _pool(task: NetworkTask, histories: Sequence[History]) -> Pool:
    return Pool([history.validation_rows for history in histories], len(task.inputs))


def _best_checkpoint(
    task: NetworkTask, histories: Sequence[History]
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
    task: NetworkTask, challenger: Sequence[History], holder: Sequence[History]
) -> tuple[float, float]:
    """Return the challenger's mean gain in validation, and its standard error."""
    new, old = (_best_checkpoint(task, side)[1].losses for side in (challenger, holder))
    gains = task.weights[_pool(task, holder).rows] * (old - new)
    return gains.mean(), standard_error(gains)


def _stop_together(task: NetworkTask, histories: Sequence[History]) -> list[Trained]:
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
