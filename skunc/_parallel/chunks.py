"""Predict in chunks of rows, in bounded memory and without worker processes."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from skunc._maths.sampling import VALUES_PER_BLOCK

from .workers import map_in_threads

Result = TypeVar("Result")

_CHUNK_ROWS = 64, 4096


def map_chunks(
    function: Callable[[Any], Result],
    rows: Any,
    values_per_row: int = 1,
    n_jobs: int | None = None,
) -> Result:
    """Apply a function to slices of a batch or an array, and join its results.

    A result is an array with an entry for each row, None, or a tuple of results.
    """
    size = int(np.clip(2 * VALUES_PER_BLOCK // values_per_row, *_CHUNK_ROWS))
    if len(rows) <= size:
        return function(rows)
    chunks = [slice(start, start + size) for start in range(0, len(rows), size)]
    results = map_in_threads(lambda chunk: function(rows[chunk]), chunks, n_jobs)
    whole: Any = None
    for chunk, part in zip(chunks, results, strict=True):
        whole = _allocate(part, len(rows)) if whole is None else whole
        _fill(whole, chunk, part)
    return whole


def _allocate(part: Any, n_rows: int) -> Any:
    if part is None:
        return None
    if isinstance(part, np.ndarray):
        return np.empty((n_rows, *part.shape[1:]), part.dtype)
    return getattr(part, "_make", tuple)(_allocate(inner, n_rows) for inner in part)


def _fill(whole: Any, chunk: slice, part: Any) -> None:
    if isinstance(part, np.ndarray):
        whole[chunk] = part
    elif part is not None:
        for inner_whole, inner in zip(whole, part, strict=True):
            _fill(inner_whole, chunk, inner)
