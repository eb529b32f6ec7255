"""scikit-learn's forests and bagging ensembles, whose prediction is a plain mean."""

import numpy as np
from scipy import sparse
from sklearn import ensemble

from skunc._types import Estimator, Table

from .base import Adapter, as_floats

_FORESTS = {ensemble.RandomForestRegressor, ensemble.RandomForestClassifier}
_FORESTS |= {ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier}
_BAGGING = {ensemble.BaggingRegressor, ensemble.BaggingClassifier}


class Forests(Adapter):
    def handles(self, cls: type) -> bool:
        return cls in _FORESTS | _BAGGING  # A subclass may predict otherwise.

    def own_members(self, base: Estimator) -> list[Estimator]:
        # Bagging counts votes where its members have no probabilities.
        has_votes = hasattr(base, "classes_") and not hasattr(base[0], "predict_proba")
        # Only the forest itself knows the codes that its trees have for categories.
        has_codes = np.any(getattr(base, "is_categorical_", None))
        return [] if has_votes or has_codes or len(base) < 2 else base.estimators_

    def predict_own_members(self, base: Estimator, X: Table) -> np.ndarray:
        method = "predict_proba" if hasattr(base, "classes_") else "predict"
        options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        if type(base) in _FORESTS:
            X = as_floats(X, base, np.float32, **options)
            check = sparse.issparse(X)
            values = [getattr(tree, method)(X, check_input=check) for tree in base]
            return np.reshape(values, (len(base), X.shape[0], -1))
        X, values = as_floats(X, base, None, **options), []
        for member, columns in zip(base, base.estimators_features_, strict=True):
            values.append(getattr(member, method)(X[:, columns]))
            if method == "predict_proba":  # A bag may lack a class.
                values[-1] = values[-1] @ np.eye(base.n_classes_)[member.classes_]
        return np.reshape(values, (len(base), X.shape[0], -1))
