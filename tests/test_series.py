"""Series of very different sizes are predicted and followed in their own units."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import skunc
from skunc import (
    EnsembleClassifier,
    EnsembleRegressor,
    NeuralRegressor,
    TreesRegressor,
    metrics,
)

SIZES = {"kiosk": 5, "corner": 50, "market": 500, "mall": 5000, "online": 50_000}


def shops(random, n_days):
    days = pd.date_range("2022", periods=n_days)
    X = pd.MultiIndex.from_product([days, SIZES], names=["day", "shop"]).to_frame(False)
    return X, X["shop"].map(SIZES) * random.normal(1, 0.1, len(X))


def is_covered(model, X, y):
    lower, upper = model.predict_interval(X)
    return (lower <= y) & (y <= upper)


@pytest.fixture(scope="module")
def chain():
    X, y = shops(np.random.default_rng(0), 500)
    return EnsembleRegressor(random_state=0).fit(X[:1500], y[:1500]), X[1500:], y[1500:]


def test_each_of_five_shops_gets_its_own_interval(chain):
    model, X, y = chain
    sizes = X["shop"].map(SIZES).to_numpy()
    assert_allclose(model.predict(X) / sizes, 1, atol=0.04)
    assert_allclose(
        model.predict_interval(X) / sizes - [[0.835], [1.165]], 0, atol=0.08
    )
    assert is_covered(model, X, y).groupby(X["shop"]).mean().between(0.83, 0.98).all()


@pytest.mark.parametrize("base", [NeuralRegressor, TreesRegressor])
def test_a_baseline_keeps_the_mean_of_a_skewed_target(base, random):
    size = np.exp(random.uniform(0, 8, (6000, 1)))
    y = size[:, 0] * random.exponential(size=6000)
    model = base(baseline=True, random_state=0).fit(size, y)
    assert np.mean(model.predict(size) / size[:, 0]) == pytest.approx(1, abs=0.08)


def test_a_baseline_is_refused_where_it_is_worse(random):
    X = random.uniform(0, 1, (1500, 2))
    y = 5 + 1000 * np.maximum(X.sum(axis=1) - 0.9, 0) + random.normal(size=1500)
    assert NeuralRegressor(random_state=0).fit(X, y).baseline_ is None
    with pytest.raises(ValueError, match="baseline of NeuralRegressor must be"):
        NeuralRegressor(baseline="log").fit(X, y)


def test_a_baseline_is_saved_warm_started_and_takes_odd_cells(random):
    X = pd.DataFrame({"last": np.exp(random.uniform(0, 8, 400))})
    y = X["last"] * random.normal(1, 0.05, 400)
    base = NeuralRegressor(baseline=True, max_iter=20, warm_start=True)
    model = EnsembleRegressor(base, n_estimators=4, warm_start=True, random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(X, y))).set_params(n_estimators=8)
    assert_allclose(model.fit(X, y).predict(X), X["last"], rtol=0.1)
    odd = pd.DataFrame({"last": [0, -5, np.nan, 1e30]})
    assert np.isfinite(model.predict_interval(odd)).all()
    assert model.predict(odd).min() >= 0


def test_update_moves_each_shop_in_its_own_units(chain):
    model, X, y = deepcopy(chain)
    for rows in np.arange(300).reshape(-1, 50):
        model.update(X.iloc[rows], 1.3 * y.iloc[rows])
    assert_allclose(model.predict(X) / X["shop"].map(SIZES), 1.3, atol=0.08)
    assert is_covered(model, X, 1.3 * y).groupby(X["shop"]).mean().min() > 0.78


def test_update_by_follows_each_shops_level_and_width(chain, random):
    model, X, y = deepcopy(chain)
    y = y.mask(X["shop"] == "kiosk", 1.5 * y)
    y = y.mask(X["shop"] == "mall", 5000 * random.normal(1, 0.25, len(y)))
    for rows in np.arange(600).reshape(-1, 25):
        skunc.update(make_pipeline(model), X.iloc[rows], y.iloc[rows], by="shop")
    X, y, model = X[600:], y[600:], pickle.loads(pickle.dumps(model))
    levels = pd.Series(model.predict(X) / y).groupby(X["shop"]).median()
    assert levels.between(0.9, 1.1).all()
    assert is_covered(model, X, y).groupby(X["shop"]).mean().min() > 0.78
    assert_allclose(
        model.predict(X.assign(shop=X["shop"].str.upper())), model.predict(X)
    )
    assert b"kiosk" not in pickle.dumps(model)


def test_a_new_series_gets_the_cautious_answer(random):
    X = np.c_[random.normal(size=1400), random.integers(20, size=1400)]
    y = X[:, 0] + random.normal(size=1400)
    model = EnsembleRegressor(Ridge(), random_state=0).fit(X[:400], y[:400])
    y += random.normal(0, 2, 20)[X[:, 1].astype(int)]
    for rows in np.arange(400, 1400).reshape(-1, 50):
        model.update(X[rows], y[rows], by=[1])
    known, new = np.ptp(model.predict_interval([[0, 10], [0, 10.5]]), axis=0)
    assert known == pytest.approx(3.3, rel=0.3)
    assert new > 1.5 * known


@pytest.mark.parametrize("bad", [0, -999])
def test_three_bad_outcomes_at_the_end_change_little(bad, random):
    X = random.normal(size=(1700, 1))
    y = 100 + 5 * X[:, 0] + random.normal(size=1700)
    model = EnsembleRegressor(Ridge(), random_state=0).fit(X[:500], y[:500])
    y[697:700] = bad
    before = model.predict(X)
    model.update(X[500:700], y[500:700])
    assert_allclose(model.predict(X), before, atol=0.4)
    assert (
        0.85
        < metrics.interval_coverage(y[700:], *model.predict_interval(X[700:]))
        < 0.96
    )


def test_rows_of_one_time_have_no_order(chain):
    model, X, y = chain
    X, y = X[:200].assign(day=X["day"].iloc[0]), y[:200]
    order = np.argsort(y / X["shop"].map(SIZES)).to_numpy()
    given, ranked = (
        deepcopy(model).update(X.iloc[r], y.iloc[r]) for r in (slice(None), order)
    )
    assert_allclose(ranked.predict_interval(X), given.predict_interval(X))
    assert is_covered(ranked, *chain[1:]).mean() > 0.8


def test_a_refused_update_names_the_remedy_and_changes_nothing(chain, labelled):
    model, X, y = deepcopy(chain)
    for by, message in [
        ("store", "none of the 2 columns"),
        (X["shop"], "must name a col"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(X, y, by=by)
    assert_allclose(model.predict_interval(X), chain[0].predict_interval(X))
    model = EnsembleClassifier(LogisticRegression()).fit(*labelled)
    with pytest.raises(ValueError, match=r"'new' is not among.*fit again"):
        model.update(np.zeros((2, 3)), ["low", "new"])
    with pytest.raises(ValueError, match="classifier does not have"):
        model.update(np.zeros((1, 3)), ["low"], by=0)
