"""Recognise rows that are copies: within the training rows, and among later ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real
from typing import Self

import joblib
import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse, stats

from skunc._maths.sampling import VALUES_PER_BLOCK
from skunc._saved.parts import Saved
from skunc._types import Table

from .tables.batch import Batch
from .tables.columns import Values, read_columns
from .tables.rows import is_frame

# Real tables often have fewer repeated rows than this, and then so do the rows to come.
# If they do not, a 90% interval still covers about 86%.
_LEAST_REPEATED_SHARE = 1 / 3
_LEAST_GROUPS = 30  # A row that makes up more than one such part is a common case.
_FEW_COPIES = 3
_COPIES_AGREE = 0.7  # Beyond chance, as Cohen's kappa. Real repeats agree less.
_ROWS_PER_BIT = 1.4  # Three bits in four are then set.
_HARMLESS_SEEN_SHARE = 0.01
_FALSE_ALARMS = 1e-5


def row_keys(X: Table) -> np.ndarray:
    """Hash each row, alike in any container and any unit of time."""
    if sparse.issparse(X):
        return row_keys(X @ (_multipliers(X.shape[1]) / 2**64 + 1))
    if is_frame(X) or isinstance(X, Mapping):
        keys = [_hash(column.values) for column in read_columns(X)]
        return combine(np.transpose(keys))
    cells = np.asarray(X, object if isinstance(X, list | tuple) else None)
    cells = cells.reshape(len(cells), -1)
    parts = np.array_split(cells, 1 + cells.size // VALUES_PER_BLOCK)
    return np.concatenate([combine(_hash(b.ravel()).reshape(b.shape)) for b in parts])


def _hash(cells: Values) -> np.ndarray:
    if cells.dtype.kind in "mM":
        counts = pd.array(cells).as_unit("us").astype("int64")
        cells = np.where(pd.isna(cells), np.nan, counts)
    if cells.dtype.kind in "biuf":
        return hash_array(cells + np.float64(0))  # Also turns -0.0 into 0.0.
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # The cells hold lists or the like.
        return _hash(np.array([*map(joblib.hash, cells)], object))
    numbers = np.array([*map(_as_number, distinct), np.nan])
    keys, is_text = _hash(numbers), np.isnan(numbers[:-1])
    texts = np.array([*map(str, np.asarray(distinct, object)[is_text])], object)
    keys[:-1][is_text] = hash_array(texts, categorize=False)
    return keys[codes]


def _as_number(cell: object) -> float:
    if isinstance(cell, date | np.datetime64):
        return pd.Timestamp(cell).as_unit("us").asm8.astype(float)
    if isinstance(cell, timedelta | np.timedelta64):
        return pd.Timedelta(cell).as_unit("us").asm8.astype(float)
    return float(cell) if isinstance(cell, Real | np.bool_) else np.nan


def combine(keys: np.ndarray) -> np.ndarray:
    return keys @ _multipliers(keys.shape[1])


def _multipliers(count: int) -> np.ndarray:
    # The first is 1, so that a column's keys are those of its cells.
    return hash_array(np.arange(count, dtype=np.uint64)) | np.uint64(1)


def find_copies(
    batch: Batch, rows: np.ndarray, targets: np.ndarray
) -> np.ndarray | None:
    """Return a group for each row, given its key and its target's, if rows are copies.

    A copy in the bag makes an out-of-bag row too easy. Rows whose features recur for
    real, as with categories, are told apart by targets that often differ, or by being
    so common that the rows to come will be among them.
    """
    sizes = np.bincount(codes := pd.factorize(rows)[0])
    is_repeated = (sizes > 1) & (sizes <= max(_FEW_COPIES, len(rows) / _LEAST_GROUPS))
    if sizes[is_repeated].sum() < _LEAST_REPEATED_SHARE * len(rows):
        return None
    same = pd.factorize(pair_keys(rows, targets))[0]
    agreeing = np.bincount(codes, np.bincount(same)[same] - 1)[is_repeated]
    pairs = (sizes * (sizes - 1))[is_repeated]
    chance = np.sum((np.bincount(pd.factorize(targets)[0]) / len(rows)) ** 2)
    if np.mean(agreeing / pairs) <= chance + _COPIES_AGREE * (1 - chance):
        return None
    is_multiplied = np.ptp(sizes) == 0 and _holds_measurements(batch)
    if np.quantile(sizes[codes], 0.25) > _FEW_COPIES and not is_multiplied:
        return None
    codes = np.where(is_repeated[codes], codes, -1 - np.arange(len(rows)))
    return pd.factorize(codes)[0]


def _holds_measurements(batch: Batch) -> bool:
    return not batch.is_table or bool(np.any(batch.cells(batch.schema) % 1 > 0))


def pair_keys(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return hash_array(rows) + targets


@dataclass(frozen=True)
class SeenRows(Saved, saved_as="seen rows"):
    """A filter that recognises a batch of training rows, but not a single one.

    Each row's hash sets one of so few ``bits`` that most other rows find theirs set
    too. ``repeat_share`` is how often a new row should equal a training row anyway.
    """

    bits: np.ndarray
    repeat_share: float

    @classmethod
    def of(cls, keys: np.ndarray) -> Self:
        distinct, counts = np.unique(keys, return_counts=True)
        is_set = np.zeros(8 * math.ceil(len(distinct) / _ROWS_PER_BIT / 8), bool)
        is_set[distinct % np.uint64(len(is_set))] = True
        repeat_share = (counts[counts > 1].sum() + 1) / (len(keys) + 2)
        return cls(np.packbits(is_set), repeat_share)

    def refuse(self, X: Table, targets: np.ndarray) -> None:
        self.refuse_keys(pair_keys(row_keys(X), row_keys(targets)))

    def refuse_keys(self, keys: np.ndarray) -> None:
        is_set = np.unpackbits(self.bits)
        hits, chance = is_set[np.unique(keys) % np.uint64(len(is_set))], is_set.mean()
        # The training rows' own share of repeats is only an estimate, so it is doubled.
        usual = min(2 * self.repeat_share, (1 + self.repeat_share) / 2)
        usual = chance + (1 - chance) * max(usual, _HARMLESS_SEEN_SHARE)
        if stats.binom.sf(int(hits.sum()) - 1, len(hits), usual) < _FALSE_ALARMS:
            seen_share = (hits.mean() - chance) / (1 - chance)
            raise ValueError(
                f"fit saw about {seen_share:.0%} of these rows, so they would "
                "make the model look better than it is. Use rows that were held out. "
                "Its own rows need no second call: fit calibrates by itself."
            )
