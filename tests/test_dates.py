"""A date column never hurts: trends go on, cycles join up, and strays are ignored."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skunc import EnsembleClassifier, EnsembleRegressor, NeuralRegressor, metrics
from skunc._data.tables.calendar import TERMS, period_of, place_in, repeated_cycles


def dated(n_rows, start="2021", step="D"):
    return pd.DataFrame({"day": pd.date_range(start, periods=n_rows, freq=step)})


def fit(X, y, base=None):
    return EnsembleRegressor(base, random_state=0).fit(X, y)


def coverage(model, X, y):
    return metrics.interval_coverage(y, *model.predict_interval(X))


@given(st.integers(-40_000, 40_000))
def test_a_months_days_are_the_calendars(day):
    date, days = pd.Timestamp(day, unit="D"), np.array([day + 0.5])
    assert place_in("month", days) == (date.day - 0.5, date.days_in_month)
    flags = [term.of(days)[0] for term in TERMS["month"][-2:]]
    assert flags == [date.is_month_start, date.is_month_end]


@pytest.mark.parametrize(
    ("n_rows", "step", "cycles"),
    [
        (365, "D", ["week", "month"]),
        (24, "MS", ["year"]),
        (30, "YS", []),
        (100, "h", ["day"]),
        (120, "W", ["month", "year"]),
    ],
)
def test_a_cycle_must_be_seen_twice_and_in_parts(n_rows, step, cycles):
    days = (dated(n_rows, step=step)["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert repeated_cycles(days.to_numpy()) == cycles


def test_a_period_keeps_a_thin_last_step_and_drops_a_stray():
    assert period_of(np.repeat([0.0, 1, 2], [500, 500, 3])) == (0, 2)
    assert period_of(np.r_[-9000, np.arange(100.0), np.nan, 9000]) == (0, 99)


@pytest.mark.parametrize("n_days", [365, 730])
def test_a_trend_goes_on_into_january(n_days, random):
    X = dated(n_days + 31)
    trend = 100 + 0.3 * X.index.to_numpy()
    y = trend + random.normal(0, 3, len(X))
    model = fit(X[:n_days], y[:n_days])
    assert_allclose(model.predict(X[n_days:]), trend[n_days:], atol=7)
    distribution = stats.norm(trend[n_days:], 3)
    assert (
        np.diff(distribution.cdf(model.predict_interval(X[n_days:])), axis=0).mean()
        > 0.8
    )


def test_random_walks_do_not_jump_on_new_years_day():
    covered = []
    for seed in range(6):
        X, y = dated(761), np.random.default_rng(seed).normal(size=761).cumsum()
        model = fit(X[:730], y[:730])
        assert abs(np.diff(model.predict(X[729:731]))) < 1.5
        covered.append(coverage(model, X[730:], y[730:]))
    assert np.mean(covered) > 0.7  # A month of one walk is one draw.


def test_quiet_sundays_and_a_peak_at_each_months_end(random):
    X = dated(900)
    is_sunday, is_last = X["day"].dt.day_of_week == 6, X["day"].dt.is_month_end
    usual = np.where(is_sunday, 10, 400) * np.where(is_last, 2, 1)
    model = fit(X[:730], (usual * random.normal(1, 0.08, 900))[:730])
    assert_allclose(model.predict(X[730:]), usual[730:], rtol=0.2)
    lower, upper = model.predict_interval(X[730:][(is_sunday & ~is_last)[730:]])
    assert 7 < lower.min() < upper.max() < 13


def test_a_weekend_is_unfamiliar_after_weekdays(random):
    X = dated(400).assign(x=random.normal(size=400))
    y, is_weekend = X["x"] + random.normal(size=400), X["day"].dt.day_of_week > 4
    model = fit(X[~is_weekend], y[~is_weekend])
    p_values, columns = model.predict_familiarity(X)
    assert p_values[is_weekend].max() < 0.01 < np.median(p_values[~is_weekend])
    assert set(columns[is_weekend]) == {"day"}
    total = model.predict_uncertainty(X).total
    assert total[is_weekend].min() > 4 * np.median(total[~is_weekend])
    model = EnsembleClassifier(random_state=0).fit(X[~is_weekend], y[~is_weekend] > 0)
    assert model.predict_set(X[is_weekend]).all()


@pytest.mark.parametrize("year", ["2201", "2031"])
@pytest.mark.parametrize(
    "base",
    [None, make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge())],
)
def test_one_mistyped_date_does_not_define_the_period(year, base, random):
    X = dated(840).assign(x=random.normal(size=840))
    y = X["x"] + 10 * (X.index / 720) ** 4 + random.normal(size=840)
    mistyped = X[:720].copy()
    mistyped.loc[300, "day"] = pd.Timestamp(year)
    clean, found = (
        coverage(fit(own, y[:720], base), X[720:], y[720:])
        for own in (X[:720], mistyped)
    )
    assert found > clean - 0.1 > 0.5


def test_a_date_that_says_nothing_keeps_a_rare_class(random):
    recalls = np.zeros((4, 2))
    for own in recalls:
        X = dated(4000, step="4h").assign(x=random.normal(size=4000))
        y = 3 * X["x"] + random.logistic(size=4000) > 4.5
        for place, table in enumerate((X, X[["x"]])):
            model = EnsembleClassifier(random_state=0).fit(table[:2000], y[:2000])
            own[place] = model.predict(table[3000:])[y[3000:]].mean()
    assert np.diff(recalls).mean() < 0.04
    assert np.diff(recalls).max() < 0.12


def test_one_huge_value_near_the_end_of_an_hourly_cycle(random):
    X = dated(24 * 45, step="h")
    usual = 100 + 30 * np.sin(2 * np.pi * X["day"].dt.hour.to_numpy() / 24)
    y = random.normal(usual, 5)
    errors = []
    for value in (y[950], 2000):
        y[950] = value
        errors.append(np.mean((fit(X[:960], y[:960]).predict(X[960:]) - y[960:]) ** 2))
    assert errors[1] < 1.5**2 * errors[0]


def test_only_cycles_that_help_are_used(random):
    X = dated(24 * 70, step="h")
    y = np.cos(2 * np.pi * X["day"].dt.hour / 24) + random.normal(size=len(X))
    (use,) = NeuralRegressor(max_iter=1).fit(X, y).encoder_.date_uses.values()
    assert {term.cycle for term in use.terms} == {"day"}


def test_seasons_that_cancel_over_all_rows_are_used(random):
    X = dated(2000, step="36h").assign(half=["north", "south"] * 1000)
    season = np.cos(2 * np.pi * X["day"].dt.day_of_year / 365.25)
    usual = np.where(X["half"] == "north", season, -season)
    model = fit(X[:1500], random.normal(usual, 0.3)[:1500])
    assert np.abs(model.predict(X[1500:]) - usual[1500:]).mean() < 0.15
