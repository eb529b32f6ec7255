"""What a regressor's three numbers, distribution and intervals promise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from skunc import EnsembleRegressor, NeuralRegressor, decompose_variance
from skunc.metrics import interval_coverage, negative_log_likelihood

BASES = {
    "default": None,
    "tree": DecisionTreeRegressor(),
    "boosting": HistGradientBoostingRegressor(max_iter=50),
    "knn": KNeighborsRegressor(),
    "mlp": MLPRegressor(learning_rate_init=0.01, early_stopping=True),
}


def fit(base, X, y, **parameters):
    return EnsembleRegressor(base, random_state=0, **parameters).fit(X, y)


def error_over_total(model, X, y):
    return np.mean(
        (y - model.predict(X)) ** 2 / model.predict_uncertainty(X).total, axis=0
    )


def rising_noise(random, n_rows, n_columns):
    X = random.uniform(-1, 1, (n_rows, n_columns))
    std = 0.8 + 0.5 * X[:, -1]
    return (
        X,
        np.sin(2 * X[:, 0]) + X[:, 0] * X[:, -2 % n_columns] + random.normal(0, std),
        std**2,
    )


@pytest.mark.parametrize("n_columns", [1, 6])
@pytest.mark.parametrize("base", BASES)
def test_total_is_calibrated_and_aleatoric_follows_the_noise(base, n_columns, random):
    model = fit(BASES[base], *rising_noise(random, 3000, n_columns)[:2])
    X, y, noise = rising_noise(random, 5000, n_columns)
    aleatoric = model.predict_uncertainty(X).aleatoric
    assert 0.8 < error_over_total(model, X, y) < 1.15
    assert np.corrcoef(aleatoric, noise)[0, 1] > 0.9
    assert 0.86 < interval_coverage(y, *model.predict_interval(X)) < 0.95
    if n_columns == 6:
        assert 0.8 < aleatoric.mean() / noise.mean() < 1.35


@pytest.mark.parametrize("bootstrap", [False, True])
def test_least_squares_has_the_textbook_variances(bootstrap, random):
    X, X_new = random.normal(size=(2, 2000, 5))
    model = fit(
        LinearRegression(),
        X,
        X.sum(axis=1) + random.normal(size=2000),
        n_estimators=100,
        bootstrap=bootstrap,
    )
    textbook = 1 / 2000 + np.vecdot(X_new @ np.linalg.inv(X.T @ X), X_new)
    total, aleatoric, epistemic = model.predict_uncertainty(X_new)
    assert 0.7 < epistemic.mean() / textbook.mean() < 1.4
    assert_allclose([total.mean(), aleatoric.mean()], 1, atol=0.1)
    spread = model.epistemic_scale_ * model.predict_members(X_new).var(axis=0)
    is_inside = (np.abs(X_new) < 2).all(axis=1)
    assert_allclose(epistemic[is_inside], spread[is_inside], rtol=0.1)


def test_epistemic_shrinks_with_more_rows(random):
    X, y, _ = rising_noise(random, 5000, 2)
    few, many = (
        fit(None, X[:n], y[:n]).predict_uncertainty(0.9 * X) for n in (200, 5000)
    )
    assert many.epistemic.mean() < few.epistemic.mean() / 2


@pytest.mark.parametrize("curve", [np.sin, np.negative, lambda x: x**3 / 10])
def test_epistemic_grows_in_a_gap_and_beyond_the_edge(curve, random):
    x = random.uniform(1.5, 4, 400) * random.choice([-1, 1], 400)
    model = fit(None, x[:, None], curve(x) + random.normal(0, 0.2, 400))
    inside, gap, beyond = (
        model.predict_uncertainty(np.linspace(*ends, 50)[:, None])
        for ends in [(1.8, 3.7), (-0.7, 0.7), (5.5, 7)]
    )
    assert (
        min(gap.epistemic.mean(), beyond.epistemic.mean())
        > 10 * inside.epistemic.mean()
    )
    assert beyond.aleatoric.max() < 3 * 0.2**2


@pytest.mark.parametrize(
    "base",
    [
        BayesianRidge(),
        GaussianProcessRegressor(25 * RBF(3) + WhiteKernel(1), optimizer=None),
    ],
    ids=["BayesianRidge", "GP"],
)
def test_a_members_own_doubt_is_epistemic(base, linear):
    X, y = linear
    model = fit(base, X, y)
    model.reference_ = None  # Leaves out the distance, which every base gets as well.
    total, aleatoric, epistemic = model.predict_uncertainty(100 * X)
    own = np.mean(
        [
            member.predict(100 * X, return_std=True)[1] ** 2
            for member in model.estimators_
        ]
    )
    assert_allclose(aleatoric, 1, atol=0.5)
    assert 0.7 < total.mean() / own < 1.5
    assert epistemic.mean() > 10 * aleatoric.mean()


@pytest.mark.parametrize("base", [Ridge(), None])
def test_units_of_the_target(base, linear):
    X, y = linear

    def variances(y):
        return np.array(fit(base, X, y).predict_uncertainty(X))

    usual = variances(y)
    assert_allclose(variances(1000 * y), 1e6 * usual, rtol=1e-3)
    # Both shifts round y, which a network's training amplifies from row to row.
    for shifted in (y + 1e9, np.float32(y + 1e4)):
        assert np.abs(variances(shifted)[0] / usual[0] - 1).mean() < 0.05
    constant = fit(base, X, np.full(len(y), 7.3))
    assert_allclose(constant.predict_uncertainty(X), 0, atol=1e-12)
    assert_allclose(constant.predict_interval(X), 7.3)


@pytest.mark.parametrize("base", [Ridge(), None])
def test_each_target_has_its_own_noise_and_interval(base, random):
    X = random.normal(size=(3000, 2))
    y = X + random.normal(0, [0.1, 10], X.shape)
    model = fit(base, X[:1000], y[:1000])
    assert_allclose(
        model.predict_uncertainty(X).aleatoric.mean(axis=0), [0.01, 100], rtol=0.25
    )
    lower, upper = model.predict_interval(X[1000:])
    assert_allclose(
        ((lower < y[1000:]) & (y[1000:] < upper)).mean(axis=0), 0.9, atol=0.03
    )
    assert model.predict_members(X[:1]).shape == (10, 1, 2)
    assert_allclose(
        model.predict_dist(X).var(), model.predict_uncertainty(X).total, rtol=0.1
    )


@pytest.mark.parametrize("n_rows", [15, 30, 100])
def test_small_tables_are_not_overconfident(n_rows, random):
    X, y, _ = rising_noise(random, 2000, 3)
    models = [fit(None, *rising_noise(random, n_rows, 3)[:2]) for _ in range(6)]
    assert 0.4 < np.mean([error_over_total(model, X, y) for model in models]) < 1.3


@pytest.mark.parametrize("n_estimators", [2, 3])
@pytest.mark.parametrize("base", [Ridge(), None])
def test_rows_never_out_of_bag_are_masked(base, n_estimators, linear):
    X, y = linear
    model = fit(base, X, y + 1000, n_estimators=n_estimators, max_samples=0.8)
    always_seen = np.bincount(np.concatenate(model.estimators_samples_)) == n_estimators
    assert always_seen.any()
    assert_array_equal(np.isnan(model.oob_prediction_), always_seen)
    assert 0.7 < model.predict_uncertainty(X).total.mean() < 1.6


def test_without_calibration_the_decomposition_is_the_textbooks(linear):
    X, y = linear
    model = fit(NeuralRegressor(max_iter=20), X, y, calibration=None, max_samples=1.0)
    means, stds = np.swapaxes(
        [member.predict(X, return_std=True) for member in model.estimators_], 0, 1
    )
    assert_allclose(model.predict_uncertainty(X), decompose_variance(means, stds**2))
    assert model.predict_dist(X).dist.name == "norm"
    with pytest.raises(ValueError, match="conformalize"):
        model.predict_interval(X)


def test_distribution_fits_a_skewed_tail(random):
    X = random.normal(size=(6000, 2))
    y = X[:, 0] + random.lognormal(0, 0.6, 6000)
    model = fit(Ridge(), X[:3000], y[:3000])
    dist, (mean, std) = (
        model.predict_dist(X[3000:]),
        model.predict(X[3000:], return_std=True),
    )
    assert_allclose([dist.mean(), dist.std()], [mean, std], atol=0.05)
    entropy = np.log(0.6 * np.sqrt(2 * np.pi * np.e))
    assert negative_log_likelihood(y[3000:], dist) < entropy + 0.05


@pytest.mark.parametrize("base", ["tree", "default"])
def test_no_spike_on_a_discrete_target(base, random):
    X = random.normal(size=(2000, 3))
    y = np.round(X[:, 0] / 2 + random.normal(0, 0.3, 2000))
    density = (
        fit(BASES[base], X[:1000], y[:1000]).predict_dist(X[1000:]).logpdf(y[1000:])
    )
    # A density that is honest about whole numbers averages no more than 1 on them.
    assert density.mean() < 0


@pytest.mark.parametrize("calibration", ["oob", None])
def test_conformalize_gives_the_finite_sample_guarantee(calibration, linear, random):
    model = fit(DecisionTreeRegressor(max_depth=2), *linear, calibration=calibration)
    covered = []
    for _ in range(400):
        X = random.normal(size=(79, 3))
        y = 3 + X[:, 0] + random.standard_t(2, 79)
        model.conformalize(X[:29], y[:29])
        covered.append(interval_coverage(y[29:], *model.predict_interval(X[29:])))
    assert np.mean(covered) == pytest.approx(27 / 30, abs=0.01)
    assert error_over_total(model, X[:29], y[:29]) == pytest.approx(1, abs=0.1)


def test_conformalizing_on_recent_rows_follows_a_shift(random):
    X, is_recent = random.normal(size=(4000, 2)), np.arange(4000) >= 2800
    y = X[:, 0] + random.normal(is_recent, 1 + is_recent)
    model = fit(Ridge(), X[:2800], y[:2800])
    assert interval_coverage(y[3400:], *model.predict_interval(X[3400:])) < 0.8
    model.conformalize(X[2800:3400], y[2800:3400])
    assert 0.85 < interval_coverage(y[3400:], *model.predict_interval(X[3400:])) < 0.93


def test_coverage_beyond_the_rows_is_an_error(linear):
    X, y = linear
    model = fit(Ridge(), X[:10], y[:10])
    with pytest.raises(ValueError, match=r"needs 99 .* at most 0\.909"):
        model.predict_interval(X, coverage=0.99)
    with pytest.raises(ValueError, match=r"between 0 and 1.*got 90"):
        model.predict_interval(X, coverage=90)
    lower, upper = model.predict_interval(X, coverage=0.909)
    assert (lower < upper).all()


def test_the_network_alone_knows_its_noise_and_trains_on(linear):
    X, y = linear
    network = NeuralRegressor(max_iter=30, random_state=0).fit(X, y)
    assert network.predict(X, return_std=True)[1].mean() == pytest.approx(1, abs=0.25)
    staged = clone(network).set_params(max_iter=1, warm_start=True, learning_rate=1e-3)
    first = staged.fit(X, y).score(X, y)
    assert staged.set_params(max_iter=40).fit(X, y).score(X, y) > first
    assert len(staged.loss_curve_) == 41
