"""The doubt about a level that training had seldom or never, whatever the base."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._data.tables.batch import Batch
from skunc._data.tables.schema import Schema
from skunc._maths.effects import backfit, slots_of, without_trend
from skunc._maths.robust import winsorise
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL
from skunc._models.encoder import NO_RAMPS, TableEncoder
from skunc._saved.parts import Saved

from .evidence import Evidence

_COMMON_LEVEL = 30  # In rows. From there on, the members' spread is all that is left.
_MOST_LONE_SHARE = 2 / 3


@dataclass(frozen=True)
class Rarity(Saved, saved_as="rarity"):
    """``tables`` holds a ``(slot, output)`` variance for each column of many levels.

    If the levels' effects have the variance t, and the noise s, n rows leave an effect
    the variance ``1 / (1 / t + n / s)``.
    """

    schema: Schema
    tables: dict[int, np.ndarray]

    @classmethod
    def fit(
        cls, evidence: Evidence, truth: np.ndarray
    ) -> tuple[Self | None, np.ndarray]:
        """Given the pooled rows' true outputs, also return their variances."""
        batch, rows = evidence.data.batch, evidence.pool.rows
        out_of_bag = np.zeros(truth.shape)
        if not batch.is_table or not (many := (schema := batch.schema).many_levels):
            return None, out_of_bag
        cells = batch.cells(schema)
        columns = [slots_of(cells[:, position]) for position in many]
        sizes = [size + 2 for size in many.values()]
        pooled = [slots[rows] for slots in columns]
        encoder = TableEncoder(schema)
        encoder.fit(arranged := encoder.arrange(cells[rows]), 0, 0)
        numbers = encoder.expand(arranged, NO_RAMPS, np.float64)[
            :, :COLUMNS_FOR_A_MODEL
        ]
        random = np.random.default_rng(evidence.seed)
        errors = truth - evidence.pooled
        values = np.hstack([truth, errors])
        values -= values.mean(axis=0)
        rest = without_trend(pooled, sizes, values, numbers, random)
        noise, tables = winsorise(errors**2).mean(axis=0) + 1e-300, {}
        fitted = backfit(pooled, sizes, rest)
        for position, slots, size, effects in zip(
            many, columns, sizes, fitted, strict=True
        ):
            # A base that ignores the column leaves it all in the errors, as noise. One
            # that uses it leaves a little too, hence the square.
            whole, left = np.split(effects.variance, 2)
            prior = whole * (1 - np.minimum(left / (whole + 1e-300), 1) ** 2)
            counts = _count_units(slots, size, evidence.data.groups)
            # Where new levels are the rule, no number of rows would remove the doubt.
            prior = prior * (np.mean(counts[slots] == 1) < _MOST_LONE_SHARE)
            tables[position] = _doubt(counts, prior, noise)
            out_of_bag += _doubt(counts - 1, prior, noise)[slots[rows]]
        return cls(schema, tables), out_of_bag

    def predict(self, batch: Batch) -> np.ndarray:
        cells = batch.cells(self.schema)
        each = [table[slots_of(cells[:, p])] for p, table in self.tables.items()]
        return np.sum(each, axis=0)


def _doubt(counts: np.ndarray, prior: np.ndarray, noise: np.ndarray) -> np.ndarray:
    counts = np.append(counts.clip(0, _COMMON_LEVEL), _COMMON_LEVEL)[:, None]
    variances = prior / (1 + counts * (prior / noise))
    return variances[:-1] - variances[-1]


def _count_units(slots: np.ndarray, size: int, groups: np.ndarray | None) -> np.ndarray:
    if groups is not None:
        slots = np.unique(groups * np.int64(size) + slots) % size
    return np.bincount(slots, minlength=size)
