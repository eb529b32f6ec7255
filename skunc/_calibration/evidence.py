"""What calibration learns from: members' outputs on the rows that they left out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._maths.pooling import Pool


@dataclass(frozen=True)
class Evidence:
    """``values`` and ``variances`` hold a ``(row, column)`` array for each member.

    ``X`` holds all training rows. The other properties follow ``pool.rows``.
    """

    pool: Pool
    values: list[np.ndarray]
    variances: list[np.ndarray] | None
    X: Any
    all_targets: np.ndarray
    all_weights: np.ndarray
    all_groups: np.ndarray | None
    seed: int

    @property
    def targets(self) -> np.ndarray:
        return self.all_targets[self.pool.rows]

    @property
    def weights(self) -> np.ndarray:
        return self.all_weights[self.pool.rows]

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.all_groups is None else self.all_groups[self.pool.rows]

    def select(self, chosen: np.ndarray) -> Self:
        """Keep the pooled rows that a mask or sorted positions pick."""
        keep = np.zeros(len(self.pool.rows), bool)
        keep[chosen] = True
        if keep.all():
            return self
        masks = [keep[places] for places in self.pool.places]

        def cut(arrays: Any) -> list[np.ndarray]:
            return [array[mask] for array, mask in zip(arrays, masks, strict=True)]

        rows = [self.pool.rows[places] for places in cut(self.pool.places)]
        return replace(
            self,
            pool=Pool(rows, self.pool.n_rows),
            values=cut(self.values),
            variances=None if self.variances is None else cut(self.variances),
        )


def thin(n_rows: int, most: int) -> np.ndarray:
    """Pick at most so many rows, where more would only cost time."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
