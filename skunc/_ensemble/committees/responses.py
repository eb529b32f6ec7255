"""What a committee asks of a member: means, or class probabilities."""

from dataclasses import dataclass

import numpy as np

from skunc._data.labels import find_labels
from skunc._data.tables.rows import count_rows
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.wrappers import innermost, unwrap
from skunc._maths.decomposition import Outputs, as_probabilities
from skunc._models.engine.losses import class_probabilities
from skunc._saved.parts import Saved
from skunc._types import Estimator, Table


@dataclass(frozen=True)
class Means(Saved, saved_as="means"):
    n_columns: int

    def of(self, model: Estimator, X: Table, variances: bool) -> Outputs:
        """Return one member's float64 ``(row, target)`` outputs."""
        adapter, shape = adapter_of(model), (count_rows(X), -1)
        if adapter.variance_kind(innermost(model)) is None:
            mean, variance = model.predict(X), None
        else:
            mean, variance = adapter.mean_and_variance(*unwrap(model, X), variances)
        mean = np.asarray(mean, np.float64).reshape(shape)
        if mean.shape[1] != self.n_columns:
            raise ValueError(
                f"it returned {mean.shape[1]} values per row; y has {self.n_columns}."
            )
        if variance is None:
            return Outputs(mean)
        return Outputs(mean, np.reshape(variance, shape) + np.zeros(mean.shape))


@dataclass(frozen=True)
class Probabilities(Saved, saved_as="probabilities"):
    """``classes`` are the labels as the members know them, in the order wanted."""

    classes: np.ndarray

    @property
    def n_columns(self) -> int:
        return len(self.classes)

    def of(self, model: Estimator, X: Table, variances: bool) -> Outputs:
        """Return one member's float64 ``(row, class)`` outputs."""
        if hasattr(model, "predict_proba"):
            values = np.asarray(model.predict_proba(X), np.float64)
        elif hasattr(model, "decision_function") and (
            getattr(innermost(model), "decision_function_shape", "ovr") == "ovr"
        ):
            scores = np.asarray(model.decision_function(X), np.float64)
            values = class_probabilities(scores.reshape(len(scores), -1))
        else:
            votes = find_labels(np.ravel(model.predict(X)), self.classes)
            return Outputs(np.eye(self.n_columns)[votes])
        if values.shape[1:] != self.classes.shape:
            raise ValueError(
                f"it returned probabilities of shape {values.shape} for "
                f"{self.n_columns} classes. Give it one output per class."
            )
        own_classes = getattr(model, "classes_", self.classes)
        if not np.array_equal(own_classes, self.classes):
            values = values[:, find_labels(self.classes, own_classes)]
        return Outputs(as_probabilities(values))


Response = Means | Probabilities
