"""Rows unlike the training rows get more doubt, and a small p-value."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, metrics

QUICK = {"max_iter": 10, "recipe": "smooth"}


def regressor(base, **parameters):
    return EnsembleRegressor(base, **{"random_state": 0} | parameters)


def encoded(base):
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((one_hot, ["site"]), remainder="passthrough")
    return make_pipeline(columns, base)


def make_table(random, n_rows):
    x, idle, twin = random.normal(size=(3, n_rows))
    site = random.choice(list("abc"), n_rows)
    X = pd.DataFrame({"x": x, "idle": idle, "twin": idle + twin / 10, "ten": 10.0})
    return X.assign(site=site), 2 * x + 3 * (site == "a") + random.normal(size=n_rows)


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    model = regressor(encoded(DecisionTreeRegressor(min_samples_leaf=10)))
    return model.fit(*make_table(random, 2000)), make_table(random, 2000)[0]


@pytest.mark.parametrize("base", [DecisionTreeRegressor(min_samples_leaf=5), Ridge()])
def test_intervals_cover_beyond_the_data(base, random):
    X = random.uniform(0, 3, (3000, 2))
    y = X[:, 0] ** 1.3 + random.normal(0, 0.2, 3000)
    is_far = X[:, 0] > 2
    model = regressor(base).fit(X[~is_far], y[~is_far])
    assert (
        metrics.interval_coverage(y[is_far], *model.predict_interval(X[is_far])) > 0.8
    )
    ray = np.c_[[1, 2.5, 4, 10, 1e3], np.ones(5)]
    epistemic = model.predict_uncertainty(ray).epistemic
    assert (np.diff(epistemic) > 0).all()


def test_a_gap_in_the_data_is_epistemic_for_trees(random):
    x = random.uniform(1, 4, 600) * random.choice([-1, 1], 600)
    y = np.sin(1.5 * x) + random.normal(0, 0.1, 600)
    model = regressor(DecisionTreeRegressor()).fit(x[:, None], y)
    _, aleatoric, epistemic = model.predict_uncertainty([[0.0], [2.0]])
    assert epistemic[0] > 20 * max(*aleatoric, epistemic[1])


@pytest.mark.parametrize("noise", [0.001, 1])
def test_ordinary_rows_keep_the_textbook_variance(noise, random):
    X, X_new = random.normal(size=(2, 500, 3))
    y = X @ [5, 1, 0] + noise * random.normal(size=500)
    model = regressor(LinearRegression(), n_estimators=60).fit(X, y)
    epistemic = model.predict_uncertainty(X_new).epistemic
    assert 0.6 < epistemic.mean() / (4 / 500 * noise**2) < 1.5


@pytest.mark.parametrize(
    ("change", "widens"),
    [
        ({"x": 30.0}, True),
        ({"site": "new"}, True),
        ({"x": np.nan}, True),
        ({"ten": 1e6}, False),
        ({"idle": 1e6}, False),
    ],
    ids=str,
)
def test_an_odd_cell_is_named_and_counts_as_far_as_it_matters(fitted, change, widens):
    model, X = fitted
    X = X[:300]
    found = model.predict_familiarity(X.assign(**change)).to_frame()
    assert found["p_value"].max() < 0.01
    assert set(found["column"]) == set(change)
    usual, odd = (model.predict_uncertainty(rows) for rows in (X, X.assign(**change)))
    if widens:
        assert odd.epistemic.mean() > 5 * usual.epistemic.mean()
    else:
        assert odd.total.mean() < 1.2 * usual.total.mean()


def test_p_values_are_uniform_and_spot_an_odd_combination(fitted):
    model, X = fitted
    assert (
        stats.kstest(model.predict_familiarity(X).p_value, "uniform").statistic < 0.06
    )
    p_values, columns = model.predict_familiarity(X.assign(idle=1.0, twin=-1.0))
    assert p_values.max() < 0.01
    assert set(columns) <= {"idle", "twin"}


def test_p_values_hold_for_new_groups_and_new_levels(random):
    def patients(first):
        groups = np.repeat(np.arange(first, first + 200), 5)
        X = random.normal(size=(200, 4)).repeat(5, 0) + random.normal(
            0, 0.01, (1000, 4)
        )
        return pd.DataFrame(X, columns=list("abcd")).assign(
            site=groups.astype(str).astype(object) + "p"
        ), groups

    X, groups = patients(0)
    model = regressor(encoded(Ridge())).fit(X, X["a"], groups=groups)
    assert np.mean(model.predict_familiarity(patients(200)[0]).p_value < 0.1) < 0.2


@pytest.mark.parametrize(
    "model",
    [
        EnsembleClassifier(LogisticRegression()),
        EnsembleClassifier(DecisionTreeClassifier()),
        skunc.MCDropoutClassifier(skunc.NeuralClassifier(**QUICK), n_estimators=10),
    ],
    ids=["logistic", "tree", "dropout"],
)
def test_a_far_row_keeps_its_probabilities_and_is_doubted(model, labelled):
    X, y = labelled
    model.set_params(random_state=0).fit(X, y)
    far = np.array([[0, 1e3, 0], [0, -1e3, 0]])
    raw = clone(model).set_params(calibration=None).fit(X, y)
    assert_array_equal(model.predict(far), raw.predict(far))
    assert model.predict_proba(far).max(axis=1).min() > 0.8
    assert model.predict_set(far, 0.5).all()
    near, away = (model.predict_uncertainty(rows).epistemic for rows in (X, far))
    assert away.min() > near.max()
    assert_allclose(model.predict_members(far).mean(0), model.predict_proba(far))
    assert model.predict_familiarity(far).column.tolist() == [1, 1]


def test_the_network_is_warned_alike_however_it_is_wrapped(linear):
    class Subclass(skunc.NeuralRegressor):
        pass

    network, far = skunc.NeuralRegressor(**QUICK), [[0, 20, 0]]
    grown = regressor(network, n_estimators=3, warm_start=True).fit(*linear)
    models = [
        regressor(base, n_estimators=4)
        for base in (
            network,
            make_pipeline(StandardScaler(), network),
            Subclass(**QUICK),
        )
    ]
    doubts = [
        model.fit(*linear).predict_uncertainty(far).epistemic
        for model in (*models, grown.set_params(n_estimators=4))
    ]
    assert np.min(doubts) > 100
    raw = regressor(network, n_estimators=2, calibration=None).fit(*linear)
    assert_allclose(
        raw.predict_uncertainty(far).epistemic, raw.predict_members(far).var(axis=0)
    )
    with pytest.raises(ValueError, match="calibration=None"):
        raw.predict_familiarity(far)


def test_each_target_has_its_own_distance(random):
    X = random.normal(size=(500, 2))
    model = regressor(DecisionTreeRegressor(min_samples_leaf=3))
    model.fit(X, X + random.normal(0, 0.1, X.shape))
    ((far, untouched),) = model.predict_uncertainty([[30, 0]]).epistemic
    assert far > 50
    assert untouched < 0.1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_wide_tables(container, random):
    X = random.normal(size=(400, 900)) * (random.random((400, 900)) < 0.3)
    X[:, 700] = random.normal(size=400)
    model = regressor(Ridge(), n_estimators=4).fit(container(X[:300]), 9 * X[:300, 700])
    assert np.mean(model.predict_familiarity(container(X[300:])).p_value < 0.1) < 0.25
    usual = model.predict_uncertainty(container(X[300:])).epistemic
    X[:, 700] += 50
    assert set(model.predict_familiarity(container(X[300:])).column) == {700}
    assert model.predict_uncertainty(container(X[300:])).epistemic.min() > usual.max()


def test_text_is_judged_by_the_numbers_that_the_base_makes(random):
    words = np.array(["good", "fine", "bad", "poor", "film", "plot", "cast"])
    texts = [" ".join(random.choice(words, 12)) for _ in range(400)]
    y = [text.count("good") > 1 for text in texts]
    base = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = EnsembleClassifier(base, n_estimators=3, random_state=0).fit(texts, y)
    p_values, columns = model.predict_familiarity(
        [texts[0], "bad " * 12, "autre langue"]
    )
    assert p_values[0] > 0.05 > p_values[1:].max()
    assert columns[1] in words


def test_without_numbers_there_is_no_familiarity():
    class Length(Ridge):
        def fit(self, X, y):
            return super().fit([[len(text)] for text in X], y)

        def predict(self, X):
            return super().predict([[len(text)] for text in X])

    model = regressor(Length()).fit(["a" * n for n in range(40)], np.arange(40))
    with pytest.raises(ValueError, match="no numbers"):
        model.predict_familiarity(["a"])


def test_images(random):
    X = random.normal(size=(200, 4, 4))
    flatten = FunctionTransformer(lambda images: images.mean(axis=2))
    model = regressor(make_pipeline(flatten, Ridge())).fit(X, X[:, 0, 0])
    assert model.predict_familiarity(X[:3] + 5).p_value.max() < 0.03


def test_a_pipeline_gives_the_users_names(linear):
    X = pd.DataFrame(linear[0], columns=["a", "b", "c"])
    model = make_pipeline(StandardScaler(), regressor(Ridge())).fit(X, linear[1])
    assert set(skunc.predict_familiarity(model, X.assign(c=99)).column) == {"c"}


def test_the_summaries_of_the_rows_are_bounded(random):
    X = random.normal(size=(30_000, 3))
    few, many = (
        regressor(Ridge(), n_estimators=2).fit(X[:n], X[:n, 0]).reference_
        for n in (6000, 30_000)
    )
    assert len(pickle.dumps(many)) < 1.1 * len(pickle.dumps(few))


def test_results_do_not_depend_on_the_batch(fitted):
    model, X = fitted
    X = pd.concat([X[:3], X[:3].assign(x=4.5)])
    whole = model.predict_familiarity(X), model.predict_interval(X)
    for row in range(len(X)):
        one = X.iloc[[row]]
        assert_array_equal(model.predict_familiarity(one).p_value, whole[0][0][row])
        assert_allclose(model.predict_interval(one).upper, whole[1].upper[row])
