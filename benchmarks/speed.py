"""Time skunc beside its peers: python benchmarks/speed.py [PART ...] [--data DATA]

Both sides get the same work, dtype and two cores, and workers are warm. A time is
the least of a few runs. Ratios above 1 favour skunc.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mlp_peers
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import softmax
from scipy.stats import gmean
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import skunc


class Workload(NamedTuple):
    n_members: int
    hidden: tuple
    n_rows: int
    n_features: int
    batch_size: int
    n_epochs: int
    activation: str = "relu"
    n_classes: int = 0


WORKLOADS = {
    "sine": Workload(20, (20,) * 4, 100, 1, 100, 2000, "tanh"),
    "gap": Workload(10, (100, 100), 100, 1, 100, 1000),
    "cubic": Workload(10, (8, 16, 16), 20480, 1, 256, 10),
    "table": Workload(10, (100,), 8000, 8, 200, 20),
    "wide": Workload(10, (256, 256), 8000, 50, 200, 3),
}


def random_workload(random) -> Workload:
    n_rows = int(np.exp(random.uniform(np.log(200), np.log(20_000))))
    batch_size = int(random.choice([32, 64, 128, 200]))
    return Workload(
        n_members=int(random.integers(5, 25)),
        hidden=(int(np.exp(random.uniform(2.5, 5))),) * int(random.integers(1, 4)),
        n_rows=n_rows,
        n_features=int(random.integers(2, 60)),
        batch_size=batch_size,
        n_epochs=max(2, 800 * batch_size // n_rows),
        activation=str(random.choice(["relu", "tanh"])),
    )


def timed(call, repeats=3, budget=3.0):
    """Return the least time of up to so many calls, and the last result."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def make_rows(n_rows, n_features, dtype=np.float64):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    y = np.sin(2 * X[:, 0]) + X[:, -1] + random.normal(0, 0.2 + 0.1 * np.abs(X[:, 0]))
    return X.astype(dtype), y.astype(dtype)


def show(title, rows, summarise=True):
    frame = pd.DataFrame(rows).T
    if summarise:
        frame.loc["geometric mean"] = gmean(frame)
    print(
        f"\n{title}\n{frame.to_string(float_format='{:.3g}'.format, na_rep='')}",
        flush=True,
    )


def race_mlps(work: Workload) -> dict:
    X, y = make_rows(work.n_rows + 2000, work.n_features, np.float32)
    kinds = MLPRegressor, skunc.EnsembleRegressor, BaggingRegressor
    if work.n_classes:
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, work.n_classes + 1)[1:-1]))
        kinds = MLPClassifier, skunc.EnsembleClassifier, BaggingClassifier
    (X, X_test), (y, y_test) = (np.split(v, [work.n_rows]) for v in (X, y))
    mlp = kinds[0](
        hidden_layer_sizes=work.hidden,
        activation=work.activation,
        batch_size=work.batch_size,
        max_iter=work.n_epochs,
        n_iter_no_change=work.n_epochs,
    )
    shared = {
        "n_estimators": work.n_members,
        "max_samples": 1.0,
        "bootstrap": False,
        "n_jobs": 2,
        "random_state": 0,
    }

    def loss(model):
        if callable(model):
            outputs = model(X_test)
            mean = (softmax(outputs, axis=2) if work.n_classes else outputs).mean(
                axis=0
            )
        else:
            mean = (model.predict_proba if work.n_classes else model.predict)(X_test)
        return (log_loss if work.n_classes else mean_squared_error)(y_test, mean)

    def jax_compiling():
        mlp_peers.jax_step.cache_clear()
        return mlp_peers.fit_jax(work, X, y)

    seconds, ours = timed(lambda: kinds[1](mlp, calibration=None, **shared).fit(X, y))
    row, losses = {"skunc (s)": seconds}, []
    for name, fit in {
        "Bagging": lambda: kinds[2](mlp, **shared).fit(X, y),
        "JAX compiling": jax_compiling,
        "JAX compiled": lambda: mlp_peers.fit_jax(work, X, y),
        "torch": lambda: mlp_peers.fit_torch(work, X, y),
    }.items():
        peer_seconds, model = timed(fit)
        row[name] = peer_seconds / seconds
        losses.append(loss(model))
    return row | {"loss / peers'": loss(ours) / np.mean(losses)}


