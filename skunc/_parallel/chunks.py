"""Predict in chunks of rows, in bounded memory and without worker processes."""

from collections.abc import Callable, Sequence

import numpy as np

from skunc._types import Table

from .workers import map_in_threads

_MOST_ROWS = 4096
_MOST_VALUES = 2**19


def map_chunks(
    function: Callable[[Table], Sequence[np.ndarray]],
    X: Table,
    values_per_row: int = 1,
    n_jobs: int | None = None,
) -> list[np.ndarray]:
    """Apply a function that returns arrays with an entry per row, and join them."""
    n_rows = len(X)
    size = min(_MOST_ROWS, max(64, _MOST_VALUES // values_per_row))
    if n_rows <= size:
        return list(function(X))
    chunks = [slice(start, start + size) for start in range(0, n_rows, size)]
    results = map_in_threads(lambda rows: function(X[rows]), chunks, n_jobs)
    joined: list[np.ndarray] = []
    for rows, parts in zip(chunks, results, strict=True):
        joined = joined or [np.empty((n_rows, *p.shape[1:]), p.dtype) for p in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[rows] = part
    return joined
