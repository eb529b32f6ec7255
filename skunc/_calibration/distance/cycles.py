"""Notice an hour or a weekday that training never had, although its dates lie near."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._data.tables.calendar import DAYS_PER_CYCLE, repeated_cycles
from skunc._saved.parts import Saved

_N_PARTS = {"day": 24, "week": 7}
_LEAST_DATES = 6  # For each part. With fewer, chance may leave one out.


@dataclass(frozen=True)
class UnseenParts(Saved, saved_as="unseen parts"):
    """Which of the equal parts of a cycle of ``n_days`` a date ``column`` never had."""

    column: int
    n_days: float
    is_unseen: np.ndarray

    @classmethod
    def find(cls, cells: np.ndarray, date_columns: list[int]) -> list[Self]:
        found = []
        for column in date_columns:
            days = np.unique(cells[~np.isnan(cells[:, column]), column])
            for cycle in sorted(_N_PARTS.keys() & repeated_cycles(days)):
                own = cls(column, DAYS_PER_CYCLE[cycle], np.ones(_N_PARTS[cycle], bool))
                own.is_unseen[own._parts(days)] = False
                if own.is_unseen.any() and len(days) >= _LEAST_DATES * _N_PARTS[cycle]:
                    found.append(own)
        return found

    def mark(self, cells: np.ndarray) -> np.ndarray:
        days = cells[:, self.column]
        return self.is_unseen[self._parts(np.nan_to_num(days))] & ~np.isnan(days)

    def _parts(self, days: np.ndarray) -> np.ndarray:
        n_parts = len(self.is_unseen)
        return np.floor(days * n_parts / self.n_days + 1e-6).astype(int) % n_parts
