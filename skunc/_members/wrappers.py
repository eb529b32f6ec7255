"""Look inside Pipelines and searches, and recognise other libraries' estimators."""

from collections.abc import Iterator
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline


def comes_from(estimator: Any, *packages: str) -> bool:
    """Tell whether a class of one of these packages is behind this, without imports."""
    return any(
        cls.__module__.partition(".")[0] in packages for cls in type(estimator).__mro__
    )


def is_search(model: Any) -> bool:
    return all(hasattr(model, name) for name in ("estimator", "refit", "error_score"))


def wrapped_by(model: Any) -> Any:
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


def nesting(model: Any) -> Iterator[Any]:
    """Yield ``model`` and everything that it wraps, from the outside in."""
    while model is not None:
        yield model
        model = wrapped_by(model)


def innermost(model: Any) -> Any:
    return [*nesting(model)][-1]


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the innermost estimator of a fitted model, and ``X`` as it gets it."""
    *wrappers, inner = nesting(model)
    for wrapper in wrappers:
        if isinstance(wrapper, Pipeline):
            for _, step in wrapper.steps[:-1]:
                # Samplers, which have no transform, act during fit only.
                if hasattr(step, "transform"):
                    X = step.transform(X)
        elif is_search(wrapper) and not hasattr(wrapper, "best_estimator_"):
            raise _no_best_estimator(wrapper)
    return inner, X


def _no_best_estimator(search: Any) -> Exception:
    name = type(search).__name__
    if search.refit:
        return NotFittedError(f"This {name} is not fitted yet. Call fit first.")
    return ValueError(
        f"This {name} has refit={search.refit}, so it holds no fitted model. "
        "Fit it with refit=True."
    )
