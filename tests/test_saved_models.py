"""Models that were saved in each released format still load and predict alike.

Run this file with a new format's number to write its sample. Never rewrite an old one.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skunc

FOLDER = Path(__file__).parent / "saved"
FORMATS = [1]


def make_table():
    steps = np.arange(120)
    X = pd.DataFrame(
        {
            "x": np.cos(steps),
            "kind": list("abc") * 40,
            "day": pd.date_range("2020", periods=120, unit="s"),
        }
    )
    X.loc[::10, "x"] = np.nan
    return X, np.cos(steps) + steps % 3 + np.sin(steps**2) / 3


def answers(model, X):
    """Query training rows, and rows beyond them and with a new category."""
    X = pd.concat([X[:5], X[:5].assign(x=9.0, kind="new")])
    if hasattr(model, "classes_"):
        results = [model.predict_proba(X), model.predict_set(X, 0.7, per_class=True)]
    else:
        results = [*model.predict_interval(X), model.predict_dist(X).ppf(0.1)]
    results += [
        *model.predict_uncertainty(X),
        *getattr(model, "estimators_samples_", []),
    ]
    return np.concatenate(results, axis=None)


def fit_models(X, y):
    small = {"hidden_layer_sizes": (4,), "max_iter": 20, "recipe": "sharp"}
    regressor, classifier = (
        skunc.NeuralRegressor(**small),
        skunc.NeuralClassifier(**small),
    )
    shared, labels = (
        {"n_estimators": 3, "random_state": 0},
        np.where(y > 1, "high", "low"),
    )
    return [
        skunc.EnsembleRegressor(regressor, max_samples=0.5, **shared).fit(X, y),
        skunc.EnsembleClassifier(classifier, class_order=["low", "high"], **shared).fit(
            X, labels
        ),
        skunc.MCDropoutRegressor(regressor, **shared).fit(X, y),
        skunc.MCDropoutClassifier(classifier, **shared).fit(X, labels),
    ]


@pytest.mark.parametrize("number", FORMATS)
def test_saved_models_load_whole(number):
    X, y = make_table()
    for model, expected in pickle.loads(
        (FOLDER / f"format_{number}.pickle").read_bytes()
    ):
        assert_allclose(answers(model, X), expected, rtol=1e-7, atol=1e-10)
        if isinstance(model, skunc.EnsembleRegressor):
            model.set_params(warm_start=True, n_estimators=4).fit(X, y)
            assert len(model.predict_members(X)) == 4


if __name__ == "__main__":
    X, y = make_table()
    with open(FOLDER / f"format_{sys.argv[1]}.pickle", "xb") as file:
        pickle.dump([(model, answers(model, X)) for model in fit_models(X, y)], file, 4)
