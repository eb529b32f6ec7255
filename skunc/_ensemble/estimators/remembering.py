"""Choose the rows, the view and the time column from which a reference is made."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from skunc._calibration.distance.reference import Reference
from skunc._data.tables.batch import Batch
from skunc._data.tables.view import View
from skunc._data.training_set import TrainingSet
from skunc._ensemble.committees.base import Committee
from skunc._ensemble.wrappers import input_names, transformers
from skunc._maths.robust import winsorise
from skunc._parallel.chunks import map_chunks
from skunc._types import Estimator

_ROWS, _MOST_CELLS = (500, 20_000), 2_000_000


class Sample(NamedTuple):
    """A bounded number of training rows in random order, and their cells."""

    rows: np.ndarray
    view: View
    cells: np.ndarray


def draw_sample(
    batch: Batch,
    rows: np.ndarray,
    steps: Sequence[Estimator] = (),
    names: list[str] | None = None,
) -> Sample | None:
    X = batch.X
    n_cells = getattr(X, "nnz", np.prod(getattr(X, "shape", len(rows))))
    size = np.clip(_MOST_CELLS * len(rows) // max(n_cells, 1), *_ROWS)
    rows = np.random.default_rng(0).permutation(rows)[:size]
    found = View.find(batch[rows], steps, names)
    return None if found is None else Sample(rows, *found)


def read_times(
    batch: Batch, wanted: object, sample: Sample | None
) -> tuple[int, np.ndarray] | None:
    """Return the position of the time column, and every row's time."""
    names, kinds = (
        ([], []) if sample is None else (sample.view.names, sample.view.schema.kinds)
    )
    if (column := _find_time_column(wanted, names, kinds)) is None or sample is None:
        return None
    (times,) = map_chunks(lambda rows: [sample.view.read(rows)[:, column]], batch)
    if kinds[column] != "category" and not np.isnan(times).all():
        return column, times
    if wanted == "auto":
        return None
    raise ValueError(
        f"time_column={wanted!r} must hold dates or numbers, but is empty or holds "
        "text that is ambiguous or no date. Convert it, as with pandas.to_datetime."
    )


def _find_time_column(wanted: object, names: list, kinds: list[str]) -> int | None:
    if wanted is None or wanted == "auto":
        return kinds.index("date") if wanted and "date" in kinds else None
    if wanted in names:
        return names.index(wanted)
    if isinstance(wanted, Integral) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    raise ValueError(
        f"time_column={wanted!r} is none of the {len(names)} columns of X, which start "
        f"{names[:8]}. If an earlier step drops it or its name, give its position, or "
        "move that step inside the base."
    )


def make_reference(
    sample: Sample | None, committee: Committee, data: TrainingSet, pooled: np.ndarray
) -> Reference | None:
    """``pooled`` holds every row's out-of-bag prediction, or NaN.

    Text and images are seen through the first member's steps, on rows that it left out.
    """
    model, left_out = committee.estimators[0], committee.bags[0].left_out
    is_image = len(getattr(data.X, "shape", ())) > 2
    if (sample is None or is_image) and len(left_out) > 1 and transformers(model):
        sample = draw_sample(
            data.batch, left_out, transformers(model), input_names(model)
        )
    if sample is None:
        return None
    is_unknown = np.isnan(pooled[sample.rows, 0])
    order = np.argsort(is_unknown, kind="stable")
    rows = sample.rows[order]
    known = np.nan_to_num(pooled[rows[: max(1, np.sum(~is_unknown))]])
    predictions = [(known, 0.0)]
    if data.labels is None:
        noise = winsorise((data.targets[rows[: len(known)]] - known) ** 2).mean(axis=0)
        predictions = [*zip(known.T[..., None], noise.tolist(), strict=True)]
    units = rows if data.groups is None else data.groups[rows]
    return Reference.fit(
        sample.view,
        sample.cells[order],
        units,
        predictions,
        data.labels is None,
        committee.seed,
    )
