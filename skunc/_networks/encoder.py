"""Turn a table into the inputs of skunc's own networks."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from .._saving import Saved
from .._tables.columns import Column, Kind, as_numbers, factorize, kind_of

_GAP = np.inf  # The code of a missing value, which no category has.
_FEW_LEVELS, _MOST_LEVELS = 20, 200
# In rows. Where the usual level is thin, all but the common ones only fit noise.
_THIN_LEVEL, _COMMON_LEVEL = 3, 10
_MOST_RAMPS = 1000
_MOST_RAMP_CELLS = 250_000_000  # A gigabyte.
_RAMPS_PER_NUMBER = 12, 32
_ROWS_PER_RAMP = 15
_SAMPLE_ROWS = 50_000  # Enough for any quantile that is used here.
_FAR_OUTLIER = 5  # In ranges between the first and the last decile.
_N_STAND_INS = 64
_ROWS_PER_BLOCK = 512  # Keeps the work in cache.
_DAYS_PER_CYCLE = (1, 7, 365.2425)


class TableEncoder(Saved, saved_as="encoder"):
    """Encodes in two steps: ``read`` to one number per cell, then ``expand``.

    Expanded rows hold ramps, then the plain inputs, then a one, so a network that
    has no use for the ramps takes the trailing columns. The plain inputs are
    standardised numbers, flags for missing ones, and one-hot categories. A ramp
    rises from 0 to 1 between two neighbouring quantiles of a number.

    Parameters
    ----------
    ramp_budget : int
        About how many ramps to share among the numeric columns.
    strict : bool
        Whether odd cells are errors. If not, they count as missing.
    """

    def __init__(self, ramp_budget: int, strict: bool = True) -> None:
        self.ramp_budget = ramp_budget
        self.strict = strict
        self.cycles = _DAYS_PER_CYCLE

    def fit_read(self, columns: list[Column]) -> np.ndarray:
        self.kinds: list[Kind] = [kind_of(column) for column in columns]
        self.levels = {
            position: self._choose_levels(column)
            for position, column in enumerate(columns)
            if self.kinds[position] == "category"
        }
        cells = self._read(columns)
        sample = np.sort(cells[:: -(-len(cells) // _SAMPLE_ROWS)].T, axis=1)
        present = [values[~np.isnan(values)] for values in sample]
        n_numbers = len(present) - len(self.levels)
        self._fit_gaps(cells, present)
        self._fit_numbers(present[:n_numbers])
        self._fit_ramps(present, len(cells))
        self._fit_flags(cells, n_numbers)
        return cells

    @property
    def n_plain(self) -> int:
        return len(self._numbers) + len(self._flag_source)

    def read(self, columns: list[Column]) -> np.ndarray:
        """Return numbers, then category codes, with NaN for what is missing or new."""
        if len(columns) != len(self.kinds):
            raise ValueError(
                f"X has {len(columns)} values per row, but had {len(self.kinds)} "
                "during fit."
            )
        return self._read(columns)

    def unforeseen(self, cells: np.ndarray) -> np.ndarray:
        """Mark the gaps in columns that had none during fit."""
        return np.isnan(cells) & ~self._had_gaps

    def with_stand_ins(self, cells: np.ndarray, seed: int) -> np.ndarray:
        """Fill unforeseen gaps with values that depend on the seed.

        Members then disagree as much as the unknown value matters.
        """
        stand_ins = self._stand_ins[seed % len(self._stand_ins)]
        return np.where(self.unforeseen(cells), stand_ins, cells)

    def expand(self, cells: np.ndarray, ramps: bool, dtype: type) -> np.ndarray:
        n_ramps = len(self._ramp_source) if ramps else 0
        inputs: np.ndarray = np.ones((len(cells), n_ramps + self.n_plain + 1), dtype)
        for start in range(0, len(cells), _ROWS_PER_BLOCK):
            rows = slice(start, start + _ROWS_PER_BLOCK)
            gaps = np.isnan(cells[rows])
            filled = np.where(gaps, self._medians, cells[rows])
            codes = np.where(gaps, _GAP, filled).take(self._flag_source, axis=1)
            flags = codes == self._flag_code
            blocks = [self._standardise(filled), flags - self._flag_share]
            if n_ramps:
                blocks.insert(0, self._ramps(filled) - self._ramp_mean)
            np.concatenate(blocks, axis=1, out=inputs[rows, :-1], casting="same_kind")
        return inputs

    def _read(self, columns: list[Column]) -> np.ndarray:
        numbers, codes = [], []
        for position, (column, kind) in enumerate(
            zip(columns, self.kinds, strict=True)
        ):
            if kind == "category":
                codes.append(self._codes(column, self.levels[position]))
                continue
            values = as_numbers(column, kind, self.strict)
            if (infinite := np.isinf(values)).any():
                if self.strict:
                    raise ValueError(
                        f"Input X contains infinity in column {column.name!r}. "
                        "Replace it with a number, or with NaN if it is unknown."
                    )
                values = np.where(infinite, np.nan, values)
            numbers.append(values)
            if kind == "date":
                numbers += [values % days for days in self.cycles]
        return np.array(numbers + codes).T

    def _choose_levels(self, column: Column) -> dict[Any, int]:
        """Number the common values. The rare ones share the gap's flag."""
        codes, values = factorize(column, self.strict)
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        many = len(values) > _FEW_LEVELS and np.median(counts) < _THIN_LEVEL
        common = np.flatnonzero(counts >= (_COMMON_LEVEL if many else 1))
        is_unique = many and len(values) > len(codes) / 2
        if is_unique and self.strict and counts[common].sum() < counts.sum() / 10:
            warnings.warn(
                f"Column {column.name!r} has a different text in most rows, such as "
                f"{values[0]!r}, so it is ignored as an identifier. If it holds "
                "numbers or dates, convert it; if sentences, add a vectoriser.",
                stacklevel=2,
            )
        ranked = sorted(common, key=lambda code: (-counts[code], str(values[code])))
        return {values[code]: rank for rank, code in enumerate(ranked[:_MOST_LEVELS])}

    def _codes(self, column: Column, levels: dict[Any, int]) -> np.ndarray:
        codes, values = factorize(column, self.strict)
        known = [levels.get(value, np.nan) for value in values]
        return np.array([*known, np.nan], np.float64)[codes]

    def _fit_gaps(self, cells: np.ndarray, present: list[np.ndarray]) -> None:
        self._had_gaps = np.isnan(cells).any(axis=0)
        shares = (np.arange(_N_STAND_INS) + 0.5) / _N_STAND_INS
        quantiles = np.array([_quantiles(values, shares) for values in present]).T
        self._medians = quantiles[_N_STAND_INS // 2].copy()
        self._stand_ins = np.random.default_rng(0).permuted(quantiles, axis=0)

    def _fit_numbers(self, present: list[np.ndarray]) -> None:
        varies = [len(values) and values[0] < values[-1] for values in present]
        self._numbers = np.flatnonzero(varies)
        self._knee, self._mean, self._scale = np.zeros((3, len(self._numbers)))
        for place, position in enumerate(self._numbers):
            values = present[position] - self._medians[position]
            low, high = _quantiles(values, np.array([0.1, 0.9]))
            bulk = high - low or values.std()
            # Far outliers would squeeze the other rows into a point, so bend them in.
            if max(-values[0], values[-1]) > _FAR_OUTLIER * bulk:
                self._knee[place] = bulk
                values = np.arcsinh(values / bulk)
            self._mean[place], self._scale[place] = values.mean(), values.std()

    def _standardise(self, filled: np.ndarray) -> np.ndarray:
        values = filled[:, self._numbers] - self._medians[self._numbers]
        if (bent := self._knee > 0).any():
            values[:, bent] = np.arcsinh(values[:, bent] / self._knee[bent])
        return np.clip((values - self._mean) / self._scale, -1e6, 1e6)

    def _fit_ramps(self, present: list[np.ndarray], n_rows: int) -> None:
        n_numbers = max(1, len(self._numbers))
        n_bins = min(
            np.clip(self.ramp_budget // n_numbers, *_RAMPS_PER_NUMBER),
            min(_MOST_RAMPS, _MOST_RAMP_CELLS // n_rows) // n_numbers,
            n_rows // _ROWS_PER_RAMP,
        )
        ramps = []
        for position in self._numbers if n_bins >= 3 else []:
            values = present[position]
            edges = np.unique(_quantiles(values, np.linspace(0, 1, n_bins + 1)))
            if len(edges) > 2:
                ramps += [(position, *ends) for ends in pairwise(edges)]
        source, self._ramp_start, stop = np.reshape(ramps, (-1, 3)).T
        self._ramp_source = source.astype(int)
        self._ramp_width = stop - self._ramp_start
        self._ramp_mean = self._ramps(self._stand_ins).mean(axis=0)

    def _ramps(self, filled: np.ndarray) -> np.ndarray:
        values = filled.take(self._ramp_source, axis=1)
        values -= self._ramp_start
        values /= self._ramp_width
        return np.clip(values, 0, 1, out=values)

    def _fit_flags(self, cells: np.ndarray, n_numbers: int) -> None:
        """List the one-hot inputs as a column, a code and its share of the rows."""
        shares = np.isnan(cells).mean(axis=0)
        flags = [(position, _GAP, share) for position, share in enumerate(shares)]
        for position in range(n_numbers, cells.shape[1]):
            codes = cells[:, position]
            counts = np.bincount(codes[~np.isnan(codes)].astype(int))
            flags += [(position, code, n / len(codes)) for code, n in enumerate(counts)]
        varying = [flag for flag in flags if 0 < flag[2] < 1]
        source, self._flag_code, self._flag_share = np.reshape(varying, (-1, 3)).T
        self._flag_source = source.astype(int)


def _quantiles(ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    if len(ordered) == 0:
        return np.zeros(len(shares))
    return ordered[np.round(shares * (len(ordered) - 1)).astype(int)]
