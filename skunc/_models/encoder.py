"""Turn a table into the inputs of skunc's own models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from skunc._data.tables.calendar import Term
from skunc._data.tables.schema import Schema
from skunc._maths.robust import FAR_OUTLIER, SEVERAL, run_quantiles
from skunc._maths.sampling import ROWS_FOR_A_TAIL, blocks, thin
from skunc._saved.parts import Saved

Ramps = slice | np.ndarray  # Which of them are wanted.
ALL_RAMPS, NO_RAMPS = slice(None), slice(0)
MOST_INPUTS = 1000  # Of ramps, and again of flags.

_GAP = np.inf  # The code of a missing value, which no category has.
_COMMON_SHARE = 0.005  # Of many levels, only those with this share get a flag.
_MOST_RAMP_CELLS = 250_000_000  # A gigabyte.
_RAMPS_PER_NUMBER = 12, 32
_ROWS_PER_RAMP = 15
_N_STAND_INS = 64


@dataclass(frozen=True)
class DateUse(Saved, saved_as="date use"):
    """A date is a trend and the ``terms`` of some cycles.

    Before and after the ``period``, the trend takes the dates ``outside``.
    """

    terms: Sequence[Term]
    period: tuple[float, float]
    outside: tuple[float, float]

    def trend(self, days: np.ndarray) -> np.ndarray:
        (first, last), (before, after) = self.period, self.outside
        return np.where(days < first, before, np.where(days > last, after, days))

    def without_trend(self) -> "DateUse":
        return DateUse(self.terms, (0.0, 0.0), (0.0, 0.0))


class TableEncoder(Saved, saved_as="encoder"):
    """Encodes in two steps: ``read`` to one number per cell, then ``expand``.

    Expanded rows hold ramps, then the plain inputs, then a one, so a network that
    has no use for the ramps takes the trailing columns. The plain inputs are
    standardised numbers, flags for gaps and for levels, and room for the effects of
    the ``coded`` columns' levels, which each network fills in. A ramp rises from 0 to
    1 between two neighbouring quantiles of a number.

    Parameters
    ----------
    schema : Schema
        What the table's columns mean.
    n_extra : int
        How many more numbers come with each row.
    n_effects : int
        The inputs to leave for a category that has many levels, or some with no flag.
    dates : dict
        What to make of each date column, by its position. Others are plain numbers.
    """

    def __init__(
        self,
        schema: Schema,
        n_extra: int = 0,
        n_effects: int = 0,
        dates: Mapping[int, DateUse] = {},
    ) -> None:
        self.schema, self.n_effects = schema, n_effects
        self.date_uses: dict[int, DateUse] = {}
        self.terms: dict[int, Term] = {}
        sources: list[int] = []
        for position, held in enumerate(schema.holds + ["number"] * n_extra):
            if held != "category":
                sources.append(position)
            if use := dates.get(position):
                self.date_uses[len(sources) - 1] = use
                self.terms.update(enumerate(use.terms, len(sources)))
                sources += [position] * len(use.terms)
        self._n_numbers = len(sources)
        self._sources = np.array([*sources, *np.flatnonzero(schema.is_category)], int)
        self.coded = np.empty(0, int)

    def fit(self, cells: np.ndarray, ramp_budget: int, flag_budget: int) -> None:
        """Learn from the training rows, as ``read`` gives them.

        The budgets are about how many ramps, and at most how many levels' flags.
        """
        sample = np.sort(cells[thin(len(cells), ROWS_FOR_A_TAIL)].T, axis=1)
        self._fit_gaps(cells, sample)
        self._fit_numbers(sample[: self._n_numbers])
        self._fit_ramps(sample, len(cells), ramp_budget)
        self._fit_flags(cells, flag_budget)

    @property
    def n_plain(self) -> int:
        return len(self._numbers) + len(self._flag_source) + self.n_coded

    @property
    def n_coded(self) -> int:
        return len(self.coded) * self.n_effects

    @property
    def coded_sizes(self) -> list[int]:
        meanings: list[Any] = self.schema.meanings
        return [meanings[position].size + 2 for position in self._sources[self.coded]]

    @property
    def plain_sources(self) -> np.ndarray:
        """The table's column behind each number and each flag."""
        return self._sources[self.plain_places]

    @property
    def plain_places(self) -> np.ndarray:
        """The same, as places among the arranged cells."""
        return np.concatenate([self._numbers, self._flag_source])

    @property
    def sources(self) -> np.ndarray:
        """The table's column behind each arranged cell."""
        return self._sources

    def arrange(self, cells: np.ndarray) -> np.ndarray:
        """Return numbers, then codes. A new level is a gap, unless it is coded."""
        cells = cells[:, self._sources].astype(np.float64, copy=False)
        for place, term in self.terms.items():
            cells[:, place] = term.of(cells[:, place])
        for place, use in self.date_uses.items():
            cells[:, place] = use.trend(cells[:, place])
        codes, kept = cells[:, self._n_numbers :], cells[:, self.coded]
        codes[codes < 0] = np.nan
        cells[:, self.coded] = kept
        return cells

    def ranges(self, cells: np.ndarray) -> np.ndarray:
        """Return the means of each number's few lowest and few highest values."""
        ends = np.repeat([[-np.inf], [np.inf]], cells.shape[1], axis=1)
        numbers = slice(self._n_numbers)
        ends[:, numbers] = run_quantiles(np.sort(cells.T[numbers]), [0, 1]).T
        return ends

    def apart_from_coded(self, inputs: np.ndarray) -> np.ndarray:
        """Return the expanded inputs that do not come from the coded columns."""
        n_first = inputs.shape[1] - 1 - self.n_coded - len(self._flag_source)
        flags = n_first + np.flatnonzero(~np.isin(self._flag_source, self.coded))
        return inputs[:, np.concatenate([np.arange(n_first), flags])]

    def unforeseen(self, cells: np.ndarray) -> np.ndarray:
        """Mark the gaps in columns that had none during fit."""
        return np.isnan(cells) & ~self._had_gaps

    def with_stand_ins(self, cells: np.ndarray, seed: int) -> np.ndarray:
        """Fill unforeseen gaps with values that depend on the seed.

        Members then disagree as much as the unknown value matters.
        """
        stand_ins = self._stand_ins[seed % len(self._stand_ins)]
        return np.where(self.unforeseen(cells), stand_ins, cells)

    def expand(self, cells: np.ndarray, ramps: Ramps, dtype: type) -> np.ndarray:
        n_ramps = len(self._ramp_source[ramps])
        inputs: np.ndarray = np.ones((len(cells), n_ramps + self.n_plain + 1), dtype)
        for rows in blocks(len(cells), 4 * inputs.shape[1]):
            gaps = np.isnan(cells[rows])
            filled = np.where(gaps, self._medians, cells[rows])
            codes = np.where(gaps, _GAP, filled).take(self._flag_source, axis=1)
            flags = codes == self._flag_code
            parts = [self._standardise(filled), flags - self._flag_share]
            if n_ramps:
                parts.insert(0, self._ramps(filled, ramps) - self._ramp_mean[ramps])
            filled_in = inputs[rows, : -1 - self.n_coded]
            np.concatenate(parts, axis=1, out=filled_in, casting="same_kind")
        return inputs

    def _fit_gaps(self, cells: np.ndarray, sample: np.ndarray) -> None:
        self._had_gaps = np.isnan(cells).any(axis=0)
        shares = (np.arange(_N_STAND_INS) + 0.5) / _N_STAND_INS
        # A mean of levels' codes would be no level.
        sizes = np.where(np.arange(len(sample)) < self._n_numbers, SEVERAL, 1)
        quantiles = run_quantiles(sample, shares, sizes[:, None]).T
        self._medians = quantiles[_N_STAND_INS // 2].copy()
        self._stand_ins = np.random.default_rng(0).permuted(quantiles, axis=0)

    def _fit_numbers(self, sample: np.ndarray) -> None:
        self._numbers = np.flatnonzero(sample[:, 0] < np.fmax.reduce(sample, axis=1))
        values = sample[self._numbers] - self._medians[self._numbers, None]
        low, high = run_quantiles(values, [0.1, 0.9]).T
        bulk = np.where(high > low, high - low, np.nanstd(values, axis=1))
        # Far outliers would squeeze the other rows into a point, so bend them in.
        is_bent = np.nanmax(np.abs(values), axis=1) > FAR_OUTLIER * bulk
        values[is_bent] = np.arcsinh(values[is_bent] / bulk[is_bent, None])
        self._knee = np.where(is_bent, bulk, 0)
        self._mean, self._scale = np.nanmean(values, 1), np.nanstd(values, 1)

    def _standardise(self, filled: np.ndarray) -> np.ndarray:
        values = filled[:, self._numbers] - self._medians[self._numbers]
        if (bent := self._knee > 0).any():
            values[:, bent] = np.arcsinh(values[:, bent] / self._knee[bent])
        return np.clip((values - self._mean) / self._scale, -1e6, 1e6)

    def _fit_ramps(self, sample: np.ndarray, n_rows: int, budget: int) -> None:
        n_numbers = max(1, len(self._numbers))
        n_bins = min(
            np.clip(budget // n_numbers, *_RAMPS_PER_NUMBER),
            min(MOST_INPUTS, _MOST_RAMP_CELLS // n_rows) // n_numbers,
            n_rows // _ROWS_PER_RAMP,
        )
        # Beside a table, extra numbers get none: theirs would only fit its noise again.
        ramps, width = [], len(self.schema.names)
        quantiles = run_quantiles(sample, np.linspace(0, 1, n_bins + 1))
        for position in self._numbers if budget and n_bins >= 3 else []:
            edges = np.unique(quantiles[position])
            if len(edges) > 2 and (not width or self._sources[position] < width):
                ramps += [(position, *ends) for ends in pairwise(edges)]
        source, self._ramp_start, stop = np.reshape(ramps, (-1, 3)).T
        self._ramp_source = source.astype(int)
        self._ramp_width = stop - self._ramp_start
        self._ramp_mean = self._ramps(self._stand_ins, ALL_RAMPS).mean(axis=0)

    def _ramps(self, filled: np.ndarray, ramps: Ramps) -> np.ndarray:
        values = filled.take(self._ramp_source[ramps], axis=1)
        values -= self._ramp_start[ramps]
        values /= self._ramp_width[ramps]
        return np.clip(values, 0, 1, out=values)

    def _fit_flags(self, cells: np.ndarray, budget: int) -> None:
        """List the one-hot inputs as a column, a code and its share of the rows."""
        shares = np.isnan(cells).mean(axis=0)
        flags: list = [(position, _GAP, share) for position, share in enumerate(shares)]
        levels: list = []
        coded = set()
        for position in range(self._n_numbers, cells.shape[1]):
            codes, least = cells[:, position], 1.0
            counts = np.bincount(codes[~np.isnan(codes)].astype(int))
            if self._sources[position] in self.schema.many_levels:
                least = max(2 * SEVERAL, _COMMON_SHARE * len(codes))
                coded.add(position)
            common = np.flatnonzero(counts >= least)
            levels += [(position, code, counts[code] / len(codes)) for code in common]
        levels.sort(key=lambda flag: -flag[2])
        coded |= {position for position, *_ in levels[budget:]}
        varying = [flag for flag in flags + sorted(levels[:budget]) if 0 < flag[2] < 1]
        source, self._flag_code, self._flag_share = np.reshape(varying, (-1, 3)).T
        self._flag_source = source.astype(int)
        self.coded = np.array(sorted(coded) if self.n_effects else [], int)
