"""One network trained with dropout, whose members are fixed masks."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.member import Member
from skunc._ensemble.wrappers import innermost, unwrap
from skunc._maths.decomposition import Outputs
from skunc._models.engine.dropout import draw_masks
from skunc._models.engine.stack import Layers
from skunc._parallel.workers import Workers

from .base import Committee
from .fitting import fit_members
from .responses import Response


@dataclass(frozen=True)
class DropoutCommittee(Committee, saved_as="dropout committee"):
    masks: Layers

    @classmethod
    def fit(
        cls,
        member: Member,
        data: TrainingSet,
        response: Response,
        seed: int,
        workers: Workers,
    ) -> Self:
        adapter = adapter_of(member.estimator)
        adapter.add_dropout(member, data)
        (model,) = fit_members([member], data, workers)
        if not (widths := adapter.dropout_widths(innermost(model))):
            raise ValueError(
                "MC dropout needs a hidden layer; hidden_layer_sizes is empty."
            )
        masks = draw_masks(np.random.default_rng(member.seed), widths, member.dropout)
        return cls([model], [member.bag], response, seed, masks)

    def __len__(self) -> int:
        return len(self.masks[0])

    def outputs(self, batch: Batch, variances: bool = True) -> Outputs:
        base, X = unwrap(self.estimators[0], batch.X)
        batch = batch if X is batch.X else Batch(X)
        query = partial(self.response.of, base, X, False)
        return adapter_of(base).predict_masked(base, batch, self.masks, query)

    def evidence(self, data: TrainingSet, n_jobs: int | None) -> Evidence:
        rows = self.bags[0].left_out
        each = self._on_rows(self.outputs, data.batch, rows, len(self))
        return self._gather(data, [rows] * len(self), each)
