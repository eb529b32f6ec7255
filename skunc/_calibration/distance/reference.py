"""Summaries of the training rows, by which a model tells how new rows differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.tables.batch import Batch
from skunc._data.tables.calendar import period_of
from skunc._data.tables.schema import Schema
from skunc._data.tables.view import View
from skunc._maths.sampling import ROWS_FOR_A_MEAN, ROWS_FOR_A_MODEL, ROWS_FOR_A_TAIL
from skunc._saved.parts import Saved
from skunc._types import Estimator

from .cycles import UnseenParts
from .distance import KnownRows
from .extent import Extent
from .far import FarDoubt, Farness, FarVariance
from .oddness import Oddness

_MOST_CELLS = 2_000_000
_RANKED_SHARE = 0.6  # Of the rows. They set the p-values, and so the least of them.
_MOST_ROWS = 2000
_DRIFT_SHARE = 1 / 3  # Of the training period. Further on, time counts as distance too.


class Sample(NamedTuple):
    """A bounded number of training rows in random order, and a view of them."""

    rows: np.ndarray
    batch: Batch
    view: View | None

    @classmethod
    def draw(
        cls,
        batch: Batch,
        rows: np.ndarray,
        steps: Sequence[Estimator] = (),
        names: list[str] | None = None,
    ) -> Self:
        n_cells = getattr(batch.X, "nnz", np.prod(getattr(batch.X, "shape", len(rows))))
        size = _MOST_CELLS * len(rows) // max(n_cells, 1)
        size = np.clip(size, 2 * ROWS_FOR_A_MEAN, ROWS_FOR_A_TAIL)
        rows = np.random.default_rng(0).permutation(rows)[:size]
        return cls(rows, part := batch[rows], View.find(part, steps, names))


@dataclass(frozen=True)
class Reference(Saved, saved_as="reference"):
    """``far`` holds a ``FarVariance`` for each target, or one ``FarDoubt``.

    Drift stands for a stretch of time after each column's ``ends``, which counts as no
    distance. A row in an ``unseen`` part of a cycle gets the ``cost``: a variance, or
    a doubt.
    """

    view: View
    far: Sequence[Any]
    oddness: Oddness
    ends: dict[int, tuple[float, float]]
    unseen: Sequence[UnseenParts]
    cost: np.ndarray

    @classmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        far: type[FarVariance | FarDoubt],
        time_column: int | None,
    ) -> Self | None:
        if (view := sample.view) is None:
            return None
        data, schema = evidence.data, view.schema
        pooled = evidence.for_all_rows(evidence.pooled)[sample.rows]
        order = np.argsort(is_unknown := np.isnan(pooled[:, 0]), kind="stable")
        cells, rows = view.read(sample.batch)[order], sample.rows[order]
        units = rows if data.groups is None else data.groups[rows]
        units = np.unique(units, return_inverse=True)[1]
        for column in np.flatnonzero(schema.is_category):
            cells[_is_lone_level(cells[:, column], units), column] = -1

        n_known = np.clip(np.sum(~is_unknown), 1, ROWS_FOR_A_MODEL)
        known = np.nan_to_num(pooled[order[:n_known]])
        extent = Extent.fit(cells, schema.is_category)
        known_rows = KnownRows(cells, schema, extent, known, evidence.seed)
        parts = far.fit_all(known_rows, data.targets[rows[: len(known)]])
        summarised, ranked = _split(units, cells.shape[1], evidence.seed)
        oddness = Oddness.fit(schema, cells[summarised], cells[ranked])
        unseen, cost = (
            UnseenParts.find(cells, schema.date_columns),
            far.of_novelty(data.targets),
        )
        return cls(
            view, parts, oddness, _ends(cells, schema, time_column), unseen, cost
        )

    def doubt(self, batch: Batch) -> np.ndarray:
        """For a classifier."""
        cells, novelty = self._read(batch)
        return np.maximum(self.far[0].predict(cells), novelty[:, 0])

    def farness(self, batch: Batch, mean: np.ndarray) -> Farness:
        """For a regressor, as ``(row, target)`` arrays."""
        cells, novelty = self._read(batch)
        each = [part.predict(cells, mean[:, n]) for n, part in enumerate(self.far)]
        variance, heading = np.stack(each, axis=-1)
        return Farness(variance + novelty, heading)

    def judge(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        p_values, blamed = self.oddness.judge(cells := self.view.read(batch))
        for parts in self.unseen:
            is_unseen = parts.mark(cells)
            p_values[is_unseen] = 1 / (len(self.oddness.scores) + 1)
            blamed[is_unseen] = parts.column
        return p_values, blamed

    def _read(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells that distance sees, and the cost of unseen parts."""
        cells, is_unseen = self.view.read(batch), np.zeros(len(batch), bool)
        for parts in self.unseen:
            is_unseen |= parts.mark(cells)
        cells = cells.copy() if self.ends else cells
        for column, (last, stretch) in self.ends.items():
            cells[:, column] -= np.clip(cells[:, column] - last, 0, stretch)
        return cells, is_unseen[:, None] * self.cost

    @property
    def column_shares(self) -> np.ndarray:
        shares = np.zeros(len(self.view.names))
        for part in self.far:
            shares[part.distance.columns] += part.distance.shares / len(self.far)
        return shares


def _ends(
    cells: np.ndarray, schema: Schema, time_column: int | None
) -> dict[int, tuple[float, float]]:
    """Other dates, as of a delivery, move on with the time."""
    if time_column is None:
        return {}
    columns = sorted({time_column, *schema.date_columns})
    filled = [c for c in columns if not np.isnan(cells[:, c]).all()]
    periods = {column: period_of(cells[:, column]) for column in filled}
    return {
        c: (last, _DRIFT_SHARE * (last - first)) for c, (first, last) in periods.items()
    }


def _split(units: np.ndarray, width: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows to summarise and rows to rank. Related rows stay on one side."""
    random, n_units = np.random.default_rng(seed), units.max() + 1
    size = np.clip(_MOST_CELLS // 10 // width, ROWS_FOR_A_MEAN, _MOST_ROWS)
    rows = random.permutation(len(units))[:size]
    is_ranked = random.permutation(n_units)[units[rows]] < _RANKED_SHARE * n_units
    if is_ranked.all() or not is_ranked.any():
        is_ranked = np.arange(len(rows)) % 2 == 0
    return rows[~is_ranked], rows[is_ranked]


def _is_lone_level(codes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mark the levels that one unit has to itself: to the other units they are new."""
    slots = np.where(codes >= 0, codes + 1, 0).astype(int)
    any_unit = np.zeros(slots.max() + 1, int)
    any_unit[slots] = units
    return (np.bincount(slots, any_unit[slots] != units)[slots] == 0) & (slots > 0)
