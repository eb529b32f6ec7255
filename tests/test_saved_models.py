"""Models that were saved in each released format still load and predict alike.

``saved/write_samples.py`` writes the samples. Never rewrite a released one.
"""

import io
import pickle
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved.write_samples import (
    INPUTS,
    KINDS,
    ODD_SHOPS,
    SHOPS,
    SKLEARN,
    answers,
    fit_sample,
    nudged,
    own_models,
)
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import skunc
from skunc._data.bags import BagPlan
from skunc._data.checks import check_query
from skunc._data.tables.batch import Batch
from skunc._ensemble.wrappers import unwrap
from skunc._saved import parts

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


def load(path):
    # Patch releases of scikit-learn warn too.
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(path.read_bytes())


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def sample(request):
    if "torch" in request.param.name:
        pytest.importorskip("skorch")
    return load(request.param)


ROW_AXES = dict.fromkeys(["probabilities", "sets", "class sets", "mean"], 0)
ROW_AXES |= dict.fromkeys(["members", "uncertainty", "interval", "dist"], 1)


def mended_rows(model, rows):
    """Mark a classifier's far and later rows, and those for which a bound gave way."""
    inner, rows = unwrap(model, rows)
    if hasattr(inner, "classes_"):
        return inner._doubt(Batch(check_query(inner, rows))) > 0
    if inner.calibration_.check is None:
        return False
    ends = np.stack(inner.predict_dist(rows).support(), axis=1)
    is_other = ends != np.array(inner.support_)
    return is_other.reshape(len(ends), -1).any(axis=1)


def test_saved_models_give_the_same_answers_also_when_saved_again(sample, request):
    for name, (model, input_name, _, _, expected) in sample.items():
        tolerance = 1e-4 if input_name == "float32" else 1e-7
        rows, is_mended = INPUTS[input_name][1], False
        if "format_2" in request.node.name:
            expected.pop("familiarity", None)  # It has a test of its own.
            is_mended = mended_rows(model, rows)
        for loaded in (model, pickle.loads(pickle.dumps(model))):
            found = answers(loaded, rows)
            for key, values in expected.items():
                if np.any(is_mended) and key in ROW_AXES:
                    kept = partial(np.delete, obj=is_mended, axis=ROW_AXES[key])
                    found[key], values = kept(found[key]), kept(values)
                assert_allclose(found[key], values, tolerance, 1e-10, err_msg=name)


def test_format_2_trades_its_sample_of_rows_for_summaries():
    sample = load(FOLDER / f"format_2_full_{SKLEARN}.pickle")
    for model, *_ in sample.values():
        assert skunc.predict_familiarity(model, ODD_SHOPS).p_value.max() < 0.01
        p_values = skunc.predict_familiarity(model, nudged(SHOPS)).p_value
        assert 0.03 < np.mean(p_values < 0.1) < 0.15
    saved = pickle.dumps(sample["default"][0])
    assert b"owner 1" not in saved
    rows = SHOPS[["size", "age"]].to_numpy()
    assert not any(row.tobytes() in saved for row in rows)


def test_saved_ensembles_take_more_members_on_the_same_data_only(sample):
    for model, input_name, y, parameters, _ in sample.values():
        if hasattr(model, "warm_start") and not isinstance(
            model.estimator, FrozenEstimator
        ):
            X, bags = INPUTS[input_name][0], model.estimators_samples_
            model.set_params(warm_start=True, n_estimators=7)
            with pytest.raises(ValueError, match="same X, y"):
                model.fit(X, y[::-1], **parameters)
            *kept, _ = model.fit(X, y, **parameters).estimators_samples_
            assert all(map(np.array_equal, kept, bags))


def test_saved_models_take_updates(sample):
    for model, input_name, y, _, _ in sample.values():
        X = INPUTS[input_name][0]
        if hasattr(model, "classes_"):
            skunc.update(model, X, y := y[::-1])
            assert (
                skunc.predict_set(model, X)[y[:, None] == model.classes_].mean() > 0.6
            )
        elif getattr(model, "calibration", "oob"):
            skunc.update(model, X, y + 20)
            assert np.mean(model.predict(X) - y) == pytest.approx(20, abs=1.5)


@pytest.fixture(scope="module")
def fresh():
    return fit_sample(own_models())


def paths_in(value):
    paths = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return paths


def test_no_private_path_is_saved(fresh, sample):
    members = [getattr(model, "estimators_", None) for model, *_ in sample.values()]
    paths = paths_in([fresh, sample, members])
    assert {path for path in paths if "skunc" in path} == {"skunc.load_part"}


def test_built_in_bases_save_nothing_of_scikit_learns(fresh):
    """So format_3_own, which scikit-learn 1.9 wrote, is tested under every version."""
    assert fresh["default"][0].weights_[1] > 0
    libraries = {path.partition(".")[0] for path in paths_in(fresh)}
    assert libraries <= {"skunc", "numpy", "builtins"}


def test_the_current_format_has_a_sample_with_the_same_attributes(fresh):
    def attributes(models):
        found = set()

        class Recorder(pickle.Pickler):
            def reducer_override(self, part):
                if isinstance(part, parts.Saved):
                    found.update((type(part), name) for name in part.__getstate__())
                return NotImplemented

        Recorder(io.BytesIO()).dump(models)
        return found

    saved = (FOLDER / f"format_{parts.FORMAT}_own.pickle").read_bytes()
    assert attributes(pickle.loads(saved)) == attributes(fresh)


def test_a_later_format_gets_a_clear_error(fresh, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(parts, "FORMAT", 99)
        saved = pickle.dumps(fresh)
    with pytest.raises(ValueError, match=r"format 99 .* Upgrade skunc"):
        pickle.loads(saved)


def test_saved_models_need_no_random_stream(fresh, monkeypatch, tmp_path):
    joblib.dump(fresh, tmp_path / "models")
    monkeypatch.delattr(np.random, "default_rng")
    monkeypatch.delattr(BagPlan, "draw")
    for model, input_name, _, _, expected in joblib.load(tmp_path / "models").values():
        for key, values in answers(model, INPUTS[input_name][1]).items():
            assert_allclose(values, expected[key])


class Subclass(skunc.EnsembleRegressor):
    pass


def test_a_users_subclass_is_saved_as_itself(linear):
    model = Subclass(Ridge()).fit(*linear)
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded) is Subclass
    assert_allclose(loaded.predict(linear[0]), model.predict(linear[0]))


def test_a_warm_start_knows_the_same_dates_in_another_unit():
    X, y = make_table()
    model = skunc.EnsembleRegressor(skunc.NeuralRegressor(max_iter=1), warm_start=True)
    kept = model.fit(X, y).estimators_
    assert model.fit(X.astype({"day": "M8[ns]"}), y).estimators_ == kept


def test_a_member_and_a_distribution_of_format_2_load_alone():
    member, dist, rows, expected = load(FOLDER / f"format_2_parts_{SKLEARN}.pickle")
    assert_allclose([member.predict(rows), dist.ppf(0.3)], expected)
