"""Several kinds of base, and training that stops when left-out rows say so."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import skunc
from skunc import (
    EnsembleClassifier,
    EnsembleRegressor,
    MCDropoutRegressor,
    NeuralClassifier,
    NeuralRegressor,
    TreesClassifier,
    TreesRegressor,
)

STEPS = DecisionTreeRegressor(max_depth=2)


def line_and_steps(random, n):
    X = random.normal(size=(n, 6))
    return X, X[:, 1:].sum(axis=1) + 4 * (np.abs(X[:, 0]) > 0.7) + random.normal(size=n)


def blend(*bases, **parameters):
    return EnsembleRegressor(list(bases), random_state=0, **parameters)


def test_a_blend_beats_its_kinds_and_drops_a_useless_one(random):
    training, (X, y) = line_and_steps(random, 1500), line_and_steps(random, 3000)
    model = blend(Ridge(), DummyRegressor(strategy="quantile", quantile=1), STEPS).fit(
        *training
    )
    assert model.weights_[1] == 0
    assert_allclose(model.weights_[::2], 0.5, atol=0.15)
    for base in (Ridge(), STEPS):
        assert model.score(X, y) > blend(base).fit(*training).score(X, y) + 0.1
    assert skunc.metrics.interval_coverage(y, *model.predict_interval(X)) > 0.88
    for members in (model.estimators_, pickle.loads(pickle.dumps(model)).estimators_):
        assert_allclose([m.predict(X) for m in members], model.predict_members(X))
    rows = model.estimators_samples_[3]
    again = clone(model.estimators_[3]).fit(training[0][rows], training[1][rows])
    assert_allclose(again.predict(X), model.predict_members(X)[3])


def test_a_blend_of_classifiers_and_of_targets(labelled, linear):
    bases = [LinearSVC(), LogisticRegression(), TreesClassifier()]
    model = EnsembleClassifier(bases, calibration=None, random_state=0).fit(*labelled)
    member, X = model.estimators_[0], linear[0]
    assert model.weights_.sum() == pytest.approx(1)
    assert_allclose(member.predict_proba(X), model.predict_members(X)[0])
    assert member.score(*labelled) > 0.7
    y = np.c_[linear[1], 1000 * X[:, 0]]
    model = blend(TreesRegressor(), Ridge()).fit(X, y)
    assert model.weights_[1] > 0.8
    assert model.estimators_[0].predict(X).shape == y.shape


def test_a_blend_grows_alike_with_a_warm_start_or_more_workers(random):
    X, y = line_and_steps(random, 500)
    whole = blend(Ridge(), TreesRegressor()).fit(X, y)
    staged = blend(Ridge(), TreesRegressor(), n_estimators=4, warm_start=True, n_jobs=2)
    staged.fit(X, y).set_params(n_estimators=10).fit(X, y)
    assert_allclose(staged.predict_uncertainty(X), whole.predict_uncertainty(X))
    with pytest.raises(ValueError, match="as many: 2, not 1"):
        staged.set_params(estimator=Ridge()).fit(X, y)


def test_a_search_over_lists_and_bad_lists(linear):
    search = GridSearchCV(blend(), {"estimator": [[STEPS], [STEPS, Ridge()]]}, cv=2)
    assert len(search.fit(*linear).best_estimator_.weights_) == 2
    for model in (blend(), blend(Ridge(), "tree"), MCDropoutRegressor([Ridge()])):
        with pytest.raises(ValueError, match=r"estimator of .* must be an instance"):
            model.fit(*linear)
    with pytest.raises(ValueError, match="must be a regressor"):
        blend(Ridge(), LogisticRegression()).fit(*linear)


def test_the_default_takes_trees_only_where_they_help(random):
    X = random.lognormal(size=(1500, 10))
    rules = (
        (X[:, 0] > 2) * 3.0
        + (X[:, 1] < 0.6) * (X[:, 2] > 1.3)
        + random.normal(0, 0.05, 1500)
    )
    assert EnsembleRegressor(random_state=0).fit(X, rules).weights_[1:].sum() > 0.5
    plane = np.log(X).sum(axis=1) + random.normal(0, 0.05, 1500)
    assert_array_equal(
        EnsembleRegressor(random_state=0).fit(np.log(X), plane).weights_, [1, 0]
    )


@pytest.mark.parametrize("recipe", ["boosted", "random"])
def test_trees_learn_many_classes(recipe, random):
    X = random.uniform(size=(3000, 3))
    y = (6 * X[:, 0]).astype(int) + 6 * (3 * X[:, 1]).astype(int)
    assert (
        TreesClassifier(recipe, random_state=0)
        .fit(X[:2000], y[:2000])
        .score(X[2000:], y[2000:])
        > 0.85
    )


def test_training_stops_early_on_noise_and_goes_on_for_a_signal(random):
    X = random.normal(size=(600, 4))
    targets = random.normal(size=600), np.sin(2 * X[:, 0]) * X[:, 1]
    noise, signal = (NeuralRegressor(random_state=0).fit(X, y) for y in targets)
    assert 5 * noise.n_iter_ < signal.n_iter_
    noise, signal = (TreesRegressor(random_state=0).fit(X, y) for y in targets)
    assert 3 * len(noise.trees_) < len(signal.trees_)


def test_pruned_ramps_are_not_computed_and_change_nothing(random):
    X = random.lognormal(size=(1000, 10))
    network = NeuralClassifier(recipe="sparse", random_state=0).fit(X, X[:, 0] > 2)
    n_ramps, expected = network.layers_[0].shape[1] - 11, network.predict_proba(X)
    assert len(network.live_ramps_) < n_ramps / 3
    network.live_ramps_ = np.arange(n_ramps)
    assert_allclose(network.predict_proba(X), expected)


@pytest.mark.parametrize("seed", [0, 7])
def test_smooth_noise_is_estimated_smoothly(seed):
    random = np.random.default_rng(seed)
    x, grid = random.uniform(-4, 4, 2000), np.linspace(-3.5, 3.5, 300)
    y = random.normal(np.sin(1.5 * x), 0.1 + 0.05 * (x + 4))
    model = EnsembleRegressor(random_state=0).fit(x[:, None], y)
    noise = np.sqrt(model.predict_uncertainty(grid[:, None]).aleatoric)
    assert_allclose(noise, 0.1 + 0.05 * (grid + 4), rtol=0.15)
    assert np.abs(np.diff(noise)).sum() < 1.05 * np.ptp(noise)


def test_trees_find_a_column_among_thousands(random):
    X = random.normal(size=(400, 2000))
    y = np.abs(X[:, 1234]) + random.normal(0, 0.1, 400)
    assert (
        TreesRegressor(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:])
        > 0.7
    )


def test_weights_do_not_depend_on_the_targets_origin(random):
    X, y = line_and_steps(random, 500)
    near, far = (blend(Ridge(), TreesRegressor()).fit(X, y + c) for c in (0, 1e9))
    assert abs(near.weights_[0] - 0.5) > 0.1
    assert_allclose(far.weights_, near.weights_, atol=0.02)
