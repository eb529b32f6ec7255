"""What every committee gives: outputs on new rows, and evidence from left-out ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import Bag
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._maths.decomposition import Outputs
from skunc._maths.pooling import Pool
from skunc._parallel.chunks import map_chunks
from skunc._saved.parts import Saved
from skunc._types import Estimator

from .responses import Response


@dataclass(frozen=True)
class Committee(Saved, ABC):
    """Fitted estimators, each with its bag. One estimator may make many members."""

    estimators: list[Estimator]
    bags: list[Bag]
    response: Response
    seed: int

    @abstractmethod
    def __len__(self) -> int:
        """Count the members."""

    @abstractmethod
    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        """Query all members. Variances that are not asked for may be left out."""

    @abstractmethod
    def evidence(self, data: TrainingSet, n_jobs: int | None) -> Evidence:
        """Query each member on the training rows that it left out."""

    def _on_rows(
        self,
        query: Callable[[Batch], Outputs],
        batch: Batch,
        rows: np.ndarray,
        n_members: int,
    ) -> list[Outputs]:
        """Query some members on some rows, in chunks, and split by member."""
        if not len(rows):
            return [Outputs(np.empty((0, self.response.n_columns)))] * n_members

        def by_row(chunk: np.ndarray) -> list[np.ndarray]:
            outputs = query(batch[chunk])
            return [part.swapaxes(0, 1) for part in outputs if part is not None]

        joined = map_chunks(by_row, rows, n_members * self.response.n_columns)
        return [Outputs(*(part[:, n] for part in joined)) for n in range(n_members)]

    def _gather(
        self, data: TrainingSet, rows: list[np.ndarray], each: list[Outputs]
    ) -> Evidence:
        models = self.estimators
        return Evidence(
            Pool(rows, len(data)),
            [outputs.values for outputs in each],
            Outputs.variances_of(each),
            data,
            self.seed,
            needs_noise_model=not all(
                adapter_of(m).learns_label_noise(m) for m in models
            ),
            has_probabilities=all(hasattr(m, "predict_proba") for m in models),
        )
