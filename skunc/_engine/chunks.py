"""Predict in chunks of rows, in bounded memory and without worker processes."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from joblib import cpu_count, effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._data.rows import count_rows, take_rows
from .workers import limit_threads

_MOST_ROWS = 4096
_MOST_VALUES = 2**19


def map_chunks(
    function: Callable[[Any], Sequence[np.ndarray]],
    X: Any,
    values_per_row: int = 1,
    n_jobs: int | None = None,
) -> list[np.ndarray]:
    """Apply a function that returns arrays with an entry per row, and join them."""
    n_rows = count_rows(X)
    size = min(_MOST_ROWS, max(64, _MOST_VALUES // values_per_row))
    if n_rows <= size:
        return list(function(X))
    chunks = [slice(start, start + size) for start in range(0, n_rows, size)]
    results = map_in_threads(lambda rows: function(take_rows(X, rows)), chunks, n_jobs)
    joined: list[np.ndarray] = []
    for rows, parts in zip(chunks, results, strict=True):
        joined = joined or [np.empty((n_rows, *p.shape[1:]), p.dtype) for p in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[rows] = part
    return joined


def map_in_threads(
    function: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None
) -> Iterator[Any]:
    """Yield ``function(item)`` in order, without starting or feeding a process."""
    wanted = 1 if n_jobs is None else min(effective_n_jobs(n_jobs), len(items))
    if wanted == 1 or (n_threads := min(wanted, cpu_count())) == 1:
        yield from map(function, items)
        return
    share = cpu_count() // n_threads

    def limited(item: Any) -> Any:
        with limit_threads(share):  # OpenMP's limit is per thread.
            return function(item)

    # Each task swaps the process's warning filters, so put them back afterwards.
    with limit_threads(share), warnings.catch_warnings():
        yield from Parallel(n_threads, backend="threading", return_as="generator")(
            map(delayed(limited), items)
        )
