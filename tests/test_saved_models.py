"""Models that were saved in each released format still load and predict alike.

``saved/write_samples.py`` writes the samples. Never rewrite a released one.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved.write_samples import INPUTS, KINDS, answers
from sklearn.exceptions import InconsistentVersionWarning

import skunc

FOLDER = Path(__file__).parent / "saved"
SAMPLES = [path for kind in KINDS for path in sorted(FOLDER.glob(f"*_{kind}.pickle"))]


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


def first_answers(model, X):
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


def test_the_first_sample_loads_whole():
    X, y = make_table()
    for model, expected in pickle.loads((FOLDER / "format_1.pickle").read_bytes()):
        assert_allclose(first_answers(model, X), expected, rtol=1e-7, atol=1e-10)
        if isinstance(model, skunc.EnsembleRegressor):
            model.set_params(warm_start=True, n_estimators=4).fit(X, y)
            assert len(model.predict_members(X)) == 4


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def sample(request):
    if "torch" in request.param.name:
        pytest.importorskip("skorch")
    # Patch releases of scikit-learn warn too.
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(request.param.read_bytes())


def test_saved_models_give_the_same_answers_also_when_saved_again(sample):
    for name, (model, input_name, _, _, expected) in sample.items():
        tolerance = 1e-4 if input_name == "float32" else 1e-7
        for loaded in (model, pickle.loads(pickle.dumps(model))):
            found = answers(loaded, INPUTS[input_name][1])
            assert found.keys() == expected.keys()
            for key, values in expected.items():
                assert_allclose(found[key], values, tolerance, 1e-10, err_msg=name)
