"""Categories with many levels, and samples of large tables."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skunc import EnsembleClassifier, EnsembleRegressor, NeuralRegressor

NOISE = 0.5


def zip_codes(random, effects, levels):
    """The truth is a level's effect plus x."""
    X = pd.DataFrame(
        {"zip": [f"z{n}" for n in levels], "x": random.normal(size=len(levels))}
    )
    return X, effects[levels] + X["x"] + random.normal(0, NOISE, len(levels))


def one_hot(base):
    encoder = OneHotEncoder(handle_unknown="ignore"), ["zip"]
    return make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"), base
    )


def quick(**parameters):
    network = NeuralRegressor((16,), max_iter=20, recipe="smooth")
    return EnsembleRegressor(network, random_state=0, **parameters)


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def test_thousands_of_levels_keep_their_signal(random):
    effects, levels = random.normal(0, 2, 2000), random.integers(2000, size=12_000)
    X, y = zip_codes(random, effects, levels)
    model, new = quick().fit(X, y), random.choice(levels, 3000)
    X_new, y_new = zip_codes(random, effects, new)
    means = np.bincount(levels, y - X["x"]) / (np.bincount(levels) + NOISE**2 / 4)
    best = np.std(y_new - X_new["x"] - means[new])
    assert np.std(y_new - model.predict(X_new)) < 1.05 * best


@pytest.mark.parametrize(
    "model", [quick(), EnsembleRegressor(one_hot(Ridge()), random_state=0)]
)
def test_rare_and_new_levels_raise_epistemic_and_not_aleatoric(model, random):
    effects = random.normal(size=2000)
    levels = np.r_[np.arange(50).repeat(40), np.arange(50, 550).repeat(2)]
    model.fit(*zip_codes(random, effects, random.permutation(levels)))
    doubts = []
    for low, high in [(0, 50), (50, 550), (550, 2000)]:
        X, y = zip_codes(random, effects, random.integers(low, high, 2000))
        total, aleatoric, epistemic = model.predict_uncertainty(X)
        assert aleatoric.mean() == pytest.approx(NOISE**2, rel=0.3)
        assert np.mean((y - model.predict(X)) ** 2 / total) == pytest.approx(1, abs=0.3)
        doubts.append(epistemic.mean())
    assert 5 * doubts[0] < doubts[1] < doubts[2] / 3


def test_a_classifier_doubts_rare_and_new_levels(random):
    effects = random.normal(0, 2, 2000)
    levels = np.r_[np.arange(50).repeat(40), np.arange(50, 1550)]
    X, y = zip_codes(random, effects, random.permutation(levels))
    model = EnsembleClassifier(one_hot(LogisticRegression()), random_state=0)
    model.fit(X, y > 0)
    common, rare, new = (
        model.predict_uncertainty(
            zip_codes(random, effects, random.integers(*ends, 500))[0], "variance"
        )
        for ends in [(0, 50), (50, 1550), (1550, 2000)]
    )
    assert np.mean(common.epistemic / common.total) < 0.05
    assert np.mean(rare.epistemic / rare.total) > 0.2
    assert np.mean(new.epistemic / new.total) > 0.4


def test_a_member_learns_its_levels_from_its_own_bag_alone(random):
    X, y = zip_codes(random, random.normal(size=200), random.integers(200, size=800))
    model = quick(n_estimators=2).fit(X, y)
    left_out = np.delete(np.arange(800), model.estimators_samples_[0])
    y[left_out] = random.permutation(y[left_out])  # Keeps the target's scale.
    other = quick(n_estimators=2).fit(X, y)
    first, second = zip(model.estimators_, other.estimators_, strict=True)
    assert_allclose(*(member.effects_[0] for member in first), atol=1e-5)
    assert not np.allclose(*(member.effects_[0] for member in second), atol=0.1)


def test_levels_that_only_mark_copies_teach_nothing(random):
    X, y = zip_codes(random, np.zeros(900), np.arange(900))
    model = quick().fit(pd.concat([X[:400]] * 2), np.tile(y[:400], 2))
    assert np.std(y[400:] - model.predict(X[400:])) < 1.1 * NOISE
    assert model.predict_uncertainty(X[400:]).total.mean() < 1.3 * NOISE**2


def test_memory_does_not_grow_with_rows_times_levels(random):
    levels = [f"level {n}" for n in range(200)]
    columns = {f"c{n}": pd.Categorical(random.choice(levels, 4000)) for n in range(100)}
    X, y = pd.DataFrame(columns), random.normal(size=4000)
    base = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    model = EnsembleRegressor(base, n_estimators=3, random_state=0)
    assert peak_megabytes(lambda: model.fit(X, y)) < 50  # One-hot, the table is 320.


def test_rows_that_alternate_between_two_sources_are_both_sampled(random):
    source = np.arange(50_002) % 2
    X = np.column_stack([source, random.normal(size=len(source))])
    y = (2 * source - 1) * X[:, 1] + random.normal(0, 0.1 + 0.4 * source)
    network = NeuralRegressor((16,), max_iter=6, recipe="smooth")
    model = EnsembleRegressor(network, n_estimators=3, random_state=0).fit(X, y)
    noise = model.predict_uncertainty(X[:2000]).aleatoric.reshape(-1, 2).mean(axis=0)
    assert_allclose(np.sqrt(noise), [0.1, 0.5], rtol=0.2)
