"""One member of a blended ensemble, as an estimator of its own."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from skunc._data.targets import ClassTarget, NumericTarget, Target
from skunc._ensemble.asking import ask
from skunc._saved.parts import Saved
from skunc._types import Estimator, Table


@dataclass(eq=False, repr=False)
class _Blend(Saved, BaseEstimator):
    """The weighted mean of fitted ``estimators_``, one of each kind that was kept."""

    estimators: list[Estimator]
    weights: np.ndarray

    def fit(self, X: Table, y: Table) -> Self:
        """Fit clones of the estimators. The weights stay."""
        is_classifier = isinstance(self, ClassifierMixin)
        self.target_: Any = ClassTarget.of(y) if is_classifier else NumericTarget.of(y)
        self.estimators_ = [clone(estimator).fit(X, y) for estimator in self.estimators]
        self.own_targets_ = [self.target_] * len(self.estimators_)
        return self

    def _blend(self, X: Table) -> np.ndarray:
        pairs = zip(self.own_targets_, self.estimators_, strict=True)
        each = [ask(target, model, X, False).values for target, model in pairs]
        return np.tensordot(self.weights, each, 1)


class BlendedRegressor(RegressorMixin, _Blend, saved_as="blended regressor"):
    def predict(self, X: Table) -> np.ndarray:
        return self.target_.shaped(self._blend(X))


class BlendedClassifier(ClassifierMixin, _Blend, saved_as="blended classifier"):
    @property
    def classes_(self) -> np.ndarray:
        return self.target_.classes

    def predict_proba(self, X: Table) -> np.ndarray:
        return self._blend(X)

    def predict(self, X: Table) -> np.ndarray:
        return self.classes_[self._blend(X).argmax(axis=1)]


def blend_of(
    fitted: list[Estimator], weights: np.ndarray, target: Target, own_targets: list
) -> Estimator:
    cls = BlendedClassifier if isinstance(target, ClassTarget) else BlendedRegressor
    blend = cls(fitted, weights)
    blend.estimators_, blend.target_, blend.own_targets_ = fitted, target, own_targets
    return blend
