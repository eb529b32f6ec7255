"""Load models that were saved in an older format. Nothing else knows of them.

Format 1 has no stamp, and names each class by the module that it was in. Parts load
from the inside out, so each step here finds its inner parts migrated already.
"""

import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import joblib
import narwhals as nw
import numpy as np
import pandas as pd
from joblib.hashing import NumpyHasher
from scipy import sparse, stats

from skunc._calibration.classification.calibration import ProbabilityCalibration
from skunc._calibration.classification.sets import SetCalibration
from skunc._calibration.regression.calibration import Check, RegressionCalibration
from skunc._calibration.regression.variance import VarianceModel
from skunc._calibration.side_model import SideModel
from skunc._data.bags import BagPlan
from skunc._data.tables.batch import Batch
from skunc._data.tables.dates import Dates, in_days
from skunc._data.tables.levels import Levels
from skunc._data.tables.numbers import DURATIONS, Numbers
from skunc._data.tables.rows import is_frame, named_columns
from skunc._data.tables.schema import Cells, Schema
from skunc._data.tables.text import Reading
from skunc._data.training_set import Fingerprint, TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.adapters.skorch import DropInputs
from skunc._ensemble.committees.bagged import BaggedCommittee
from skunc._ensemble.committees.cloning import is_plain, settings_of
from skunc._ensemble.committees.dropout import DropoutCommittee
from skunc._ensemble.committees.responses import Means, Probabilities, Response
from skunc._ensemble.estimators.base import BaseUncertainty
from skunc._ensemble.estimators.dropout import (
    MCDropoutClassifier,
    MCDropoutMixin,
    MCDropoutRegressor,
)
from skunc._ensemble.estimators.ensemble import (
    EnsembleClassifier,
    EnsembleMixin,
    EnsembleRegressor,
)
from skunc._ensemble.estimators.regression import UncertainRegressor
from skunc._ensemble.wrappers import innermost
from skunc._maths.conformal import Interval, allowed_misses, residual_bounds
from skunc._maths.decomposition import Outputs
from skunc._maths.polyline import Polyline
from skunc._maths.support import Support
from skunc._maths.tails import Tail
from skunc._models.encoder import TableEncoder
from skunc._models.networks.base import BaseNetwork
from skunc._models.networks.neural import NeuralClassifier, NeuralRegressor
from skunc._models.networks.objectives import Classes, MeanAndVariance
from skunc._saved.parts import MIGRATIONS, Saved, State, blank
from skunc._types import Estimator, Frozen, Table

_TERMS = ("stated noise", "learned noise", "constant", "spread", "posterior")


def _from_format_1(part: Saved, state: State) -> State:
    match part:
        case TableEncoder():
            schema = _OldSchema.of(state.pop("kinds"), state.pop("levels"))
            del state["ramp_budget"], state["strict"]
            state |= vars(TableEncoder(schema))
        case SideModel():
            state |= {"_reads_summary": state.pop("_steady"), "_activation": "relu"}
            state |= {"_output_range": state.pop("_log_range"), "_input_limit": np.inf}
            _part_summary_from_table(state)
        case ProbabilityCalibration():
            state["frequencies"] = state["floor"] / state["floor"].sum()
            state |= {"rarity": None, "brier": 1.0, "tilt": 1.0}
        case SetCalibration():
            state |= {"recent": SetCalibration.recent, "knows_drift": False}
        case NeuralClassifier() if "classes_" in state:
            state["objective_"] = Classes(state.pop("classes_"))
        case NeuralRegressor() if "voids_" in state:
            shape, mean, scale = (
                state.pop(f"target_{n}_") for n in ("shape", "mean", "scale")
            )
            state["objective_"] = MeanAndVariance(
                shape, mean, scale, Support.unbounded(len(mean)), 1e-7
            )
            state["noise_range_"] = np.minimum(state["noise_range_"], 12)
            voids, slopes = state.pop("voids_"), state.pop("void_slopes_")
            state["offsets_"] = _Offsets(voids.starts, voids.stops, slopes)
        case EnsembleMixin() if "estimators_" in state:
            state["committee_"] = _bagged_committee(state)
        case MCDropoutMixin() if "masks_" in state:
            state["committee_"] = _dropout_committee(state)
    if isinstance(part, BaseNetwork) and "layers_" in state:
        n_ramps = state["layers_"][0].shape[1] - 1 - state["encoder_"].n_plain
        state |= {"effects_": [], "live_ramps_": np.arange(n_ramps)}
    if "committee_" in state:
        state |= {"seen_rows_": None, "n_unchecked_rows_": 0, "reference_": None}
    if isinstance(part, BaseUncertainty):
        state.setdefault("time_column", "auto")
    if isinstance(part, UncertainRegressor):
        state.setdefault("support", "auto")
        if "oob_prediction_" in state:
            state["member_levels_"] = np.zeros(1)
            state["calibration_"] = _TailCalibration.of(state)
    return state


