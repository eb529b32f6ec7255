"""Look inside Pipelines and searches."""

from collections.abc import Iterator

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from skunc._types import Estimator, Table


def is_search(model: Estimator) -> bool:
    return all(hasattr(model, name) for name in ("estimator", "refit", "error_score"))


def wrapped_by(model: Estimator) -> Estimator:
    """Return the estimator whose outputs ``model`` passes on, or None."""
    if isinstance(model, Pipeline):
        return model.steps[-1][1]
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return getattr(model, "estimator_", model.estimator)
    if is_search(model):
        return getattr(model, "best_estimator_", model.estimator)
    return None


def nesting(model: Estimator) -> Iterator[Estimator]:
    """Yield ``model`` and everything that it wraps, from the outside in."""
    while model is not None:
        yield model
        model = wrapped_by(model)


def innermost(model: Estimator) -> Estimator:
    return [*nesting(model)][-1]


def step_prefix(model: Estimator) -> str:
    """Return what takes a fit parameter past ``model`` to the estimator it wraps."""
    return f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""


def parts(value: Estimator) -> list[Estimator]:
    """List every estimator and splitter within ``value``, at any depth."""
    found = []
    if isinstance(value, type | FrozenEstimator):
        return []
    if hasattr(value, "get_params"):
        found, value = [value], value.get_params(deep=False)
    elif hasattr(value, "get_n_splits"):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        found += [part for item in value for part in parts(item)]
    return found


def transformers(model: Estimator) -> list[Estimator]:
    """List the steps that a fitted model applies before its innermost estimator."""
    steps = []
    for wrapper in nesting(model):
        if isinstance(wrapper, Pipeline):
            # Samplers, which have no transform, act during fit only.
            steps += [s for _, s in wrapper.steps[:-1] if hasattr(s, "transform")]
        elif is_search(wrapper) and not hasattr(wrapper, "best_estimator_"):
            name = type(wrapper).__name__
            if wrapper.refit:
                raise NotFittedError(f"This {name} is not fitted yet. Call fit first.")
            raise ValueError(
                f"This {name} holds no fitted model. Fit it with refit=True."
            )
    return steps


def unwrap(model: Estimator, X: Table) -> tuple[Estimator, Table]:
    """Return the innermost estimator of a fitted model, and ``X`` as it gets it."""
    for step in transformers(model):
        X = step.transform(X)
    return innermost(model), X


def input_names(model: Estimator) -> list[str] | None:
    """Name the columns that the innermost estimator gets, if the steps before can."""
    names = None
    try:
        for step in transformers(model):
            names = step.get_feature_names_out(names)
    except AttributeError:
        return None
    return None if names is None else list(names)
