"""What calibration learns from: members' outputs on the rows that they left out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.training_set import TrainingSet
from .._maths.pooling import Pool, Values


@dataclass(frozen=True)
class Evidence:
    """``values`` and ``variances`` hold a ``(row, column)`` array for each member.

    The properties follow ``pool.rows``, and ``data`` holds all training rows.
    ``spread_cap`` turns the members' variance into the sampling variance of a fit.
    For ``posterior_levels``, see ``member_terms``.
    """

    pool: Pool
    values: list[np.ndarray]
    variances: list[np.ndarray] | None
    data: TrainingSet
    seed: int
    needs_noise_model: bool
    has_probabilities: bool
    spread_cap: float = 1.0
    posterior_levels: np.ndarray | None = None

    @property
    def targets(self) -> np.ndarray:
        return self.data.targets[self.pool.rows]

    @property
    def weights(self) -> np.ndarray:
        return self.data.weights_or_ones[self.pool.rows]

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.data.groups is None else self.data.groups[self.pool.rows]

    def for_users_rows(self, pooled: np.ndarray) -> np.ndarray:
        """Spread a result over the rows given to ``fit``, with NaN for the others."""
        n_rows = len(self.data if self.data.kept is None else self.data.kept)
        result = np.full((n_rows, pooled.shape[1]), np.nan)
        result[self.data.users_rows[self.pool.rows]] = pooled
        return result

    def select(self, chosen: np.ndarray) -> Self:
        """Keep the pooled rows that a mask or sorted positions pick."""
        keep = np.zeros(len(self.pool.rows), bool)
        keep[chosen] = True
        if keep.all():
            return self
        masks = [keep[places] for places in self.pool.places]

        def cut(arrays: Values) -> list[np.ndarray]:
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
