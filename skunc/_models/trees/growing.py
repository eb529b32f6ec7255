"""Grow members' trees. scikit-learn finds the splits, and whole bags fill leaves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from skunc._data.bags import Bag
from skunc._maths.screening import likeliest
from skunc._models.engine.losses import class_probabilities
from skunc._parallel.workers import Advance

_MOST_ROUNDS, _PATIENCE = 80, 6
_OVERSHOOT = 1.3  # The mean of many members peaks later than each of them.
_RATE, _PENALTY = 0.28, 1.0  # The second is added to a leaf's curvature.
_SPLIT_SHARE, _SPLIT_ROWS = 0.3, (600, 2500)  # Of a bag, on which splits are sought.
_MOST_SPLIT_SHARE = 0.8
_ROWS_PER_LEAF, _LEAVES, _LEAST_ROWS, _COLUMNS = 80, (10, 100), 6, 0.5
_N_RANDOM, _MOST_RANDOM_LEAVES, _RANDOM_COLUMNS = 5, 20_000, 0.8
_MOST_COLUMNS = 100
_SKETCH = 3  # Splits are sought on at most so many random mixes of the outputs.


class Tree(NamedTuple):
    """``nodes`` is a scikit-learn ``tree_``, and ``values`` has a row for each."""

    nodes: Any
    values: np.ndarray


class Plot(NamedTuple):
    """A member's rows, and any last inputs and columns of its own."""

    seed: int
    bag: Bag
    effects: np.ndarray | None
    columns: np.ndarray | None = None


