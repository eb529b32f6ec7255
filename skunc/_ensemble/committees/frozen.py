"""A model that is already fitted, to which every training row is out of bag."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import Bag
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of, own_randomness
from skunc._ensemble.asking import ask
from skunc._ensemble.wrappers import innermost, unwrap
from skunc._maths.decomposition import Outputs
from skunc._types import Estimator, Table

from .base import Committee

# A forest's trees differ about as much as the noise. Its sampling variance is about
# this share of that.
_SAMPLING_SHARE = 0.25


@dataclass(frozen=True)
class FrozenCommittee(Committee, saved_as="frozen committee"):
    """Its members are copies of the model's outputs, or equal parts of its own members.

    Row ``i`` of ``shares`` says how much of each of those member ``i`` holds.
    """

    model: Estimator
    shares: np.ndarray

    @classmethod
    def fit(
        cls, model: Estimator, data: TrainingSet, seed: int, n_members: int
    ) -> tuple[Self, Evidence]:
        if data.parameters:
            raise TypeError(
                "A FrozenEstimator is not refitted, so fit takes only sample_weight "
                f"and groups; got {sorted(data.parameters)}."
            )
        adapter, base = adapter_of(model), innermost(model)
        shares = np.ones((n_members, 1))
        if n_own := len(adapter.own_members(base)):
            n_members = min(n_members, n_own)
            edges = np.linspace(0, n_members, n_own + 1) - np.arange(n_members)[:, None]
            shares = np.diff(edges.clip(0, 1))
        bags = [Bag.of(np.zeros(len(data)))]
        frozen = cls(data.target, seed, bags, None, np.ones(1), model, shares)
        evidence = frozen.evidence_of_one_bag(data)
        if adapter.stated_variance(base) == "posterior":
            usual = np.median(np.asarray(evidence.variances), axis=1)
            evidence = replace(evidence, usual_variances=usual)
        cap = _SAMPLING_SHARE * shares.shape[1] / n_members
        return frozen, replace(evidence, spread_cap=cap, is_frozen=True)

    @property
    def estimators(self) -> list[Estimator]:
        return [self.model]

    def __len__(self) -> int:
        return len(self.shares)

    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        if self.shares.shape[1] > 1:
            base, X = unwrap(self.model, batch.X)
            own = adapter_of(base).predict_own_members(base, X)
            return Outputs(np.tensordot(self.shares, own, 1))
        with own_randomness([innermost(self.model)], 0):
            outputs = ask(self.target, self.model, batch.X, variances)
        if not np.isfinite(outputs.values).all():
            raise ValueError("The model returned NaN or infinity. Check its input.")
        return Outputs.stack([outputs] * len(self))

    def own_prediction(self, X: Table) -> np.ndarray:
        if adapter_of(self.model).stated_variance(innermost(self.model)) == "noise":
            # Its own predict may give the variance as a second column.
            return ask(self.target, self.model, X, variances=False).values
        return np.asarray(self.model.predict(X))
