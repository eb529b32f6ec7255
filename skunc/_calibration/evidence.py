"""What calibration learns from: members' outputs on the rows that they left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skunc._data.training_set import TrainingSet
from skunc._maths.pooling import Pool, Values


@dataclass(frozen=True)
class Evidence:
    """``values`` and ``variances`` hold a ``(row, column)`` array for each member.

    The properties follow ``pool.rows``, and ``data`` holds all training rows.
    ``spread_cap`` turns the members' variance into the sampling variance of a fit.
    For ``usual_variances``, see ``VarianceModel``. If the model ``is_frozen``, no
    member has seen any of the rows, and its user cannot mend its bias.
    """

    pool: Pool
    values: list[np.ndarray]
    variances: list[np.ndarray] | None
    data: TrainingSet
    seed: int
    needs_noise_model: bool
    has_probabilities: bool
    spread_cap: float = 1.0
    usual_variances: np.ndarray | None = None
    is_frozen: bool = False

    @property
    def targets(self) -> np.ndarray:
        return self.data.targets[self.pool.rows]

    @property
    def weights(self) -> np.ndarray:
        return self.data.weights_or_ones[self.pool.rows]

    @property
    def groups(self) -> np.ndarray | None:
        return None if self.data.groups is None else self.data.groups[self.pool.rows]

    @cached_property
    def pooled(self) -> np.ndarray:
        """The members' mean."""
        return self.pool.mean(self.values)

    def for_all_rows(self, pooled: np.ndarray, users: bool = False) -> np.ndarray:
        """Spread a result over the training rows, or all that ``fit`` was given."""
        data, rows = self.data, self.pool.rows
        n_rows = len(data.kept if users and data.kept is not None else data)
        result = np.full((n_rows, pooled.shape[1]), np.nan)
        result[data.users_rows[rows] if users else rows] = pooled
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