def mlps(options):
    race_mlps(Workload(4, (4,), 50, 1, 25, 2))  # Starts the workers and the libraries.
    random = np.random.default_rng(options.seed)
    drawn = [random_workload(random) for _ in range(6)]
    for title, workloads in {
        "MLP regressors": WORKLOADS,
        "MLP classifiers": {
            name: w._replace(n_classes=3) for name, w in WORKLOADS.items()
        },
        "MLPs of random shapes": {str(tuple(w)[:-1]): w for w in drawn},
    }.items():
        show(title, {name: race_mlps(work) for name, work in workloads.items()})


def mapie(options):
    from mapie.regression import JackknifeAfterBootstrapRegressor

    X, y = make_rows(13_000, 10)
    (X, X_new), y = np.split(X, [10_000]), y[:10_000]
    bases = {
        "Ridge": Ridge(),
        "tree": DecisionTreeRegressor(),
        "boosting": HistGradientBoostingRegressor(),
        "MLP": MLPRegressor(max_iter=20),
    }

    def ours(base, count, n_jobs):
        model = skunc.EnsembleRegressor(
            base, n_estimators=count, n_jobs=n_jobs, random_state=0
        )
        return model.fit(X, y)

    def theirs(base, count, n_jobs):
        model = JackknifeAfterBootstrapRegressor(
            base, resampling=count, n_jobs=n_jobs, random_state=0
        )
        return model.fit_conformalize(X, y)

    def best_times(fit):
        """Give each side the better of one worker and two, for each job."""
        times = []
        for n_jobs in (None, 2):
            seconds, model = timed(partial(fit, n_jobs), budget=2)
            queries = [partial(model.predict_interval, X_new[:n]) for n in (1, 3000)]
            times.append(
                [seconds, timed(queries[0], 30, 0.5)[0], timed(queries[1], 5, 1)[0]]
            )
        return np.min(times, axis=0)

    for count in (10, 30):
        rows = {}
        for name, base in bases.items():
            own = best_times(partial(ours, base, count))
            ratios = best_times(partial(theirs, base, count)) / own
            jobs = ["fit", "1 row", "3,000 rows"]
            rows[name] = dict(
                zip(
                    jobs + [f"{j} (ms)" for j in jobs],
                    [*ratios, *1e3 * own],
                    strict=True,
                )
            )
        show(f"Against MAPIE, {count} members", rows)


def scaling(options):
    rows = {}
    for n_rows in (100_000, 1_000_000):
        X, y = make_rows(n_rows, 10)
        model = skunc.EnsembleRegressor(Ridge(), n_estimators=50, random_state=0)
        fit = timed(partial(model.fit, X, y), 2, 10)[0]
        predict = timed(partial(model.predict_uncertainty, X))[0]
        tracemalloc.start()
        model.predict_uncertainty(X)
        peak = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        rows[n_rows] = {
            "fit (s)": fit,
            "predict (s)": predict,
            "both (s)": fit + predict,
            "peak / input": peak,
        }
    rows["growth"] = {
        "both (s)": rows[1_000_000]["both (s)"] / rows[100_000]["both (s)"]
    }
    show("Ridge, 50 members, 10 columns", rows, summarise=False)


