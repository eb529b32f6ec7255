"""A model that is already fitted, to which every training row is out of bag."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import Bag
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of, own_randomness
from skunc._ensemble.wrappers import innermost, unwrap
from skunc._maths.decomposition import Outputs
from skunc._types import Estimator

from .base import Committee
from .responses import Response

# A forest's trees differ about as much as the noise. Its sampling variance is about
# this share of that.
_SAMPLING_SHARE = 0.25


@dataclass(frozen=True)
class FrozenCommittee(Committee, saved_as="frozen committee"):
    """Its members are copies of the model's outputs, or equal parts of its own members.

    Row ``i`` of ``shares`` says how much of each of those member ``i`` holds.
    """

    shares: np.ndarray

    kept = None

    @classmethod
    def of(
        cls, model: Estimator, n_rows: int, response: Response, seed: int, size: int
    ) -> Self:
        shares = np.ones((size, 1))
        if n_own := len(adapter_of(model).own_members(innermost(model))):
            size = min(size, n_own)
            edges = np.linspace(0, size, n_own + 1) - np.arange(size)[:, None]
            shares = np.diff(edges.clip(0, 1))
        return cls([model], [Bag.of(np.zeros(n_rows))], response, seed, shares)

    def __len__(self) -> int:
        return len(self.shares)

    def outputs(self, batch: Batch, variances: bool = True) -> Outputs:
        (model,) = self.estimators
        if self.shares.shape[1] > 1:
            own = adapter_of(model).predict_own_members(*unwrap(model, batch.X))
            return Outputs(np.tensordot(self.shares, own, 1))
        with own_randomness([innermost(model)], 0):
            outputs = self.response.of(model, batch.X, variances)
        if not np.isfinite(outputs.values).all():
            raise ValueError("The model returned NaN or infinity. Check its input.")
        return Outputs.stack([outputs] * len(self))

    def evidence(self, data: TrainingSet, n_jobs: int | None) -> Evidence:
        rows, (model,), levels = np.arange(len(data)), self.estimators, None
        each = self._on_rows(self.outputs, data.batch, rows, len(self))
        if adapter_of(model).variance_kind(innermost(model)) == "posterior":
            levels = np.median(np.asarray(Outputs.stack(each).variances), axis=1)
        return replace(
            self._gather(data, [rows] * len(self), each),
            spread_cap=_SAMPLING_SHARE * self.shares.shape[1] / len(self),
            posterior_levels=levels,
            is_frozen=True,
        )
