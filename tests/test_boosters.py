"""XGBoost, LightGBM, CatBoost and NGBoost as bases."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator

from skunc import EnsembleClassifier, EnsembleRegressor

CATBOOST = {
    "iterations": 60,
    "verbose": 0,
    "allow_writing_files": False,
    "thread_count": 1,
}
LIBRARIES = {
    "xgboost": ("XGB", {"n_estimators": 20, "max_depth": 3, "subsample": 0.8}),
    "lightgbm": ("LGBM", {"n_estimators": 30, "verbose": -1, "colsample_bytree": 0.7}),
    "catboost": ("CatBoost", CATBOOST),
    "ngboost": (
        "NGB",
        {
            "n_estimators": 30,
            "learning_rate": 0.1,
            "minibatch_frac": 0.8,
            "verbose": False,
        },
    ),
}


def booster(library, kind, **extra):
    prefix, settings = LIBRARIES[library]
    return getattr(pytest.importorskip(library), prefix + kind)(**settings | extra)


@pytest.mark.parametrize("library", LIBRARIES)
def test_regressors_are_calibrated_and_repeat(library, random):
    X, X_new = random.normal(size=(2, 1000, 3))
    y, y_new = (x[:, 0] + random.normal(size=1000) for x in (X, X_new))
    model = EnsembleRegressor(
        booster(library, "Regressor"), n_estimators=6, random_state=0
    )
    mean, std = model.fit(X, y, sample_weight=random.uniform(1, 2, 1000)).predict(
        X_new, return_std=True
    )
    assert np.mean(((y_new - mean) / std) ** 2) == pytest.approx(1, abs=0.15)
    assert_allclose(model.fit(X, y).predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize("library", LIBRARIES)
def test_members_on_the_same_rows_differ_by_their_seeds(library, linear):
    model = EnsembleRegressor(
        booster(library, "Regressor"), n_estimators=3, max_samples=1.0, calibration=None
    )
    assert len(np.unique(model.fit(*linear).predict_members(linear[0]), axis=0)) == 3


@pytest.mark.parametrize("library", LIBRARIES)
def test_string_labels_and_a_class_with_one_row(library, labelled):
    X, y = labelled[0], labelled[1].astype(object)
    y[0] = "lone"
    extra = {}
    if library == "ngboost":
        extra["Dist"] = pytest.importorskip("ngboost.distns").k_categorical(4)
    model = EnsembleClassifier(
        booster(library, "Classifier", **extra), n_estimators=4, random_state=0
    ).fit(X, y)
    assert model.predict_proba(X).shape == (300, 4)
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize(
    ("library", "weighting"),
    [
        ("xgboost", {"scale_pos_weight": 10}),
        ("lightgbm", {"is_unbalance": True}),
        ("catboost", {"auto_class_weights": "Balanced"}),
    ],
)
def test_class_weights_under_other_names_are_kept(library, weighting, random):
    X = random.normal(size=(3000, 2))
    y = X[:, 0] + random.logistic(size=3000) > 3
    model = EnsembleClassifier(
        booster(library, "Classifier", **weighting), n_estimators=4, random_state=0
    )
    assert model.fit(X, y).predict(X[y]).mean() > 0.3


@pytest.mark.parametrize("loss", ["RMSE", "RMSEWithUncertainty"])
def test_catboost_with_categorical_features(loss, random):
    X = pd.DataFrame(
        {"x": random.normal(size=600), "kind": random.choice(["a", "b"], 600)}
    )
    y = random.normal(X["x"], np.where(X["kind"] == "a", 0.5, 2))
    base = booster(
        "catboost",
        "Regressor",
        cat_features=["kind"],
        loss_function=loss,
        learning_rate=0.1,
    )
    model = EnsembleRegressor(base, n_estimators=4, random_state=0).fit(X, y)
    noise = (
        model.predict_uncertainty(X).to_frame().groupby(X["kind"])["aleatoric"].mean()
    )
    assert noise["b"] > 5 * noise["a"]
    assert len({member.random_seed_ for member in model.estimators_}) == 4


@pytest.mark.parametrize(
    ("library", "name"), [("lightgbm", "n_jobs"), ("catboost", "thread_count")]
)
def test_own_thread_pools_share_the_cores(library, name, linear):
    base = booster(library, "Regressor", **{name: None})
    with joblib.parallel_config("threading"):
        model = EnsembleRegressor(base, n_estimators=2, n_jobs=2).fit(*linear)
    assert model.estimators_[0].get_params()[name] == max(1, joblib.cpu_count() // 2)
    assert base.get_params().get(name) is None


@pytest.mark.parametrize(
    ("library", "setting"),
    [("catboost", {"auto_class_weights": "None"}), ("lightgbm", {"unbalance": True})],
)
def test_the_members_own_balance_is_kept(library, setting, rare_class):
    base = booster(library, "Classifier", **setting)
    calibrated, raw = (
        EnsembleClassifier(base, n_estimators=4, calibration=c, random_state=0)
        .fit(*rare_class)
        .predict_proba(rare_class[0])[:, 1]
        for c in ("oob", None)
    )
    assert calibrated.mean() == pytest.approx(raw.mean(), abs=0.04)


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
@pytest.mark.parametrize("library", ["xgboost", "ngboost"])
def test_validation_labels_follow_the_training_labels(library, labels, linear):
    X, codes = linear[0], (linear[1] > 0).astype(int)

    def probabilities(y):
        stopping = {"early_stopping_rounds": 3, "n_estimators": 40}
        extra = {"X_val": X[200:], "Y_val": y[200:]}
        if library == "xgboost":
            extra = {"eval_set": [(X[200:], y[200:])], "verbose": False}
        base = booster(library, "Classifier", **stopping)
        model = EnsembleClassifier(base, n_estimators=2, random_state=0)
        return model.fit(X[:200], y[:200], **extra).predict_proba(X)

    assert_allclose(probabilities(np.array(labels)[codes]), probabilities(codes))


def test_each_member_gets_its_own_callbacks(linear):
    X, y = linear
    stop = pytest.importorskip("lightgbm").early_stopping(20, verbose=False)
    base = booster("lightgbm", "Regressor", n_estimators=900, learning_rate=0.03)

    def rounds(n_jobs):
        model = EnsembleRegressor(base, n_jobs=n_jobs, random_state=0)
        with joblib.parallel_config("threading"):
            model.fit(
                X[:200], y[:200], eval_X=X[200:], eval_y=y[200:], callbacks=[stop]
            )
        return [member.best_iteration_ for member in model.estimators_]

    assert rounds(4) == rounds(1)


def test_a_frozen_catboost_that_states_its_noise(linear):
    X, y = linear
    own = booster("catboost", "Regressor", loss_function="RMSEWithUncertainty")
    model = EnsembleRegressor(FrozenEstimator(own.fit(X[:150], y[:150])))
    mean, std = model.fit(X[150:], y[150:]).predict(X, return_std=True)
    assert_allclose(mean, own.predict(X)[:, 0])
    assert std.shape == mean.shape


def test_catboost_states_its_noise_under_either_name(linear):
    found = [
        EnsembleRegressor(
            booster("catboost", "Regressor", **{name: "RMSEWithUncertainty"}),
            n_estimators=2,
            calibration=None,
            random_state=0,
        )
        .fit(*linear)
        .predict_uncertainty(linear[0])
        for name in ("loss_function", "objective")
    ]
    assert_allclose(*found)
    assert found[0].aleatoric.min() > 0


@pytest.mark.parametrize("name", ["T", "Cauchy", "LogitNormal", "MultivariateNormal"])
def test_ngboost_with_other_distributions(name, random):
    dist = getattr(pytest.importorskip("ngboost.distns"), name)
    X = random.normal(size=(1400, 2))
    y = 1 / (1 + np.exp(X / 2 + random.normal(0, 0.3, X.shape)))
    dist, y = (dist(2), y) if name == "MultivariateNormal" else (dist, y[:, 0])
    base = booster("ngboost", "Regressor", Dist=dist)
    model = EnsembleRegressor(base, n_estimators=4, random_state=0).fit(
        X[:400], y[:400]
    )
    mean, std = model.predict(X[400:], return_std=True)
    assert np.mean(((y[400:] - mean) / std) ** 2) == pytest.approx(1, abs=0.3)
