"""Later rows get what the base loses on an unseen period, and update tracks them."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, metrics


def make_series(random, n_rows):
    days = pd.date_range("2020", periods=n_rows)
    return pd.DataFrame({"x": random.normal(size=n_rows), "day": days})


def on_x(base):
    return make_pipeline(make_column_transformer(("passthrough", ["x"])), base)


def fit(X, y, **parameters):
    return EnsembleRegressor(on_x(Ridge()), random_state=0, **parameters).fit(X, y)


def coverage(model, X, y, level=0.9):
    return metrics.interval_coverage(y, *model.predict_interval(X, level))


def test_later_rows_get_the_drift_as_epistemic_and_earlier_ones_do_not(random):
    X = make_series(random, 1200)
    y = X["x"] + 12 * (X.index / 1000) ** 5 + random.normal(size=1200)
    past = random.permutation(1000)
    timed, blind = (fit(X.iloc[past], y[past], time_column=c) for c in ("auto", None))
    assert (timed.time_column_, blind.time_column_) == ("day", None)
    assert coverage(timed, X[1000:], y[1000:]) > 0.85
    assert coverage(blind, X[1000:], y[1000:]) < 0.75
    ours, theirs = timed.predict_uncertainty(X), blind.predict_uncertainty(X)
    assert_allclose(ours.aleatoric, theirs.aleatoric)
    assert_allclose(ours.epistemic[:1000], theirs.epistemic[:1000])


def test_a_steady_series_gets_next_to_nothing(random):
    X = make_series(random, 2400)
    y = X["x"] + random.normal(size=2400)
    total = fit(X[:2000], y[:2000]).predict_uncertainty(X[2000:]).total
    assert 0.85 < total.mean() < 1.3


def test_time_as_text_or_a_number_by_name_or_position(random):
    X = make_series(random, 220)
    y = X["x"] + X.index / 20
    results = [
        fit(table[:200], y[:200], time_column=column).predict_uncertainty(table[200:])
        for table, column in [
            (X, "day"),
            (X.astype({"day": str}), "auto"),
            (X.assign(day=X.index), -1),
        ]
    ]
    assert_allclose(results[1], results[0])
    assert_allclose(results[2].epistemic, results[0].epistemic, rtol=0.1)


@pytest.mark.parametrize(
    ("column", "message"),
    [("date", "none of the 3"), (7, "none of"), ("kind", "dates or"), (1.5, "a name")],
)
def test_a_wrong_time_column_is_refused(column, message, random):
    X = make_series(random, 50).assign(kind="a")
    with pytest.raises(ValueError, match=message):
        fit(X, X["x"], time_column=column)


def test_a_base_that_fails_on_the_later_period_gets_a_cautious_guess(random):
    X = make_series(random, 200).assign(kind=["old"] * 180 + ["new"] * 20)
    base = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), Ridge())
    with pytest.warns(UserWarning, match="could not be checked"):
        model = EnsembleRegressor(base, random_state=0).fit(X, X["x"])
    _, aleatoric, epistemic = model.predict_uncertainty(
        make_series(random, 201).assign(kind="new")[200:]
    )
    assert epistemic > 0.5 * aleatoric


def test_a_classifier_doubts_later_rows_if_its_rule_fades(random):
    X = make_series(random, 1800)
    y = (X["x"] > 0) ^ (
        random.random(1800) < np.clip((X.index - 1100) / 1000, 0.02, 0.5)
    )
    y = y.astype(int).mask(X.index == 1490, 2)  # A class that only late rows have.
    model = EnsembleClassifier(on_x(LogisticRegression()), random_state=0)
    sets = model.fit(X[:1500], y[:1500]).predict_set(X[1500:])
    assert sets[np.arange(300), y[1500:]].mean() > 0.88
    epistemic = model.predict_uncertainty(X).epistemic
    assert epistemic[1500:].mean() > 10 * epistemic[:1500].mean()


@pytest.fixture(scope="module")
def steady():
    random = np.random.default_rng(1)
    X = random.normal(size=(500, 1))
    model = EnsembleRegressor(Ridge(), random_state=0)
    return model.fit(X, 2 * X[:, 0] + random.normal(size=500))


@pytest.mark.parametrize(("jump", "noise"), [(0, 1), (30, 1), (-5, 4), (0, 0.2)])
def test_update_tracks_any_coverage_after_a_jump(steady, jump, noise, random):
    model, X = deepcopy(steady), random.normal(size=(3200, 1))
    y, levels = 2 * X[:, 0] + random.normal(size=3200), np.array([[0.5], [0.9], [0.99]])
    y[200:] = 2 * X[200:, 0] + jump + noise * random.normal(size=3000)
    ends = []
    for rows in np.arange(3200).reshape(-1, 20):
        lower, upper = model.predict_dist(X[rows]).interval(levels)
        mean = model.predict(X[rows])
        assert ((lower <= mean) & (mean <= upper)).all()
        ends.append([lower, upper])
        assert model.update(X[rows], y[rows]) is model
    lower, upper = np.concatenate(ends, axis=-1)[..., 300:]
    found = ((lower <= y[300:]) & (y[300:] <= upper)).mean(axis=1)
    assert (np.abs(found - levels[:, 0]) < [0.02, 0.015, 0.008]).all()
    assert np.mean(upper[1] - lower[1]) == pytest.approx(3.29 * noise, rel=0.15)
    assert_allclose(model.predict(X), 2 * X[:, 0] + jump, atol=0.4 * noise + 0.2)
    assert_allclose(model.predict_members(X).mean(axis=0), model.predict(X))
    assert model.predict_uncertainty(X).total.mean() == pytest.approx(noise**2, rel=0.4)


def test_update_row_by_row_survives_a_wild_outcome_and_exact_ones(steady, random):
    model, X = deepcopy(steady), random.normal(size=(150, 1))
    y = 2 * X[:, 0] + random.normal(size=150)
    y[100] = 1e12
    for row in range(150):
        model.update(X[[row]], y[[row]])
    lower, upper = model.predict_interval([[0.0]])
    assert -3 < lower < -1 < 1 < upper < 3
    model.update(X.repeat(20, 0), steady.predict(X).repeat(20))
    assert np.isfinite(model.predict_dist(X).logpdf(model.predict(X))).all()


def test_update_is_bounded_saved_and_reset(steady, random):
    model, X = deepcopy(steady), random.normal(size=(12_000, 1))
    y = 2 * X[:, 0] + 5 + random.normal(size=len(X))
    sizes = [len(pickle.dumps(model.update(X, y))) for _ in range(2)]
    assert sizes[1] <= sizes[0]
    assert coverage(pickle.loads(pickle.dumps(model)), X, y) == pytest.approx(
        0.9, abs=0.04
    )
    assert_allclose(model.conformalize(X, y).predict(X), steady.predict(X))
    assert model.update(X, y).fit(X[:99], X[:99, 0]).predict([[0]]) == pytest.approx(
        0, abs=0.1
    )


def test_update_sorts_by_time_and_keeps_to_the_support(random):
    X = make_series(random, 700)
    y = random.poisson(np.where(X.index < 600, 20, 0.5))
    model = fit(X[:400], y[:400])
    skunc.update(make_pipeline("passthrough", model), X[:399:-1], y[:399:-1])
    lower, upper = model.predict_interval(X[-5:])
    assert (lower == 0).all()
    assert (model.predict(X[-5:]) < 1.5).all()
    assert (upper % 1 == 0).all()


def test_a_refused_update_changes_nothing(steady):
    model, before = deepcopy(steady), steady.predict_interval([[0.0]])
    for y, message in [
        ([np.nan], "NaN"),
        ([1, 2], "inconsistent"),
        ([[1, 2]], "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update([[0.0]], y)
    assert_allclose(model.predict_interval([[0.0]]), before)


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_update_tracks_a_classifiers_sets(level, random):
    X = random.normal(size=(4600, 1))
    noise = random.normal(size=4600) * np.where(np.arange(4600) < 600, 0.1, 0.7)
    y = np.digitize(X[:, 0] + noise, [-1, -0.3, 0.3, 1])
    model = make_pipeline(
        StandardScaler(), EnsembleClassifier(LogisticRegression(), random_state=0)
    )
    before, hits = model.fit(X[:600], y[:600]).predict_proba(X), []
    for rows in np.arange(600, 4600).reshape(-1, 50):
        hits.append(skunc.predict_set(model, X[rows], level)[np.arange(50), y[rows]])
        skunc.update(model, X[rows], y[rows])
    assert np.mean(hits[0]) < level - 0.1
    assert np.mean(hits[4:]) == pytest.approx(level, abs=(1 - level) / 10 + 0.007)
    sets = skunc.predict_set(model, X[600:], level, per_class=True)
    assert all(sets[y[600:] == k, k].mean() > level - 0.07 for k in range(5))
    assert_allclose(model.predict_proba(X), before)


def test_outcomes_fade_the_drift(random):
    X = make_series(random, 3000)
    y = X["x"] + random.normal(size=3000)
    y[450:600] += 1  # A drift, which then passes.
    frozen = FrozenEstimator(on_x(Ridge()).fit(X[:300], y[:300]))
    model = EnsembleRegressor(frozen, random_state=0).fit(X[300:600], y[300:600])
    before = model.predict_uncertainty(X[-50:])
    for rows in np.arange(600, 3000).reshape(-1, 50):
        model.update(X.iloc[rows], y[rows])
    after = model.predict_uncertainty(X[-50:])
    assert after.aleatoric.mean() > 0.4  # Of 1. With the whole drift, it is 0.16.
    assert after.total.mean() == pytest.approx(1, abs=0.25)
    assert after.epistemic.mean() < 0.1 * before.epistemic.mean()
    model.conformalize(X[:300], y[:300])
    assert (
        model.predict_uncertainty(X[-50:]).epistemic.mean()
        > before.epistemic.mean() / 2
    )
