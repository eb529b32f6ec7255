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


@dataclass(frozen=True)
class Extent(Saved, saved_as="extent"):
    """Each column's centre and scale, and the stretches in which it had no value.

    ``stretches`` holds standardised starts and stops, each in the column of one of
    the ``owners``.
    """

    centre: np.ndarray
    scale: np.ndarray
    is_complete: np.ndarray
    owners: np.ndarray
    stretches: np.ndarray

    @classmethod
    def fit(cls, cells: np.ndarray, is_category: np.ndarray) -> Self:
        ordered = np.sort(cells.T)
        counts = np.sum(~np.isnan(ordered), axis=1)
        centre, scale = _centres_and_scales(ordered, counts)
        new_shares = np.sum(ordered < 0, axis=1) / np.maximum(counts, 1)
        centre[is_category] = 0
        scale[is_category] = 1 + new_shares[is_category] / _COMMON_NOVELTY
        owners, stretches = _stretches(
            (ordered - centre[:, None]) / scale[:, None], counts
        )
        # A category has only the stretch in which new levels lie.
        is_kept, categories = ~is_category[owners], np.flatnonzero(is_category)
        owners = np.r_[owners[is_kept], categories]
        stretches = np.r_[
            stretches[is_kept], np.tile([-np.inf, 0], (len(categories), 1))
        ]
        return cls(centre, scale, counts == len(cells), owners, stretches)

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
        depths = np.where(np.isnan(values), self.is_complete, 0.0)
        (starts, stops), own = self.stretches.T, values.T.copy()[self.owners]
        is_inside = (starts[:, None] < own) & (own < stops[:, None])
        stretches, rows = np.divmod(np.flatnonzero(is_inside), len(values))
        inside = own[stretches, rows]
        nearer = np.minimum(inside - starts[stretches], stops[stretches] - inside)
        depths[rows, self.owners[stretches]] = nearer
        return depths


def _centres_and_scales(ordered: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    low, centre, high = run_quantiles(ordered, [0.1, 0.5, 0.9]).T
    limit = np.where(high > low, FAR_OUTLIER * (high - low), np.inf)[:, None]
    values = (ordered - centre[:, None]).clip(-limit, limit)
    values[counts == 0] = 0
    scale = np.nanstd(values, axis=1)
    least = _CONSTANT_SCALE * np.where(centre, np.abs(centre), 1)
    return [centre, np.where(scale, scale, least)]


def _stretches(
    ordered: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the ends of each stretch without standardised values."""
    edges = np.pad(ordered, [(0, 0), (1, 1)], constant_values=(-np.inf, np.nan))
    edges[np.flatnonzero(counts), counts[counts > 0] + 1] = np.inf
    widths, n = np.diff(edges), counts[:, None]
    # In an exponential tail, the spacing at rank k from the end falls as 1 / k.
    ranks = np.arange(1, SEVERAL + 1).clip(0, (n - 1).clip(0))
    tails = [np.take_along_axis(widths, own, 1) for own in (ranks, n - ranks)]
    usual = np.median(np.where(ranks > 0, tails, 0) * ranks, axis=2)
    owners, places = np.nonzero(widths > _LEAST_GAP)
    from_ends = np.maximum([places, counts[owners] - places], 1)
    margins = _MARGIN * np.max(usual[:, owners] / from_ends, axis=0)
    margins += np.isfinite(widths[owners, places]) * _LEAST_GAP / 2
    starts, stops = edges[owners, places] + margins, edges[owners, places + 1] - margins
    return owners[starts < stops], np.c_[starts, stops][starts < stops]
