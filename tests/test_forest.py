"""Trees as plain arrays give what scikit-learn's own give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from skunc._models.trees.forest import Forest, Tree


@pytest.mark.parametrize("n_leaves", [2, 8, 9, 33, 64, 65, 200])
@settings(max_examples=8)
@given(seed=st.integers(0, 999))
def test_masks_and_walks_find_the_same_leaves_also_on_a_threshold(n_leaves, seed):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(400, 4)) * [1e-3, 1, 3, 1e4]).astype(np.float32)
    X[:, 2] = X[:, 2].round()
    columns, y = np.array([3, 0, 2]), random.normal(size=(3, 400, 2))
    y[2] = 7  # A tree that is one leaf.
    fitted = [
        DecisionTreeRegressor(max_leaf_nodes=n_leaves).fit(X[:, columns], own)
        for own in y
    ]
    forest = Forest.of([Tree(t.tree_, t.tree_.value[..., 0]) for t in fitted], columns)
    edges = random.choice(fitted[0].tree_.threshold, (400, 4)).astype(np.float32)
    rows = np.r_[X, edges, np.nextafter(edges, np.float32(np.inf)), -0.0 * X]
    assert (forest._masks is None) == (n_leaves > 64)
    assert_allclose(
        forest.predict(rows), sum(t.predict(rows[:, columns]) for t in fitted)
    )


def test_a_forest_without_splits():
    tree = DecisionTreeRegressor().fit([[0], [1]], [5, 5]).tree_
    forest = Forest.of([Tree(tree, tree.value[..., 0])] * 2, None)
    assert_allclose(forest.predict(np.zeros((3, 1), np.float32)), 10)
