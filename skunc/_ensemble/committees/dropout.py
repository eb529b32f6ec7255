"""One network trained with dropout, whose members are fixed masks."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.asking import ask
from skunc._ensemble.cloning import fit_members
from skunc._ensemble.member import Member
from skunc._ensemble.wrappers import innermost, unwrap
from skunc._maths.decomposition import Outputs
from skunc._models.engine.dropout import draw_masks
from skunc._models.engine.stack import Layers
from skunc._parallel.workers import Workers
from skunc._types import Estimator

from .base import Committee


@dataclass(frozen=True)
class DropoutCommittee(Committee, saved_as="dropout committee"):
    network: Estimator
    masks: Layers

    @classmethod
    def fit(
        cls, member: Member, data: TrainingSet, seed: int, workers: Workers
    ) -> Self:
        adapter = adapter_of(member.estimator)
        adapter.add_dropout(member, data)
        (model,) = fit_members([member], data, workers)
        if not (widths := adapter.dropout_widths(innermost(model))):
            raise ValueError(
                "MC dropout needs a hidden layer; hidden_layer_sizes is empty."
            )
        masks = draw_masks(np.random.default_rng(member.seed), widths, member.dropout)
        return cls(data.target, seed, [member.bag], data.kept, np.ones(1), model, masks)

    @property
    def estimators(self) -> list[Estimator]:
        return [self.network]

    def __len__(self) -> int:
        return len(self.masks[0])

    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        base, X = unwrap(self.network, batch.X)
        batch = batch if X is batch.X else Batch(X)
        query = partial(ask, self.target, base, X, False)
        return adapter_of(base).predict_masked(base, batch, self.masks, query)