@dataclass(frozen=True)
class Task:
    """``targets`` are standardised, or one-hot booleans."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @property
    def is_classes(self) -> bool:
        return self.targets.dtype == bool

    def inputs_for(self, plot: Plot) -> np.ndarray:
        inputs = self.inputs
        if plot.effects is not None:
            inputs = inputs.copy()
            inputs[:, -1 - plot.effects.shape[1] : -1] = plot.effects
        return inputs if plot.columns is None else inputs.take(plot.columns, axis=1)

    def narrowed(self, plot: Plot) -> Plot:
        """Of many columns, keep those that look best in the bag. Each costs a sort."""
        if self.inputs.shape[1] <= _MOST_COLUMNS:
            return plot
        rows = plot.bag.seen
        inputs, targets = self.inputs_for(plot)[rows], self.targets[rows]
        columns = likeliest(inputs, targets - targets.mean(axis=0), _MOST_COLUMNS)
        return plot._replace(columns=columns)


def random_trees(
    task: Task, plots: Sequence[Plot], advance: Advance
) -> list[list[Tree]]:
    """Grow a few deep trees with random thresholds. Their values add up to a mean."""
    forests = []
    for plot in plots:
        inputs, rows = task.inputs_for(plot), plot.bag.seen
        inputs, targets, weights = (
            inputs[rows],
            task.targets[rows] * 1.0,
            task.weights[rows],
        )
        random = np.random.RandomState(plot.seed)
        grower = ExtraTreeRegressor(
            min_samples_leaf=1 + len(rows) // _MOST_RANDOM_LEAVES,
            max_features=_RANDOM_COLUMNS,
            random_state=random,
        )
        trees = []
        for _ in range(_N_RANDOM):
            nodes = _split(grower, inputs, targets, weights, random)
            leaves, size = nodes.apply(inputs), nodes.node_count
            totals = np.bincount(leaves, weights, size)[:, None] * _N_RANDOM
            sums = _add_up(leaves, targets * weights[:, None], size)
            trees.append(Tree(nodes, (sums / (totals + 1e-300)).astype(np.float32)))
        forests.append(trees)
        advance(1)
    return forests


def boosted_trees(
    task: Task, n_rounds: int, plots: Sequence[Plot], advance: Advance
) -> list[list[Tree]]:
    forests = []
    for plot in plots:
        forests.append([tree for tree, _ in islice(_boost(task, plot), n_rounds)])
        advance(1)
    return forests


def boost_while_it_helps(task: Task, plots: Sequence[Plot]) -> list[list[Tree]]:
    """Stop where the left-out rows of all these members do best, taken together."""
    rounds, losses = [], []
    for step in islice(
        zip(*(_boost(task, p) for p in plots), strict=True), _MOST_ROUNDS
    ):
        rounds.append([tree for tree, _ in step])
        losses.append(
            sum(_loss(task, p, s[1]) for p, s in zip(plots, step, strict=True))
        )
        n_rounds = math.ceil(_OVERSHOOT * (np.argmin(losses) + 1))
        if len(losses) >= n_rounds + _PATIENCE:
            break
    return [*map(list, zip(*rounds[:n_rounds], strict=True))]


def _boost(task: Task, plot: Plot) -> Iterator[tuple[Tree, np.ndarray]]:
    """Yield each tree of Newton steps, and every row's sum so far.

    The first tree also holds the start.
    """
    inputs, rows, random = (
        task.inputs_for(plot),
        plot.bag.seen,
        np.random.RandomState(plot.seed),
    )
    targets, weights = task.targets[rows], task.weights[rows]
    start = np.average(targets, axis=0, weights=weights)
    if task.is_classes:
        start = np.log(start + 0.1 / len(rows))
        if len(start) == 2:
            start, targets = np.diff(start), targets[:, 1:]
    grower = DecisionTreeRegressor(
        max_leaf_nodes=int(np.clip(len(rows) // _ROWS_PER_LEAF, *_LEAVES)),
        min_samples_leaf=min(_LEAST_ROWS, 1 + len(rows) // 20),
        max_features=_COLUMNS,
        random_state=random,
    )
    n_split = int(np.clip(_SPLIT_SHARE * len(rows), *_SPLIT_ROWS))
    n_split = min(n_split, int(_MOST_SPLIT_SHARE * len(rows)) + 1)
    picker = np.random.default_rng(plot.seed)
    sums = np.tile(start, (len(inputs), 1))
    while True:
        fitted, curvature = sums.take(rows, axis=0), np.ones((1, 1))
        if task.is_classes:
            fitted = class_probabilities(fitted)[:, -len(start) :]
            curvature = fitted * (1 - fitted)
        errors = targets - fitted
        some = picker.choice(len(rows), n_split, replace=False, shuffle=False)
        nodes = _split(
            grower, inputs.take(rows[some], axis=0), errors[some], weights[some], random
        )
        leaves, size = nodes.apply(inputs), nodes.node_count
        pulls, stiffness = (
            _add_up(leaves[rows], part * weights[:, None], size)
            for part in (errors, curvature)
        )
        steps = _RATE * pulls / (stiffness + _PENALTY)
        sums += steps.take(leaves, axis=0)
        yield Tree(nodes, (steps + start).astype(np.float32)), sums
        start = 0 * start


def _loss(task: Task, plot: Plot, sums: np.ndarray) -> float:
    rows = plot.bag.left_out
    if task.is_classes:
        likelihoods = class_probabilities(sums[rows])[task.targets[rows]]
        return -task.weights[rows] @ np.log(likelihoods + 1e-6)
    return task.weights[rows] @ np.sum((task.targets[rows] - sums[rows]) ** 2, axis=1)


def _split(
    grower: Any,
    inputs: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    random: np.random.RandomState,
) -> Any:
    if values.shape[1] > _SKETCH:
        values = values @ random.normal(size=(values.shape[1], _SKETCH))
    with config_context(skip_parameter_validation=True):
        own_weights = weights if np.ptp(weights) else None
        return grower.fit(inputs, values, own_weights, check_input=False).tree_


def _add_up(leaves: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    width = values.shape[1]
    places = leaves[:, None] * width + np.arange(width)
    return np.bincount(places.ravel(), values.ravel(), size * width).reshape(
        size, width
    )
