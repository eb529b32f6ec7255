"""The suites of quality.py for decisions: frozen, totals and batches."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import wild
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from tables import number_encoder, read_uci, show
from threadpoolctl import threadpool_limits

from skunc import EnsembleRegressor, metrics, select_batch

N_FIRST, N_BATCHES, BATCH_SIZE, N_BEST = 20, 4, 10, 20
LEARNING_TABLES = ["bostonHousing", "concrete", "energy", "power-plant", "yacht"]


def frozen(path: Path, name: str, fold: int) -> dict:
    from lightgbm import LGBMRegressor
    from mapie.regression import SplitConformalRegressor

    X, X_test, y, y_test = wild.split(pd.read_csv(path), fold, "none")
    is_held = np.arange(len(y)) % 4 == 0
    base = RandomForestRegressor(random_state=0)
    base = LGBMRegressor(verbose=-1, n_jobs=1) if name == "LightGBM" else base
    own = make_pipeline(number_encoder(max_categories=30), base)
    own.fit(X[~is_held], y[~is_held])
    model = EnsembleRegressor(FrozenEstimator(own), random_state=0)
    ends = model.fit(X[is_held], y[is_held]).predict_interval(X_test)
    peer = SplitConformalRegressor(base, prefit=True)
    peer.conformalize(own[0].transform(X[is_held]), y[is_held])
    peer_ends = peer.predict_interval(own[0].transform(X_test))[1][..., 0].T
    scores = [metrics.interval_score(y_test, *each) for each in (ends, peer_ends)]
    return {
        "coverage": metrics.interval_coverage(y_test, *ends),
        "score / MAPIE": scores[0] / scores[1],
        "same prediction": np.array_equal(model.predict(X_test), own.predict(X_test)),
    }


def totals(path: Path, name: str, fold: int) -> dict:
    X, X_test, y, y_test = wild.split(pd.read_csv(path), fold, "none")
    model = EnsembleRegressor(random_state=fold).fit(X, y)
    sums = model.sample_y(X_test, 1000, random_state=0).sum(axis=0)
    low, high = np.quantile(sums, [0.05, 0.95])
    errors = y_test - model.predict(X_test)
    return {
        "coverage": low <= y_test.sum() <= high,
        "width / that of noise alone": (high - low) / (3.29 * np.linalg.norm(errors)),
    }


def batches(path: Path, name: str, seed: int) -> dict:
    """Start from random rows, and add batches that are chosen in the named way."""
    X, y, _ = read_uci(path, 0)
    random = np.random.default_rng(seed)
    pool = random.permutation(len(y))[:2000]
    X, y, is_known = X.iloc[pool], y[pool], np.arange(len(pool)) < N_FIRST
    model = EnsembleRegressor(random_state=seed)
    for _ in range(N_BATCHES):
        rest = np.flatnonzero(~is_known)
        if name == "random":
            chosen = np.arange(BATCH_SIZE)
        elif name == "epistemic":
            doubt = model.fit(X[is_known], y[is_known]).predict_uncertainty(
                X.iloc[rest]
            )
            chosen = np.argsort(-doubt.epistemic)[:BATCH_SIZE]
        else:
            model.fit(X[is_known], y[is_known])
            chosen = select_batch(model, X.iloc[rest], BATCH_SIZE, name)
        is_known[rest[chosen]] = True
    if name == "maximize":
        best, mixes = np.argsort(-y)[:N_BEST], X.groupby([*X]).ngroup().to_numpy()
        return {
            "best found": is_known[best].sum(),
            "with their copies": np.isin(mixes[best], mixes[is_known]).sum(),
        }
    errors = (y - model.fit(X[is_known], y[is_known]).predict(X))[~is_known]
    return {"RMSE / std": np.sqrt(np.mean(errors**2)) / y.std()}


def cases(suite: str, folder: Path) -> list[tuple]:
    paths = sorted(folder.glob("wild/regression/*.csv*"))
    if suite == "frozen":
        names = ["LightGBM", "forest"]
        return [(frozen, p, name, n) for name in names for p in paths for n in (0, 1)]
    if suite == "totals":
        return [(totals, path, "default", fold) for path in paths for fold in range(4)]
    concrete = folder / "uci/concrete/data"
    return [(batches, concrete, "maximize", seed) for seed in range(20)] + [
        (batches, folder / "uci" / table / "data", name, seed)
        for name in ("learn", "random", "epistemic")
        for table in LEARNING_TABLES
        for seed in range(4)
    ]


def run(score, path: Path, name: str, repeat: int) -> dict:
    table = path.parent.name if path.is_dir() else path.name.partition(".")[0]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return {"name": name, "table": table, **score(path, name, repeat)}


SUITES = ["frozen", "totals", "batches"]


def report(suite: str, folder: Path, jobs: int) -> None:
    rows = Parallel(jobs, batch_size=1)(delayed(run)(*c) for c in cases(suite, folder))
    for name, results in pd.DataFrame(rows).groupby("name"):
        results = results.drop(columns="name").dropna(axis=1).groupby("table").mean()
        summary = results.agg(["mean", "min", "max"])
        for column in results.filter(like=" / "):
            summary.loc["geometric mean", column] = gmean(results[column])
        show(f"{suite.capitalize()}: {name}", pd.concat([results, summary]))
