"""One member of a blended ensemble, as an estimator of its own."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from skunc._data.labels import encode_labels
from skunc._types import Estimator, Table

from .responses import Means, Probabilities


class _Blend(BaseEstimator):
    """The weighted mean of fitted ``estimators_``, one of each kind that was kept."""

    def __init__(self, estimators: list[Estimator], weights: np.ndarray) -> None:
        self.estimators, self.weights = estimators, weights

    @classmethod
    def of(
        cls, fitted: list[Estimator], weights: np.ndarray, responses: list, shape: tuple
    ) -> Self:
        """``responses`` holds the blend's own, and then each kind's."""
        return cls(fitted, weights)._adopt(fitted, responses, shape)

    def fit(self, X: Table, y: Any) -> Self:
        """Fit clones of the estimators. The weights stay."""
        response: Means | Probabilities = Means(np.size(y) // len(y))
        if isinstance(self, ClassifierMixin):
            response = Probabilities(encode_labels(y)[0])
        fitted = [clone(estimator).fit(X, y) for estimator in self.estimators]
        return self._adopt(fitted, [response] * (len(fitted) + 1), np.shape(y)[1:])

    def _adopt(self, fitted: list[Estimator], responses: list, shape: tuple) -> Self:
        self.estimators_, self._responses, self._shape = fitted, responses, shape
        return self

    def _blend(self, X: Table) -> np.ndarray:
        pairs = zip(self._responses[1:], self.estimators_, strict=True)
        each = [response.of(model, X, False).values for response, model in pairs]
        return np.tensordot(self.weights, each, 1)


class BlendedRegressor(RegressorMixin, _Blend):
    def predict(self, X: Table) -> np.ndarray:
        return self._blend(X).reshape(-1, *self._shape)


class BlendedClassifier(ClassifierMixin, _Blend):
    @property
    def classes_(self) -> np.ndarray:
        return self._responses[0].classes

    def predict_proba(self, X: Table) -> np.ndarray:
        return self._blend(X)

    def predict(self, X: Table) -> np.ndarray:
        return self.classes_[self._blend(X).argmax(axis=1)]
