"""scikit-learn's plain linear regressors, which predict in one matrix product."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn import linear_model as lm

from skunc._data.tables.batch import Batch
from skunc._maths.decomposition import Outputs
from skunc._types import Estimator

from .base import Adapter, as_floats

_CLASSES = {lm.ElasticNet, lm.HuberRegressor, lm.Lasso, lm.LinearRegression, lm.Ridge}
_CLASSES |= {lm.RidgeCV}


class Linear(Adapter):
    def handles(self, cls: type) -> bool:
        return cls in _CLASSES

    def predict_together(
        self, models: Sequence[Estimator], batch: Batch
    ) -> Outputs | None:
        if sparse.issparse(X := batch.X) or not all(
            type(model) in _CLASSES for model in models
        ):
            return None
        X = as_floats(X, models[0], np.float64)
        slopes = np.array([model.coef_ for model in models], np.float64)
        means = (slopes.reshape(-1, X.shape[1]) @ X.T).reshape(len(models), -1, len(X))
        intercepts = [model.intercept_ for model in models]
        means += np.reshape(intercepts, (len(models), -1, 1))
        return Outputs(means.swapaxes(1, 2))
