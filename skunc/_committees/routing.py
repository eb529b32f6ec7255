"""Work out the fit parameters that a base needs."""

from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from .._adapters import adapter_of
from .._data.training_set import TrainingSet
from .._members.wrappers import is_search, nesting, step_prefix
from .._types import Estimator, FitParameters


def member_parameters(
    owner: Estimator, template: Estimator, data: TrainingSet
) -> FitParameters:
    """Name the weights, groups and other parameters as the template's ``fit`` wants."""
    parameters = dict(data.parameters)
    if isinstance(template, FrozenEstimator):
        if parameters:
            raise TypeError(
                "A FrozenEstimator is not refitted, so fit takes only sample_weight "
                f"and groups; got {sorted(parameters)}."
            )
        return {}
    weight_name = None if data.weights is None else _weight_parameter(template)
    if get_config()["enable_metadata_routing"]:
        own = {"sample_weight": data.weights, "groups": data.groups}
        given = {name: value for name, value in own.items() if value is not None}
        return dict(
            process_routing(owner, "fit", **parameters, **given)["estimator"]["fit"]
        )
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
