"""Workers, clusters, progress and memory."""

import multiprocessing
import os
import re
import signal
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info

from skunc import (
    EnsembleClassifier,
    EnsembleRegressor,
    NeuralClassifier,
    NeuralRegressor,
)

MODELS = {
    "network": EnsembleRegressor(NeuralRegressor(max_iter=20)),
    "network classifier": EnsembleClassifier(NeuralClassifier(max_iter=20)),
    "mlp": EnsembleRegressor(
        make_pipeline(StandardScaler(), MLPRegressor(tol=0.1, random_state=42))
    ),
    "large mlp": EnsembleRegressor(
        MLPRegressor(hidden_layer_sizes=(256, 256), tol=9, n_iter_no_change=1),
        n_estimators=3,
    ),
    "tree": EnsembleClassifier(DecisionTreeClassifier(max_features=1)),
}


def uncertainty(name, X, y, n_jobs):
    model = clone(MODELS[name]).set_params(n_jobs=n_jobs, random_state=0)
    rows = np.tile(X, (30, 1))
    threaded = model.fit(X, np.round(y / 3)).predict_uncertainty(rows)
    # The fit must repeat to the bit. A prediction's last bits follow BLAS's threads.
    alone = model.set_params(n_jobs=1).predict_uncertainty(rows)
    assert_allclose(threaded, alone, rtol=1e-11, atol=1e-14)
    return alone


@pytest.mark.parametrize("name", MODELS)
def test_results_do_not_depend_on_the_workers(name, linear):
    alone = uncertainty(name, *linear, None)
    assert_array_equal(uncertainty(name, *linear, 2), alone)
    with joblib.parallel_config("threading"):
        assert_array_equal(uncertainty(name, *linear, 3), alone)
    assert_allclose(alone.total[:300], alone.total[-300:])


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "base", [MLPRegressor(max_iter=1), Lasso(1e-6, max_iter=1)], ids=["mlp", "lasso"]
)
def test_a_members_warning_reaches_the_user(base, n_jobs, linear):
    with warnings.catch_warnings(record=True, action="always") as caught:
        EnsembleRegressor(base, n_jobs=n_jobs, random_state=0).fit(*linear)
    assert {warning.category for warning in caught} == {ConvergenceWarning}


@pytest.mark.parametrize("names", [["a", "b", "c"], ["x1", "x2", "0.5", "1.5"]])
def test_each_column_that_earns_a_warning_is_named(names, linear):
    X = pd.DataFrame({name: [f"id{i}" for i in range(300)] for name in names})
    with warnings.catch_warnings(record=True, action="always") as caught:
        EnsembleRegressor(n_estimators=2).fit(X.assign(x=linear[0][:, 0]), linear[1])
    assert [str(warning.message).split("'")[1] for warning in caught] == names


def process_state():
    hooks = {name: value for name, value in vars(warnings).items() if "show" in name}
    return hooks, list(warnings.filters), threadpool_info()


class Waiting(Ridge):
    """Says that it has arrived, and then waits."""

    def __init__(self, arrive=None, wait=None):
        super().__init__()
        self.arrive, self.wait = arrive, wait

    def fit(self, X, y):
        self.arrive()
        assert self.wait()
        return super().fit(X, y)


