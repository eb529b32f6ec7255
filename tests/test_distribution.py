"""The predictive distribution: its maths, and its fit to targets of every kind."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import skunc
from skunc import Distribution, EnsembleRegressor, MCDropoutRegressor, NeuralRegressor
from skunc._calibration.regression.shape import Shape
from skunc._calibration.regression.shape_model import _loss
from skunc._maths.leak import Heading, Leak
from skunc._maths.polyline import Polyline
from skunc._maths.support import Support
from skunc.metrics import interval_coverage, negative_log_likelihood

STRAIGHT = Polyline(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))
LEVELS = np.array([0.001, 0.05, 0.3, 0.5, 0.9, 0.999])[:, None]


def fit(base, X, y, **parameters):
    return EnsembleRegressor(base, random_state=0, **parameters).fit(X, y)


@st.composite
def distributions(draw):
    random = np.random.default_rng(draw(st.integers(0, 999)))
    low, high = (
        draw(st.sampled_from([-np.inf, 0.0])),
        draw(st.sampled_from([np.inf, 5.0])),
    )
    support = Support(*np.array([low, high, draw(st.sampled_from([0.0, 1.0]))]))
    shape = Polyline(*(random.uniform(0.3, 1, (2, 3, 9)).cumsum(axis=2) - 3))
    shared = Polyline(*(random.uniform(0.7, 1, (2, 5)).cumsum(axis=1) - 2.5))
    loc, scale = random.uniform(0, 4, 3), random.uniform(0.3, 3, 3)
    heading = draw(st.sampled_from([np.nan, -1.0, 5.5]))
    leak = Leak.of(support, loc, scale, shape, Heading(heading, scale**2 / 4))
    return Distribution(loc, scale, shape, shared, support, None, leak)


@given(distributions())
def test_point_masses_survive_a_round_trip_and_logarithms_agree(dist):
    k = np.arange(-3.0, 9)[:, None] + np.zeros(3)
    is_mass = (dist.pmf(k) > 1e-9) & (dist.sf(k) > 1e-12)
    assert_array_equal(dist.ppf(dist.cdf(k))[is_mass], k[is_mass])
    assert_allclose(np.exp(dist.logcdf(k)), dist.cdf(k), atol=1e-300)
    assert_allclose(np.exp(dist.logsf(k)), dist.sf(k), atol=1e-300)
    assert_allclose(np.exp(dist.logpmf(k)), dist.pmf(k))
    assert dist.rvs((4, 3)).shape == (4, 3)
    with pytest.raises(ValueError, match=r"rows' shape, \(3,\); got \(1000, 1\)"):
        dist.rvs((1000, 1))


@given(distributions())
def test_quantiles_are_the_least_values_that_reach_their_level(dist):
    values = dist.ppf(LEVELS)
    assert (dist.cdf(values) >= LEVELS - 1e-9).all()
    assert (dist.cdf(values) - dist.pmf(values) <= LEVELS + 1e-9).all()
    assert_allclose(dist.isf(1 - LEVELS), values)
    assert_allclose(dist.sf(values), 1 - dist.cdf(values), atol=1e-12)
    assert_allclose(dist.interval(0.9), dist.ppf([[0.05], [0.95]]))
    assert_array_equal(dist.ppf([[0], [1]]), dist.support())


@given(distributions())
def test_masses_and_densities_give_the_moments(dist):
    whole, between = (
        np.arange(-80.0, 81)[:, None],
        np.arange(-80, 80, 0.004)[:, None] + 0.002,
    )
    values = np.r_[whole, between]
    masses = np.r_[dist.pmf(whole), dist.pdf(between) * 0.004]
    assert_allclose(masses.sum(axis=0), 1, atol=0.003)
    mean = np.sum(masses * values, axis=0) / masses.sum(axis=0)
    variance = np.sum(masses * (values - mean) ** 2, axis=0) / masses.sum(axis=0)
    assert_allclose(dist.mean(), mean, atol=0.01)
    assert_allclose(dist.var(), variance, rtol=0.01, atol=0.002)


def test_a_straight_map_is_scipys_normal():
    loc, scale = np.array([-3.0, 0, 1e6]), np.array([0.1, 1, 50])
    ours = Distribution(loc, scale, STRAIGHT, STRAIGHT, Support.unbounded(1)[0])
    theirs, y = (
        stats.norm(loc, scale),
        loc + scale * np.array([[-30], [0.3], [9], [np.inf]]),
    )
    for name in ("cdf", "sf", "pdf", "logpdf"):
        assert_allclose(getattr(ours, name)(y), getattr(theirs, name)(y))
    for name in ("mean", "median", "std"):
        assert_allclose(getattr(ours, name)(), getattr(theirs, name)(), 1e-3, 1e-9)
    assert_allclose(
        ours.rvs((4, 3), random_state=1), theirs.rvs((4, 3), random_state=1)
    )
    assert ours.rvs(random_state=np.random.default_rng(0)).shape == (3,)
    assert np.isnan([ours.ppf(1.5), ours.cdf(np.nan)]).all()
    assert_array_equal(pickle.loads(pickle.dumps(ours)).median(), loc)


def test_the_shape_losss_slope_matches_finite_differences(random):
    low = random.normal(0, 0.3, (2, 5, 7))
    ends = np.concatenate([low, low + 0.1], axis=1)
    outputs, step = (
        random.normal(0, 0.5, (2, 6, 7)),
        1e-6 * random.normal(size=(2, 6, 7)),
    )
    loss = partial(_loss, Shape(*[None] * 6, most_log_weight=3))
    change = (loss(outputs + step, ends)[0] - loss(outputs - step, ends)[0]) / 2
    assert_allclose((loss(outputs, ends)[1] * step).sum(axis=1), change, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "support", "expected", "is_whole"),
    [
        (lambda y: y, "auto", (-np.inf, np.inf), False),
        (np.exp, "auto", (0, np.inf), False),
        (lambda y: y.clip(-1.5, 2.5), "auto", (-1.5, 2.5), False),
        (np.round, "auto", (-np.inf, np.inf), True),
        (expit, (0, 1), (0, 1), False),
        (np.round, (-20.5, None), (-20, np.inf), True),
        (lambda y: np.abs(y).round(), (None, None), (-np.inf, np.inf), False),
    ],
)
def test_nothing_leaves_the_support(change, support, expected, is_whole, linear):
    X, y = linear[0], change(linear[1])
    network = NeuralRegressor((16,), max_iter=20)
    for model in (EnsembleRegressor(network), MCDropoutRegressor(network)):
        model.set_params(support=support, random_state=0).fit(X, y)
        assert model.support_ == expected
        dist = model.predict_dist(4 * X)
        drawn = np.r_[
            dist.rvs((5, 300), 0), dist.ppf(LEVELS), model.predict_interval(4 * X)
        ]
        values = np.r_[drawn, model.predict_members(4 * X)]
        assert expected[0] <= values.min() <= values.max() <= expected[1]
        assert (drawn % 1 == 0).all() == is_whole
        assert_array_equal(model.predict_interval(4 * X, 0.77), dist.interval(0.77))


@pytest.mark.parametrize(
    ("support", "message"),
    [
        ((0, None), "outside support"),
        ((2, 1), "low < high"),
        ("positive", "'positive'"),
    ],
)
def test_a_wrong_support(support, message, linear):
    with pytest.raises(ValueError, match=message):
        fit(Ridge(), *linear, support=support)


def costs(random, n_rows, level=-2.4, slope=0.8):
    X = random.normal(size=(n_rows, 4))
    chance = expit(level + slope * X[:, 0])
    y = (random.random(n_rows) < chance) * random.lognormal(5 + 0.4 * X[:, 1], 1)
    return X, y, chance


@pytest.mark.parametrize("seed", range(2))
def test_a_cost_that_is_mostly_zero(seed):
    random = np.random.default_rng(seed)
    (X, y, _), (X_new, y_new, chance) = costs(random, 3000), costs(random, 5000)
    model = fit(None, X, y)
    mean, dist = model.predict(X_new), model.predict_dist(X_new)
    assert mean.mean() == pytest.approx(y.mean(), rel=0.07)
    assert mean.min() >= 0
    assert np.abs(dist.pmf(0) - (1 - chance)).mean() < 0.035
    assert not dist.cdf(-1e-9).any()
    assert np.mean(y_new <= dist.ppf(0.97)) == pytest.approx(0.97, abs=0.012)


@pytest.mark.parametrize("base", [Ridge(), DecisionTreeRegressor()], ids=repr)
def test_total_suits_a_chance_of_zero_that_varies_widely(base, random):
    X_new, _, chance = costs(random, 20_000, -2.6, 2.8)
    size, ratios = stats.lognorm(1, scale=np.exp(5 + 0.4 * X_new[:, 1])), []
    for _ in range(5):
        X, y, _ = costs(random, 5000, -2.6, 2.8)
        model = fit(base, X[:3000], y[:3000])
        mean, before = model.predict(X_new, return_std=True)
        _, after = model.conformalize(X[3000:], y[3000:]).predict(
            X_new, return_std=True
        )
        error = (
            chance * (size.var() + (size.mean() - mean) ** 2) + (1 - chance) * mean**2
        )
        ratios.append(np.mean([before**2, after**2], axis=1) / error.mean())
    assert_allclose(np.mean(ratios, axis=0), 1, atol=0.45)
    assert np.max(ratios) < 2


@pytest.mark.parametrize("base", [None, Ridge(), DecisionTreeRegressor()], ids=repr)
def test_solar_output_is_covered_by_day_and_by_night(base, random):
    X = np.c_[random.integers(24, size=5000), random.random(5000)]
    clear = np.maximum(np.sin((X[:, 0] - 5.5) / 12 * np.pi), 0) * (500 + 300 * X[:, 1])
    y = clear * random.normal(1, 0.2, 5000)
    model = fit(base, X[:2000], y[:2000])
    day, night = (
        2000 + np.flatnonzero(rows[2000:]) for rows in (clear > 0, clear == 0)
    )
    assert 0.87 < interval_coverage(y[day], *model.predict_interval(X[day])) < 0.95
    assert interval_coverage(y[night], *model.predict_interval(X[night])) > 0.99


def counts(z, random):
    y = random.poisson(np.exp(z))
    return y, stats.poisson.logpmf(y, np.exp(z))


def ratings(z, random):
    latent = stats.norm(3.3 + z, 0.8)
    y = latent.rvs(random_state=random).round().clip(1, 5)
    cuts = np.array([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf])
    return y, np.log(
        latent.cdf(cuts[y.astype(int)]) - latent.cdf(cuts[y.astype(int) - 1])
    )


def percentages(z, random):
    latent = stats.norm(92 + 10 * z, 8)
    y = np.minimum(latent.rvs(random_state=random), 100)
    return y, np.where(y == 100, latent.logsf(100), latent.logpdf(y))


@pytest.mark.parametrize("base", [None, Ridge()], ids=repr)
@pytest.mark.parametrize("target", [counts, ratings, percentages])
def test_likelihood_is_near_the_true_models(target, base, random):
    X = random.normal(size=(5000, 3))
    y, truth = target(X @ [0.8, 0.3, 0], random)
    model = fit(base, X[:2000], y[:2000])
    dist, (lower, upper) = (
        model.predict_dist(X[2000:]),
        model.predict_interval(X[2000:]),
    )
    assert negative_log_likelihood(y[2000:], dist) < -truth[2000:].mean() + 0.05
    assert dist.pdf([lower, upper]).min() > 0
    if base is None:
        mean, std = model.predict(X[2000:], return_std=True)
        assert np.abs(dist.mean() - mean).mean() < 0.1 * std.mean()
        assert dist.std().mean() == pytest.approx(std.mean(), rel=0.1)


@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_biased_base_gets_calibrated_quantiles(has_zeros, random):
    X, y, _ = costs(random, 9000, level=-2.4 if has_zeros else 99)
    base = TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1)
    dist = fit(base, X[:3000], y[:3000]).predict_dist(X[3000:])
    levels = np.array([0.95, 0.98] if has_zeros else [0.05, 0.5, 0.95])
    below = np.mean(y[3000:] <= dist.ppf(levels[:, None]), axis=1)
    assert_allclose(below, levels, atol=0.025)


def test_each_target_has_its_own_support_and_shape(random):
    X = random.normal(size=(1500, 2))
    y = np.c_[X[:, 0] + random.normal(size=1500), counts(X[:, 1], random)[0]]
    model = fit(Ridge(), X[:1000], y[:1000]).conformalize(X[1000:], y[1000:])
    assert_array_equal(model.support_, [[-np.inf, 0], [np.inf, np.inf]])
    dist = model.predict_dist(X[:7])
    assert_array_equal(dist.pmf(0) > 0, [[False, True]] * 7)
    assert dist.ppf(LEVELS[..., None]).shape == (6, 7, 2)
    assert_array_equal(dist.interval(0.8), model.predict_interval(X[:7], 0.8))
    assert_allclose(dist.mean()[:, 0], model.predict(X[:7])[:, 0], atol=0.2)


def test_no_gate_flips_with_the_seed(random):
    """On few rows, a shape that is either kept or dropped makes the score jump."""
    X = random.lognormal(0, 0.8, (3380, 4))
    y = X.sum(axis=1) + X[:, 0] * random.choice([0, 0, 0, 1], 3380) * random.lognormal(
        size=3380
    )
    models = [
        EnsembleRegressor(Ridge(), random_state=s).fit(X[:380], y[:380])
        for s in range(8)
    ]
    scores = [skunc.metrics.crps(y[380:], m.predict_dist(X[380:])) for m in models]
    assert max(scores) < 1.06 * min(scores)
