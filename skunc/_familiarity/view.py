"""Find a table in whatever the ensemble is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._saving import Saved
from .._tables.rows import is_frame
from .._tables.schema import Schema
from .._types import Estimator, Table

# Of a wider table, so many of the fullest columns are kept, and the others summed.
_MOST_SPARSE_COLUMNS, _MOST_DENSE_COLUMNS = 300, 5000
OTHER_COLUMNS = "(other columns)"


@dataclass(frozen=True)
class View(Saved, saved_as="view"):
    """Reads rows as cells, after the fitted ``steps`` of a Pipeline base, if any."""

    steps: Sequence[Estimator]
    kept: np.ndarray | None
    schema: Schema

    @classmethod
    def find(
        cls, X: Table, steps: Sequence[Estimator] = (), names: Any = None
    ) -> tuple[Self, np.ndarray] | None:
        """Return the view and the cells of these rows, or None if they hold none."""
        if (table := _as_table(X, steps)) is None:
            return None
        kept, is_sparse = None, sparse.issparse(table)
        most = _MOST_SPARSE_COLUMNS if is_sparse else _MOST_DENSE_COLUMNS
        if (is_sparse or _is_numeric(table)) and table.shape[1] > most:
            filled = np.ravel((table != 0).sum(axis=0))
            # Of equally full columns, such as pixels, an even spread is kept.
            order = np.lexsort([np.arange(len(filled)) * 0.618 % 1, -filled])
            kept = np.sort(order[:most])
        schema = Schema.fit(table := _narrowed(table, kept))
        if names is not None or kept is not None:
            chosen = range(len(schema.names)) if kept is None else kept.tolist()
            chosen_names = [c if names is None else names[c] for c in chosen]
            schema = replace(
                schema, names=chosen_names + [OTHER_COLUMNS] * (kept is not None)
            )
        cells = schema.read(table)
        is_known = np.where(schema.is_category, cells >= 0, ~np.isnan(cells))
        return (cls(steps, kept, schema), cells) if is_known.any() else None

    def read(self, X: Table, positions: np.ndarray | None = None) -> np.ndarray:
        return self.schema.read(
            _narrowed(_as_table(X, self.steps), self.kept), positions
        )


def _as_table(X: Table, steps: Sequence[Estimator]) -> Table:
    """Flatten arrays to a row each, and return None for what is no table."""
    for step in steps:
        X = step.transform(X)
    if is_frame(X):
        return X
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, Mapping):
        blocks = {name: np.asarray(values) for name, values in X.items()}
        return {name: X[name] for name, b in blocks.items() if b.ndim == 1} or None
    # Rows of unequal length stay one-dimensional.
    X = np.asarray(X, object if isinstance(X, list | tuple) else None)
    return X.reshape(len(X), -1) if X.ndim > 1 and X.size else None


def _is_numeric(table: Table) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def _narrowed(table: Table, kept: np.ndarray | None) -> Table:
    part = table if kept is None else table[:, kept]
    part = part.toarray() if sparse.issparse(part) else part
    if kept is None:
        return part
    is_other = np.ones(table.shape[1])
    is_other[kept] = 0
    return np.column_stack([part, abs(table) @ is_other])
