"""Give each base the labels and the fit parameters that it needs."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from skunc._data.labels import find_labels
from skunc._data.targets import ClassTarget
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.wrappers import innermost, is_search, nesting, step_prefix
from skunc._types import Estimator, FitParameters


class Kind(NamedTuple):
    """A base, with the rows, the labels and the fit parameters as it takes them."""

    base: Estimator
    data: TrainingSet


def bag_share(kinds: Sequence[Kind]) -> float:
    return max(adapter_of(kind.base).bag_share for kind in kinds)


def route_names(bases: Sequence[Estimator]) -> dict[str, Estimator]:
    return {f"estimator{n or ''}": base for n, base in enumerate(bases)}


def prepare(
    owner: Estimator, bases: Sequence[Estimator], data: TrainingSet
) -> list[Kind]:
    kinds = []
    for name, base in route_names(bases).items():
        own = _with_labels_for(base, data)
        parameters = _member_parameters(owner, name, base, own)
        kinds.append(Kind(base, replace(own, parameters=parameters)))
    return kinds


def _with_labels_for(base: Estimator, data: TrainingSet) -> TrainingSet:
    adapter = adapter_of(base)
    if not isinstance(data.target, ClassTarget):
        return data
    if (dtype := adapter.label_dtype(innermost(base))) is None:
        return data
    encode = partial(find_labels, classes=data.target.classes)
    parameters = data.parameters | {
        name: adapter.encode_parameter(name.rpartition("__")[2], value, encode)
        for name, value in data.parameters.items()
        if value is not None
    }
    codes = ClassTarget(np.arange(data.target.n_columns, dtype=dtype))
    return replace(data, target=codes, parameters=parameters)


def _member_parameters(
    owner: Estimator, name: str, template: Estimator, data: TrainingSet
) -> FitParameters:
    """Name the weights, groups and other parameters as the template's ``fit`` wants."""
    parameters = dict(data.parameters)
    weight_name = None if data.weights is None else _weight_parameter(template)
    if get_config()["enable_metadata_routing"]:
        own = {"sample_weight": data.weights, "groups": data.groups}
        given = {key: value for key, value in own.items() if value is not None}
        return dict(process_routing(owner, "fit", **parameters, **given)[name]["fit"])
    if weight_name:
        parameters[weight_name] = data.weights
    prefix = ""
    for model in nesting(template) if data.groups is not None else ():
        if is_search(model) and get_routing_for_object(model.cv).consumes(
            "split", ["groups"]
        ):
            parameters[prefix + "groups"] = data.groups
        prefix += step_prefix(model)
    return parameters


def _weight_parameter(template: Estimator) -> str:
    """Return the keyword that takes weights to the base with routing off."""
    *wrappers, base = nesting(template)
    prefix = "".join(map(step_prefix, wrappers))
    if isinstance(base, TransformedTargetRegressor) and base.regressor is not None:
        return prefix + _weight_parameter(base.regressor)
    if adapter_of(base).takes_weights(base):
        return prefix + "sample_weight"
    raise ValueError(
        f"sample_weight was given, but {type(base).__name__}.fit takes no weights. "
        "Use a base that does, or leave sample_weight out."
    )


def with_parameters(bases: Any, changes: dict[str, Any], network: str) -> list:
    """Return a list of bases with changes such as ``estimator__0__alpha``."""
    if not isinstance(bases, list | tuple):
        raise ValueError(
            f"estimator={bases!r} has no parameter {next(iter(changes))!r} to set. "
            f"Name the base: estimator={network}() takes estimator__max_iter, and a "
            "list of bases takes estimator__0__max_iter for its first."
        )
    changed = list(bases)
    for name, value in changes.items():
        place, _, own = name.removeprefix("estimator__").partition("__")
        if not place.isdigit() or int(place) >= len(bases):
            raise ValueError(
                f"Invalid parameter {name!r}. Say which of the {len(bases)} bases it "
                f"is for, as in {name.replace('__', '__0__', 1)!r} for the first."
            )
        base = deepcopy(changed[int(place)])
        changed[int(place)] = base.set_params(**{own: value}) if own else value
    return changed
