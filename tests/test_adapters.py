"""Every fast path gives what the members themselves give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, tree
from sklearn.base import is_classifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skunc import (
    EnsembleClassifier,
    EnsembleRegressor,
    NeuralClassifier,
    NeuralRegressor,
)
from skunc._data.tables.batch import Batch
from skunc._ensemble.adapters import _ADAPTERS, adapter_of
from skunc._ensemble.adapters.base import Adapter
from skunc._maths.decomposition import Outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BASES = [
    linear_model.ElasticNet(),
    linear_model.HuberRegressor(),
    linear_model.Lasso(0.1),
    linear_model.LinearRegression(fit_intercept=False),
    linear_model.Ridge(),
    linear_model.RidgeCV(),
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeRegressor(),
    tree.ExtraTreeClassifier(),
    tree.ExtraTreeRegressor(),
    MLPClassifier(max_iter=3),
    make_pipeline(StandardScaler(), MLPRegressor(max_iter=3)),
    NeuralClassifier(max_iter=3),
    NeuralRegressor(max_iter=3),
]


def check_members(base, X, y):
    kind, method = EnsembleRegressor, "predict"
    if is_classifier(base):
        kind, method, y = EnsembleClassifier, "predict_proba", np.digitize(y, [-1, 1])
    model = kind(base, n_estimators=4, calibration=None, random_state=0).fit(X, y)
    own = [getattr(member, method)(X) for member in model.estimators_]
    assert_allclose(model.predict_members(X), own, atol=1e-10)
    return model


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
@pytest.mark.parametrize("base", BASES, ids=repr)
def test_fast_prediction_is_each_members_own(base, container, linear):
    X, y = container(linear[0]), linear[1]
    model = check_members(base, X, y)
    assert adapter_of(base).predict_together(model.estimators_, Batch(X)) is not None
    if not is_classifier(base) and not isinstance(base, linear_model.HuberRegressor):
        check_members(base, X, np.c_[y, -y])


def test_no_fast_path_is_left_out():
    fast = {
        a for a in _ADAPTERS if type(a).predict_together != Adapter.predict_together
    }
    assert fast == set(map(adapter_of, BASES))


@pytest.mark.skipif(
    not hasattr(tree.DecisionTreeRegressor(), "categorical_features"),
    reason="needs scikit-learn 1.10",
)
@pytest.mark.parametrize("levels", [list("abcd"), 100_000_001 + np.arange(4)])
@pytest.mark.parametrize(
    "base", [tree.DecisionTreeRegressor, tree.DecisionTreeClassifier]
)
def test_trees_with_categorical_features(base, levels, random):
    codes = random.integers(4, size=300)
    X = pd.DataFrame({"x": random.normal(size=300), "kind": np.array(levels)[codes]})
    y = 2.0 * (codes % 2) - 0.5 + random.normal(0, 0.1, 300)
    check_members(base(categorical_features=["kind"]), X, y)


class Foreign(linear_model.Ridge):
    __module__ = "acme.models"

    def predict_moments(self, X):
        return self.predict(X), np.full(len(X), 7.0)


class Acme(Adapter):
    """The example in doc/development.rst."""

    package = "acme"

    def stated_variance(self, base):
        return "noise"

    def mean_and_variance(self, base, X, variances):
        return Outputs(*base.predict_moments(X))


def test_another_library_needs_only_its_adapter(linear, monkeypatch):
    monkeypatch.setattr("skunc._ensemble.adapters._ADAPTERS", [Acme(), *_ADAPTERS])
    base = make_pipeline(StandardScaler(), Foreign())
    model = EnsembleRegressor(base, calibration=None).fit(*linear)
    assert_allclose(model.predict_uncertainty(linear[0]).aleatoric, 7)
