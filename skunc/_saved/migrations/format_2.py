"""From format 2 to format 3, whose parts carry their constants and hold no rows.

Levels become hashes, and the sample of rows becomes summaries. What only fitting anew
could summarise, such as the leaves of deep trees, stays as it was.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from skunc._calibration.distance.oddness import Oddness
from skunc._calibration.time.series import Series
from skunc._data.repeats import SeenRows
from skunc._data.tables.calendar import DAYS_PER_CYCLE, Term
from skunc._data.tables.levels import Levels
from skunc._data.tables.numbers import Numbers
from skunc._data.targets import ClassTarget, NumericTarget, Target
from skunc._maths.polyline import Polyline
from skunc._maths.support import Strays, Support
from skunc._models.trees.forest import Forest, Tree
from skunc._saved.parts import FORMAT

from .records import Record, advance, build, step

_NORMAL_SIZE = 0.822  # The mean root of a standard normal's absolute value.
_TRACKED_SCORES = ndtri((1 + np.array([0.5, 0.8, 0.9, 0.95, 0.99])) / 2)


def _part(name: str, /, **state: Any) -> Record:
    return Record.of(name, 3, **state)


def _become(state: Record, name: str, /, **values: Any) -> None:
    state.name, state.data = name, values


@step(2, "levels")
def _levels(state: Record) -> None:
    _become(state, "levels", **vars(Levels.of_codes(state["codes"])))


@step(2, "seen rows")
def _seen_rows(state: Record) -> None:
    keys = state.pop("keys")
    state["bits"] = SeenRows.of(keys).bits
    highest = np.iinfo(np.uint64).max if state.pop("is_whole") else keys[-1]
    state.name, state["highest"] = "format 2 seen rows", np.uint64(highest)


@step(2, "scorer")
def _scorer(state: Record) -> None:
    del state["loss"]


# Members


@step(2, "encoder")
def _encoder(state: Record) -> None:
    names = {days: name for name, days in DAYS_PER_CYCLE.items()}
    cycles = state.pop("_cycles").tolist()
    terms = {n: Term(names[days], "place") for n, days in enumerate(cycles) if days}
    state.update(_n_numbers=len(cycles), terms=terms, date_uses={})


@step(2, "NeuralRegressor", "NeuralClassifier")
def _network(state: Record) -> None:
    if state.name.endswith("Regressor"):
        state["baseline"] = "auto"
    if "encoder_" in state:
        state["baseline_"] = None


@step(2, "TreesRegressor", "TreesClassifier")
def _trees(state: Record) -> None:
    _network(state)
    if "trees_" in state:
        values = np.split(state.pop("values_"), state.pop("starts_")[1:])
        trees = [*map(Tree, state["trees_"], values)]
        state["trees_"] = Forest.of(trees, state.pop("columns_"))


@step(2, "means")
def _means(state: Record) -> None:
    n_targets = state["n_columns"]
    _become(
        state,
        "numeric target",
        shape=(n_targets,),
        support=Support.unbounded(n_targets),
    )


@step(2, "probabilities")
def _probabilities(state: Record) -> None:
    state.name = "class target"


@step(2, "blended regressor", "blended classifier")
def _blended_member(state: Record) -> None:
    if "_responses" in state:
        (target, *own_targets), shape = state.pop("_responses"), state.pop("_shape")
        if state.name == "blended regressor":
            target = NumericTarget(shape, Support.unbounded(math.prod(shape)))
        state.update(target_=target, own_targets_=own_targets)


def _committee(old: Record, target: Target) -> Record:
    if old.name in ("frozen committee", "dropout committee"):
        shared = {**old.take("bags", "seed"), "kept": None, "weights": np.ones(1)}
        (model,), shared["target"] = old.pop("estimators"), old.pop("response")
        if old.name == "frozen committee":
            return _part(old.name, **shared, model=model, shares=old["shares"])
        return _part(old.name, **shared, network=model, masks=old["masks"])
    parts = old.get("parts", {0: old})
    clones = {
        place: _part(
            "clones",
            target=own["response"],
            **own.take("estimators", "settings", "n_stages"),
        )
        for place, own in parts.items()
    }
    shared = parts[0].take("seed", "bags", "kept", "plan", "fingerprint")
    weights = old.get("weights", np.ones(1))
    return _part(
        "bagged committee", target=target, weights=weights, clones=clones, **shared
    )


# Calibration


def _side_inputs(
    encoder: Record, kept: np.ndarray | None, cell_range: Any, limits: Any
) -> Record:
    schema, view = encoder["schema"], None
    if kept is not None:  # A view adds a column for the sum of all others.
        encoder["_sources"] = encoder["_sources"] + (encoder["_sources"] >= len(kept))
        schema["names"] = [*schema["names"], len(kept)]
        schema["meanings"] = [*schema["meanings"], Numbers()]
    if schema["names"]:
        view = _part("view", steps=(), kept=kept, schema=schema, names=schema["names"])
    return _part(
        "side inputs", view=view, encoder=encoder, cell_range=cell_range, limits=limits
    )


@step(2, "side model")
def _side_model(state: Record) -> None:
    inputs = state.take("_encoder", "_fullest", "_cell_range", "_input_limit")
    _become(
        state,
        "side model",
        inputs=_side_inputs(*inputs.values()),
        networks=state["_networks"],
        activation=state["_activation"],
        output_range=state["_output_range"],
    )


@step(2, "correction")
def _correction(state: Record) -> None:
    no_range = np.array([-np.inf, np.inf])
    _become(
        state,
        "side model",
        inputs=_side_inputs(state["encoder"], None, no_range, 4),
        networks=[[state["slopes"].T]],
        activation="identity",
        output_range=no_range,
    )


@step(2, "variance model")
def _variance_model(state: Record) -> None:
    state["usual_variances"] = state.pop("posterior_levels")


@step(2, "shape model")
def _shape_model(state: Record) -> None:
    shape = _part(
        "shape",
        **state.take("tail", "ranks", "beyond", "edges"),
        breaks=np.array([-np.inf, -1.5, -0.75, 0, 0.75, 1.5, np.inf]),
        start_weights=(0.75, 0.4),
        most_log_weight=3,
        trust=1.0,
    )
    state["shape"] = shape


@step(2, "regression calibration", "format 1 calibration")
def _regression_calibration(state: Record) -> None:
    shapes, check = state.pop("shapes"), state["check"]
    models = {
        n: s for n, s in enumerate(shapes) if getattr(s, "name", "") == "shape model"
    }
    state["errors"] = _part(
        "error model",
        variance=state.pop("variance"),
        tails=[
            shape["tail"] if n in models else shape for n, shape in enumerate(shapes)
        ],
        shapes=models,
        shift=state.pop("correction"),
    )
    state["bias"] = np.zeros((2, len(shapes))) if check is None else check.pop("level")
    if check is not None:
        check.name, check["to_normal"] = "rank check", check.pop("recalibration")
        check["support"]["strays"] = Strays.none(len(shapes), check["n_scores"])
    del state["trackers"]


@step(2, "probability calibration")
def _probability_calibration(state: Record) -> None:
    del state["frequencies"]


# Distance and time


def _far(old: Record, predictions: np.ndarray | None) -> Record:
    shares = old["shares"]
    places = np.argsort(-shares, kind="stable")[:8]
    cover = _part(
        "cover",
        places=places,
        weights=np.sqrt(shares[places]),
        box=old["box"][:, places],
        centres=old["centres"],
        radius=1.3 * old["radius"],
    )
    chance = 0.015 * shares.max() / np.maximum(shares, 1e-30)
    distance = _part(
        "distance",
        **old.take("columns", "shares", "extent", "effects"),
        knees=10 / (1 + chance**3),
        cover=cover,
        spacing=max(2 * old["radius"], 0.4),
    )
    if predictions is None:
        return _part("far doubt", distance=distance)
    line = {"trend": old["trend"], "rates": old["error_rates"], "steeper": 2}
    line["usual_range"] = np.nanmin(predictions), np.nanmax(predictions)
    line["line_range"] = -np.inf, np.inf
    return _part("far variance", distance=distance, **line)


def _reference(old: Record, predictions: np.ndarray | None) -> Record:
    advance(view := old["view"], FORMAT)
    oddness = Oddness.fit(build(view["schema"]), old["neighbours"], old["others"])
    each = (
        [None] if predictions is None else predictions.reshape(len(predictions), -1).T
    )
    far = [*map(_far, old["distances"], each)]
    return _part(
        "reference",
        view=view,
        far=far,
        oddness=oddness,
        ends={},
        unseen=[],
        cost=np.zeros(1),
    )


def _tracker(old: Record) -> Record:
    nudge = Polyline(*(np.r_[-s[::-1], s] for s in (_TRACKED_SCORES, old["scores"])))
    kept = old.take("errors", "sizes", "width")
    units = (kept["sizes"] / _NORMAL_SIZE) ** 2 + 1e-100
    kept["sizes"] = kept["sizes"] * 1.1 + 1e-50  # With their slack.
    kept["turns"] = np.ones(len(units), int)
    level = {"level": old["level"], "power": 0}
    return _part("tracker", **kept, **level, units=units, nudge=nudge, series=Series())


def _clock(reference: Record | None, trackers: Sequence[Record]) -> Record:
    drift = None if reference is None else reference["drift"]
    if reference is not None and drift is not None:
        drift["view"], drift["power"] = reference["view"], 0
    followed = [*map(_tracker, trackers)]
    return _part("clock", drift=drift, trust=1.0, trackers=followed, series=None)


@step(
    2,
    "EnsembleRegressor",
    "EnsembleClassifier",
    "MCDropoutRegressor",
    "MCDropoutClassifier",
)
def _estimator(state: Record) -> None:
    if "committee_" not in state:
        return
    target: Target
    if state.name.endswith("Regressor"):
        shape, trackers = state.pop("target_shape_"), state["calibration_"]["trackers"]
        target = NumericTarget(shape, Support(**state["calibration_"]["support"]))
        state["usual_loadings_"] = state.pop("member_levels_")
    else:
        target, trackers = ClassTarget(state["classes_"]), []
    state["target_"], state["learning_curve_"] = target, None
    state["committee_"] = _committee(state["committee_"], target)
    state["clock_"] = _clock(state["reference_"], trackers)
    if state["reference_"] is not None:
        state["reference_"] = _reference(
            state["reference_"], state.get("oob_prediction_")
        )
