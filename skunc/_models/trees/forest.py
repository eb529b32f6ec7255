"""Trees as plain arrays, and the sum of their leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from skunc._maths.sampling import blocks
from skunc._saved.parts import Saved

MOST_LEAVES = 64  # Of a tree that is quick to query: the bits of an integer.


class Tree(NamedTuple):
    """``nodes`` is a scikit-learn ``tree_``, and ``values`` has a row for each."""

    nodes: Any
    values: np.ndarray


@dataclass(frozen=True)
class Forest(Saved, saved_as="forest"):
    """The nodes of all trees, each tree's from one of the ``roots`` on.

    A row goes to the second of a node's ``children`` if its value in the node's column
    exceeds the threshold. A leaf has the column -1, and ``values`` to add up.
    """

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Tree], own_columns: np.ndarray | None) -> Self:
        """``own_columns`` lists the inputs that the trees saw, if not all."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree.nodes, name) for tree in trees])

        sizes = [len(tree.values) for tree in trees]
        roots, columns = np.cumsum([0, *sizes[:-1]]), joined("feature").clip(-1)
        if own_columns is not None:
            columns = np.append(own_columns, -1)[columns]
        children = np.column_stack([joined("children_left"), joined("children_right")])
        children += roots.repeat(sizes)[:, None]
        # Rounded down, a threshold parts float32 inputs as it did.
        thresholds = (exact := joined("threshold")).astype(np.float32)
        is_above = thresholds > exact
        thresholds[is_above] = np.nextafter(thresholds[is_above], np.float32(-np.inf))
        values = np.concatenate([tree.values for tree in trees])
        columns, children = columns.astype(np.int32), children.astype(np.int32)
        return cls(roots, columns, thresholds, children, values)

    def __len__(self) -> int:
        return len(self.roots)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        masks, sums = self._masks, np.empty((len(inputs), self.values.shape[1]))
        for rows in blocks(
            len(inputs), len(self) * max(inputs.shape[1], sums.shape[1])
        ):
            leaves = masks.leaves(inputs[rows]) if masks else self._walk(inputs[rows])
            sums[rows] = self.values.take(leaves.T, axis=0).sum(axis=0, dtype=float)
        return sums

    def _walk(self, inputs: np.ndarray) -> np.ndarray:
        """Return each row's leaf in each tree, going down a step at a time."""
        nodes = np.tile(self.roots, len(inputs))
        places = np.arange(len(nodes))
        while len(places := places[self.columns[nodes[places]] >= 0]):
            splits = nodes[places]
            cells = inputs[places // len(self), self.columns[splits]]
            nodes[places] = self.children[splits, 1 * (cells > self.thresholds[splits])]
        return nodes.reshape(len(inputs), -1)

    @cached_property
    def _masks(self) -> "_LeafMasks | None":
        n_nodes = np.diff(self.roots, append=len(self.columns))
        return _LeafMasks(self, n_nodes) if n_nodes.max() < 2 * MOST_LEAVES else None


class _LeafMasks:
    """Finds leaves of small trees with no walk (QuickScorer; Lucchese et al., 2015).

    Each leaf is a bit, from left to right. A value above a node's threshold rules out
    the leaves to the node's left. For each column and each gap between its thresholds,
    a table holds every tree's leaves that remain. The row's leaf is the lowest bit
    that all its columns leave.
    """

    def __init__(self, forest: Forest, n_nodes: np.ndarray) -> None:
        n_leaves, first_leaf = _number_leaves(forest)
        is_split, trees = forest.columns >= 0, np.arange(len(forest)).repeat(n_nodes)
        width = int(n_leaves.max())
        self._starts = width * np.arange(len(forest))
        self._nodes = np.zeros(width * len(forest), int)
        self._nodes[(width * trees + first_leaf)[~is_split]] = np.flatnonzero(~is_split)

        self._columns = np.unique(forest.columns[is_split])
        keys = _sort_keys(forest.columns[is_split], forest.thresholds[is_split])
        ends = _sort_keys(self._columns, np.array([np.inf]))
        self._keys = np.union1d(keys, ends)
        n_left = n_leaves[forest.children[is_split, 0]].astype(np.uint64)
        to_the_left = (2**n_left - 1) << first_leaf[is_split].astype(np.uint64)
        dtype = np.min_scalar_type(2**width - 1)
        self._table = ~np.zeros((len(self._keys), len(forest)), dtype)
        above = self._keys.searchsorted(keys) + 1, trees[is_split]
        np.bitwise_and.at(self._table, above, ~to_the_left.astype(dtype))
        for column in np.split(self._table, self._keys.searchsorted(ends) + 1):
            np.bitwise_and.accumulate(column, out=column)

    def leaves(self, inputs: np.ndarray) -> np.ndarray:
        keys = _sort_keys(self._columns[:, None], inputs.T[self._columns])
        masks = self._table.take(self._keys.searchsorted(keys), axis=0)
        remaining = np.bitwise_and.reduce(masks)
        lowest = np.bitwise_count(~remaining & (remaining - 1))
        return self._nodes.take(self._starts + lowest)


def _number_leaves(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Return the leaves under each node, and the number of the first in its tree."""
    generations, nodes = [], forest.roots
    while len(splits := nodes[forest.columns[nodes] >= 0]):
        generations.append((splits, *forest.children[splits].T))
        nodes = forest.children[splits].ravel()
    n_leaves = np.ones(len(forest.columns), int)
    for splits, left, right in reversed(generations):
        n_leaves[splits] = n_leaves[left] + n_leaves[right]
    first = np.zeros(len(forest.columns), int)
    for splits, left, right in generations:
        first[left], first[right] = first[splits], first[splits] + n_leaves[left]
    return n_leaves, first


def _sort_keys(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return integers that sort as ``(column, value)`` pairs do, for one search."""
    bits = (values.astype(np.float32) + np.float32(0)).view(np.int32)  # No minus zero.
    return (columns.astype(np.int64) << 32) + (bits ^ ((bits >> 31) & 0x7FFFFFFF))