def test_overlapping_fits_leave_the_process_as_it_was(linear):
    """The first to start ends first, which defeats plain saving and restoring."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def fit(arrived, awaited):
        base = Waiting(lambda: arrived.set(), lambda: awaited.wait(30))
        with joblib.parallel_config("threading"):
            EnsembleRegressor(base, n_estimators=4, n_jobs=2).fit(*linear)

    with warnings.catch_warnings(record=True, action="always") as caught:
        before = process_state()
        with ThreadPoolExecutor(2) as pool:
            first = pool.submit(fit, first_in, second_in)
            assert first_in.wait(30)
            second = pool.submit(fit, second_in, first_out)
            first.result()
            first_out.set()
            second.result()
        assert process_state() == before
        warnings.warn("later", stacklevel=1)
    assert [str(warning.message) for warning in caught] == ["later"]


class Spy(Ridge):
    def fit(self, X, y):
        self.hooks_ = process_state()[0], signal.getsignal(signal.SIGINT)
        return super().fit(X, y)


def test_no_hook_of_the_process_is_replaced_during_a_fit(linear):
    member = EnsembleRegressor(Spy(), n_estimators=2).fit(*linear).estimators_[0]
    assert member.hooks_ == (process_state()[0], signal.getsignal(signal.SIGINT))


def test_cross_validation_in_threads_keeps_warnings_and_blas(linear):
    with warnings.catch_warnings(record=True, action="always") as caught:
        hooks, _, pools = process_state()
        with joblib.parallel_config("threading"):
            cross_val_score(MODELS["network"], *linear, n_jobs=3)
        assert process_state()[::2] == (hooks, pools)
        warnings.warn("later", stacklevel=1)
    assert str(caught[-1].message) == "later"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["network", "tree"])
def test_the_multiprocessing_backend(name, linear):
    with joblib.parallel_config("multiprocessing"):
        found = uncertainty(name, *linear, 2)
    assert_array_equal(found, uncertainty(name, *linear, None))


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("name", ["network", "mlp", "tree"])
def test_progress_bar_runs_to_the_end(name, n_jobs, linear, capsys):
    clone(MODELS[name]).set_params(verbose=1, n_jobs=n_jobs).fit(
        linear[0], linear[1] > 0
    )
    done, total = re.findall(r"(\d+)\.0/(\d+) members", capsys.readouterr().err)[-1]
    assert done == total
    assert (
        int(total) == 10 + 2 or name == "network"
    )  # Smaller members and trials count.


class Reporter(Ridge):
    def fit(self, X, y):
        self.process_ = os.getpid()
        self.threads_ = max(
            pool["num_threads"]
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        )
        return super().fit(X, y)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_share_the_cores(backend, linear):
    before = threadpool_info()
    with joblib.parallel_config(backend):
        model = EnsembleRegressor(Reporter(), n_jobs=2).fit(*linear)
    assert max(member.threads_ for member in model.estimators_) <= max(
        1, joblib.cpu_count() // 2
    )
    assert threadpool_info() == before


def test_memory_does_not_grow_with_members_times_rows(random):
    X = random.normal(size=(100_000, 10))
    y = X[:, 0] + random.normal(size=len(X))
    model = EnsembleRegressor(Ridge(), n_estimators=50, random_state=0).fit(X, y)
    tracemalloc.start()
    total = model.predict_uncertainty(X).total
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes
    assert total.mean() == pytest.approx(1, abs=0.05)


@pytest.fixture
def cluster(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__))
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"allowed_failures": 1},
        ) as local,
        distributed.Client(local) as client,
        joblib.parallel_config("dask"),
    ):
        yield client


class Mortal(Ridge):
    """Kills its worker: once if it can leave a marker file, and always otherwise."""

    def __init__(self, marker=None):
        super().__init__()
        self.marker = marker

    def fit(self, X, y):
        assert multiprocessing.parent_process() is not None
        if self.marker is None:
            os._exit(1)
        if not self.marker.exists():
            self.marker.touch()
            os._exit(1)
        return super().fit(X, y)


@pytest.mark.filterwarnings("default")
def test_a_dask_cluster_gives_the_same_results_even_if_a_worker_dies(
    cluster, linear, tmp_path
):
    X, y = linear
    for name in MODELS:
        assert_array_equal(uncertainty(name, X, y, -1), uncertainty(name, X, y, 1))
    members = EnsembleRegressor(Reporter(), n_jobs=-1).fit(X, y).estimators_
    assert os.getpid() not in {member.process_ for member in members}
    assert {member.threads_ for member in members} == {1}

    survivor = EnsembleRegressor(
        Mortal(tmp_path / "died"), n_jobs=-1, random_state=0
    ).fit(X, y)
    assert (tmp_path / "died").exists()
    assert_allclose(
        survivor.predict(X),
        EnsembleRegressor(Ridge(), n_jobs=1, random_state=0).fit(X, y).predict(X),
    )

    cluster.wait_for_workers(2, timeout=60)
    doomed = EnsembleRegressor(Mortal(), n_estimators=2, n_jobs=-1)
    with pytest.raises(pytest.importorskip("distributed").KilledWorker):
        doomed.fit(X, y)
    with pytest.raises(NotFittedError):
        doomed.predict(X)
