"""The values that each column took in training, and how far a cell lies from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._maths.robust import FAR_OUTLIER, SEVERAL, run_quantiles
from skunc._saved.parts import Saved

# Values thin out towards a tail, so an empty stretch starts only after a margin: so
# many times the spacing to expect there, judging by the outermost few.
_MARGIN = 2
_LEAST_GAP = 0.25  # In standard deviations.
_CONSTANT_SCALE = 1e-3  # Of its value. A smaller change to a constant is rounding.
# Where so many rows have a level of their own, out-of-bag errors hold half its cost.
_COMMON_NOVELTY = 0.02
_FARTHEST = 1e12

Described = tuple[float, float, np.ndarray]


@dataclass(frozen=True)
class Extent(Saved, saved_as="extent"):
    """Each column's centre and scale, and the stretches in which it had no value.

    ``stretches`` holds standardised starts and stops, sorted by their ``owners``. A
    category has one, below its first code, where new levels lie.
    """

    centre: np.ndarray
    scale: np.ndarray
    is_complete: np.ndarray
    owners: np.ndarray
    stretches: np.ndarray

    @classmethod
    def fit(cls, cells: np.ndarray, is_category: np.ndarray) -> Self:
        described = [
            (_of_levels if category else _of_numbers)(values[~np.isnan(values)])
            for values, category in zip(np.sort(cells.T), is_category, strict=True)
        ]
        centre, scale, stretches = zip(*described, strict=True)
        owners = np.repeat(np.arange(len(scale)), [*map(len, stretches)])
        is_complete = ~np.isnan(cells).any(axis=0)
        centres, scales = np.array([centre, scale])
        return cls(centres, scales, is_complete, owners, np.vstack(stretches))

    def __getitem__(self, columns: np.ndarray) -> Self:
        kept = np.isin(self.owners, columns)
        own = self.centre[columns], self.scale[columns], self.is_complete[columns]
        owners = columns.searchsorted(self.owners[kept])
        return type(self)(*own, owners, self.stretches[kept])

    def standardise(self, cells: np.ndarray) -> np.ndarray:
        return ((cells - self.centre) / self.scale).clip(-_FARTHEST, _FARTHEST)

    def depths(self, values: np.ndarray) -> np.ndarray:
        """Return how far each standardised cell lies from its column's values.

        A new level, or a gap where there were none, is worth one standard deviation.
        """
        (starts, stops), own = self.stretches.T[..., None], values.T[self.owners]
        inside = np.minimum(own - starts, stops - own)
        depths = np.where(np.isnan(values), self.is_complete, 0.0)
        stretches, rows = np.nonzero(inside > 0)
        depths[rows, self.owners[stretches]] = inside[stretches, rows]
        return depths


def _of_levels(codes: np.ndarray) -> Described:
    new_share = np.sum(codes < 0) / max(len(codes), 1)
    return 0.0, 1 + new_share / _COMMON_NOVELTY, np.array([[-np.inf, 0]])


def _of_numbers(ordered: np.ndarray) -> Described:
    if not (n := len(ordered)):
        return 0.0, 1.0, np.empty((0, 2))
    low, centre, high = run_quantiles(ordered, [0.1, 0.5, 0.9])
    values, limit = ordered - centre, FAR_OUTLIER * (high - low) or np.inf
    scale = values.clip(-limit, limit).std() or _CONSTANT_SCALE * (abs(centre) or 1)
    edges = np.concatenate([[-np.inf], values / scale, [np.inf]])
    widths = edges[1:] - edges[:-1]
    places = np.flatnonzero(widths > _LEAST_GAP)
    # In an exponential tail, the spacing at rank k from the end falls as 1 / k.
    ranks = np.arange(1, min(SEVERAL + 1, n))
    tails = np.sort([widths[ranks] * ranks, widths[n - ranks] * ranks])
    usual = tails[:, len(ranks) // 2, None] if n > 1 else 0
    margins = _MARGIN * np.max(usual / np.maximum([places, n - places], 1), axis=0)
    margins += np.isfinite(widths[places]) * _LEAST_GAP / 2
    ends = np.array([edges[places], edges[places + 1]])
    stretches = (ends + [[1], [-1]] * margins).T
    return centre, scale, stretches[stretches[:, 0] < stretches[:, 1]]
