"""explain gives Shapley values that add up, and names what was planted."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor, explain
from skunc._questions import explanation


@pytest.fixture(scope="module")
def parcels():
    """The weight sets the mean, and the carrier the noise."""
    random, n = np.random.default_rng(0), 1500
    X = pd.DataFrame(
        {
            "weight": random.uniform(1, 10, n),
            "carrier": random.choice(["post", "courier", "barge"], n),
            "sent": random.choice(pd.date_range("2024", "2026").astype(str), n),
            "height": np.where(random.random(n) < 0.2, np.nan, random.normal(size=n)),
            "boxes": pd.array(random.choice([1, 2, 3, None], n), "Int64"),
            "paid": pd.Categorical(random.choice(["card", "cash"], n)),
        },
        index=np.arange(n)[::-1],
    )
    y = 3 * X["weight"] + random.normal(0, np.where(X["carrier"] == "barge", 3, 0.5))
    return EnsembleRegressor(random_state=0).fit(X, y), X


@pytest.mark.parametrize("of", ["total", "aleatoric", "epistemic", "prediction"])
def test_values_add_up_on_a_raw_table(of, parcels):
    model, X = parcels
    truth = (
        model.predict_uncertainty(X).to_frame().assign(prediction=model.predict(X))[of]
    )
    values, base = explain(model, X[:4], X, of)
    assert values.index.equals(X.index[:4])
    assert values.columns.equals(X.columns)
    assert base == pytest.approx(truth.mean())
    assert_allclose(values.sum(axis=1) + base, truth[:4])


def test_it_names_the_planted_sources(parcels):
    model, X = parcels
    barges = X.query("carrier == 'barge'")[:8]
    heavy = X[:8].assign(weight=40)
    for rows, of, source in [
        (barges, "aleatoric", "carrier"),
        (barges, "total", "carrier"),
        (heavy, "epistemic", "weight"),
        (heavy, "prediction", "weight"),
    ]:
        assert set(explain(model, rows, X, of).values.idxmax(axis=1)) == {source}


def test_a_row_is_explained_alike_in_any_batch_container_or_spelling(parcels):
    model, X = parcels
    expected = explain(model, X[:5], X[:100]).values.iloc[[3]]
    row = X.iloc[[3]]
    typed = row.assign(
        sent=pd.to_datetime(row["sent"]), carrier=row["carrier"].str.upper()
    )
    for same in (row, typed, row.to_dict("list"), pl.from_pandas(row)):
        found = explain(model, same, X[:100].iloc[:, ::-1]).values
        assert_allclose(found, expected, atol=1e-9)


def test_a_product_of_two_columns_gets_its_exact_values(random):
    X = random.normal(size=(300, 4))
    base = make_pipeline(PolynomialFeatures(), Ridge(1e-9))
    model = EnsembleRegressor(base).fit(X, X[:, 0] * X[:, 1] + 2 * X[:, 2])
    (a, b, c, _), (A, B, C, _) = X[0], X[1:31].T
    exact = [(a - A) * (b + B) / 2, (b - B) * (a + A) / 2, 2 * (c - C), 0 * C]
    values, _ = explain(model, X[:1], X[1:31], "prediction")
    assert_allclose(values.iloc[0], np.mean(exact, axis=1), atol=1e-6)


def test_a_pipeline_is_explained_by_its_raw_columns(parcels):
    _, X = parcels
    steps = make_column_transformer(
        (OneHotEncoder(), ["carrier"]), ("passthrough", ["weight"])
    )
    model = make_pipeline(
        steps, EnsembleClassifier(LogisticRegression(), random_state=0)
    )
    model.fit(X, X["weight"] > 5)
    values, base = explain(model, X[:3], X, measure="variance")
    assert_allclose(values.drop(columns=["carrier", "weight"]), 0, atol=1e-12)
    total = skunc.predict_uncertainty(model, X[:3], "variance").total
    assert_allclose(values.sum(axis=1) + base, total)
    values, base = explain(model, X[:3], X, "prediction")
    assert_allclose(values.sum(axis=1) + base, model.predict_proba(X[:3])[:, 1])


def test_several_classes_and_targets(labelled, linear):
    X, y = labelled
    model = EnsembleClassifier(LogisticRegression(), random_state=0).fit(X, y)
    probabilities = model.predict_proba(X[:9])
    for target, expected in [
        (None, probabilities.max(axis=1)),
        ("mid", probabilities[:, 2]),
    ]:
        values, base = explain(model, X[:9], X, "prediction", target=target)
        assert_allclose(values.sum(axis=1) + base, expected)
    model = EnsembleRegressor(Ridge()).fit(X, np.c_[linear[1], -linear[1]])
    values, base = explain(model, X[:2], X, "prediction", target=1)
    assert_allclose(values.sum(axis=1) + base, model.predict(X[:2])[:, 1])
    with pytest.raises(ValueError, match="one of the model's 2 target"):
        explain(model, X[:2], X)


def test_bad_input_is_named(parcels):
    model, X = parcels
    for arguments, options, message in [
        ((X[:1], X, "noise"), {}, "of must be"),
        ((X[:1], X), {"measure": "entropy"}, "for a classifier"),
        ((X[:1], X.drop(columns="paid")), {}, "only one of them has.*paid"),
        ((X[:1], X[:0]), {}, "background as a dense table with at least one row"),
        ((X.iloc[0], X), {}, r"frame.iloc\[\[i\]\]"),
        ((sparse.eye(6).tocsr(), X), {}, "make sparse rows dense"),
        ((np.zeros((1, 3000)), X), {}, "at most 2,000 columns"),
        ((X[:3].assign(weight=[1, 2, "heavy"]), X), {}, "[Rr]ow 2.*heavy"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(model, *arguments, **options)


def test_progress_is_shown_only_when_it_takes_long(parcels, capsys, monkeypatch):
    model, X = parcels
    monkeypatch.setattr(explanation, "_QUIET_SECONDS", 1000)
    explain(model, X[:2], X)
    assert not capsys.readouterr().err
    monkeypatch.setattr(explanation, "_QUIET_SECONDS", 0)
    explain(model, X[:2], X)
    assert "2/2 rows" in capsys.readouterr().err
