"""From format 1, which has no stamp and names each class by its module, to format 2."""

from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from skunc._data.bags import BagPlan
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.cloning import is_plain, settings_of
from skunc._ensemble.wrappers import innermost
from skunc._maths.tails import Tail
from skunc._types import Estimator

from .records import Record, advance, step

_TERMS = ("stated noise", "learned noise", "constant", "spread", "posterior")
_DAYS_PER_CYCLE = (0, 1, 7, 365.2425)


def _part(name: str, /, **state: Any) -> Record:
    return Record.of(name, 2, **state)


def _unbounded(n_targets: int) -> Record:
    ends = np.full(n_targets, np.inf)
    return _part("support", low=-ends, high=ends, step=np.zeros(n_targets))


@step(1, "encoder")
def _encoder(state: Record) -> None:
    kinds, levels = state.pop("kinds"), state.pop("levels")
    del state["ramp_budget"], state["strict"]
    meanings, numbers, cycles = [], [], list[float]()
    for position, kind in enumerate(kinds):
        if kind == "category":
            meanings.append(_part("levels", codes=levels[position]))
            continue
        if kind == "date":
            meanings.append(_part("format 1 dates", zone=None, day_first=None))
        else:
            meanings.append(
                _part("format 1 numbers", unit="", mark=None, is_open=False)
            )
        own_cycles = _DAYS_PER_CYCLE if kind == "date" else (0,)
        numbers += [position] * len(own_cycles)
        cycles += own_cycles
    state.update(
        schema=_part("format 1 schema", names=[*range(len(kinds))], meanings=meanings),
        n_effects=0,
        coded=np.empty(0, int),
        _sources=np.array(numbers + sorted(levels), int),
        _cycles=np.array(cycles),
    )


@step(1, "side model")
def _side_model(state: Record) -> None:
    """Its encoder took the summary for the table's last columns."""
    advance(state["_encoder"], 2)
    has_table = state.pop("_is_table") or state["_fullest"] is not None
    reads_summary = state.pop("_steady") or not has_table
    schema = state["_encoder"]["schema"]
    n_summaries = len(state["_networks"][0][-1]) if reads_summary else 0
    width = len(schema["names"]) - n_summaries
    schema.update(names=schema["names"][:width], meanings=schema["meanings"][:width])
    state.update(_reads_summary=reads_summary, _activation="relu", _input_limit=np.inf)
    state["_output_range"] = state.pop("_log_range")


@step(1, "probability calibration")
def _probability_calibration(state: Record) -> None:
    frequencies = state["floor"] / state["floor"].sum()
    state.update(frequencies=frequencies, rarity=None, brier=1.0, tilt=1.0)


@step(1, "sets")
def _sets(state: Record) -> None:
    state.update(recent=(np.empty(0), np.empty(0, int)), knows_drift=False)


@step(1, "NeuralRegressor", "NeuralClassifier")
def _network(state: Record) -> None:
    if "layers_" not in state:
        return
    encoder = state["encoder_"]
    n_plain = len(encoder["_numbers"]) + len(encoder["_flag_source"])
    n_ramps = state["layers_"][0].shape[1] - 1 - n_plain
    state.update(effects_=[], live_ramps_=np.arange(n_ramps))
    if "classes_" in state:
        state["objective_"] = _part("classes", classes=state.pop("classes_"))
        return
    target = {name: state.pop(f"target_{name}_") for name in ("shape", "mean", "scale")}
    support = _unbounded(len(target["mean"]))
    state["objective_"] = _part(
        "mean and variance", **target, support=support, least_variance=1e-7
    )
    state["noise_range_"] = np.minimum(state["noise_range_"], 12)
    voids, slopes = state.pop("voids_"), state.pop("void_slopes_")
    state["offsets_"] = _part(
        "format 1 offsets",
        starts=voids.starts,
        stops=voids.stops,
        slopes=slopes,
        mask_slopes=None,
    )


