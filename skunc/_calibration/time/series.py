"""Follow how each series' errors differ from those of all rows."""

from dataclasses import dataclass, field
from itertools import product
from typing import Self

import numpy as np

from skunc._saved.parts import Saved

# Each way to average a series' errors has a decay for every row, and so many rows that
# went as expected before the first. The last way leaves the level alone.
_DECAYS, _PRIOR_ROWS = np.transpose(
    [*product((0.3, 0.7, 0.95), (0.25, 2, 12)), (0, np.inf)]
)
_MEMORY = 200  # In rows, for which way has done best.
_SIZE_DECAY = 0.98
_PRIOR_SIZES = 20


@dataclass(frozen=True)
class Series(Saved, saved_as="series"):
    """A level, in each row's own units, and a width for each of the sorted ``keys``.

    Both have a last entry for a new series. ``sums`` and ``counts`` are those of the
    ``(series, way)`` averages, with the sizes' last, and ``losses`` judges the ways.
    """

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    levels: np.ndarray = field(default_factory=lambda: np.zeros(1))
    widths: np.ndarray = field(default_factory=lambda: np.ones(1))
    sums: np.ndarray = field(default_factory=lambda: np.empty((0, len(_DECAYS) + 1)))
    counts: np.ndarray = field(default_factory=lambda: np.empty((0, len(_DECAYS) + 1)))
    losses: np.ndarray = field(default_factory=lambda: np.zeros(len(_DECAYS)))

    def look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.where(np.isin(keys, self.keys), self.keys.searchsorted(keys), -1)
        return self.levels[places], self.widths[places]

    def updated(self, keys: np.ndarray, errors: np.ndarray, sizes: np.ndarray) -> Self:
        """Take what the level of all rows leaves, and sizes that should average 1."""
        known = np.union1d(self.keys, keys)
        sums, counts = np.zeros((2, len(known), self.sums.shape[1]))
        sums[known.searchsorted(self.keys)] = self.sums
        counts[known.searchsorted(self.keys)] = self.counts
        places, priors = known.searchsorted(keys), np.append(_PRIOR_ROWS, _PRIOR_SIZES)
        foretold = (sums / (counts + priors))[places, :-1]
        losses = self.losses * np.exp(-min(len(keys) / _MEMORY, 1 / 2))
        losses = losses + np.abs(errors[:, None] - foretold).sum(axis=0)

        n_rows = np.bincount(places, minlength=len(known))[:, None]
        kept = np.append(_DECAYS, _SIZE_DECAY) ** n_rows
        new = [np.bincount(places, own, len(known)) for own in (errors, sizes - 1)]
        sums = kept * sums + np.repeat(np.transpose(new), [len(_DECAYS), 1], axis=1)
        counts = kept * counts + n_rows
        means = sums / (counts + priors)
        trust = ((losses.min() + 1e-300) / (losses + 1e-300)) ** (_MEMORY / 4)
        levels, widths = means[:, :-1] @ trust / trust.sum(), (1 + means[:, -1]) ** 2
        # A new series may be like any of these.
        new_width = np.sqrt(np.mean(widths**2 + levels**2))
        widths = np.append(widths, max(new_width, 1))
        return type(self)(known, np.append(levels, 0), widths, sums, counts, losses)
