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
        model, frame, frame["a"] > 0, features=("a", "c")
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
    for feature, message in [("kind", "choose a numeric one"), ("z", "no feature 'z'")]:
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
