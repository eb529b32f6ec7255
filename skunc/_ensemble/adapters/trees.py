"""scikit-learn's single trees, which share one check of their input."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.tree import BaseDecisionTree

from skunc._data.tables.batch import Batch
from skunc._maths.decomposition import Outputs
from skunc._types import Estimator

from .base import Adapter, as_floats


class Trees(Adapter):
    def handles(self, cls: type) -> bool:
        is_own = cls.__module__.startswith("sklearn.")
        return is_own and issubclass(cls, BaseDecisionTree)

    def predict_together(
        self, models: Sequence[Estimator], batch: Batch
    ) -> Outputs | None:
        if sparse.issparse(X := batch.X) or not all(map(_reads_plain_numbers, models)):
            return None
        X = as_floats(X, models[0], np.float32, ensure_all_finite="allow-nan")
        method = "predict_proba" if hasattr(models[0], "classes_") else "predict"
        values = [getattr(model, method)(X, check_input=False) for model in models]
        return Outputs(np.reshape(values, (len(models), len(X), -1)))


def _reads_plain_numbers(model: Estimator) -> bool:
    # A tree with categories encodes them in the very check that is skipped.
    is_tree = isinstance(model, BaseDecisionTree)
    return is_tree and getattr(model, "is_categorical_", None) is None
