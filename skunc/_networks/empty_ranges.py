"""Members' prior disagreement where a column has no training values.

Networks tend to bridge a gap with the same straight line, and so agree where
nothing is known. Each member therefore gets its own offset there, which grows
with the distance from the data. The offsets cancel in the members' mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._saving import Saved

_GAPS_PER_COLUMN = 3
# Both in standard deviations: of a column, and of the target per unit of distance.
_MARGIN = 0.05
_STRENGTH = 0.5


@dataclass(frozen=True)
class EmptyRanges(Saved, saved_as="empty ranges"):
    """Each column's empty stretches, beyond its ends and in its widest gaps."""

    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def find(cls, numbers: np.ndarray) -> Self:
        far = np.full((1, numbers.shape[1]), np.inf)
        edges = np.concatenate([-far, np.sort(numbers, axis=0), far])
        count = min(_GAPS_PER_COLUMN + 2, len(edges) - 1)
        widest = np.argpartition(np.diff(edges, axis=0), -count, axis=0)[-count:]
        starts, stops = (np.take_along_axis(edges, widest + end, 0) for end in (0, 1))
        return cls(starts + _MARGIN, stops - _MARGIN)

    def distances(self, numbers: np.ndarray) -> np.ndarray:
        distances = np.zeros(numbers.shape)
        for start, stop in zip(self.starts, self.stops, strict=True):
            np.maximum(
                distances, np.minimum(numbers - start, stop - numbers), out=distances
            )
        return distances


def draw_slopes(
    seed: int, n_members: int, n_numbers: int, n_targets: int
) -> np.ndarray:
    """Draw each member's offset per unit of distance. A lone member gets none."""
    slopes = np.random.default_rng(seed).normal(size=(n_members, n_numbers, n_targets))
    slopes -= slopes.mean(axis=0)
    if n_members > 1:
        slopes *= _STRENGTH / (slopes.std(axis=0) * np.sqrt(n_numbers))
    return slopes
