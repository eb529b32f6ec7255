"""Tables as users have them, and errors that name their cause."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVR

from skunc import (
    EnsembleClassifier,
    EnsembleRegressor,
    MCDropoutRegressor,
    NeuralRegressor,
)


def quick(base=None):
    base = NeuralRegressor((16,), max_iter=30) if base is None else base
    return EnsembleRegressor(base, n_estimators=5, random_state=0)


@pytest.fixture
def table(random):
    X = pd.DataFrame(
        {
            "size": random.integers(40, size=200).astype(float),
            "city": random.choice(["Oslo", "Lima", "Pune"], 200),
            "new": random.random(200) < 0.5,
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=200), "D"),
        }
    )
    y = (
        X["size"] / 10
        + 3 * (X["city"] == "Oslo")
        + X["new"]
        + random.normal(0, 0.3, 200)
    )
    X.loc[::9, "size"] = np.nan
    X.loc[::11, "city"] = None
    return X, y


FORMS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype({"city": "category"}),
    "objects": lambda X: X.astype(object),
    "object array": lambda X: X.to_numpy(object),
    "lists": lambda X: X.to_numpy(object).tolist(),
    "repeated index": lambda X: X.set_axis(np.arange(len(X))[::-1] // 3),
    "dict of columns": lambda X: X.to_dict("list"),
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).cast(
        {"city": pl.Categorical, "day": pl.Date}
    ),
    "arrow table": pa.Table.from_pandas,
    "date objects": lambda X: X.assign(day=X["day"].dt.date),
    "date strings": lambda X: X.assign(day=X["day"].dt.strftime("%Y-%m-%d")),
    "time zone": lambda X: X.assign(day=X["day"].dt.tz_localize("Asia/Tokyo")),
    "periods": lambda X: X.assign(day=X["day"].dt.to_period("D")),
    "number strings": lambda X: X.assign(size=X["size"].map(str).replace("nan", "?")),
    "decimals": lambda X: X.assign(
        size=X["size"].map(decimal.Decimal, na_action="ignore")
    ),
    "durations": lambda X: X.assign(size=X["size"] * datetime.timedelta(days=1)),
    "useless columns": lambda X: X.assign(empty=np.nan, constant="same", zero=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_result(form, table):
    X, y = table
    other = FORMS[form](X)
    assert_allclose(
        quick().fit(other, y).predict_uncertainty(other),
        quick().fit(X, y).predict_uncertainty(X),
        rtol=1e-6,
    )


def test_the_default_learns_from_a_raw_table_and_leaves_it_alone(table):
    X, y = table
    before = X.copy(), y.copy()
    model = EnsembleRegressor(random_state=0).fit(X[:150], y[:150])
    complete = X[150:].dropna()
    assert model.score(complete, y[complete.index]) > 0.9
    assert X.equals(before[0])
    assert y.equals(before[1])
    assert_allclose(
        model.predict_uncertainty(X.iloc[[11]]),
        np.array(model.predict_uncertainty(X))[:, [11]],
    )


def test_identifiers_are_ignored_with_a_warning(table):
    X, y = table
    named = X.assign(id=[f"row-{i}" for i in range(len(X))])
    with pytest.warns(UserWarning, match="'id'.*identifier"):
        model = quick().fit(named, y)
    assert_allclose(model.predict(named.assign(id="new")), quick().fit(X, y).predict(X))


@pytest.mark.parametrize("change", [{"city": "Kyiv"}, {"city": None}, {"size": np.nan}])
def test_values_first_seen_at_predict_time_raise_epistemic(change, table):
    X, y = table[0].dropna(), table[1][table[0].dropna().index]
    model = EnsembleRegressor(random_state=0).fit(X, y)
    usual, odd = (
        model.predict_uncertainty(X),
        model.predict_uncertainty(X.assign(**change)),
    )
    assert odd.epistemic.mean() > 10 * usual.epistemic.mean()
    assert_allclose(
        model.predict_members(X.assign(**change))[3],
        model.estimators_[3].predict(X.assign(**change)),
    )


@pytest.mark.parametrize("form", ["repeated index", "polars"])
def test_a_base_selects_columns_by_name(form, table):
    X, y = FORMS[form](table[0].fillna({"city": "none"})), table[1]
    columns = make_column_transformer(
        (OneHotEncoder(), ["city"]), (SimpleImputer(), ["size"])
    )
    model = quick(make_pipeline(columns, Ridge())).fit(X, y)
    assert 0.3 < model.predict_uncertainty(X).total.mean() < 0.7
    assert model.feature_names_in_.tolist() == ["size", "city", "new", "day"]


def test_columns_that_the_base_ignores_may_hold_anything(linear):
    X = pd.DataFrame(linear[0], columns=list("abc")).assign(
        tags=[[i] for i in range(300)], ratio=np.inf, code=1.0
    )
    base = make_pipeline(make_column_transformer(("passthrough", list("abc"))), Ridge())
    model = quick(base).fit(X, linear[1])
    assert model.predict_uncertainty(X.assign(code="7b")).total.mean() == pytest.approx(
        1, abs=0.3
    )


def test_sentences(random):
    words = random.choice(["good", "bad", "film", "plot"], (300, 6))
    texts, y = (
        [" ".join(row) for row in words],
        (words == "good").sum(axis=1) + random.normal(0, 0.1, 300),
    )
    for container in (list, np.array, pd.Series):
        model = quick(make_pipeline(TfidfVectorizer(norm=None), Ridge())).fit(
            container(texts), y
        )
        assert model.predict_uncertainty(container(["good plot"])).total < 0.05


class Witness(RegressorMixin, BaseEstimator):
    def fit(self, X, y, **parameters):
        self.X_, self.y_, self.parameters_ = X, y, parameters
        return self

    def predict(self, X):
        return np.full((X.shape[0], 1), np.mean(self.y_))


@pytest.mark.parametrize("container", [sparse.coo_array, sparse.csc_matrix])
def test_sparse_stays_sparse(container, linear):
    X, y = container(linear[0]), linear[1]
    assert sparse.issparse(quick(Witness()).fit(X, y).estimators_[0].X_)
    assert quick(Ridge()).fit(X, y).predict_uncertainty(
        X
    ).total.mean() == pytest.approx(1, abs=0.3)


def test_members_get_their_rows_and_parameters_as_they_came(linear):
    X, y = linear[0].astype(np.float32), linear[1].astype(np.float32)[:, None]
    model = quick(Witness()).fit(
        X, y, offset=np.arange(300), X_val=X, eval_set=[(X, y)], note="hi"
    )
    member, rows = model.estimators_[2], model.estimators_samples_[2]
    assert_array_equal(member.X_, X[rows], strict=True)
    assert_array_equal(member.y_, y[rows], strict=True)
    assert_array_equal(member.parameters_["offset"], rows)
    assert member.parameters_["X_val"] is X
    assert member.parameters_["note"] == "hi"


@pytest.mark.parametrize("base", [Ridge(), Witness(), None])
@pytest.mark.parametrize("target_shape", [(), (1,)])
def test_shapes_match_predict(base, target_shape, linear):
    X, y = linear
    model = quick(base).fit(X, y.reshape(-1, *target_shape))
    for rows in (X[:1], X):
        results = [
            model.predict(rows),
            *model.predict_uncertainty(rows),
            *model.predict_interval(rows),
            model.predict_dist(rows).mean(),
            *model.predict_members(rows),
        ]
        assert {result.shape for result in results} == {(len(rows), *target_shape)}


@pytest.mark.parametrize(
    "base",
    [
        None,
        make_pipeline(FunctionTransformer(lambda X: X.reshape(len(X), -1)), Ridge()),
    ],
)
def test_arrays_with_more_axes(base, random):
    X = random.normal(size=(300, 2, 3))
    assert quick(base).fit(X, X[:, 1, 2]).score(X, X[:, 1, 2]) > 0.95


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X[X.columns[::-1]], "same order"),
        (lambda X: X.rename(columns={"size": "area"}), "unseen at fit time"),
        (lambda X: X.assign(size="1,500"), "'size' held numbers.*'1,500'"),
        (lambda X: X.assign(size="large"), "'size' held numbers.*'large'"),
        (lambda X: X.assign(day="01/02/2024"), "'day' held dates"),
        (lambda X: X.assign(size=np.inf), "infinity in column 'size'"),
        (lambda X: X.iloc[0], "Reshape your data"),
        (lambda X: X[:0], "0 sample"),
    ],
)
def test_bad_rows_at_predict_time(spoil, message, table):
    with pytest.raises(ValueError, match=message):
        quick().fit(*table).predict_uncertainty(spoil(table[0]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (EnsembleRegressor(n_estimators=1), "n_estimators .* from 2 to 10,000; got 1"),
        (EnsembleRegressor(n_estimators=10**6), "n_estimators .* 10,000; got 1000000"),
        (EnsembleRegressor(max_samples=10**12, bootstrap=True), "which is 300000"),
        (NeuralRegressor((10**6,)), "hidden_layer_sizes .* at most 20,000"),
        (NeuralRegressor(max_iter=10**9), "max_iter .* 1,000,000"),
        (
            EnsembleRegressor(MLPRegressor(hidden_layer_sizes=(10**6,))),
            "hidden_layer_sizes .* at most 20,000",
        ),
        (EnsembleRegressor(max_samples=1.5), "max_samples .* got 1.5"),
        (EnsembleRegressor(max_samples=301), "more than the 300 rows"),
        (EnsembleRegressor(calibration="cv"), "calibration .* got 'cv'"),
        (EnsembleRegressor(bootstrap="yes"), "bootstrap .* got 'yes'"),
        (EnsembleRegressor(n_jobs=0), "n_jobs .* got 0"),
        (EnsembleRegressor(Ridge), "must be an instance"),
        (EnsembleRegressor(LogisticRegression()), "must be a regressor"),
        (EnsembleRegressor(SVR(kernel="precomputed")), "precomputed kernel"),
        (EnsembleRegressor(NeuralRegressor(activation="gelu")), "activation .* 'gelu'"),
        (EnsembleClassifier(), "continuous"),
        (NeuralRegressor((8, 0)), "hidden_layer_sizes"),
        (MCDropoutRegressor(dropout=1), "dropout .* got 1"),
    ],
)
def test_bad_parameters(model, message, linear):
    with pytest.raises(ValueError, match=message):
        model.fit(*linear)


@pytest.mark.parametrize(
    ("y", "extra", "message"),
    [
        ([1, 2, None, 4], {}, "missing value, first in row 2"),
        (list("abcd"), {}, "needs numbers as y"),
        ([1, 2, 3], {}, "X has 4 rows and y has 3"),
        ([1, 2, 3, 4], {"sample_weight": [1, -1, 1, 1]}, "-1.0 in row 1"),
        ([1, 2, 3, 4], {"groups": [1, 1, 1, 1]}, "at least 2 groups"),
        ([1, 2, 3, 4], {"groups": [1, 1, None, 2]}, "missing value in row 2"),
    ],
)
def test_bad_data(y, extra, message):
    with pytest.raises(ValueError, match=message):
        EnsembleRegressor().fit(np.eye(4), y, **extra)


@pytest.mark.parametrize("container", [list, pd.Series])
@pytest.mark.parametrize("labels", [["a", 1], [1, "a"]])
def test_labels_that_mix_strings_and_numbers(container, labels):
    with pytest.raises(ValueError, match=r"mixes strings .* 'a' and 1\."):
        EnsembleClassifier().fit(np.eye(4), container(labels * 2))


@pytest.mark.parametrize(
    "column", [pa.array, lambda values: pa.chunked_array([values])]
)
def test_arrow_columns_as_targets_weights_and_groups(column, labelled, linear):
    extra = {"sample_weight": np.arange(300) % 3, "groups": np.arange(300) // 2}
    for model, (X, y) in [
        (quick(), linear),
        (quick(Ridge()), linear),
        (EnsembleClassifier(LogisticRegression(), random_state=0), labelled),
    ]:
        expected = model.fit(X, y, **extra).predict_uncertainty(X)
        model.fit(X, column(y), **{name: column(v) for name, v in extra.items()})
        assert_array_equal(model.predict_uncertainty(X), expected)
