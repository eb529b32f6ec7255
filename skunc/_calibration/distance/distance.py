"""The distance from the training rows, in the columns that matter to a prediction.

Each standardised column is weighed by the root of its share of the prediction's
variance, so a distance of 1 would move a linear prediction by its standard deviation.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skunc._data.tables.schema import Schema
from skunc._maths.clusters import cluster, offsets_from
from skunc._maths.effects import shrunken_means, slots_of
from skunc._maths.robust import run_quantiles, winsorise
from skunc._maths.sampling import ROWS_FOR_A_MODEL
from skunc._saved.parts import Saved

from .extent import Extent
from .importance import column_shares

# Beyond the knee, a column's distance grows as its logarithm. The knee falls away for
# shares that chance could give, relative to the largest.
KNEE = 10

_CHANCE_SHARE = 0.015
_ROWS_FOR_SHARES = 1000
_COVER_COLUMNS = 8
_LEAST_SPACING = 0.4


class KnownRows(NamedTuple):
    """Shuffled training rows. The first have out-of-bag ``predictions``."""

    cells: np.ndarray
    schema: Schema
    extent: Extent
    predictions: np.ndarray
    seed: int

    @property
    def centred(self) -> np.ndarray:
        """The predictions less their mean, with outliers capped."""
        offsets = self.predictions - np.median(self.predictions, axis=0)
        capped = np.sign(offsets) * winsorise(np.abs(offsets))
        return capped - capped.mean(axis=0)


@dataclass(frozen=True)
class Cover(Saved, saved_as="cover"):
    """Balls that hold the training rows, in the ``places`` that matter most.

    Rows are first moved into a ``box``, and their places multiplied by ``weights``.
    """

    places: np.ndarray
    weights: np.ndarray
    box: np.ndarray
    centres: np.ndarray
    radius: float

    @classmethod
    def fit(cls, points: np.ndarray, shares: np.ndarray) -> Self:
        places = np.argsort(-shares, kind="stable")[:_COVER_COLUMNS]
        points, weights = points[:, places], np.sqrt(shares[places])
        box = np.transpose([run_quantiles(own, [0, 1]) for own in np.sort(points.T)])
        centres = cluster(points := points.clip(*box) * weights)
        lengths = np.linalg.norm(offsets_from(centres, points), axis=1)
        return cls(places, weights, box, centres, 1.3 * lengths.max())

    def depths(self, points: np.ndarray) -> np.ndarray:
        points = points[:, self.places].clip(*self.box) * self.weights
        lengths = np.linalg.norm(offsets_from(self.centres, points), axis=1)
        return np.maximum(lengths - self.radius, 0)


class Measured(NamedTuple):
    """Squared distances, in single columns and in holes, and the rows as numbers."""

    beyond: np.ndarray
    holes: np.ndarray
    points: np.ndarray


@dataclass(frozen=True)
class Distance(Saved, saved_as="distance"):
    """Each of the ``columns`` that matter has a share, a knee and an extent.

    ``effects`` make numbers of their levels. ``spacing`` is the room between training
    rows: where they are dense, less is far.
    """

    columns: np.ndarray
    shares: np.ndarray
    knees: np.ndarray
    extent: Extent
    effects: dict[int, np.ndarray]
    cover: Cover
    spacing: float

    @classmethod
    def fit(cls, rows: KnownRows) -> tuple[Self, np.ndarray]:
        """Also return the rows with predictions as numbers."""
        centred, is_category = rows.centred, rows.schema.is_category
        known = rows.cells[: len(centred)]
        some = known[:_ROWS_FOR_SHARES]
        inputs = np.arcsinh(np.nan_to_num(rows.extent.standardise(some)))
        effects = {}
        for column in np.flatnonzero(is_category):
            slots = slots_of(known[:, column])
            effects[column], crossed = _level_effects(slots, centred)
            inputs[:, column] = crossed[: len(some)]
        shares = column_shares(inputs, centred[: len(some)], rows.seed)
        shares *= np.ptp(inputs, axis=0) > 0
        chance = _CHANCE_SHARE * shares.max() / np.maximum(shares, 1e-30)
        knees = KNEE / (1 + chance**3)
        columns = np.flatnonzero(knees > KNEE / 100)
        shares, extent = shares[columns], rows.extent[columns]
        own = {place: effects[c] for place, c in enumerate(columns) if c in effects}
        cells = rows.cells[:ROWS_FOR_A_MODEL, columns]
        points = _as_points(cells, extent.standardise(cells), own)
        cover = Cover.fit(points, shares)
        spacing = max(cover.radius, _LEAST_SPACING)
        distance = cls(columns, shares, knees[columns], extent, own, cover, spacing)
        return distance, points[: len(known)]

    def measure(self, cells: np.ndarray) -> Measured:
        values = self.extent.standardise(cells := cells[:, self.columns])
        depths = self.extent.depths(values)
        points = _as_points(cells, values, self.effects)
        rows = np.flatnonzero(depths.any(axis=1))
        bent = self.knees * np.arcsinh(depths[rows] / self.knees)
        beyond = np.bincount(rows, bent**2 @ self.shares, len(cells))
        return Measured(beyond, self.cover.depths(points) ** 2, points)


def _level_effects(
    slots: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each slot's effect, and each row's from the other half of the rows.

    Both are standardised, and on the output that differs most between levels.
    """
    n_slots, is_odd = slots.max() + 2, np.arange(len(slots)) % 2 == 1
    crossed = np.zeros(values.shape)
    for own in (is_odd, ~is_odd):
        others = shrunken_means(slots[~own], n_slots, values[~own])
        crossed[own] = others.means[slots[own]]
    best = crossed.var(axis=0).argmax()
    effects = shrunken_means(slots, n_slots, values[:, [best]]).means[:, 0]
    crossed = crossed[:, best]
    return effects / (effects[slots].std() or 1), crossed / (crossed.std() or 1)


def _as_points(
    cells: np.ndarray, values: np.ndarray, effects: dict[int, np.ndarray]
) -> np.ndarray:
    points = np.where(np.isnan(values), 0, values)
    for place, effect in effects.items():
        points[:, place] = effect.take(slots_of(cells[:, place]), mode="clip")
    return points
