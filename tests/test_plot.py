"""The displays draw the numbers that the estimators give."""

import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skunc
from skunc import metrics, plot


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def frame(linear):
    return pd.DataFrame(linear[0], columns=list("abc")).assign(kind=list("ppq") * 100)


def piped(model, X, y):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    return make_pipeline(encoder, model.set_params(random_state=0)).fit(X, y)


def test_bands_and_decomposition_along_a_feature(frame, linear):
    model, ax = (
        piped(skunc.EnsembleRegressor(Ridge()), frame, linear[1]),
        pyplot.subplots()[1],
    )
    display = plot.PredictionBandDisplay.from_estimator(
        model, frame, linear[1], feature="b", limits=(-5, 5), ax=ax
    )
    x, drawn = display.line_.get_data()
    medians = frame[["a", "c"]].quantile(interpolation="higher")
    rows = pd.DataFrame({"a": medians["a"], "b": x, "c": medians["c"], "kind": "p"})
    assert (display.ax_, ax.get_xlabel(), x[0], x[-1]) == (ax, "b", -5, 5)
    assert_allclose(drawn, model.predict(rows))
    assert (
        display.bands_[0].get_paths()[0].vertices[:, 1].max()
        == skunc.predict_interval(model, rows).upper.max()
    )

    display = plot.DecompositionDisplay.from_estimator(
        model, frame, feature=1, limits=(-5, 5)
    )
    tops = [area.get_paths()[0].vertices[:, 1].max() for area in display.areas_]
    total, aleatoric, _ = skunc.predict_uncertainty(model, rows)
    assert_allclose(tops, [aleatoric.max(), total.max()])


def test_map_puts_the_first_feature_across(frame):
    model = piped(skunc.EnsembleClassifier(LogisticRegression()), frame, frame["a"] > 0)
    display = plot.UncertaintyMapDisplay.from_estimator(
        model, frame, frame["a"] > 0, features=("a", "c"), part="aleatoric"
    )
    peaks = display.xx0[0, display.surface_.get_array().argmax(axis=1)]
    assert np.abs(peaks).max() < 0.5


def test_curves(frame, linear):
    y = linear[1]
    model = piped(skunc.EnsembleRegressor(Ridge()), frame, y)
    claimed, observed = plot.IntervalCalibrationDisplay.from_estimator(
        model, frame, y
    ).line_.get_data()
    assert_allclose(observed, claimed, atol=0.05)
    curve = metrics.risk_coverage_curve(
        y, model.predict(frame), skunc.predict_uncertainty(model, frame).total
    )
    assert_allclose(
        plot.RiskCoverageDisplay.from_estimator(
            model, frame, y, name="ridge"
        ).line_.get_data(),
        curve,
    )


def test_from_predictions_sorts_the_feature():
    x, uncertainty = (
        np.array([2.0, 0, 1, 3]),
        skunc.decompose_variance([[0, 0, 0, 0], [2, 4, 6, 8]]),
    )
    display = plot.PredictionBandDisplay.from_predictions(
        x, 2 * x, {0.9: (x, 3 * x)}, y_true=x
    )
    assert_allclose(display.line_.get_data(), [[0, 1, 2, 3], [0, 2, 4, 6]])
    assert (
        plot.DecompositionDisplay.from_predictions(x, uncertainty).ax_.dataLim.ymax
        == 16
    )
    display = plot.UncertaintyMapDisplay.from_predictions(
        *np.meshgrid([0, 1], [0, 1]), uncertainty
    )
    assert_allclose(display.surface_.get_array(), [[1, 4], [9, 16]])


