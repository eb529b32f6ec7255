"""Epistemic is what ten times the rows would remove, and data_value forecasts that."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skunc import EnsembleClassifier, EnsembleRegressor, MCDropoutRegressor, data_value
from skunc._calibration.learning_curve import Gap, LearningCurve, Rise, Today


def hard(random, n_rows, noise=0.05):
    X = random.uniform(-1, 1, (n_rows, 5))
    signal = np.sin(3 * X[:, 0] * X[:, 1]) + np.cos(4 * X[:, 2]) * X[:, 3]
    return X, signal + X[:, 4] ** 2 + random.normal(0, noise, n_rows)


def share(uncertainty):
    return uncertainty.epistemic.mean(axis=0) / uncertainty.total.mean(axis=0)


def claimed_and_removed(model, random):
    (X, y), (X_new, y_new) = hard(random, 4000), hard(random, 2000)
    model.set_params(random_state=0)
    few, many = (clone(model).fit(X[:n], y[:n]) for n in (400, 4000))
    now, then = (np.mean((own.predict(X_new) - y_new) ** 2) for own in (few, many))
    return share(few.predict_uncertainty(X_new)), 1 - then / now


@pytest.mark.parametrize("model", [EnsembleRegressor(), MCDropoutRegressor()])
def test_a_regressor_claims_what_ten_times_the_rows_remove(model, random):
    claimed, removed = claimed_and_removed(model, random)
    assert claimed == pytest.approx(removed, abs=0.2)


def test_a_base_that_smooths_too_much_still_claims_most_of_it(random):
    model = EnsembleRegressor(HistGradientBoostingRegressor())
    claimed, removed = claimed_and_removed(model, random)
    assert 0.5 < claimed / removed < 1.2  # Its spread alone claims a quarter.


def test_a_classifier_claims_what_ten_times_the_rows_remove(random):
    X, y = hard(random, 5000)
    y, X_new, y_new = y > 0.3, X[3000:], y[3000:] > 0.3
    few, many = (
        EnsembleClassifier(random_state=0).fit(X[:n], y[:n]) for n in (300, 3000)
    )
    now, then = (log_loss(y_new, own.predict_proba(X_new)) for own in (few, many))
    for measure in ("entropy", "variance", "zero_one", "ordinal_entropy"):
        claimed = share(few.predict_uncertainty(X_new, measure))
        assert claimed == pytest.approx(1 - then / now, abs=0.25)
    value = data_value(few).loc[10]
    assert value["gain_low"] < 1 - then / now < value["gain_high"]
    assert value["loss"] / (1 - value["gain"]) == pytest.approx(now, rel=0.3)


@pytest.mark.parametrize("n_rows", [100, 400, 1600])
def test_aleatoric_is_nearer_the_true_noise_than_the_spread_leaves_it(n_rows, random):
    model = EnsembleRegressor(random_state=0).fit(*hard(random, n_rows))
    X, _ = hard(random, 1000)
    measured, by_spread = model.predict_uncertainty(X), model._members_uncertainty(X)
    assert_allclose(measured.total, by_spread.total)
    ours, theirs = (np.log(u.aleatoric.mean() / 0.05**2) for u in (measured, by_spread))
    assert abs(ours) < 0.7 * abs(theirs)


def test_least_squares_keeps_its_standard_error():
    ratios = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        X = random.normal(size=(20_000, 5))
        model = EnsembleRegressor(LinearRegression(), random_state=seed)
        model.fit(X, X.sum(axis=1) + random.normal(size=len(X)))
        ratios.append(
            model.predict_uncertainty(X[:1000]).epistemic.mean() / (6 / len(X))
        )
    assert np.sqrt(np.median(ratios)) == pytest.approx(1, abs=0.12)


def test_a_trees_spread_on_noise_is_not_a_reason_to_get_rows(random):
    X, y = random.normal(size=(4000, 4)), random.normal(size=4000)
    model = EnsembleRegressor(DecisionTreeRegressor(), random_state=0)
    model.fit(X[:3000], y[:3000])
    assert share(model.predict_uncertainty(X[3000:])) < 0.1
    assert data_value(model).loc[10, "gain"] < 0.1


def test_each_target_has_its_own_split(random):
    X, y = hard(random, 1500)
    y = np.c_[y, 1000 * random.normal(size=1500)]
    model = EnsembleRegressor(DecisionTreeRegressor(), random_state=0).fit(
        X[:1000], y[:1000]
    )
    learnable, noise = share(model.predict_uncertainty(X[1000:]))
    assert learnable > 0.3 > 0.15 > noise


class Counted(Ridge):
    sizes = []  # noqa: RUF012 (clones share it)

    def fit(self, X, y):
        self.sizes.append(len(X))
        return super().fit(X, y)


@pytest.mark.parametrize(("calibration", "extra"), [("oob", [50, 50]), (None, [])])
def test_only_calibration_fits_smaller_members(calibration, extra, linear):
    Counted.sizes.clear()
    model = EnsembleRegressor(Counted(), calibration=calibration).fit(*linear)
    assert Counted.sizes == [200] * 10 + extra
    assert len(model.estimators_) == 10


def test_a_base_that_needs_more_rows_than_a_small_bag_holds(linear):
    model = EnsembleRegressor(KNeighborsRegressor(60), random_state=0).fit(*linear)
    assert 0 < data_value(model).loc[10, "gain"] < 0.2


def test_data_value_through_a_search_and_after_saving(linear):
    pipeline = make_pipeline(
        StandardScaler(), EnsembleRegressor(Ridge(), random_state=0)
    )
    search = GridSearchCV(pipeline, {"ensembleregressor__n_estimators": [8]}, cv=2)
    value = data_value(search.fit(*linear), [1, 2.5, 10])
    assert value.columns.tolist() == ["rows", "loss", "gain", "gain_low", "gain_high"]
    assert value["rows"].to_dict() == {1: 300, 2.5: 750, 10: 3000}
    assert value.loc[1, "loss"] == pytest.approx(1, rel=0.25)
    assert_allclose(value.loc[1, "gain":], 0, atol=1e-9)
    claimed = share(search.best_estimator_[-1].predict_uncertainty(linear[0]))
    assert value.loc[10, "gain"] == pytest.approx(claimed, rel=0.3)
    assert data_value(pickle.loads(pickle.dumps(search)), [1, 2.5, 10]).equals(value)


def test_data_value_says_why_it_cannot(linear):
    frozen = EnsembleRegressor(FrozenEstimator(Ridge().fit(*linear)))
    for model in (frozen, EnsembleRegressor(Ridge(), calibration=None)):
        with pytest.raises(ValueError, match="has not measured"):
            data_value(model.fit(*linear))
    with pytest.raises(NotFittedError):
        data_value(EnsembleRegressor())
    with pytest.raises(TypeError, match="ends in Ridge"):
        data_value(Ridge().fit(*linear))
    for factors in ([0.5], [np.nan], "10", [1e9], []):
        with pytest.raises(ValueError, match="factors"):
            data_value(EnsembleRegressor(Ridge()).fit(*linear), factors)


def test_a_constant_target_has_nothing_to_gain(linear):
    model = EnsembleRegressor(Ridge()).fit(linear[0], np.zeros(300))
    assert_allclose(data_value(model)[["loss", "gain"]], 0, atol=1e-9)


SHARES = st.floats(0, 1)


@given(SHARES, SHARES, st.floats(-1, 1), st.floats(-3, 9), SHARES, st.floats(0, 1e6))
def test_any_measurement_gives_a_sound_curve(spread, derived, gap, rise, error, doubt):
    spread, gap, rise, error = np.array([[spread], [gap], [rise], [error]])
    today = Today(np.ones(1), spread, derived * spread)
    curve = LearningCurve.fit(100, today, Gap(gap, error), Rise(rise, error, 4))
    gain, low, high = np.transpose([*map(curve.gain_with_bounds, (1, 2, 10, 1000))])
    assert np.all(np.diff([np.zeros(4), low, gain, high, np.ones(4)], axis=0) > -1e-9)
    assert np.all(np.diff(gain) > -1e-9)
    total, *parts = curve.split(np.ones(1), np.array([doubt]))
    assert total == pytest.approx(1 + doubt)
    assert np.min(parts) >= 0
