"""Parts that only migrated models have, since none of today's gives their answers."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import joblib
import narwhals as nw
import numpy as np
import pandas as pd
from joblib.hashing import NumpyHasher
from pandas.util import hash_array
from scipy import sparse, stats

from skunc._calibration.regression.calibration import RegressionCalibration
from skunc._calibration.regression.check import RankCheck
from skunc._calibration.regression.errors import Forecast
from skunc._calibration.time.clock import Clock
from skunc._data.fingerprints import Fingerprint
from skunc._data.repeats import SeenRows, combine, pair_keys, row_keys
from skunc._data.tables.dates import Dates, in_days
from skunc._data.tables.numbers import DURATIONS, Numbers
from skunc._data.tables.rows import is_frame, named_columns
from skunc._data.tables.schema import Cells, Schema
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters.skorch import DropInputs
from skunc._maths.conformal import Interval, allowed_misses, residual_bounds
from skunc._maths.polyline import Polyline
from skunc._maths.tails import Tail
from skunc._saved.parts import Saved
from skunc._types import AnyDistribution, Table


@dataclass(frozen=True)
class _OldNumbers(Numbers, saved_as="format 1 numbers"):
    """It is not known whether they were durations."""

    def takes(self, unit: str) -> bool:
        return unit == DURATIONS or super().takes(unit)


@dataclass(frozen=True)
class _OldDates(Dates, saved_as="format 1 dates"):
    """Their zone is not known. Text counts in UTC, and typed dates by their clock."""

    def _on_own_clock(
        self, local: np.ndarray, offsets: np.ndarray, is_text: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if is_text:
            local = np.where(np.isnat(offsets), local, local - offsets)
        return in_days(local), np.zeros(len(local), bool)


@dataclass(frozen=True)
class _OldSchema(Schema, saved_as="format 1 schema"):
    def read(self, X: Table) -> Cells:
        if nw.dependencies.is_polars_dataframe(X):  # Its dates counted in UTC.
            zoned = nw.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
            X = nw.from_native(X).with_columns(zoned).to_native()
        return super().read(X)


@dataclass(frozen=True)
class _Offsets(Saved, saved_as="format 1 offsets"):
    """What a network, or each of its masks, adds where a column had no values."""

    starts: np.ndarray
    stops: np.ndarray
    slopes: np.ndarray
    mask_slopes: np.ndarray | None = None

    def __call__(self, encoder: Any, inputs: np.ndarray, n_members: int) -> np.ndarray:
        numbers = inputs[:, None, -1 - encoder.n_plain :][..., : len(self.slopes)]
        depths = np.minimum(numbers - self.starts, self.stops - numbers).max(axis=1)
        return depths.clip(0) @ (self.slopes if n_members == 1 else self.mask_slopes)


@dataclass(frozen=True)
class _TailCalibration(RegressionCalibration, saved_as="format 1 calibration"):
    """Distributions from a fitted tail, and intervals from quantiles of their own."""

    tails: np.ndarray | None = None
    scores: list[np.ndarray] | None = None

    def conformalized(self, y: np.ndarray, forecast: Forecast) -> Any:
        return self._as_today(None).conformalized(y, forecast)

    def including(self, y: np.ndarray) -> Any:
        same = Polyline(*np.tile([-1.0, 1.0], (2, y.shape[1], 1)))
        totals = np.ones(y.shape[1]), np.zeros(y.shape[1])
        check = RankCheck(self.support, same, self.n_scores, *totals)
        return self._as_today(check).including(y)

    @property
    def n_scores(self) -> int:
        return min(map(len, self.scores or []), default=0)

    def distribution(
        self, forecast: Forecast, clock: Clock, is_flat: bool
    ) -> AnyDistribution:
        if self.tails is None:
            return super().distribution(forecast, clock, is_flat)
        target = 0 if is_flat else slice(None)
        described = np.array([(*tail, *Tail(*tail).moments()) for tail in self.tails])
        skew, lightness, raw_mean, raw_std = described[target].T
        scale = forecast.std[:, target] / raw_std
        centre = forecast.centre[:, target] - raw_mean * scale
        return stats.johnsonsu(skew, lightness, centre, scale)

    def interval(self, forecast: Forecast, clock: Clock, coverage: float) -> Interval:
        if self.scores is None:
            return super().interval(forecast, clock, coverage)
        allowed_misses(self.n_scores, coverage)
        std = np.sqrt(np.maximum(forecast.std**2 - self.floor, 0))
        ends = np.transpose([residual_bounds(own, coverage) for own in self.scores])
        return Interval(*(forecast.centre + end * std for end in ends))

    def _as_today(self, check: RankCheck | None) -> RegressionCalibration:
        kept = self.errors, self.support, self.floor, self.seed, self.bias
        return RegressionCalibration(*kept, check)


@dataclass(frozen=True)
class _PickleFingerprint(Fingerprint, saved_as="format 1 fingerprint"):
    """A hash of pickles, in which NumPy has spelled a date's dtype in two ways."""

    def matches(self, data: TrainingSet) -> bool:
        values = [*map(_contents, (data.X, data.y, data.weights, data.groups))]
        return self.digest in (_Hasher(None).hash(values), _Hasher({}).hash(values))


class _Hasher(NumpyHasher):
    def __init__(self, metadata: dict | None) -> None:
        super().__init__("sha1")
        self._metadata = metadata

    def save(self, value: Any) -> None:
        if not (isinstance(value, np.dtype) and value.kind in "mM"):
            return super().save(value)
        parts: Any = value.__reduce__()
        spelled = *parts[:2], (*parts[2][:-1], (self._metadata, parts[2][-1][1]))
        stand_in = type("StandIn", (), {"__reduce__": lambda _: spelled})
        self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(stand_in()))


def _contents(value: Table) -> object:
    if is_frame(value) or isinstance(value, Mapping):
        return [_contents(column) for _, column in named_columns(value)]
    if sparse.issparse(value):
        return [value.data, value.indices, value.indptr]
    if not hasattr(value, "__array__"):
        return value
    if (array := np.asarray(value, order="C")).dtype != object:
        return array
    try:
        codes, distinct = pd.factorize(array.ravel())
    except TypeError:
        return array.tolist()
    return [codes, repr(distinct.tolist())]


class DropInputsAtRate(Saved, saved_as="format 1 torch dropout"):
    def __call__(self, rate: float, layer: Any, inputs: tuple) -> object:
        return DropInputs(rate)(layer, inputs)


@dataclass(frozen=True)
class _OldSeenRows(SeenRows, saved_as="format 2 seen rows"):
    """It hashed dates and gaps as they print, and knows hashes up to ``highest``."""

    highest: np.uint64

    def refuse(self, X: Table, targets: np.ndarray) -> None:
        keys = pair_keys(_printed_keys(X), row_keys(targets))
        self.refuse_keys(keys[keys <= self.highest])


def _printed_keys(X: Table) -> np.ndarray:
    if is_frame(X) or isinstance(X, Mapping):
        columns = [_printed_keys(column) for _, column in named_columns(X)]
        return combine(np.transpose(columns))
    if sparse.issparse(X):
        return row_keys(X)
    cells = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if cells.dtype.kind in "biuf":
        return row_keys(cells)
    try:
        codes, distinct = pd.factorize(cells.ravel(), use_na_sentinel=False)
    except TypeError:
        codes, distinct = pd.factorize(np.array([*map(joblib.hash, cells.ravel())]))
    keys = hash_array(np.array([*map(str, distinct)], object), categorize=False)
    return combine(keys[codes].reshape(len(cells), -1))