@step(
    1,
    "EnsembleRegressor",
    "EnsembleClassifier",
    "MCDropoutRegressor",
    "MCDropoutClassifier",
)
def _estimator(state: Record) -> None:
    state["time_column"] = "auto"
    if state.name.endswith("Regressor"):
        state["support"] = "auto"
    if "estimators_" in state:
        state["committee_"] = _bagged_committee(state)
    elif "masks_" in state:
        state["committee_"] = _dropout_committee(state)
    else:
        return
    state.update(seen_rows_=None, n_unchecked_rows_=0, reference_=None)
    if state.name.endswith("Regressor"):
        state.update(member_levels_=np.zeros(1), calibration_=_calibration(state))


def _calibration(state: Record) -> Record:
    old = state["calibration_"]
    n_targets = old.coefficients.shape[1]
    variance = _part(
        "variance model",
        coefficients=dict(zip(_TERMS, old.coefficients, strict=True)),
        noise_model=old.noise_model,
        posterior_levels=old.posterior_levels,
        rarity=None,
    )
    # The floor is for conformalize, should raw members agree exactly.
    spread = pd.DataFrame(state["oob_prediction_"]).var().fillna(0).to_numpy()
    return _part(
        "format 1 calibration",
        variance=variance,
        shapes=[tail.polyline() for tail in old.tails or [Tail(0, 1e3)] * n_targets],
        support=_unbounded(n_targets),
        floor=0.0 if old.tails else 0.01 * spread,
        seed=0,
        check=None,
        trackers=(),
        correction=None,
        tails=old.tails and np.array(old.tails),
        scores=old.scores,
    )


def _bagged_committee(state: Record) -> Record:
    estimators, old = state.pop("estimators_"), state.pop("bags_")
    base = type(estimators[0])() if state["estimator"] is None else state["estimator"]
    n_units = old.n_rows if old.groups is None else int(old.groups.max()) + 1
    plan = BagPlan(n_units, old.n_draws, old.bootstrap, old.seed)
    # Only a parameter that is still as it was during fit can be hashed anew.
    hashes, settings = state.pop("base_settings_"), settings_of(base)
    for name, value in base.get_params().items():
        known = value if is_plain(value) else type(value).__qualname__
        if joblib.hash(known) != hashes.get(name):
            settings.pop(name, None)
    return _part(
        "bagged committee",
        estimators=estimators,
        bags=[plan.draw(n, old.groups, old.labels) for n in range(len(estimators))],
        response=_response(state, estimators[0]),
        seed=plan.seed,
        plan=plan,
        fingerprint=_part("format 1 fingerprint", digest=state.pop("data_hash_")),
        kept=state.pop("kept_rows_"),
        settings=settings,
        n_stages=state.pop("n_stages_"),
    )


def _dropout_committee(state: Record) -> Record:
    network, masks = state.pop("estimator_"), state.pop("masks_")
    if (offsets := getattr(network, "offsets_", None)) is not None:
        shape = len(masks[0]), *offsets.slopes.shape
        slopes = np.random.default_rng(network.seed_).normal(size=shape)
        slopes -= slopes.mean(axis=0)
        slopes *= 0.5 / (slopes.std(axis=0) * np.sqrt(shape[1]))
        network.offsets_ = replace(offsets, mask_slopes=slopes)
    # Its bag and seed were not saved, and only a new fit would read them.
    members = {"estimators": [network], "masks": masks, "bags": [], "seed": 0}
    return _part("dropout committee", **members, response=_response(state, network))


def _response(state: Record, model: Estimator) -> Record:
    if "classes_" not in state:
        return _part("means", n_columns=int(np.prod(state["target_shape_"])))
    classes, dtype = state["classes_"], adapter_of(model).label_dtype(innermost(model))
    known_as = classes if dtype is None else np.arange(len(classes))
    return _part("probabilities", classes=known_as)
