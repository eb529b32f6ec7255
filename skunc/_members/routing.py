"""Work out the fit parameters and labels that a base needs."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import compute_class_weight
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from .._data.labels import find_labels
from .._data.training_set import TrainingSet
from .wrappers import comes_from, innermost, is_search, nesting


def member_parameters(
    owner: Any, template: Any, data: TrainingSet, others: dict[str, Any]
) -> dict[str, Any]:
    """Name the weights, groups and other parameters as the template's ``fit`` wants."""
    parameters = data.drop_weightless(others)
    weight_name = None if data.weights is None else weight_parameter(template)
    if get_config()["enable_metadata_routing"]:
        own = {"sample_weight": data.weights, "groups": data.groups}
        given = {name: value for name, value in own.items() if value is not None}
        return dict(
            process_routing(owner, "fit", **parameters, **given)["estimator"]["fit"]
        )
    if weight_name:
        parameters = {**parameters, weight_name: data.weights}
    if data.groups is not None:
        for name in _group_parameters(template):
            parameters = {**parameters, name: data.groups}
    return parameters


def _step_prefix(model: Any) -> str:
    return f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""


def weight_parameter(template: Any) -> str:
    """Return the keyword that takes weights to the base with routing off."""
    *wrappers, base = nesting(template)
    prefix = "".join(map(_step_prefix, wrappers))
    if isinstance(base, TransformedTargetRegressor) and base.regressor is not None:
        return prefix + weight_parameter(base.regressor)
    accepted = signature(base.fit).parameters
    takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in accepted.values())
    # A skorch net would hand them to its module, and leave the loss unweighted.
    if "sample_weight" in accepted or (takes_any and not comes_from(base, "skorch")):
        return prefix + "sample_weight"
    raise ValueError(
        f"sample_weight was given, but {type(base).__name__}.fit takes no weights. "
        "Use a base that does, or leave sample_weight out."
    )


def _group_parameters(template: Any) -> list[str]:
    names, prefix = [], ""
    for model in nesting(template):
        if is_search(model) and get_routing_for_object(model.cv).consumes(
            "split", ["groups"]
        ):
            names.append(prefix + "groups")
        prefix += _step_prefix(model)
    return names


def needs_label_codes(template: Any) -> bool:
    """Tell whether the base takes only the labels 0, 1, 2 and so on."""
    return comes_from(innermost(template), "xgboost", "skorch", "ngboost")


def class_weights(member: Any, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the weight that a fitted base gives to each class."""
    weights = np.ones(len(classes))
    for name, value in innermost(member).get_params().items():
        option = name.rpartition("__")[2]
        if value is None or value is False:
            continue
        if name == "criterion__weight":
            option = "class_weights"
        if option in (
            "class_weight",
            "class_weights",
            "auto_class_weights",
            "is_unbalance",
        ):
            weights = _read_class_weight(value, classes, codes)
        elif option == "scale_pos_weight" and len(classes) == 2:
            weights[1] *= value
    return weights


def _read_class_weight(
    value: Any, classes: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    if isinstance(value, dict):
        weights = np.ones(len(classes))
        present = {label: w for label, w in value.items() if label in classes.tolist()}
        weights[find_labels(np.array(list(present), object), classes)] = list(
            present.values()
        )
        return weights
    if isinstance(value, str | bool):
        balanced = compute_class_weight(
            "balanced", classes=np.arange(len(classes)), y=codes
        )
        return np.sqrt(balanced) if value == "SqrtBalanced" else balanced
    return np.array([float(weight) for weight in value])
