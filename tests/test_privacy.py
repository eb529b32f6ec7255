"""No training row, target or rare text can be read from a saved model."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import skunc
from skunc import EnsembleClassifier, EnsembleRegressor
from skunc._data.repeats import SeenRows
from skunc._maths.clusters import cluster
from skunc._maths.robust import SEVERAL, run_quantiles

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is ignored as an identifier")


def on_salary(base):
    return make_pipeline(make_column_transformer(("passthrough", ["salary"])), base)


def staff(random, n_rows):
    def names(pattern, n_distinct):
        return [pattern.format(n) for n in random.integers(n_distinct, size=n_rows)]

    return pd.DataFrame(
        {
            "name": [f"person {n}" for n in range(n_rows)],
            "email": names("user{}@mail.example", 2 * n_rows),
            "title": names("Chief of thing {}", 2 * n_rows),
            "salary": random.lognormal(10, 0.5, n_rows),
            "age": random.uniform(20, 65, n_rows),
        }
    )


def saved_numbers(model):
    """Every float in the file, with each array on its own."""
    found = []

    class Recorder(pickle.Pickler):
        def persistent_id(self, value):
            if (
                isinstance(value, float | np.ndarray)
                and np.asarray(value).dtype.kind == "f"
            ):
                found.append(np.ravel(value).astype(float))

    Recorder(io.BytesIO()).dump(model)
    return found


def count_in(values, model):
    numbers = np.concatenate(saved_numbers(model))
    return np.isin(values, numbers).sum()


@pytest.mark.parametrize(
    ("base", "n_rows"),
    [(on_salary(Ridge()), 20_000), (None, 1500)],
    ids=["drops", "default"],
)
def test_no_text_value_or_target_is_in_the_file(base, n_rows, random):
    X = staff(random, n_rows)
    y = 3 * (X["salary"] > 25_000) + random.lognormal(0, X["age"] / 60)
    model = EnsembleRegressor(base, n_estimators=5, random_state=0).fit(X, y)
    saved = pickle.dumps(model)
    for text in ("person", "@mail", "Chief", "chief"):
        assert text.encode() not in saved
    assert count_in(np.r_[X["salary"], X["age"], y], model) == 0
    assert_allclose(
        pickle.loads(saved).predict_interval(X[:50]), model.predict_interval(X[:50])
    )


def test_a_frozen_models_calibration_rows_are_not_in_the_file(random):
    X = staff(random, 600)
    y = np.log(X["salary"]) + random.normal(size=600)
    own = FrozenEstimator(on_salary(Ridge()).fit(X[:200], y[:200]))
    model = (
        EnsembleRegressor(own)
        .fit(X[200:400], y[200:400])
        .conformalize(X[400:], y[400:])
    )
    assert count_in(np.r_[X["salary"], X["age"], y], model) == 0
    assert b"@mail" not in pickle.dumps(model)


@pytest.mark.parametrize(
    "base", [on_salary(LogisticRegression()), None], ids=["own", "default"]
)
def test_saved_scores_do_not_tell_the_rows_labels(base, random):
    """Were the scores exact, each would point at a row's out-of-bag probability."""
    X, y = staff(random, 1500)[["name", "salary", "age"]], random.integers(2, size=1500)
    model = EnsembleClassifier(base, random_state=0).fit(X, y)
    own = model.oob_decision_function_[:, 1]
    scores = model.set_calibration_.class_scores[1]
    assert np.isin(own[y == 1], scores).mean() < 0.02
    gaps = np.abs(own[:, None] - scores).min(axis=1)
    assert np.mean((gaps < np.median(gaps)) == y) < 0.56


def test_the_guard_knows_a_batch_but_next_to_nothing_of_one_row(random):
    seen, other = random.integers(2**63, size=(2, 5000)).astype(np.uint64)
    guard = SeenRows.of(seen)
    is_set = np.unpackbits(guard.bits)
    assert is_set[other % np.uint64(len(is_set))].mean() > 0.7
    guard.refuse_keys(seen[:1].repeat(1000))
    for batch in other.reshape(-1, 50):
        guard.refuse_keys(batch)
    for batch in (seen[:50], np.r_[seen[:300], other[:300]]):
        with pytest.raises(ValueError, match="fit saw about"):
            guard.refuse_keys(batch)


@pytest.mark.parametrize("recipe", ["boosted", "random"])
def test_no_leaf_holds_a_single_row(recipe, random):
    X, y = random.normal(size=(400, 3)), random.standard_cauchy(400)
    model = skunc.TreesRegressor(recipe, random_state=0).fit(X, y)
    inputs = model.encoder_.expand(X, slice(0), np.float32)
    _, sizes = np.unique(model.trees_._walk(inputs), return_counts=True)
    assert sizes.min() >= SEVERAL


@given(st.integers(2 * SEVERAL, 300))
def test_quantiles_are_means_of_runs_that_never_overlap(n):
    shares = np.linspace(0, 1, 2 * n)
    # A step at each place shows how much the row before it counts in each quantile.
    steps = 1.0 * (np.arange(n) >= np.arange(n + 1)[:, None])
    weights = -np.diff([run_quantiles(step, shares) for step in steps], axis=0)
    runs = np.unique(weights.T.round(9), axis=0)
    assert set(runs.ravel()) == {0, 1 / SEVERAL}
    assert (runs > 0).sum(axis=0).max() == 1


@given(st.integers(SEVERAL, 200), st.integers(0, 99))
def test_centres_are_means_of_several_points(n, seed):
    random = np.random.default_rng(seed)
    # Each point has a faint direction of its own, which shows its part in a centre.
    points = np.c_[random.standard_cauchy((n, 2)), 1e-9 * np.eye(n)]
    assert (cluster(points)[:, 2:] > 0).sum(axis=1).min() >= SEVERAL
