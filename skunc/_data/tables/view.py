"""Find a table in whatever the ensemble is given."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from skunc._saved.parts import Saved
from skunc._types import Estimator, Table

from .batch import Batch
from .levels import Identifiers
from .schema import Schema, is_numeric

# Of a wider table, so many of the fullest columns are kept, and the others summed.
_MOST_SPARSE_COLUMNS = 300
_MOST_DENSE_COLUMNS = 5000
_OTHER_COLUMNS = "(other columns)"


@dataclass(frozen=True)
class View(Saved, saved_as="view"):
    """Reads rows as cells, after the fitted ``steps`` of a Pipeline base, if any."""

    steps: Sequence[Estimator]
    kept: np.ndarray | None
    schema: Schema
    names: list[Hashable]

    @classmethod
    def find(
        cls,
        batch: Batch,
        steps: Sequence[Estimator] = (),
        names: Any = None,
        most_sparse: int = _MOST_SPARSE_COLUMNS,
    ) -> Self | None:
        """Return None if these rows hold no cells."""
        batch = _transformed(batch, steps)
        if not (batch.is_table or sparse.issparse(batch.X)):
            return None
        most = _MOST_DENSE_COLUMNS if batch.is_table else most_sparse
        is_matrix = is_numeric(batch.X) or not batch.is_table
        kept = _fullest(_as_matrix(batch.X), most) if is_matrix else None
        schema = (batch := _narrowed(batch, kept)).schema
        if kept is not None:
            names = [c if names is None else names[c] for c in kept.tolist()]
            names += [_OTHER_COLUMNS]
        if np.isnan(batch.cells(schema)).all():
            return None
        return cls(steps, kept, schema, names or schema.names)

    @classmethod
    def of_column(cls, batch: Batch, position: int) -> Self:
        """View one column of a wide matrix."""
        kept = np.array([position])
        schema = _narrowed(batch, kept).schema
        return cls((), kept, schema, [position, _OTHER_COLUMNS])

    def without_dates(self) -> Self:
        """Read every date as a gap."""
        if "date" not in self.schema.holds:
            return self
        meanings = [
            Identifiers() if meaning.holds == "date" else meaning
            for meaning in self.schema.meanings
        ]
        return replace(self, schema=replace(self.schema, meanings=meanings))

    def read(self, batch: Batch) -> np.ndarray:
        return _narrowed(_transformed(batch, self.steps), self.kept).cells(self.schema)


def _transformed(batch: Batch, steps: Sequence[Estimator]) -> Batch:
    for step in steps:
        batch = Batch(step.transform(batch.X))
    return batch


def _as_matrix(X: Table) -> Table:
    return sparse.csr_array(X) if sparse.issparse(X) else np.reshape(X, (len(X), -1))


def _fullest(X: Table, most: int) -> np.ndarray | None:
    if X.shape[1] <= most:
        return None
    filled = np.ravel((X != 0).sum(axis=0))
    # Of equally full columns, such as pixels, an even spread is kept.
    order = np.lexsort([np.arange(len(filled)) * 0.618 % 1, -filled])
    return np.sort(order[:most])


def _narrowed(batch: Batch, kept: np.ndarray | None) -> Batch:
    if kept is None:  # Sparse rows have no schema yet.
        return batch if batch.is_table else Batch(batch.X)
    table = _as_matrix(batch.X)
    part = table[:, kept].toarray() if sparse.issparse(table) else table[:, kept]
    is_other = np.ones(table.shape[1])
    is_other[kept] = 0
    return Batch(np.column_stack([part, abs(table) @ is_other]))
