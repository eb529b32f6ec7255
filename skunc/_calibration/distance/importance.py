"""How much each column matters to a prediction."""

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from skunc._maths.sampling import likeliest
from skunc._models.trees.forest import MOST_LEAVES

_N_TREES = 8
_CLEAR_SPLIT = 16  # A squared t statistic that chance seldom reaches.
# What the trees leave unexplained goes to all columns alike, but only if it is most.
_DIFFUSE_POWER = 8


def column_shares(inputs: np.ndarray, predictions: np.ndarray, seed: int) -> np.ndarray:
    """Split the predictions' variance among the columns, by a few random trees.

    Splits that chance could give count for nothing, so an idle column gets about zero.
    """
    predictions = predictions / (predictions.std() or 1)
    gains = np.zeros(inputs.shape[1])
    columns = likeliest(inputs, predictions)
    inputs = np.asfortranarray(inputs[:, columns], np.float32)
    tree = ExtraTreeRegressor(
        min_samples_leaf=3,
        max_leaf_nodes=MOST_LEAVES,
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
