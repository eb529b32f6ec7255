"""The metrics, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from skunc import metrics


@given(st.floats(-60, 60), st.floats(0.01, 100))
def test_normal_closed_forms(z, std):
    dist, y = stats.norm([2.0], [std]), [2 + z * std]
    crps = std * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert metrics.crps(y, dist) == pytest.approx(crps, rel=1e-5)
    nll = np.log(std * np.sqrt(2 * np.pi)) + z**2 / 2
    assert metrics.negative_log_likelihood(y, dist) == pytest.approx(nll, abs=1e-6)


@pytest.mark.parametrize("y", [-30, -0.4, 2, 500])
def test_crps_of_a_skewed_heavy_tail_matches_its_integral(y):
    dist = stats.johnsonsu(-1, 0.8)
    below = integrate.quad(
        lambda t: dist.cdf(np.sinh(t)) ** 2 * np.cosh(t), -30, np.arcsinh(y)
    )
    above = integrate.quad(
        lambda t: dist.sf(np.sinh(t)) ** 2 * np.cosh(t), np.arcsinh(y), 30
    )
    assert metrics.crps([y], dist) == pytest.approx(below[0] + above[0], rel=1e-4)


def test_intervals_and_sets():
    y, lower, upper = [0, 5, -2], [-1, 0, 0], [1, 4, 3]
    assert metrics.interval_coverage(y, lower, upper) == pytest.approx(1 / 3)
    assert metrics.interval_width(lower, upper) == 3
    assert metrics.interval_score(y, lower, upper, coverage=0.8) == pytest.approx(
        3 + 10
    )
    sets = [[True, True, False], [False, False, True]]
    assert metrics.set_coverage(["b", "a"], sets, labels=list("abc")) == 0.5
    assert metrics.set_size(sets) == 1.5


def test_calibration_errors(random):
    y, claimed = random.normal(size=50_000), np.linspace(0.05, 0.95, 19)
    assert metrics.regression_calibration_error(y, stats.norm()) < 0.005
    too_narrow = 2 * stats.norm.cdf(stats.norm.ppf((1 + claimed) / 2) / 2) - 1
    assert metrics.regression_calibration_error(y, stats.norm(0, 0.5)) == pytest.approx(
        np.mean(claimed - too_narrow), abs=0.005
    )
    probabilities = [[0.9, 0.1]] * 2 + [[0.4, 0.6]] * 2
    assert metrics.classification_calibration_error(
        [0, 1, 1, 1], probabilities
    ) == pytest.approx(0.4)


def test_risk_coverage_keeps_ties_together():
    arguments = [0, 0, 0, 0], [3.0, 0.5, 1.5, 2.5], [9, 1, 5, 5]
    coverage, risk = metrics.risk_coverage_curve(*arguments, loss="absolute_error")
    assert_allclose([coverage, risk], [[0.25, 0.75, 1], [0.5, 1.5, 1.875]])
    assert metrics.risk_coverage_area(*arguments[:2], np.ones(4)) == pytest.approx(
        np.mean(np.square(arguments[1]))
    )


SCORES = {
    "nll": lambda y, x, **w: metrics.negative_log_likelihood(y, stats.norm(x), **w),
    "crps": lambda y, x, **w: metrics.crps(y[:, None], stats.norm(x), **w),
    "calibration": lambda y, x, **w: metrics.regression_calibration_error(
        y, stats.norm(x), **w
    ),
    "interval": lambda y, x, **w: metrics.interval_score(y, x - 1, x + 1, **w),
    "coverage": lambda y, x, **w: metrics.interval_coverage(
        y[:, None], x - 1, x + 1, **w
    ),
    "width": lambda y, x, **w: metrics.interval_width(x, x + y**2, **w),
    "set coverage": lambda y, x, **w: metrics.set_coverage(
        y > 0, np.c_[x < 1, x > 0], **w
    ),
    "set size": lambda y, x, **w: metrics.set_size(np.c_[x < 1, x > 0], **w),
    "top label": lambda y, x, **w: metrics.classification_calibration_error(
        y > 0, stats.norm.cdf(np.c_[x, -x]), **w
    ),
    "area": lambda y, x, **w: metrics.risk_coverage_area(y, x, x**2, **w),
}


@pytest.mark.parametrize("name", SCORES)
def test_whole_weights_equal_repeated_rows(name, random):
    (y, x), counts = random.normal(size=(2, 40)), random.integers(4, size=40)
    repeated = SCORES[name](np.repeat(y, counts), np.repeat(x, counts))
    assert SCORES[name](y, x, sample_weight=counts) == pytest.approx(repeated)
    assert SCORES[name](y, x) != pytest.approx(repeated)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.crps([1, 2], stats.norm([1, 2, 3])), r"shape \(2,\)"),
        (lambda: metrics.interval_score([1], [2], [0]), "lower <= upper"),
        (lambda: metrics.interval_score([1], [0], [2], coverage=90), "between 0 and 1"),
        (lambda: metrics.set_coverage([1], [[True, False]]), "labels=model.classes_"),
        (lambda: metrics.risk_coverage_area([1], [1], [1], loss="hinge"), "'hinge'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("rate", [0.05, 3, 800])
def test_a_frozen_poisson(rate, random):
    y, values = random.poisson(rate, 200), np.arange(2000)[:, None]
    dist = stats.poisson(np.full(200, rate))
    exact = np.sum((dist.cdf(values) - (y <= values)) ** 2, axis=0).mean()
    assert metrics.crps(y, dist) == pytest.approx(exact, rel=1e-3)
    assert metrics.negative_log_likelihood(y, dist) == pytest.approx(
        -dist.logpmf(y).mean()
    )
    many = random.poisson(rate, 50_000)
    assert metrics.regression_calibration_error(many, stats.poisson(rate)) < 0.005
    assert metrics.regression_calibration_error(many, stats.poisson(3 * rate)) > 0.02


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")
@pytest.mark.parametrize(
    "score",
    [
        metrics.crps,
        metrics.negative_log_likelihood,
        metrics.regression_calibration_error,
    ],
)
def test_scipys_newer_distributions(score, random):
    y, mean = random.normal(size=(2, 50))
    newer = stats.Normal(mu=mean, sigma=2.0)
    assert score(y, newer) == pytest.approx(score(y, stats.norm(mean, 2)))
