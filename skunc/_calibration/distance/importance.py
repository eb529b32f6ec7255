"""How much each column matters to a prediction."""

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from skunc._maths.screening import likeliest

_N_TREES, _LEAF_ROWS, _MOST_LEAVES = 8, 3, 64
_MOST_COLUMNS = 200
_CLEAR_SPLIT = 16  # A squared t statistic that chance seldom reaches.
# What the trees leave unexplained goes to all columns alike, but only if it is most.
_DIFFUSE_POWER = 8


def level_effects(
    codes: np.ndarray, predictions: np.ndarray, n_codes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each code's mean prediction, and each row's from the other half's rows.

    Of several centred predictions, the one that differs most between codes is used.
    """
    half = np.arange(len(codes)) % 2

    def add_up(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(2 * codes + half, values, 2 * n_codes).reshape(n_codes, 2)

    counts, sums = add_up(None), np.array([*map(add_up, predictions.T)])
    means, totals = sums / (counts + 1), counts.sum(axis=1)
    best = np.argmax(means.prod(axis=2) @ totals)
    return sums[best].sum(axis=1) / (totals + 1), means[best][codes, 1 - half]


def column_shares(inputs: np.ndarray, predictions: np.ndarray, seed: int) -> np.ndarray:
    """Split the predictions' variance among the columns, by a few random trees.

    Splits that chance could give count for nothing, so an idle column gets about zero.
    """
    predictions = predictions / (predictions.std() or 1)
    gains, columns = (
        np.zeros(inputs.shape[1]),
        likeliest(inputs, predictions, _MOST_COLUMNS),
    )
    inputs = np.asfortranarray(inputs[:, columns], np.float32)
    tree = ExtraTreeRegressor(
        min_samples_leaf=_LEAF_ROWS,
        max_leaf_nodes=_MOST_LEAVES,
        random_state=np.random.RandomState(seed),
    )
    with config_context(skip_parameter_validation=True):
        for _ in range(_N_TREES):
            nodes = tree.fit(inputs, predictions, check_input=False).tree_
            squares, splits = nodes.impurity * nodes.n_node_samples, nodes.feature >= 0
            rest = squares[nodes.children_left] + squares[nodes.children_right]
            gain = squares - rest
            splits &= gain * nodes.n_node_samples > _CLEAR_SPLIT * rest
            np.add.at(gains, columns[nodes.feature[splits]], gain[splits])
    gains /= _N_TREES * (squares[0] or 1)
    gains += (1 - min(gains.sum(), 1)) ** _DIFFUSE_POWER / len(gains)
    return gains / gains.sum()
