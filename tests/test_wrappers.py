"""Reaching an ensemble through Pipelines and searches, and scoring it there."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, metrics

WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "nested": lambda model: make_pipeline(
        StandardScaler(), "passthrough", make_pipeline(model)
    ),
    "search": lambda model: GridSearchCV(
        make_pipeline(StandardScaler(), model), {}, cv=2
    ),
    "inner search": lambda model: make_pipeline(
        StandardScaler(), GridSearchCV(model, {}, cv=2)
    ),
}
SCORING = {
    "nll": metrics.nll_scorer,
    "crps": metrics.crps_scorer,
    "interval": metrics.interval_scorer,
}


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_free_functions_equal_the_direct_calls(wrapper, linear):
    X, y = 5 * linear[0] + 3, linear[1]
    scaled = StandardScaler().fit_transform(X)
    direct = EnsembleRegressor(Ridge(), random_state=0).fit(scaled, y)
    model = WRAPPERS[wrapper](clone(direct)).fit(X, y)
    assert_allclose(
        skunc.predict_uncertainty(model, X), direct.predict_uncertainty(scaled)
    )
    assert_allclose(skunc.predict_members(model, X), direct.predict_members(scaled))
    assert_allclose(
        skunc.predict_dist(model, X).ppf(0.2), direct.predict_dist(scaled).ppf(0.2)
    )
    assert skunc.conformalize(model, X, y + 1) is model
    assert_allclose(
        skunc.predict_interval(model, X, 0.8),
        direct.conformalize(scaled, y + 1).predict_interval(scaled, 0.8),
    )

    direct = EnsembleClassifier(LogisticRegression(), random_state=0).fit(scaled, y > 0)
    model = WRAPPERS[wrapper](clone(direct)).fit(X, y > 0)
    assert_array_equal(
        skunc.predict_set(model, X, 0.95, True), direct.predict_set(scaled, 0.95, True)
    )
    assert_allclose(
        skunc.predict_uncertainty(model, X, "zero_one"),
        direct.predict_uncertainty(scaled, "zero_one"),
    )


def test_models_that_hold_no_usable_ensemble(linear):
    X, y = linear
    ensemble = EnsembleRegressor(Ridge())
    for model, error, message in [
        (
            GridSearchCV(ensemble, {}, cv=2, refit=False).fit(X, y),
            ValueError,
            "refit=True",
        ),
        (GridSearchCV(ensemble, {}), NotFittedError, "not fitted"),
        (make_pipeline(Ridge()).fit(X, y), TypeError, "ends in Ridge"),
        (TransformedTargetRegressor(ensemble).fit(X, y), TypeError, "Move it inside"),
    ]:
        with pytest.raises(error, match=message):
            skunc.predict_uncertainty(model, X)


def test_a_transformed_target_as_the_base_gives_the_original_units(linear):
    X, y = linear
    base = TransformedTargetRegressor(Ridge(), transformer=StandardScaler())
    total = (
        EnsembleRegressor(base, random_state=0)
        .fit(X, 100 * y)
        .predict_uncertainty(X)
        .total
    )
    assert total.mean() == pytest.approx(1e4, rel=0.2)


def test_scorers_are_weighted_in_a_search(routing, linear):
    X, y = linear
    weights, (train, test) = np.abs(y), np.split(np.arange(300), [200])
    base = Ridge().set_fit_request(sample_weight=True) if routing else Ridge()
    model = EnsembleRegressor(base, random_state=0)
    search = GridSearchCV(
        model, {}, scoring=SCORING, refit="crps", cv=[(train, test)], n_jobs=2
    )
    results = search.fit(X, y, sample_weight=weights).cv_results_

    model.fit(X[train], y[train], sample_weight=weights[train])
    dist, weighted = model.predict_dist(X[test]), {"sample_weight": weights[test]}
    expected = [
        metrics.negative_log_likelihood(y[test], dist, **weighted),
        metrics.crps(y[test], dist, **weighted),
        metrics.interval_score(y[test], *model.predict_interval(X[test]), **weighted),
    ]
    assert_allclose([-results[f"mean_test_{name}"][0] for name in SCORING], expected)
    if routing:
        scores = cross_validate(
            Pipeline([("only", model)]),
            X,
            y,
            scoring=SCORING,
            cv=[(train, test)],
            params={"sample_weight": weights},
        )
        assert_allclose([-scores[f"test_{name}"][0] for name in SCORING], expected)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("name", SCORING)
def test_scorers_prefer_the_better_pipeline(name, linear):
    pipeline = Pipeline(
        [
            ("scale", StandardScaler()),
            ("model", EnsembleRegressor(Ridge(), random_state=0)),
        ]
    )
    search = GridSearchCV(
        pipeline, {"model__estimator__alpha": [1e4, 1]}, scoring=SCORING[name], cv=2
    )
    assert search.fit(*linear).best_index_ == 1


def test_nll_scorer_is_the_log_loss_of_a_classifier(labelled):
    X, y = labelled
    model = make_pipeline(EnsembleClassifier(LogisticRegression(), random_state=0)).fit(
        X, y
    )
    assert metrics.nll_scorer(model, X, y) == -log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize(
    "wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV]
)
def test_a_decision_threshold_around_the_ensemble(wrapper, linear):
    X, y = linear[0], linear[1] > 0
    direct = EnsembleClassifier(LogisticRegression(), random_state=0)
    with pytest.raises(NotFittedError):
        skunc.predict_set(wrapper(direct), X)
    assert_array_equal(
        skunc.predict_uncertainty(wrapper(direct).fit(X, y), X),
        direct.fit(X, y).predict_uncertainty(X),
    )


def test_stacking_with_its_default_final_estimator_as_the_base(linear):
    X, y = linear
    shared = {"n_estimators": 3, "random_state": 0}
    regressor = EnsembleRegressor(StackingRegressor([("a", Ridge())]), **shared)
    assert regressor.fit(X, y).score(X, y) > 0.8
    base = StackingClassifier([("a", LogisticRegression())])
    assert EnsembleClassifier(base, **shared).fit(X, y > 0).score(X, y > 0) > 0.8
