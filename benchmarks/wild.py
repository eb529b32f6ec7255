"""The uncleaned tables of quality.py, as they are and damaged.

DATA/wild/regression and classification hold shuffled tables with the target last, and
DATA/wild/peers.json the peers' scores on the same folds.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from tables import as_numbers, show
from threadpoolctl import threadpool_limits

from skunc import EnsembleClassifier, EnsembleRegressor, metrics

BASES = {
    "default": None,
    "Ridge": Ridge(),
    "boosting": HistGradientBoostingRegressor(),
    "tree": DecisionTreeRegressor(),
}
DAMAGES = ["sentinel", "repeated rows", "wild target", "constant column", "few rows"]
LEVELS = np.arange(1, 20)[:, None] / 20
FEW_ROWS = 100


def wild_row(y: np.ndarray, fold: int) -> int:
    return np.random.default_rng(fold).choice(np.flatnonzero(y))


def split(table: pd.DataFrame, fold: int, damage: str) -> tuple:
    """Return X, X_test, y, y_test. Only the training rows are damaged."""
    random = np.random.default_rng(fold)
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    if damage == "constant column":
        X = X.assign(constant=7.0)
    in_fold = np.arange(len(y)) % 4 == fold
    train = np.flatnonzero(in_fold)[:FEW_ROWS] if damage == "few rows" else ~in_fold
    test = np.delete(np.arange(len(y)), train)
    X, X_test, y, y_test = X.iloc[train].copy(), X.iloc[test], y[train], y[test]
    if damage == "sentinel":
        column = random.choice(X.select_dtypes("number").columns)
        X.loc[random.choice(X.index), column] = 99999
    elif damage == "repeated rows":
        X, y = pd.concat([X, X]), np.tile(y, 2)
    elif damage == "wild target":
        y[wild_row(y, fold)] *= 1000
    return X, X_test, y, y_test


def run(path: Path, fold: int, base: str, damage: str) -> dict:
    X, X_test, y, y_test = split(pd.read_csv(path), fold, damage)
    if base != "default":
        X, X_test = as_numbers(X, X_test, max_categories=30)
    key = {"table": path.name.partition(".")[0], "base": base, "damage": damage}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        try:
            model = EnsembleRegressor(BASES[base], random_state=fold).fit(X, y)
        except ValueError as error:  # To name the wild target is a right answer.
            if damage == "wild target" and f"row {wild_row(y, fold)}," in str(error):
                return key | {"refused": 1}
            raise
        is_ordinary = model.predict_familiarity(X_test).p_value > 0.01
        mean, (lower, upper) = model.predict(X_test), model.predict_interval(X_test)
        errors = y_test - model.predict_dist(X_test).ppf(LEVELS)
    covered, (low, high) = (lower <= y_test) & (y_test <= upper), model.support_
    fifths = np.array_split(np.argsort(mean, kind="stable"), 5)
    stated = [lower, upper, mean] if base == "default" else [lower, upper]
    return {
        **key,
        "refused": 0,
        "coverage": covered.mean(),
        "quantile_score": 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(),
        "interval_score": metrics.interval_score(y_test, lower, upper),
        "impossible": np.sum(is_ordinary & (np.clip(stated, low, high) != stated)),
        "mean / y": np.nanmean(model.oob_prediction_) / y.mean()
        if low >= 0
        else np.nan,
        **{f"fifth {n}": covered[rows].mean() for n, rows in enumerate(fifths)},
    }


def run_all(
    folder: Path, damages: list[str], bases: list[str], jobs: int
) -> pd.DataFrame:
    """Average over the folds: all four, or above 1,500 rows the first."""
    paths = sorted(folder.glob("wild/regression/*.csv*"))
    sizes = {path: len(pd.read_csv(path)) for path in paths}
    rows = Parallel(jobs, batch_size=1)(
        delayed(run)(path, fold, base, damage)
        for path in paths
        for damage in damages
        for fold in range(4 if sizes[path] <= 1500 or damage == "few rows" else 1)
        for base in bases
    )
    return pd.DataFrame(rows).groupby(["damage", "base", "table"]).mean()


def against_peers(folder: Path, bases: list[str], jobs: int) -> None:
    results = run_all(folder, ["none"], bases, jobs).loc["none"]
    show("Wild tables: coverage of 90% intervals", results["coverage"].unstack(0))
    print(f"Impossible values on ordinary rows: {results['impossible'].sum():g}")
    if "default" not in bases:
        return
    peers = json.loads((folder / "wild/peers.json").read_text())
    ours = results.loc["default"]
    ratios = pd.DataFrame(
        {
            score: {
                t: ours.at[t, score] / min(peers[t][score].values()) for t in ours.index
            }
            for score in ("quantile_score", "interval_score")
        }
    )
    summary = {"geometric mean": gmean(ratios), "wins": (ratios < 1).sum()}
    ratios["mean / y"] = ours["mean / y"]
    ratios["worst fifth"] = ours.filter(like="fifth").min(axis=1)
    for name, values in summary.items():
        ratios.loc[name] = [*values, np.nan, np.nan]
    show("Wild tables: the default over the best peer", ratios)


def log_loss(table: pd.DataFrame, fold: int) -> float:
    X, y, is_test = (
        table.iloc[:, :-1],
        table.iloc[:, -1].to_numpy(),
        table.index % 4 == fold,
    )
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        model = EnsembleClassifier(random_state=fold).fit(X[~is_test], y[~is_test])
    truth = y[is_test, None] == model.classes_
    return -np.log(np.vecdot(model.predict_proba(X[is_test]), truth).clip(1e-6)).mean()


def classification(folder: Path, jobs: int) -> None:
    peers, ratios = json.loads((folder / "wild/peers.json").read_text()), {}
    for path in sorted(folder.glob("wild/classification/*.csv*")):
        name, table = path.name.partition(".")[0], pd.read_csv(path)
        folds = range(4 if len(table) <= 1500 else 1)
        loss = np.mean(Parallel(jobs)(delayed(log_loss)(table, n) for n in folds))
        ratios[name] = loss / min(peers[name]["log_loss"].values())
    ratios["geometric mean"] = gmean([*ratios.values()])
    show(
        "Wild tables: log loss over the best peer's",
        pd.Series(ratios).to_frame("ratio"),
    )


def damage_sweep(folder: Path, bases: list[str], jobs: int) -> None:
    results = run_all(folder, DAMAGES, bases, jobs)
    coverage, refused = results["coverage"], results["refused"]["wild target"].mean()
    print(f"Wild targets that were refused by their row: {refused:.0%}")
    by_case = coverage.groupby(["damage", "base"])
    show("Damaged tables: the worst coverage of 90% intervals", by_case.min().unstack())
    show("Damaged tables: the mean coverage", by_case.mean().unstack())
    show("The ten worst", coverage.nsmallest(10).to_frame())
