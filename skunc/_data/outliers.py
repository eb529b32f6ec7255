"""Refuse a target that may as well be a mistake as the most important row of all."""

import numpy as np

from .training_set import TrainingSet

_GAP = 100  # Even a Pareto tail with no mean leaves it only once in a hundred tables.
_MOST_MISTAKES = 2  # More such rows are a kind of row, as total losses are.
_LEAST_ORDINARY_ROWS = 20  # Away from the median, to know what is ordinary.
_ROUNDING = 1e-3  # Of a total.


def refuse_wild_targets(data: TrainingSet) -> None:
    for column in data.targets.T:
        distances = np.abs(column - np.median(column))
        largest, row = -np.sort(-distances[distances > 0]), distances.argmax()
        n_suspects = min(_MOST_MISTAKES, len(largest) - _LEAST_ORDINARY_ROWS)
        if n_suspects < 1:
            continue
        is_sum = np.isclose(column.sum(), 2 * column[row], _ROUNDING, 0)
        if is_sum and largest[0] > 2 * largest[1]:  # Mixed signs can sum to anything.
            fault = "the sum of all other rows"
        elif largest[0] > _GAP * largest[n_suspects]:
            fault = f"over {_GAP} times as far out as the other rows"
        else:
            continue
        raise ValueError(
            f"y is {column[row]:g} in row {data.users_rows[row]}, {fault}. Correct or "
            "drop that row. If it is real, state any support to keep it, such as "
            "support=(0, None) or (None, None)."
        )