@dataclass(frozen=True)
class _OldNumbers(Numbers, saved_as="format 1 numbers"):
    """It is not known whether they were durations."""

    def takes(self, unit: str) -> bool:
        return unit == DURATIONS or super().takes(unit)


@dataclass(frozen=True)
class _OldDates(Dates, saved_as="format 1 dates"):
    """Their zone is not known. Text counts in UTC, and typed dates by their clock."""

    def _on_own_clock(
        self, cells: Any, local: np.ndarray, offsets: np.ndarray
    ) -> Reading:
        if isinstance(cells, list):
            local = np.where(np.isnat(offsets), local, local - offsets)
        return Reading(in_days(local))


@dataclass(frozen=True)
class _OldSchema(Schema, saved_as="format 1 schema"):
    @classmethod
    def of(cls, kinds: list[str], levels: dict[int, dict]) -> Self:
        meanings: list[Any] = [
            _OldDates() if kind == "date" else _OldNumbers() for kind in kinds
        ]
        for position, codes in levels.items():
            meanings[position] = Levels(codes)
        return cls(list(range(len(kinds))), meanings)

    def read(self, X: Table) -> Cells:
        if nw.dependencies.is_polars_dataframe(X):  # Its dates counted in UTC.
            zoned = nw.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
            X = nw.from_native(X).with_columns(zoned).to_native()
        return super().read(X)


def _part_summary_from_table(state: State) -> None:
    """A side model's encoder took the summary for the table's last columns."""
    encoder, has_table = state["_encoder"], state.pop("_is_table")
    state["_reads_summary"] |= not has_table and state["_fullest"] is None
    n_extra = len(state["_networks"][0][-1]) * state["_reads_summary"]
    names, meanings = encoder.schema.names, encoder.schema.meanings
    width = len(names) - n_extra
    encoder.schema = _OldSchema(names[:width], meanings[:width])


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

    @classmethod
    def of(cls, state: State) -> Self:
        old = state["calibration_"]
        coefficients = dict(zip(_TERMS, old.coefficients, strict=True))
        variance = VarianceModel(coefficients, old.noise_model, old.posterior_levels)
        n_targets = old.coefficients.shape[1]
        shapes = [tail.polyline() for tail in old.tails or [Tail(0, 1e3)] * n_targets]
        # The floor is for conformalize, should raw members agree exactly.
        spread = pd.DataFrame(state["oob_prediction_"]).var().fillna(0).to_numpy()
        floor = 0.0 if old.tails else 0.01 * spread
        tails, support = old.tails and np.array(old.tails), Support.unbounded(n_targets)
        return cls(
            variance, shapes, support, floor, 0, None, (), None, tails, old.scores
        )

    def conformalized(self, y: np.ndarray, parts: list[np.ndarray]) -> Any:
        kept = self.variance, self.shapes, self.support, self.floor, self.seed
        return RegressionCalibration(*kept).conformalized(y, parts)

    def updated(self, y: np.ndarray, parts: list[np.ndarray]) -> Any:
        kept = self.variance, self.shapes, self.support, self.floor, self.seed
        n_targets = y.shape[1]
        same = Polyline(*np.tile([-1.0, 1.0], (2, n_targets, 1)))
        totals = np.ones(n_targets), np.zeros(n_targets)
        check = Check(self.support, same, self.n_scores, *totals, self.level)
        return RegressionCalibration(*kept, check).updated(y, parts)

    def distribution(self, parts: list[np.ndarray], is_flat: bool) -> Frozen:
        if self.tails is None:
            return super().distribution(parts, is_flat)
        target = 0 if is_flat else slice(None)
        mean, std = (part[:, target] for part in parts)
        described = np.array([(*tail, *Tail(*tail).moments()) for tail in self.tails])
        skew, lightness, raw_mean, raw_std = described[target].T
        scale = std / raw_std
        return stats.johnsonsu(skew, lightness, mean - raw_mean * scale, scale)

    def require_coverage(self, coverage: float) -> None:
        if self.scores is None:
            return super().require_coverage(coverage)
        allowed_misses(self.n_scores, coverage)

    @property
    def n_scores(self) -> int:
        return min(map(len, self.scores or []), default=0)

    def interval(
        self, batch: Batch, outputs: Outputs, unseen: Any, coverage: float
    ) -> Interval:
        mean, aleatoric, epistemic = self.decompose(batch, outputs, unseen)
        ends = np.transpose([residual_bounds(s, coverage) for s in self.scores or []])
        return Interval(*(mean + end * np.sqrt(aleatoric + epistemic) for end in ends))