def paths(options):
    X, y = make_rows(1_000_000, 8)
    random = np.random.default_rng(0)
    X = pd.DataFrame(X).add_prefix("x")
    X["colour"], X["town"] = (
        random.choice([f"v{i}" for i in range(n)], len(X)) for n in (5, 30)
    )
    labels, train, rows = np.digitize(y, [-1, 0, 1]), X[:2000], {}

    def record(name, query, **more):
        times = {
            f"{n:,} (ms)": 1e3 * timed(partial(query, X[:n]), 20 if n == 1 else 1)[0]
            for n in (1, 10_000, 1_000_000)[: more.pop("sizes", 2)]
        }
        rows[name] = more | times

    def fitted(model, target, query, sizes=2):
        seconds, _ = timed(lambda: model.fit(train, target[:2000]), 1)
        size = len(pickle.dumps(model)) / 1000
        facts = {"fit (ms)": 1e3 * seconds, "pickle (kB)": size, "sizes": sizes}
        record(
            f"{type(model).__name__} {query.__name__}", partial(query, model), **facts
        )
        return model

    regressor = fitted(
        skunc.EnsembleRegressor(random_state=0), y, skunc.predict_uncertainty, 3
    )
    record("  predict", regressor.predict)
    record("  predict_interval", regressor.predict_interval)
    record("  predict_dist", regressor.predict_dist)
    network = skunc.EnsembleRegressor(skunc.NeuralRegressor(), random_state=0)
    record("NeuralRegressor members", network.fit(train, y[:2000]).predict_uncertainty)
    classifier = fitted(
        skunc.EnsembleClassifier(random_state=0), labels, skunc.predict_set, 3
    )
    for measure in [
        "entropy",
        "variance",
        "labelwise_entropy",
        "zero_one",
        "ordinal_entropy",
        "ordinal_variance",
        "rank_variance",
    ]:
        record(f"  {measure}", partial(classifier.predict_uncertainty, measure=measure))
    fitted(skunc.MCDropoutRegressor(random_state=0), y, skunc.predict_uncertainty)
    fitted(skunc.MCDropoutClassifier(random_state=0), labels, skunc.predict_uncertainty)
    X = X.select_dtypes("number")
    train = X[:2000]
    ridge = skunc.EnsembleRegressor(Ridge(), random_state=0)
    pipeline = fitted(
        make_pipeline(StandardScaler(), ridge), y, skunc.predict_uncertainty, 3
    )
    search = GridSearchCV(
        pipeline,
        {"ensembleregressor__estimator__alpha": [1, 10]},
        scoring=skunc.metrics.crps_scorer,
    )
    fitted(search, y, skunc.predict_uncertainty)
    for module in ("skunc", "sklearn.ensemble"):
        start = partial(
            subprocess.run, [sys.executable, "-c", f"import {module}"], check=True
        )
        rows[f"import {module}"] = {"fit (ms)": 1e3 * timed(start)[0]}
    print(f"\nOther paths\n{pd.DataFrame(rows).T.round(1).to_string(na_rep='')}")


def race_catboost(X, y, is_regression: bool) -> dict:
    """One core each, which is what skunc takes by default."""
    import catboost as cb

    texts = [*X.select_dtypes(exclude=["number", "bool"])]
    X_peer = X.assign(**{name: X[name].astype(str) for name in texts})
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model, peer = (
        skunc.EnsembleClassifier(random_state=0),
        cb.CatBoostClassifier(**options),
    )
    if is_regression:
        model = skunc.EnsembleRegressor(random_state=0)
        peer = cb.CatBoostRegressor(loss_function="RMSEWithUncertainty", **options)
    rows = np.arange(50_000) % len(y)
    query = peer.predict if is_regression else peer.predict_proba
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        seconds = timed(partial(model.fit, X, y), 1)[0]
        return {
            "skunc (s)": seconds,
            "fit": timed(partial(peer.fit, X_peer, y, texts), 1)[0] / seconds,
            "50,000 rows": 10
            * timed(partial(query, X_peer.iloc[rows], thread_count=1), 1)[0]
            / timed(partial(model.predict_uncertainty, X.iloc[rows]), 1)[0],
            "1 row (ms)": 1e3 * timed(partial(model.predict_uncertainty, X[:1]), 20)[0],
        }


def catboost(options):
    def read(pattern: str) -> dict:
        paths = sorted(options.data.glob(pattern)) if options.data else []
        tables = {path.name.partition(".")[0]: pd.read_csv(path) for path in paths}
        return {
            n: (t.iloc[:16_000, :-1], t.iloc[:16_000, -1]) for n, t in tables.items()
        }

    large = {f"{n:,} x 10": make_rows(n, 10) for n in (16_000, 100_000)}
    large = {name: (pd.DataFrame(X), y) for name, (X, y) in large.items()}
    for kind, tables in {
        "regression": read("wild/regression/*"),
        "large regression": large
        | {n: t for n, t in read("regression/*.csv").items() if len(t[1]) == 16_000},
        "classification": read("wild/classification/*"),
    }.items():
        rows = Parallel(2, batch_size=1)(
            delayed(race_catboost)(X, y, "regression" in kind)
            for X, y in tables.values()
        )
        if rows:
            show(
                f"The default against CatBoost: {kind}",
                dict(zip(tables, rows, strict=True)),
            )


def main():
    parts = {part.__name__: part for part in (mlps, mapie, scaling, paths, catboost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, help="real tables, as for quality.py")
    parser.add_argument("--seed", type=int, default=0, help="seeds the random shapes")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {sorted(unknown)}")
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # For the peers' workers.
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
