"""Uncertainty for a model that is already fitted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import ensemble
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, MCDropoutRegressor


def rows(random, n):
    X = random.normal(size=(n, 3))
    return X, 2 * X[:, 0] + X[:, 1] + random.normal(0, 0.7 * np.exp(X[:, 2] / 2))


def labels(random, n):
    X = random.normal(size=(n, 3))
    chance = expit(2 * X[:, 0] - 2)
    return X, np.where(random.random(n) < chance, "yes", "no"), chance


@pytest.mark.parametrize(
    "base",
    [
        Ridge(),
        ensemble.HistGradientBoostingRegressor(max_iter=40),
        make_pipeline(
            StandardScaler(), ensemble.RandomForestRegressor(25, random_state=0)
        ),
        ensemble.BaggingRegressor(n_estimators=7, max_features=2, random_state=0),
        GaussianProcessRegressor(alpha=0.5),
    ],
    ids=lambda base: type(base).__name__,
)
def test_a_regressor_keeps_its_predictions_and_gets_honest_intervals(base, random):
    own = clone(base).fit(*rows(random, 400))
    before = pickle.dumps(own)
    model = EnsembleRegressor(FrozenEstimator(own), random_state=0)
    model = clone(model).fit(*rows(random, 1000))
    X, y = rows(random, 3000)
    assert model.estimators_[0] is own
    assert pickle.dumps(own) == before
    assert_array_equal(model.predict(X), own.predict(X))
    assert_array_equal(model.predict(X, return_std=True)[0], own.predict(X))
    assert_allclose(model.predict_members(X).mean(axis=0), own.predict(X), atol=1e-12)
    covered = skunc.audit(model, X, y, by=X[:, 2] > 0)["coverage"]
    assert_allclose(covered, 0.9, atol=0.05)  # One width gives 0.98 and 0.82.
    total, _, epistemic = model.predict_uncertainty(X)
    assert total.mean() == pytest.approx(np.mean((y - own.predict(X)) ** 2), rel=0.2)
    assert epistemic.mean() < 0.5 * total.mean()
    far = model.predict_uncertainty(X + np.array([20, 0, 0])).epistemic
    assert far.mean() > 10 * total.mean()
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.sample_y(X[:5], 2, 0), model.sample_y(X[:5], 2, 0))


def test_intervals_lean_towards_what_the_model_missed(random):
    own = DecisionTreeRegressor(max_depth=1).fit(*rows(random, 400))
    model = EnsembleRegressor(FrozenEstimator(own), random_state=0).fit(
        *rows(random, 300)
    )
    X, y = rows(random, 3000)
    lower, upper = model.predict_interval(X)
    assert np.mean((lower <= y) & (y <= upper)) > 0.86
    assert np.mean(upper - lower) < 0.6 * 3.29 * np.std(y - own.predict(X))


@pytest.mark.parametrize(
    "base",
    [
        LogisticRegression(class_weight="balanced"),
        RidgeClassifier(alpha=1e4),  # Far too timid.
        GaussianNB(),
        LinearSVC(),
        ensemble.RandomForestClassifier(min_samples_leaf=10, random_state=0),
        ensemble.BaggingClassifier(LogisticRegression(), random_state=0),
    ],
    ids=repr,
)
def test_a_classifier_keeps_its_labels_and_gets_calibrated(base, random):
    own = clone(base).fit(*labels(random, 1000)[:2])
    model = EnsembleClassifier(FrozenEstimator(own), random_state=0)
    model.fit(*labels(random, 2000)[:2])
    X, y, chance = labels(random, 3000)
    assert_array_equal(model.predict(X), own.predict(X))
    assert np.mean(np.abs(model.predict_proba(X)[:, 1] - chance)) < 0.05
    assert (
        skunc.metrics.set_coverage(y, model.predict_set(X), labels=own.classes_) > 0.88
    )


def test_the_calibration_rows_may_lack_a_class(labelled):
    X, y = labelled
    own = LogisticRegression().fit(X[:150], y[:150])
    kept = 150 + np.flatnonzero(y[150:] != "mid")
    model = EnsembleClassifier(FrozenEstimator(own)).fit(X[kept], y[kept])
    assert_array_equal(model.classes_, own.classes_)
    assert model.predict_proba(X).shape == (300, 3)
    with pytest.raises(ValueError, match="'other'"):
        model.fit(X, np.where(y == "mid", "other", y))


def test_update_moves_a_frozen_model_and_later_rows_get_more_doubt(random):
    X, y = rows(random, 900)
    X = pd.DataFrame(X).add_prefix("x").assign(index=np.arange(900))
    y[450:] += random.normal(0, 2, 450)
    own = Ridge().fit(X[:300], y[:300])
    model = EnsembleRegressor(
        FrozenEstimator(own), time_column="index", warm_start=True
    )
    model.fit(X[300:600], y[300:600]).fit(X[300:600], y[300:600])
    assert_array_equal(model.predict(X), own.predict(X))
    total = model.predict_uncertainty(X).total
    assert 1.5 < total[600:].mean() / total[300:600].mean() < 6
    model.update(X[600:], y[600:] + 5)
    assert np.mean(model.predict(X) - own.predict(X)) == pytest.approx(5, abs=0.5)


def test_what_cannot_be_frozen(linear):
    frozen = FrozenEstimator(Ridge().fit(*linear))
    with pytest.raises(NotFittedError):
        EnsembleRegressor(FrozenEstimator(Ridge())).fit(*linear)
    with pytest.raises(TypeError, match=r"not refitted.*'eval_set'"):
        EnsembleRegressor(frozen).fit(*linear, eval_set=[linear])
    with pytest.raises(ValueError, match="whole base of an ensemble"):
        MCDropoutRegressor(frozen).fit(*linear)


def test_a_frozen_model_may_hold_what_could_not_be_refitted_on_a_bag(linear):
    X, y = linear
    search = GridSearchCV(
        Ridge(), {"alpha": [1]}, cv=PredefinedSplit(np.arange(150) % 2)
    )
    frozen = FrozenEstimator(search.fit(X[:150], y[:150]))
    assert EnsembleRegressor(frozen).fit(X[150:], y[150:]).score(X, y) > 0.7
    with pytest.raises(ValueError, match="must be a classifier"):
        EnsembleClassifier(frozen).fit(X, y > 0)


@pytest.mark.skipif(
    not hasattr(RandomForestClassifier(), "categorical_features"),
    reason="needs scikit-learn 1.10",
)
# The forest's own fit gives this warning.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_frozen_forest_with_categorical_features(random):
    codes = random.integers(6, size=900)
    X = pd.DataFrame({"x": random.normal(size=900), "kind": 10 * codes + 5})
    own = RandomForestClassifier(20, categorical_features=["kind"], random_state=0)
    own.fit(X[:500], y := codes[:500] % 2)
    model = EnsembleClassifier(FrozenEstimator(own)).fit(X[500:], codes[500:] % 2)
    assert np.mean(model.predict_proba(X[:500]).argmax(axis=1) == y) > 0.98