def _bagged_committee(state: State) -> BaggedCommittee:
    default = NeuralClassifier if "classes_" in state else NeuralRegressor
    base = default() if state["estimator"] is None else state["estimator"]
    estimators, old = state.pop("estimators_"), state.pop("bags_")
    n_units = old.n_rows if old.groups is None else int(old.groups.max()) + 1
    plan = BagPlan(n_units, old.n_draws, old.bootstrap, old.seed)
    # Only a parameter that is still as it was during fit can be hashed anew.
    hashes, settings = state.pop("base_settings_"), settings_of(base)
    for name, value in base.get_params().items():
        known = value if is_plain(value) else type(value).__qualname__
        if joblib.hash(known) != hashes.get(name):
            settings.pop(name, None)
    return BaggedCommittee(
        estimators,
        [
            plan.draw(number, old.groups, old.labels)
            for number in range(len(estimators))
        ],
        _response(state, estimators[0]),
        plan.seed,
        plan,
        _PickleFingerprint(state.pop("data_hash_")),
        state.pop("kept_rows_"),
        settings,
        state.pop("n_stages_"),
    )


def _dropout_committee(state: State) -> DropoutCommittee:
    network, masks = state.pop("estimator_"), state.pop("masks_")
    if isinstance(network, NeuralRegressor):
        old: Any = network.offsets_
        shape = len(masks[0]), *old.slopes.shape
        slopes = np.random.default_rng(network.seed_).normal(size=shape)
        slopes -= slopes.mean(axis=0)
        slopes *= 0.5 / (slopes.std(axis=0) * np.sqrt(shape[1]))
        network.offsets_ = replace(old, mask_slopes=slopes)
    # Its bag and seed were not saved, and only a new fit would read them.
    return DropoutCommittee([network], [], _response(state, network), 0, masks)


def _response(state: State, model: Estimator) -> Response:
    if "classes_" not in state:
        return Means(int(np.prod(state["target_shape_"])))
    classes, dtype = state["classes_"], adapter_of(model).label_dtype(innermost(model))
    return Probabilities(classes if dtype is None else np.arange(len(classes)))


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


class _DropInputsAtRate(Saved, saved_as="format 1 torch dropout"):
    def __call__(self, rate: float, layer: Any, inputs: tuple) -> object:
        return DropInputs(rate)(layer, inputs)


# Where format 1 looks for what has moved or gone since.
_OLD_PATHS = {
    "_saving.blank": blank,
    "_calibration.classification.ProbabilityCalibration": ProbabilityCalibration,
    "_calibration.regression.RegressionCalibration": RegressionCalibration,
    "_calibration.sets.SetCalibration": SetCalibration,
    "_estimators.dropout.MCDropoutClassifier": MCDropoutClassifier,
    "_estimators.dropout.MCDropoutRegressor": MCDropoutRegressor,
    "_estimators.ensemble.EnsembleClassifier": EnsembleClassifier,
    "_estimators.ensemble.EnsembleRegressor": EnsembleRegressor,
    "_networks.neural.NeuralClassifier": NeuralClassifier,
    "_networks.neural.NeuralRegressor": NeuralRegressor,
    "_calibration.noise.NoiseModel": SideModel,
    "_data.bags.Bags": SimpleNamespace,
    "_data.encoder.TableEncoder": TableEncoder,
    "_members.torch._drop_inputs": _DropInputsAtRate(),
    "_networks.prior.Voids": SimpleNamespace,
}

MIGRATIONS[1] = _from_format_1
for _path, _value in _OLD_PATHS.items():
    _module, _, _name = f"skunc.{_path}".rpartition(".")
    setattr(sys.modules.setdefault(_module, ModuleType(_module)), _name, _value)
