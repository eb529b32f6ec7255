"""Totals, referral, audits and batches, against a known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor
from skunc._questions.referral import highest_safe


def ridge(**parameters):
    return EnsembleRegressor(Ridge(), random_state=0, **parameters)


def line(random, n, skewed=False):
    X = random.normal(size=(n, 3))
    noise = random.exponential(size=n) if skewed else random.normal(size=n)
    return X, X @ [1, -2, 0.5] + noise


@pytest.mark.parametrize("n_rows", [10, 3000])
def test_a_sum_has_the_variance_of_its_noise_and_of_the_fit(n_rows, random):
    ratios, offsets = [], []
    for _ in range(8):
        model, X = ridge().fit(*line(random, 500, skewed=True)), line(random, n_rows)[0]
        sums = model.sample_y(X, 400, random_state=0).sum(axis=0)
        ratios.append(sums.var() / (n_rows + n_rows**2 / 500))
        offsets.append((sums.mean() - model.predict(X).sum()) / sums.std())
    assert 0.85 < np.mean(ratios) < 1.35
    assert np.abs(offsets).max() < 0.4


def test_draws_follow_each_rows_distribution_and_stay_in_the_support(random):
    X = random.normal(size=(1500, 2))
    model = ridge().fit(X, random.poisson(np.exp(X[:, 0] / 2)))
    draws, dist = (
        model.sample_y(X[:20], 4000, random_state=0),
        model.predict_dist(X[:20]),
    )
    assert draws.min() == 0
    assert not np.any(draws % 1)
    assert_allclose(np.mean(draws <= 1, axis=1), dist.cdf(1), atol=0.04)


def test_far_rows_share_their_error_and_near_ones_hardly(linear):
    X = np.repeat([[0, 0, 0], [30, 0, 0]], 2, axis=0)
    together = np.corrcoef(ridge().fit(*linear).sample_y(X, 2000, random_state=0))
    assert together[0, 1] < 0.1
    assert together[2, 3] > 0.8


@pytest.mark.parametrize("calibration", ["oob", None])
def test_draws_are_shaped_as_a_gaussian_process_shapes_them(calibration, linear):
    X, y = linear
    model = make_pipeline(StandardScaler(), ridge(calibration=calibration))
    assert skunc.sample_y(model.fit(X, y), X[:4]).shape == (4, 1)
    draws = skunc.sample_y(model.fit(X, np.c_[y, 100 - y]), X[:4], 3, random_state=1)
    assert_allclose(draws, np.repeat(model.predict(X[:4])[..., None], 3, 2), atol=5)
    assert_array_equal(draws, skunc.sample_y(model, X[:4], 3, random_state=1))
    with pytest.raises(ValueError, match=r"n_samples for 300 rows .* got 1000000000"):
        skunc.sample_y(model, X, 10**9)


@pytest.mark.parametrize(
    ("chance_of_error", "least_share"),
    [
        (lambda u: 0.5 * u**3, 0.8),
        (lambda u: 0.02 + 0.2 * u**2, 0.7),
        (lambda u: 0.051 + 0 * u, 0),
        (lambda u: np.where(u < 0.05, 0.2, 0.2 * u**4), 0.8),  # Confidently wrong.
    ],
)
def test_referral_keeps_its_promise_and_automates_most(
    chance_of_error, least_share, random
):
    grid = np.linspace(0, 1, 10_001)
    rates = chance_of_error(grid).cumsum() / np.arange(1, len(grid) + 1)

    def claim(u):  # It rises, and is right wherever the truth does too.
        return (
            np.interp(u, grid, np.minimum.accumulate(chance_of_error(grid)[::-1])[::-1])
            + 1e-6 * u
        )

    thresholds = np.array(
        [
            highest_safe(claim(u), random.random(2000) < chance_of_error(u), 0.05, 0.1)
            for u in random.random((300, 2000))
        ]
    )
    shares = np.interp(thresholds, claim(grid), grid)
    assert np.mean(np.interp(thresholds, claim(grid), rates, left=0) > 0.05) < 0.125
    assert shares.mean() >= least_share * grid[rates <= 0.05].max(initial=0)


def test_referral_through_a_pipeline(random):
    X = random.normal(size=(30_000, 2))
    y = random.random(len(X)) < expit(3 * X[:, 0])
    model = make_pipeline(
        StandardScaler(), EnsembleClassifier(LogisticRegression(), random_state=0)
    )
    model.fit(X[:500], y[:500])
    threshold = skunc.referral_threshold(model, X[500:2500], y[500:2500], 0.05)
    is_kept = skunc.predict_uncertainty(model, X, "zero_one").total <= threshold
    assert 0.03 < np.mean((model.predict(X) != y)[is_kept]) < 0.05
    assert skunc.referral_threshold(model, X[500:2500], ~y[500:2500]) == -np.inf
    with pytest.raises(ValueError, match=r"at least 114 .* are 50, .* 0.0451 at best"):
        skunc.referral_threshold(model, X[-50:], y[-50:])
    with pytest.raises(ValueError, match="fit saw about 100%"):
        skunc.referral_threshold(model, X[:500], y[:500])
    with pytest.raises(ValueError, match="max_error must be between 0 and 1; got 5"):
        skunc.referral_threshold(model, X, y, max_error=5)


def shops(random, n, noisy=None):
    X = pd.DataFrame(
        {
            "size": random.normal(size=n),
            "region": random.choice(["north", "south", "east", "west"], n),
            "day": pd.Timestamp("2024")
            + pd.to_timedelta(random.integers(300, size=n), "D"),
        }
    )
    noise = np.where(X["region"] == noisy, np.sqrt(2), 1)
    return X, X["size"] + random.normal(0, noise)


def test_audits_find_doubled_noise_and_seldom_cry_wolf(random):
    network, alarms, finds = (
        skunc.NeuralRegressor((8,), max_iter=20, recipe="smooth"),
        [],
        [],
    )
    for seed in range(6):
        model = EnsembleRegressor(network, random_state=seed, time_column=None)
        model.fit(*shops(random, 1000))
        alarms += [
            skunc.audit(model, *shops(random, 1500))["too_low"].any() for _ in range(10)
        ]
        table = skunc.audit(model, *shops(random, 1500, "east"))
        finds.append(table.index[0] == ("region", "east") and table["too_low"].iloc[0])
    assert np.mean(alarms) <= 0.05
    assert all(finds)


def test_the_segments_of_an_audit(random):
    model = EnsembleRegressor(skunc.NeuralRegressor(max_iter=3), random_state=0)
    model.fit(*shops(random, 300))
    X, y = shops(random, 600)
    X.loc[:9, "size"] = np.nan
    lower, upper = model.predict_interval(X, 0.8)
    found = skunc.audit(model, X, y, "region", 0.8)
    expected = ((lower <= y) & (y <= upper)).groupby(X["region"]).mean()
    assert_allclose(found["coverage"][expected.index], expected)
    assert (
        found["coverage"].between(found["coverage_low"], found["coverage_high"]).all()
    )
    assert found.equals(skunc.audit(model, X, y, X["region"].tolist(), 0.8))
    assert skunc.audit(model, X, y, 0)["rows"].tolist() == [118] * 5 + [10]
    assert skunc.audit(model, X, y, "day").index[0].startswith("2024-01-01 to 2024-0")
    with pytest.raises(ValueError, match="by='Region' is none of the 3 columns"):
        skunc.audit(model, X, y, "Region")


def test_an_audit_of_sets_by_class(rare_class):
    X, y = rare_class
    model = EnsembleClassifier(LogisticRegression(), random_state=0).fit(
        X[:2000], y[:2000]
    )
    table = skunc.audit(model, X[2000:], y[2000:], by=y[2000:])
    assert table["too_low"].to_dict() == {False: False, True: True}
    assert table["set_size"].between(1, 2).all()


@pytest.fixture
def curve(random):
    """A model that knows the left of a curve, and a pool of near-copies."""
    splines = SplineTransformer(knots=np.linspace(-4, 4, 8)[:, None])
    model = EnsembleRegressor(make_pipeline(splines, BayesianRidge()), random_state=0)
    x = random.uniform(-4, 1, 80)
    pool = np.linspace(-4, 4, 60).repeat(5) + random.normal(0, 1e-3, 300)
    return model.fit(x[:, None], random.normal(-((x + 2) ** 2), 0.1)), pool[:, None]


def test_a_batch_to_learn_from_spreads_over_what_is_unknown(curve):
    model, pool = curve
    chosen = np.sort(pool[skunc.select_batch(model, pool, 5), 0])
    assert np.sum(chosen > 1) >= 4
    assert np.diff(chosen).min() > 0.2


def test_a_batch_seeks_the_extreme_without_copies(curve):
    model, pool = curve[0], curve[1][:180]
    best = pool[skunc.select_batch(model, pool, 6, "maximize"), 0]
    assert np.abs(best + 2).max() < 0.6
    assert np.diff(np.sort(best)).min() > 0.1
    assert pool[skunc.select_batch(model, pool, 3, "minimize")].min() > 0.4
    assert sorted(skunc.select_batch(model, pool, 180)) == list(range(180))


def test_a_classifier_can_only_learn(labelled):
    X, y = labelled
    model = EnsembleClassifier(LogisticRegression(), random_state=0).fit(X[:40], y[:40])
    chosen, doubt = (
        skunc.select_batch(model, X, 10),
        model.predict_uncertainty(X).epistemic,
    )
    assert doubt[chosen].mean() > doubt.mean()
    with pytest.raises(ValueError, match="goal must be 'learn'; got 'maximize'"):
        skunc.select_batch(model, X, 10, "maximize")
    with pytest.raises(ValueError, match="n must be an integer from 1 to 5; got 10"):
        skunc.select_batch(model, X[:5], 10)
