"""What every committee gives: outputs on new rows, and evidence from left-out ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import Bag
from skunc._data.tables.batch import Batch
from skunc._data.targets import Target
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._maths.decomposition import Outputs
from skunc._maths.pooling import Pool
from skunc._parallel.chunks import map_chunks
from skunc._parallel.threads import limit_threads
from skunc._saved.parts import Saved
from skunc._types import Estimator, Table


@dataclass(frozen=True)
class Committee(Saved, ABC):
    """Members, and the bags that they were fitted on.

    ``weights`` holds the share of each kind of base in a member, and ``kept`` says
    which of the user's rows the bags count, or None for all.
    """

    target: Target
    seed: int
    bags: list[Bag]
    kept: np.ndarray | None
    weights: np.ndarray

    @property
    @abstractmethod
    def estimators(self) -> list[Estimator]:
        """The fitted estimator of each bag. One may make many members."""

    @abstractmethod
    def __len__(self) -> int:
        """Count the members."""

    @abstractmethod
    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        """Query all members. Variances that are not asked for may be left out."""

    @property
    def first_estimator(self) -> Estimator:
        """The first member's estimator of the first kind."""
        return self.estimators[0]

    def own_prediction(self, X: Table) -> np.ndarray | None:
        """Return a prediction that must stand in place of the members' mean, if any."""
        return None

    def on_training_rows(
        self, data: TrainingSet, rows: np.ndarray, variances: bool
    ) -> Outputs:
        query = partial(self.outputs, variances=variances)
        return in_chunks(query, data, rows, len(self))

    def evidence_of_one_bag(self, data: TrainingSet) -> Evidence:
        """Query all members on the rows that their one estimator left out."""
        rows = self.bags[0].left_out
        query = partial(self.outputs, variances=True)
        each = on_rows(query, data, rows, len(self))
        return gather(self.estimators, data, [rows] * len(self), each, self.seed)


def on_rows(
    query: Callable[[Batch], Outputs],
    data: TrainingSet,
    rows: np.ndarray,
    n_members: int,
) -> list[Outputs]:
    """Query some members on some training rows, in chunks, and split by member."""
    if not len(rows):
        return [Outputs(np.empty((0, data.target.n_columns)))] * n_members
    joined = in_chunks(query, data, rows, n_members)
    return [joined.of_member(number) for number in range(n_members)]


def in_chunks(
    query: Callable[[Batch], Outputs],
    data: TrainingSet,
    rows: np.ndarray,
    n_members: int,
) -> Outputs:
    values_per_row = n_members * data.target.n_columns
    with limit_threads(1):
        joined = map_chunks(
            lambda r: query(data.batch[r]).swapped(), rows, values_per_row
        )
    return joined.swapped()


def gather(
    models: Sequence[Estimator],
    data: TrainingSet,
    rows: list[np.ndarray],
    each: list[Outputs],
    seed: int,
) -> Evidence:
    return Evidence(
        Pool(rows, len(data)),
        [outputs.values for outputs in each],
        Outputs.variances_of(each),
        data,
        seed,
        needs_noise_model=not all(adapter_of(m).learns_label_noise(m) for m in models),
        has_probabilities=all(hasattr(m, "predict_proba") for m in models),
    )
