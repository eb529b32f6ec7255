"""Ordinary damage to a table, and misuse, cannot make intervals or sets collapse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, NeuralRegressor
from skunc.metrics import interval_coverage, set_coverage

BASES = [
    NeuralRegressor((16,), max_iter=25),
    Ridge(),
    HistGradientBoostingRegressor(max_iter=10, learning_rate=0.3),
    DecisionTreeRegressor(),
]
TARGETS = [
    lambda z: z,
    np.exp,
    lambda z: np.maximum(z, 0) ** 2,
    lambda z: np.round(np.exp(z / 2)),
]


def fit(base, X, y, seed=0, **parameters):
    return EnsembleRegressor(base, random_state=seed, **parameters).fit(X, y)


def coverage(model, X, y):
    return interval_coverage(y, *skunc.predict_interval(model, X))


def rows(random, n_rows):
    X = random.normal(size=(n_rows, 4))
    return X, X @ [1, 0.5, 0.3, 0] + random.normal(0, 0.7, n_rows)


@settings(max_examples=60)
@given(
    st.sampled_from(BASES),
    st.sampled_from(TARGETS),
    st.sets(st.sampled_from(["sentinel", "zero row", "copies", "wild y", "constant"])),
    st.integers(0, 999),
)
def test_any_mix_of_damage_keeps_coverage(base, target, damages, seed):
    random = np.random.default_rng(seed)
    (X, y), (X_new, y_new) = rows(random, 600), rows(random, 3000)
    X, X_new, y, y_new = X + 50, X_new + 50, target(y), target(y_new)
    if "sentinel" in damages:
        X[0, seed % 4] = random.choice([-999, 9999, 99999])
    if "zero row" in damages:
        X[1] = 0
    if "wild y" in damages:
        y[2] = y.max() * 10.0 ** random.integers(1, 7)
    if "constant" in damages:
        X[:, 3] = X_new[:, 3] = 7
    if "copies" in damages:
        X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    try:
        model = fit(base, X, y, seed)
    except ValueError as error:
        refusal = str(error)
    else:
        assert coverage(model, X_new, y_new) > 0.85
        return
    assert "wild y" in damages
    assert "in row 2, over 100 times" in refusal


@pytest.mark.parametrize("sentinel", [-999, 9999, 99999])
def test_one_sentinel_cell_under_ridge(sentinel, random):
    found, new = [], rows(random, 3000)
    for seed in range(12):
        X, y = rows(random, 600)
        X[seed, seed % 4] = sentinel
        found.append(coverage(fit(Ridge(), X, y, seed), *new))
    assert min(found) > 0.86
    assert np.mean(found) < 0.93


@pytest.mark.parametrize("seed", range(4))
def test_a_daily_cycle_in_a_lone_date_column(seed):
    random = np.random.default_rng(seed)
    hours = random.permutation(1200)
    X = pd.DataFrame({"time": pd.Timestamp("2024") + pd.to_timedelta(hours, "h")})
    y = random.normal(10 * np.sin(hours * np.pi / 12), 0.5)
    assert 0.85 < coverage(fit(None, X[:600], y[:600], seed), X[600:], y[600:]) < 0.96


@pytest.mark.parametrize("n_copies", [200, 600])
@pytest.mark.parametrize("base", [None, DecisionTreeRegressor()], ids=repr)
def test_rows_that_are_present_twice(base, n_copies, random):
    X, y = rows(random, 600)
    model = fit(base, np.r_[X, X[:n_copies]], np.r_[y, y[:n_copies]])
    assert 0.87 < coverage(model, *rows(random, 3000)) < 0.94


def test_coin_flips_that_are_present_three_times(random):
    X, y = random.normal(size=(3600, 4)), random.integers(2, size=3600)
    model = EnsembleClassifier(DecisionTreeClassifier(), random_state=0)
    model.fit(X[:600].repeat(3, axis=0), y[:600].repeat(3))
    assert set_coverage(y[600:], model.predict_set(X[600:])) > 0.87


def test_real_repeats_are_not_taken_for_copies(random):
    X = random.integers(3, size=(1500, 4))
    y = np.round(X.sum(axis=1) / 2 + random.normal(0, 0.5, 1500))
    model = fit(Ridge(), X[:1000], y[:1000]).conformalize(X[1000:], y[1000:])
    for bag in model.estimators_samples_:
        assert len(np.unique(X[bag], axis=0)) == 81


@pytest.mark.parametrize("calibration", ["oob", None])
@pytest.mark.parametrize("flips", [0, 0.03, 0.2])
def test_conformalize_on_a_target_with_two_values(calibration, flips, random):
    X = random.normal(size=(20_000, 2))
    y = np.where((X[:, 0] > 0) ^ (random.random(20_000) < flips), 2.3, 1.1)
    model = fit(DecisionTreeRegressor(), X[:600], y[:600], calibration=calibration)
    for size, count in [(1000, 15), (9, 150)]:
        found = []
        for held_out in 600 + np.arange(size * count).reshape(count, size):
            model.conformalize(X[held_out], y[held_out])
            lower, upper = model.predict_interval(X[-500:])
            found.append(
                [interval_coverage(y[-500:], lower, upper), np.mean(upper - lower)]
            )
        assert np.mean(found, axis=0)[0] > 0.89
        assert np.median(found, axis=0)[1] < 4


def test_the_distribution_follows_conformalize_and_each_call_replaces_the_last(random):
    (X, y), (X_new, y_new) = rows(random, 600), rows(random, 1000)
    model = fit(Ridge(), X, y).conformalize(X_new, y_new + 5)
    dist, interval = model.predict_dist(X), model.predict_interval(X)
    assert_array_equal(dist.interval(0.9), interval)
    assert_allclose(dist.ppf([[0.05], [0.95]]), interval, atol=0.02)
    assert np.mean(dist.median() - model.predict(X)) == pytest.approx(5, abs=0.15)
    once = fit(Ridge(), X, y).conformalize(X_new, y_new)
    model.conformalize(X_new, y_new)
    assert_array_equal(model.predict_interval(X), once.predict_interval(X))
    assert_array_equal(model.predict_uncertainty(X), once.predict_uncertainty(X))


def test_conformalize_gives_up_a_support_that_new_rows_contradict(random):
    X, y = rows(random, 3000)
    model = fit(Ridge(), X[:500], np.abs(y[:500]).round())
    model.conformalize(X[500:1500], y[500:1500])
    assert model.support_ == (-np.inf, np.inf)
    assert coverage(model, X[1500:], y[1500:]) > 0.87


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
@pytest.mark.parametrize("n_rows", [600, 30_000])
def test_conformalize_refuses_too_few_rows_and_those_that_fit_saw(
    n_rows, container, random
):
    X, y = rows(random, n_rows)
    seen = random.permutation(n_rows)[:100]
    for model, target in [
        (fit(Ridge(), X, y), y),
        (EnsembleClassifier(LogisticRegression(), n_estimators=3).fit(X, y > 0), y > 0),
    ]:
        with pytest.raises(ValueError, match="fit saw about 100%"):
            model.conformalize(container(X[seen]), target[seen])
        with pytest.raises(ValueError, match=r"at least 4 rows.*got 3"):
            model.conformalize(X[:3] + 1, target[:3])


def test_conformalize_takes_a_random_split_of_a_table_with_copies(random):
    X, y = rows(random, 1500)
    order = random.permutation(np.r_[:1500, :700])
    model = fit(Ridge(), X[order[:1400]], y[order[:1400]])
    model.conformalize(X[order[1400:]], y[order[1400:]])
    assert model.predict_interval(X[:1]).lower < model.predict(X[:1])


SELECT = SelectKBest(f_regression, k=30)


@pytest.mark.parametrize(
    "step",
    [
        SELECT,
        make_column_transformer((SELECT, slice(0, None))),
        make_pipeline(StandardScaler(), SELECT),
    ],
)
def test_a_step_that_leaks_is_refused_until_conformalized(step, random):
    X, y = random.normal(size=(2000, 2000)), random.normal(size=2000)
    pipeline = make_pipeline(step, EnsembleRegressor(Ridge(), random_state=0))
    model = GridSearchCV(pipeline, {}, cv=2, scoring=skunc.metrics.interval_scorer)
    assert np.isfinite(model.fit(X[:200], y[:200]).best_score_)
    for function in (
        skunc.predict_uncertainty,
        skunc.predict_dist,
        skunc.predict_interval,
    ):
        with pytest.raises(
            ValueError, match=r"SelectKBest learned from y.*inside the base"
        ):
            function(model, X[200:])
    skunc.conformalize(model, X[200:700], y[200:700])
    assert coverage(model, X[700:], y[700:]) > 0.87


def test_a_negligible_leak_is_let_through(random):
    X = random.normal(size=(1500, 100))
    y = X[:, :30].sum(axis=1) * 3 + random.normal(size=1500)
    for step, n_columns in [(SELECT, 100), (SelectKBest(f_regression, k=3), 8)]:
        model = make_pipeline(step, EnsembleRegressor(Ridge(), random_state=0))
        model.fit(X[:1000, :n_columns], y[:1000])
        assert coverage(model, X[1000:, :n_columns], y[1000:]) > 0.86


@pytest.mark.parametrize("base", [None, LogisticRegression()], ids=repr)
def test_one_row_of_each_class_is_very_unsure(base):
    X, y = 5 * np.eye(3), np.array(list("abc"))
    model = EnsembleClassifier(base, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.predict_proba(X).max() <= 0.5
    with pytest.raises(ValueError, match="more rows"):
        model.predict_set(X)
