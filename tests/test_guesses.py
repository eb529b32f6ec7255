"""A guess may only widen: each is tried on honest data that look like what it hunts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, NeuralRegressor
from skunc._maths.decomposition import MEASURES
from skunc._maths.support import Support
from skunc.metrics import interval_coverage

LEVELS = np.linspace(0.05, 0.95, 19)[:, None]


def fit(base, X, y, seed=0, **parameters):
    return EnsembleRegressor(base, random_state=seed, **parameters).fit(X, y)


def classify(base, X, y):
    return EnsembleClassifier(base, random_state=0).fit(X, y)


def on_x(base):
    return make_pipeline(make_column_transformer(("passthrough", ["x"])), base)


def costs(random, n_rows):
    X = random.normal(size=(n_rows, 3))
    has_claim = random.random(n_rows) < expit(X[:, 0] - 1.6)
    return X, has_claim * random.lognormal(5 + 0.4 * X[:, 1])


# Far and later rows of a classifier


@pytest.mark.parametrize("base", [None, LogisticRegression()], ids=repr)
def test_the_largest_frauds_are_frauds_and_are_referred(base, random):
    X = random.uniform(0, 10, (8000, 2))
    y = random.random(8000) < expit(6 * (X[:, 0] - 9.7))
    model = classify(base, X[:5000], y[:5000])
    far = np.c_[[13, 20, 50], np.full(3, 5)]
    assert model.predict(far).all()
    threshold = skunc.referral_threshold(model, X[5000:], y[5000:], 0.005)
    assert (model.predict_uncertainty(far, "zero_one").total > threshold).all()
    for measure in MEASURES:
        near, away = (model.predict_uncertainty(rows, measure) for rows in (X, far))
        assert away.epistemic.min() > np.quantile(near.epistemic, 0.99)
        assert away.total.min() > np.quantile(near.total, 0.9)


def test_the_largest_tumours_stay_malignant():
    X, y = load_breast_cancer(return_X_y=True)
    is_large = X[:, 20] > np.quantile(X[:, 20], 0.9)
    assert not classify(None, X[~is_large], y[~is_large]).predict(X[is_large]).any()


def test_a_text_of_only_spam_words_is_spam(random):
    plain, spam = [f"word{n}" for n in range(50)], ["win", "cash", "prize"]
    y = random.random(600) < 0.15
    texts = [" ".join([*random.choice(plain, 12), *spam[: 3 * own]]) for own in y]
    model = classify(make_pipeline(TfidfVectorizer(), LogisticRegression()), texts, y)
    assert model.predict(["win cash prize"]).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_frozen_classifier_on_steady_data_a_year_on(seed):
    random = np.random.default_rng(seed)
    days = pd.date_range("2024", periods=1500, freq="4h")
    X = pd.DataFrame({"x": random.normal(size=1500), "day": days})
    y = random.random(1500) < expit(5 * X["x"])
    own = on_x(LogisticRegression()).fit(X[:500], y[:500])
    model, now = classify(FrozenEstimator(own), X[500:], y[500:]), X[500:]
    later = now.assign(day=now["day"] + pd.Timedelta(days=365))
    assert_allclose(model.predict_proba(later), model.predict_proba(now))
    assert model.predict_set(later).sum() <= 1.02 * model.predict_set(now).sum()


# The support


@pytest.mark.parametrize("base", [None, Ridge()], ids=repr)
@pytest.mark.parametrize("call", ["fit", "update", "conformalize"])
def test_one_refund_among_costs_that_are_mostly_zero(call, base, random):
    (X, y), (X_new, _) = costs(random, 3000), costs(random, 2000)

    def answers(y):
        model = fit(base, X[:2000], y[:2000])
        if call != "fit":
            getattr(model, call)(X[2000:], y[2000:])
        totals = model.sample_y(X_new, 50, random_state=0).sum(axis=0)
        return model.predict_dist(X_new), np.median(totals)

    refunded = y.copy()
    refunded[np.flatnonzero(y == 0)[0 if call == "fit" else -1]] = -5
    (clean, total), (dist, changed_total) = answers(y), answers(refunded)
    assert 0 < dist.cdf(-1e-9).mean() < 0.003
    assert np.isfinite(dist.logpdf(-5)).all()
    assert dist.pmf(0).mean() == pytest.approx(clean.pmf(0).mean(), abs=0.02)
    assert changed_total == pytest.approx(total, rel=0.1)


def test_one_value_past_a_ceiling_of_whole_numbers(random):
    X = random.normal(size=(1500, 2))
    y = np.minimum(95 + 8 * X[:, 0] + 4 * random.normal(size=1500), 100).round()
    share, y[y.argmax()] = np.mean(y == 100), 100.5
    dist = fit(Ridge(), X, y).predict_dist(X)
    assert dist.pmf(100).mean() == pytest.approx(share, abs=0.03)
    assert dist.sf(100).mean() < 0.005


def test_few_negative_rows_that_a_column_explains_are_no_strays(random):
    X, y = costs(random, 3000)
    is_refund = np.arange(3000) < 45
    X, y = np.c_[X, is_refund], np.where(is_refund, random.normal(-900, 30, 3000), y)
    model = fit(None, X, y)
    assert model.predict(X[:45]).mean() < -600
    assert model.predict_interval(X[:45]).upper.max() < -500


@pytest.mark.parametrize("base", [None, Ridge(), DecisionTreeRegressor()], ids=repr)
def test_temperatures_that_were_all_positive(base, random):
    X = random.uniform(3, 30, (600, 1))
    model = fit(base, X, X[:, 0] + random.normal(0, 0.7, 600))
    assert model.predict_dist(X).ppf(1e-9).min() >= 0
    lower, upper = model.predict_interval([[-15.0]], 0.99)
    assert lower < -15
    assert lower <= model.predict([[-15.0]]) <= upper
    stated = fit(base, X, X[:, 0], support=(0, None))
    assert stated.predict_interval([[-15.0]], 0.99).lower == 0


def test_whole_numbers_that_went_up_to_ten(random):
    X = random.uniform(0, 10, (600, 1))
    model = fit(Ridge(), X, (X[:, 0] + random.normal(0, 0.3, 600)).round().clip(0, 10))
    for updated in (False, True):
        lower, upper = model.predict_interval([[15.0]])
        assert lower <= 14 < model.predict([[15.0]]) <= upper, updated
        model.update(X[:9] + 0.01, X[:9, 0].round())


def test_a_thinning_tail_is_no_ceiling_but_a_top_grade_is(random):
    samples = random.poisson(1, (100, 300)).astype(float)
    assert np.isfinite(Support.read(samples).high).mean() < 0.03
    grades = random.choice(5, (1000, 50), p=[0.05, 0.15, 0.3, 0.35, 0.15]) + 1.0
    assert (Support.read(grades).high == 5).mean() > 0.95


@settings(max_examples=40)
@given(
    st.sampled_from([lambda z: z, np.exp, lambda z: np.maximum(z, 0) * 9, np.round]),
    st.sampled_from(["fit", "update", "conformalize"]),
    st.sampled_from([-1e9, -5.0, 0.0, 0.5, 20.5, 1e9]),
    st.integers(0, 99),
)
def test_one_changed_outcome_moves_other_rows_little(target, call, value, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(2200, 2))
    y = target(X[:, 0] / 2 + random.normal(0, 0.7, 2200))

    def quantiles(y):
        model = fit(Ridge(), X[:1000], y[:1000])
        if call != "fit":
            getattr(model, call)(X[1000:2000], y[1000:2000])
        return model.predict_dist(X[2000:]).ppf(LEVELS)

    clean, row = quantiles(y), seed + 1000 * (call != "fit")
    y[row] = value
    if call == "fit" and abs(value) == 1e9:
        with pytest.raises(ValueError, match=f"in row {row},"):
            quantiles(y)
    else:
        assert np.abs(quantiles(y) - clean).mean() < 0.05 * np.ptp(clean, axis=0).mean()


# Wild targets


def test_total_losses_and_huge_accounts_are_data(random):
    X = random.normal(size=(5000, 3))
    y = (random.random(5000) < 0.2) * random.lognormal(5.5, 0.6, 5000)
    y[:33] = random.uniform(2.8e5, 3.2e5, 33)
    assert fit(None, X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.2)
    is_huge = np.arange(2000) < 20
    y = random.normal(100, 10, 2000) * np.where(is_huge, 1000, 1)
    mean = fit(None, X := np.c_[X[:2000], is_huge], y).predict(X)
    assert mean[:20].mean() == pytest.approx(1e5, rel=0.1)
    assert mean.mean() == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_a_wild_target_is_refused_by_its_row_until_a_support_is_stated(
    n_targets, linear
):
    X, y = linear[0], np.tile(20 + linear[1], (n_targets, 1)).T.squeeze()
    y.reshape(300, -1)[17, -1] = 2e7
    with pytest.raises(ValueError, match=r"2e\+07 in row 17.*state any support"):
        EnsembleRegressor(Ridge()).fit(X, y, sample_weight=np.arange(300) != 3)
    for support in [(0, None), (None, None)]:
        assert np.isfinite(fit(Ridge(), X, y, support=support).oob_prediction_).all()


def test_a_last_row_of_totals_is_refused(linear):
    X, y = linear[0][:60], 20 + linear[1][:60]
    y[-1] = y[:-1].sum().round(1)
    with pytest.raises(ValueError, match="row 59, the sum of all other rows"):
        fit(Ridge(), X, y)
    assert fit(Ridge(), X[:-1], y[:-1] - y[:-1].mean()).n_features_in_ == 3


# Copies, rare values and time columns


@pytest.mark.parametrize("is_even", [False, True])
def test_product_codes_that_fix_the_price_are_no_copies(is_even, random):
    codes = np.arange(4000) % 400 if is_even else random.integers(400, size=4000)
    X, prices = pd.DataFrame({"code": [f"p-{n}" for n in codes]}), random.random(400)
    assert fit(None, X, prices[codes]).score(X, prices[codes]) > 0.9
    is_dear = prices[codes] > 0.5
    model = classify(DecisionTreeClassifier(), codes[:, None], is_dear)
    assert model.score(codes[:, None], is_dear) > 0.99


@pytest.mark.parametrize(
    "counts", [6, np.tile([1, 1, 1, 1, 1, 1, 7], 60)], ids=["all", "some"]
)
def test_rows_that_were_multiplied_are_copies(counts, random):
    X, y = random.normal(size=(2420, 2)), random.normal(size=2420)
    many = X[:420].repeat(counts, axis=0), y[:420].repeat(counts)
    model = fit(DecisionTreeRegressor(), *many)
    assert interval_coverage(y[420:], *model.predict_interval(X[420:])) > 0.86


@pytest.mark.parametrize("seed", range(4))
def test_one_house_with_a_pool(seed):
    random = np.random.default_rng(seed)
    X = np.c_[random.normal(size=(400, 3)), np.arange(400) == 0]
    y = X @ [50, 20, 10, 60] + random.normal(0, 15, 400)
    model, pools = fit(None, X, y, seed), np.c_[X[:100, :3], np.ones(100)]
    usual, own = model.predict_uncertainty(X[:100]), model.predict_uncertainty(pools)
    assert own.aleatoric.mean() < 3 * usual.aleatoric.mean()
    assert own.epistemic.mean() > usual.epistemic.mean()


def test_an_index_that_is_named_or_holds_prices_is_kept(random):
    X = pd.DataFrame({"index": np.arange(300)})
    y = X["index"] / 10 + random.normal(size=300)
    assert fit(Ridge(), X, y, time_column="index").score(X, y) > 0.9
    assert fit(Ridge(), X + 3000, y).score(X + 3000, y) > 0.9


def test_visits_order_the_rows_and_not_births_or_open_ends(random):
    X = pd.DataFrame({"x": random.normal(size=200)})
    X["born"] = pd.Timestamp("1950") + pd.to_timedelta(
        random.integers(20_000, size=200), "D"
    )
    X["visit"] = pd.date_range("2023", periods=200)
    assert fit(on_x(Ridge()), X, X["x"]).time_column_ == "visit"


def test_the_last_of_many_sparse_columns_is_the_time(random):
    words = sparse.csr_array(
        random.random((300, 900)) * (random.random((300, 900)) < 0.5)
    )
    X = sparse.hstack(
        [words, np.arange(300.0)[:, None] * (np.arange(300) > 250)[:, None]]
    )
    model = fit(Ridge(), X, random.normal(size=300), time_column=-1)
    assert (model.time_column_, model.clock_.drift.last) == (900, 299)


# Rows that fit saw, and parameters


@pytest.mark.parametrize("call", ["conformalize", "update"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype({"day": "M8[ms]"}),
        pl.from_pandas,
        lambda X: X.to_dict("list"),
        lambda X: X.astype(object),
    ],
    ids=["unit", "polars", "dict", "objects"],
)
def test_training_rows_are_refused_in_any_form(convert, call, random):
    days = pd.date_range("2024", periods=300, unit="ns")
    X = pd.DataFrame(
        {"x": random.normal(size=300), "day": days, "kind": [*"ab", None] * 100}
    )
    model = fit(NeuralRegressor(max_iter=2), X, y := X["x"].to_numpy())
    with pytest.raises(ValueError, match="fit saw about 100%"):
        getattr(model, call)(convert(X), y)


def test_a_grid_reaches_one_base_of_a_list(linear):
    bases = [Ridge(), DecisionTreeRegressor(max_depth=2)]
    model, grid = EnsembleRegressor(bases), {"estimator__0__alpha": [1e6, 0.1]}
    search = GridSearchCV(model, grid, cv=2).fit(*linear)
    assert search.best_estimator_.estimator[0].alpha == 0.1
    assert_array_equal(model.set_params(estimator__0__alpha=3).estimator[0].alpha, 3)
    assert bases[0].alpha == 1
    with pytest.raises(ValueError, match="'estimator__0__alpha' for the first"):
        model.set_params(estimator__alpha=3)
    with pytest.raises(ValueError, match=r"estimator=NeuralRegressor\(\) takes"):
        EnsembleRegressor().set_params(estimator__max_iter=3)
