"""Collect the outputs of fitted members, by the fastest route that is exact."""

from collections.abc import Sequence
from functools import cache
from inspect import signature
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn import linear_model, tree
from sklearn.utils import check_array

from .._data.labels import find_labels
from .._data.rows import count_rows
from .._engine.losses import class_probabilities
from .._engine.stack import Layers, Stack, with_ones
from .._maths.decomposition import Outputs, as_probabilities
from .._networks.base import BaseNetwork, predict_networks
from .._networks.mlp import is_mlp, layers_of
from .fitting import is_built_in, last_step
from .guards import blame, private_randomness
from .routing import needs_label_codes
from .wrappers import comes_from, innermost, unwrap

_LINEAR_REGRESSORS = (
    linear_model.ElasticNet,
    linear_model.HuberRegressor,
    linear_model.Lasso,
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
)
_TREES = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)


def variance_kind(estimator: Any) -> Literal["noise", "posterior"] | None:
    """Say what a regressor's own variance holds, if it has one.

    A posterior's variance is noise plus the model's own doubt.
    """
    base = innermost(estimator)
    if isinstance(base, BaseNetwork) or comes_from(base, "ngboost"):
        return "noise"
    if _takes_return_std(base.__class__):
        return "posterior"
    if comes_from(base, "catboost"):
        is_normal = base.get_params().get("loss_function") == "RMSEWithUncertainty"
        return "noise" if is_normal else None
    return None


@cache
def _takes_return_std(cls: Any) -> bool:
    return "return_std" in signature(cls.predict).parameters


def predict_outputs(
    estimators: Sequence[Any],
    X: Any,
    classes: np.ndarray | None,
    variances: bool = True,
    first_number: int = 0,
) -> Outputs:
    """Return float64 means, or with ``classes`` probabilities in that order."""
    with blame(first_number, estimators[0], "predict"):
        outputs = _predict_together(estimators, X, classes)
    if outputs is None:
        each = []
        for number, estimator in enumerate(estimators, first_number):
            with blame(number, estimator, "predict"), private_randomness(estimator, 0):
                each.append(predict_one(estimator, X, classes, variances))
        outputs = stack_outputs(each)
    for part in outputs:
        if part is not None and not np.isfinite(part).all():
            position = np.argwhere(~np.isfinite(part))[0, 0]
            with blame(first_number + position, estimators[position], "predict"):
                raise ValueError(
                    "it returned NaN or infinity. Check its input and settings."
                )
    return outputs


def stack_outputs(each: Sequence[tuple[np.ndarray, np.ndarray | None]]) -> Outputs:
    values, variances = zip(*each, strict=True)
    return Outputs(
        np.stack(values), None if variances[0] is None else np.stack(variances)
    )


def _predict_together(
    estimators: Sequence[Any], X: Any, classes: np.ndarray | None
) -> Outputs | None:
    """Check ``X`` once for all members, which costs more than their arithmetic."""
    first = estimators[0]
    if len({type(last_step(estimator)) for estimator in estimators}) > 1:
        return None
    if is_built_in(first):
        return predict_networks(estimators, X)
    if sparse.issparse(X):
        return None
    if all(is_mlp(last_step(estimator)) for estimator in estimators):
        return predict_mlps(estimators, X, classes)
    if type(first) in _LINEAR_REGRESSORS:
        X = _as_floats(X, first, np.float64)
        slopes = np.array([estimator.coef_ for estimator in estimators], np.float64)
        offsets = np.array([estimator.intercept_ for estimator in estimators])
        means = slopes.reshape(-1, X.shape[1]) @ X.T
        means = means.reshape(len(estimators), -1, len(X))
        means += offsets.reshape(len(estimators), -1, 1)
        return Outputs(means.swapaxes(1, 2))
    if type(first) in _TREES:
        X = _as_floats(X, first, np.float32, finite="allow-nan")
        method = getattr(type(first), "predict" if classes is None else "predict_proba")
        values = np.stack(
            [method(member, X, check_input=False) for member in estimators]
        )
        return Outputs(values.reshape(len(estimators), len(X), -1))
    return None


def _as_floats(
    X: Any, estimator: Any, dtype: Any, finite: bool | str = True
) -> np.ndarray:
    return check_array(
        X, dtype=dtype, ensure_all_finite=finite, estimator=estimator, input_name="X"
    )


def predict_mlps(
    estimators: Sequence[Any],
    X: Any,
    classes: np.ndarray | None,
    masks: Layers | None = None,
) -> Outputs | None:
    """Run MLPs, bare or ending Pipelines, as one stack if their shapes agree."""
    mlps = [last_step(estimator) for estimator in estimators]
    shapes = {(mlp.activation, *(layer.shape for layer in mlp.coefs_)) for mlp in mlps}
    if len(shapes) > 1:
        return None
    is_bare = all(estimator is last_step(estimator) for estimator in estimators)
    tables = []
    for estimator in estimators[:1] if is_bare else estimators:
        mlp, table = unwrap(estimator, X)
        if sparse.issparse(table):
            return None
        tables.append(with_ones(_as_floats(table, mlp, np.float64), np.float64))
    stack = Stack([layers_of(mlp) for mlp in mlps], mlps[0].activation, np.float64)
    outputs = stack.predict(np.stack(tables), masks)
    if classes is not None:
        outputs = class_probabilities(outputs)
    return Outputs(outputs.swapaxes(1, 2))


def predict_one(
    estimator: Any, X: Any, classes: np.ndarray | None, variances: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return one member's ``(row, column)`` outputs through its public methods."""
    n_rows = count_rows(X)
    if classes is not None:
        return _probabilities(estimator, X, classes), None
    mean, variance = _mean_and_variance(estimator, X, variances)
    mean = np.asarray(mean, np.float64).reshape(n_rows, -1)
    if variance is not None:
        variance = np.asarray(variance, np.float64).reshape(n_rows, -1)
        variance = np.broadcast_to(variance, mean.shape)
    return mean, variance


def _mean_and_variance(estimator: Any, X: Any, variances: bool) -> tuple[Any, Any]:
    if variance_kind(estimator) is None:
        return estimator.predict(X), None
    base, X = unwrap(estimator, X)
    if comes_from(base, "catboost"):
        return tuple(base.predict(X).T)
    if not variances:
        return base.predict(X), None
    if comes_from(base, "ngboost"):
        distribution = base.pred_dist(X).dist
        return distribution.mean(), distribution.var()
    mean, std = base.predict(X, return_std=True)
    return mean, np.square(std)


def _probabilities(estimator: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    coded = needs_label_codes(estimator)
    if hasattr(estimator, "predict_proba"):
        values = np.asarray(estimator.predict_proba(X), np.float64)
    elif hasattr(estimator, "decision_function") and (
        getattr(innermost(estimator), "decision_function_shape", "ovr") == "ovr"
    ):
        scores = np.asarray(estimator.decision_function(X), np.float64)
        values = class_probabilities(scores.reshape(len(scores), -1))
    else:
        labels = np.ravel(estimator.predict(X))
        votes = labels if coded else find_labels(labels, classes)
        return (votes[:, None] == np.arange(len(classes))).astype(np.float64)
    if values.shape[1:] != classes.shape:
        raise ValueError(
            f"it returned probabilities of shape {values.shape} for {len(classes)} "
            "classes. Give it one output per class."
        )
    own_classes = classes if coded else getattr(estimator, "classes_", classes)
    if not np.array_equal(own_classes, classes):
        values = values[:, find_labels(classes, own_classes)]
    return as_probabilities(values)
