"""Tell which series or segment each row belongs to, without keeping their names."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pandas.util import hash_array

from skunc._saved.parts import Saved

from .batch import Batch
from .columns import find_column, read_columns
from .levels import hash_levels

By = Hashable | Sequence[Hashable]


@dataclass(frozen=True)
class Segments(Saved, saved_as="segments"):
    """Rows are in one segment if they agree in the columns at these ``positions``."""

    positions: tuple[int, ...]

    @classmethod
    def of(cls, batch: Batch, by: By) -> Self:
        wanted = list(by) if isinstance(by, list | tuple) else [by]
        if not (batch.is_table and wanted and all(map(np.isscalar, wanted))):
            raise ValueError(
                "by must name a column of a dense table, or list several; got "
                f"{by!r:.60} for {type(batch.X).__name__}. Make it a column of X."
            )
        names = [column.name for column in read_columns(batch.X)]
        return cls(tuple(sorted({find_column(names, name, "by") for name in wanted})))

    def keys(self, batch: Batch) -> np.ndarray:
        columns, keys = read_columns(batch.X), np.zeros(len(batch), np.uint64)
        for position in self.positions:
            keys = hash_array(keys) + hash_levels(columns[position].values)
        return keys
