"""What a committee asks of a member: means, or class probabilities."""

from functools import singledispatch

import numpy as np

from skunc._data.labels import find_labels
from skunc._data.tables.rows import count_rows
from skunc._data.targets import ClassTarget, Target
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.wrappers import innermost, unwrap
from skunc._maths.decomposition import Outputs, as_probabilities
from skunc._models.engine.losses import class_probabilities
from skunc._types import Estimator, Table


@singledispatch
def ask(target: Target, model: Estimator, X: Table, variances: bool) -> Outputs:
    """Return one member's float64 ``(row, target or class)`` outputs."""
    adapter, shape = adapter_of(model), (count_rows(X), -1)
    if adapter.stated_variance(innermost(model)) is None:
        mean, variance = model.predict(X), None
    else:
        mean, variance = adapter.mean_and_variance(*unwrap(model, X), variances)
    mean = np.asarray(mean, np.float64).reshape(shape)
    if mean.shape[1] != target.n_columns:
        raise ValueError(
            f"it returned {mean.shape[1]} values per row; y has {target.n_columns}."
        )
    if variance is None:
        return Outputs(mean)
    return Outputs(mean, np.reshape(variance, shape) + np.zeros(mean.shape))


@ask.register
def _ask_for_probabilities(
    target: ClassTarget, model: Estimator, X: Table, variances: bool
) -> Outputs:
    if hasattr(model, "predict_proba"):
        values = np.asarray(model.predict_proba(X), np.float64)
    elif hasattr(model, "decision_function") and (
        getattr(innermost(model), "decision_function_shape", "ovr") == "ovr"
    ):
        scores = np.asarray(model.decision_function(X), np.float64)
        values = class_probabilities(scores.reshape(len(scores), -1))
    else:
        votes = find_labels(np.ravel(model.predict(X)), target.classes)
        return Outputs(np.eye(target.n_columns)[votes])
    if values.shape[1:] != target.classes.shape:
        raise ValueError(
            f"it returned probabilities of shape {values.shape} for "
            f"{target.n_columns} classes. Give it one output per class."
        )
    own_classes = getattr(model, "classes_", target.classes)
    if not np.array_equal(own_classes, target.classes):
        values = values[:, find_labels(target.classes, own_classes)]
    return Outputs(as_probabilities(values))