def test_errors(frame, linear, monkeypatch):
    model = piped(skunc.EnsembleRegressor(Ridge()), frame, linear[1])
    for feature, message in [
        ("kind", "choose a numeric one"),
        ("z", "feature='z' is none of the 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.DecompositionDisplay.from_estimator(model, frame, feature=feature)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match="pip install"):
            plot.DecompositionDisplay.from_estimator(model, frame)


def test_calibration_of_a_distribution_with_point_masses(random):
    X = random.normal(size=(4000, 1))
    y = random.poisson(np.exp(X[:, 0]))
    model = skunc.EnsembleRegressor(Ridge(), random_state=0).fit(X[:2000], y[:2000])
    dist = model.predict_dist(X[2000:])
    display = plot.IntervalCalibrationDisplay.from_predictions(y[2000:], dist)
    assert_allclose(*display.line_.get_data(), atol=0.04)
    band = plot.PredictionBandDisplay.from_estimator(model, X, y)
    assert all((np.array(ends) % 1 == 0).all() for ends in band.intervals.values())


def test_map_shows_empty_regions_as_unsure(random):
    angles = random.uniform(0, 2 * np.pi, 600)
    X = np.c_[np.cos(angles), np.sin(angles)] + random.normal(0, 0.05, (600, 2))
    model = skunc.EnsembleClassifier(LogisticRegression(), random_state=0)
    display = plot.UncertaintyMapDisplay.from_estimator(
        model.fit(X, X.sum(axis=1) > 0), X, limits=((-3, 3), (-3, 3)), part="epistemic"
    )
    radius = np.hypot(display.xx0, display.xx1)
    assert display.values[(radius < 0.2) | (radius > 2.2)].min() > 0.4
    assert display.values[np.abs(radius - 1) < 0.05].mean() < 0.01


@pytest.fixture(scope="module")
def forecaster():
    X = pd.DataFrame({"day": pd.date_range("2024", periods=300, tz="Asia/Tokyo")})
    y = pd.Series(np.sin(np.arange(300) ** 2) + 9 * (X.index >= 220), name="$a^$")
    network = skunc.NeuralRegressor(max_iter=5)
    return skunc.EnsembleRegressor(network, random_state=0).fit(X[:200], y[:200]), X, y


@pytest.mark.parametrize("as_text", [False, True])
def test_bands_take_a_date(forecaster, as_text):
    model, X, y = forecaster
    X = X.assign(day=X["day"].dt.tz_convert("UTC").astype(str)) if as_text else X
    band = plot.PredictionBandDisplay.from_estimator(model, X, y, feature="day")
    assert band.x[0] == np.datetime64("2023-12-31T15:00" if as_text else "2024-01-01")
    parts = plot.DecompositionDisplay.from_estimator(
        model, X, limits=("2024-01-01", "2030-01-01")
    )
    assert parts.x[-1] == np.datetime64("2030-01-01")
    assert parts.uncertainty.epistemic[-1] > parts.uncertainty.epistemic[10]


def test_forecasts_replay_updates_on_a_copy(forecaster):
    model, X, y = forecaster
    before, X, y = model.predict(X), X[:199:-1], y[:199:-1]
    fixed, updated = (
        plot.ForecastDisplay.from_estimator(model, X, y, update_every=every)
        for every in (None, 2)
    )
    assert_allclose(fixed.line_.get_ydata(), before[200:])
    assert_allclose(model.predict(X)[::-1], before[200:])
    assert fixed.coverage_line_.get_ydata()[-1] == 0
    assert updated.coverage_line_.get_ydata()[-40:].mean() > 0.8
    updated.figure_.canvas.draw()  # As mathematics, the name would not parse.
    assert updated.ax_.get_ylabel() == "$a^$"


def test_a_threshold_is_marked_on_the_risk_curve():
    display = plot.RiskCoverageDisplay.from_predictions(
        [1, 1, 1, 1], [1, 0, 1, 0], [0.1, 0.2, 0.3, 0.4], threshold=0.35, name="_$a$"
    )
    assert_allclose(display.mark_.get_xydata(), [[0.75, 1 / 3]])
    assert display.ax_.get_legend().get_texts()[0].get_text() == r" _\$a\$"
    display.from_predictions([1, 1], [1, 0], [1, 2], threshold=-np.inf, ax=display.ax_)
    assert_allclose(display.ax_.lines[-1].get_xydata(), [[0, 0]])


def test_a_band_has_the_users_names_and_survives_outliers(linear):
    X, y = (
        pd.DataFrame(linear[0]).add_prefix("x"),
        pd.Series(linear[1], name="cost in $"),
    )
    model = skunc.EnsembleRegressor(Ridge(), random_state=0).fit(X, y)
    y[0], X.loc[1, "x0"] = 1e6, 9999
    ax = plot.PredictionBandDisplay.from_estimator(model, X, y).ax_
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x0", "cost in $")
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 10


def test_an_explanation_of_one_row_and_of_many(linear):
    X = pd.DataFrame(linear[0], columns=["_a", r"$\oops$", "c"]).assign(d=1.0)
    model = skunc.EnsembleRegressor(Ridge(), random_state=0).fit(X, linear[1])
    values = skunc.explain(model, X[:20], X, "prediction").values
    many = plot.ExplanationDisplay.from_estimator(
        model, X[:20], X, of="prediction", max_columns=2
    )
    many.figure_.canvas.draw()
    names = [text.get_text() for text in many.ax_.get_yticklabels()]
    assert names == [r"$\oops$", "_a", "2 other columns"]
    assert_allclose(many.bars_.datavalues, values.abs().mean().iloc[[1, 0, 2]])
    one = plot.ExplanationDisplay.from_predictions(
        skunc.explain(model, X[:1], X, "prediction"), of="prediction"
    )
    assert_allclose(sorted(one.bars_.datavalues), sorted(values.iloc[0]), atol=1e-12)
    assert one.ax_.get_xlabel().endswith(f"to {model.predict(X[:1])[0]:.4g}")


def test_the_value_of_data_starts_from_today(linear):
    model = skunc.EnsembleRegressor(Ridge(), random_state=0).fit(*linear)
    line = plot.DataValueDisplay.from_estimator(model, factors=[10, 2]).line_
    gains = skunc.data_value(model, [1, 2, 10])["gain"]
    assert_allclose(line.get_data(), [[300, 600, 3000], 100 * (1 - gains)])
