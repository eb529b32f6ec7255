"""Grow members' trees. scikit-learn finds the splits, and whole bags fill leaves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from skunc._data.bags import Bag
from skunc._maths.robust import SEVERAL
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL, likeliest
from skunc._models.engine.losses import class_probabilities
from skunc._parallel.workers import Advance
from skunc._types import Estimator

from .forest import MOST_LEAVES, Forest, Tree

_MOST_ROUNDS = 80
_PATIENCE = 10  # In rounds.
_RATE = 0.28
# By the rows of a bag, those on which splits are sought.
_SPLIT_ROWS = {0: 1, 750: 600, 2000: 600, 8333: 2500}
_ROWS_PER_LEAF = 80
_LEAST_LEAVES = 10
_SKETCH = 3  # Splits are sought on at most so many random mixes of the outputs.
_N_RANDOM_TREES = 5


class MemberRows(NamedTuple):
    """A member's bag, and any last inputs and choice of columns that are its own."""

    seed: int
    bag: Bag
    effects: np.ndarray | None
    columns: np.ndarray | None = None


@dataclass(frozen=True)
class TreeTask:
    """``targets`` are standardised, or one-hot booleans."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @property
    def is_classes(self) -> bool:
        return self.targets.dtype == bool

    def inputs_for(self, member: MemberRows) -> np.ndarray:
        inputs = self.inputs
        if member.effects is not None:
            inputs = inputs.copy()
            inputs[:, -1 - member.effects.shape[1] : -1] = member.effects
        return inputs if member.columns is None else inputs.take(member.columns, axis=1)

    def narrowed(self, member: MemberRows) -> MemberRows:
        """Of many columns, keep those that look best in the bag. Each costs a sort."""
        if self.inputs.shape[1] <= COLUMNS_FOR_A_MODEL:
            return member
        rows = member.bag.seen
        inputs, targets = self.inputs_for(member)[rows], self.targets[rows]
        columns = likeliest(inputs, targets - targets.mean(axis=0))
        return member._replace(columns=columns)


def grow_forests(
    grow: Callable[[MemberRows], Iterable[Tree]],
    members: Sequence[MemberRows],
    advance: Advance,
) -> list[Forest]:
    forests = []
    for member in members:
        forests.append(Forest.of(list(grow(member)), member.columns))
        advance(1)
    return forests


def random_trees(task: TreeTask, member: MemberRows) -> Iterator[Tree]:
    """Grow a few deep trees with random thresholds. Their values add up to a mean."""
    rows = member.bag.seen
    inputs, weights = task.inputs_for(member)[rows], task.weights[rows]
    targets = task.targets[rows].astype(float)
    random = np.random.RandomState(member.seed)
    grower = ExtraTreeRegressor(min_samples_leaf=SEVERAL, random_state=random)
    for _ in range(_N_RANDOM_TREES):
        nodes = _split(grower, inputs, targets, weights)
        leaves, size = nodes.apply(inputs), nodes.node_count
        totals = np.bincount(leaves, weights, size)[:, None] * _N_RANDOM_TREES
        sums = _add_up(leaves, targets * weights[:, None], size)
        yield Tree(nodes, (sums / (totals + 1e-300)).astype(np.float32))


def boosted_trees(task: TreeTask, n_rounds: int, member: MemberRows) -> list[Tree]:
    return [tree for tree, _ in islice(_boost(task, member), n_rounds)]


def boost_while_it_helps(task: TreeTask, members: Sequence[MemberRows]) -> list[Forest]:
    """Stop where the left-out rows of all these members do best, taken together."""
    boosters = [_boost(task, member) for member in members]
    trees: list[list[Tree]] = [[] for _ in members]
    losses = np.zeros(_MOST_ROUNDS)
    for number in range(_MOST_ROUNDS):
        for member, booster, own_trees in zip(members, boosters, trees, strict=True):
            tree, sums = next(booster)
            own_trees.append(tree)
            losses[number] += _loss(task, member.bag.left_out, sums)
        n_rounds = int(np.argmin(losses[: number + 1])) + 1
        if number + 1 >= n_rounds + _PATIENCE:
            break
    pairs = zip(trees, members, strict=True)
    return [Forest.of(own[:n_rounds], member.columns) for own, member in pairs]


def _boost(task: TreeTask, member: MemberRows) -> Iterator[tuple[Tree, np.ndarray]]:
    """Yield each tree of Newton steps, and every row's sum so far.

    The first tree also holds the start.
    """
    inputs, rows = task.inputs_for(member), member.bag.seen
    targets, weights = task.targets[rows], task.weights[rows]
    start = np.average(targets, axis=0, weights=weights)
    if task.is_classes:
        start = np.log(start + 0.1 / len(rows))
        if len(start) == 2:
            start, targets = np.diff(start), targets[:, 1:]
    n_leaves = np.clip(len(rows) // _ROWS_PER_LEAF, _LEAST_LEAVES, MOST_LEAVES)
    grower = DecisionTreeRegressor(
        max_leaf_nodes=int(n_leaves),
        min_samples_leaf=SEVERAL,
        max_features=0.5,
        random_state=np.random.RandomState(member.seed),
    )
    n_split = int(np.interp(len(rows), list(_SPLIT_ROWS), list(_SPLIT_ROWS.values())))
    picker = np.random.default_rng(member.seed)
    sums = np.tile(start, (len(inputs), 1))
    while True:
        fitted, curvature = sums.take(rows, axis=0), np.ones((1, 1))
        if task.is_classes:
            fitted = class_probabilities(fitted)[:, -len(start) :]
            curvature = fitted * (1 - fitted)
        errors = targets - fitted
        some = picker.choice(len(rows), n_split, replace=False, shuffle=False)
        sample = inputs.take(rows[some], axis=0)
        nodes = _split(grower, sample, errors[some], weights[some])
        leaves, size = nodes.apply(inputs), nodes.node_count
        pulls = _add_up(leaves[rows], errors * weights[:, None], size)
        stiffness = _add_up(leaves[rows], curvature * weights[:, None], size)
        steps = _RATE * pulls / (stiffness + 1)
        sums += steps.take(leaves, axis=0)
        yield Tree(nodes, (steps + start).astype(np.float32)), sums
        start = 0 * start


def _loss(task: TreeTask, rows: np.ndarray, sums: np.ndarray) -> float:
    if task.is_classes:
        likelihoods = class_probabilities(sums[rows])[task.targets[rows]]
        return -task.weights[rows] @ np.log(likelihoods + 1e-6)
    return task.weights[rows] @ np.sum((task.targets[rows] - sums[rows]) ** 2, axis=1)


def _split(
    grower: Estimator, inputs: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> Any:
    if values.shape[1] > _SKETCH:
        values = values @ grower.random_state.normal(size=(values.shape[1], _SKETCH))
    with config_context(skip_parameter_validation=True):
        own_weights = weights if np.ptp(weights) else None
        return grower.fit(inputs, values, own_weights, check_input=False).tree_


def _add_up(leaves: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    width = values.shape[1]
    places = leaves[:, None] * width + np.arange(width)
    return np.bincount(places.ravel(), values.ravel(), size * width).reshape(size, -1)
