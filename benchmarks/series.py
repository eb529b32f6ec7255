"""The suites of quality.py for dates: series, dates and steady.

DATA/series holds tables with a date, a series, its earlier values and the target, and
in peers.json the peers' scores on their last fifth.
"""

import json
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tables import show
from threadpoolctl import threadpool_limits
from unseen import N_BATCHES, later_split

from skunc import EnsembleClassifier, EnsembleRegressor, metrics

N_SEEDS = 20


def in_days(X: pd.DataFrame, column: str) -> pd.DataFrame:
    if column not in X or X[column].dtype.kind in "if":
        return X
    days = (pd.to_datetime(X[column]) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return X.assign(**{column: days})


def lightgbm(names: np.ndarray):
    from lightgbm import LGBMRegressor

    def encode(X):
        return in_days(X, "date").assign(series=pd.Categorical(X["series"], names))

    return make_pipeline(
        FunctionTransformer(encode), LGBMRegressor(verbose=-1, n_jobs=1)
    )


def replayed(model, X: pd.DataFrame, y: pd.Series, by: str | None) -> np.ndarray:
    """Update a copy after each batch of dates."""
    model, dates, ends = deepcopy(model), X["date"].unique(), []
    for batch in np.array_split(dates, min(N_BATCHES, len(dates))):
        rows = X["date"].isin(batch)
        ends.append(model.predict_interval(X[rows]))
        model.update(X[rows], y[rows], *[by] * bool(by))
    return np.hstack(ends)


def series(path: Path) -> dict:
    X, X_test, y, y_test = later_split(pd.read_csv(path), "date")
    peers = json.loads(path.with_name("peers.json").read_text())
    best = min(peers[path.name.partition(".")[0]].values())
    sizes, names = y.groupby(X["series"]).mean(), X_test["series"]

    def score(lower, upper):
        misses = np.maximum(lower - y_test, y_test - upper).clip(0)
        return ((upper - lower + 20 * misses).groupby(names).mean() / sizes).mean()

    model, found = EnsembleRegressor(random_state=0).fit(X, y), {}
    for name, ends in {
        "": model.predict_interval(X_test),
        "updated ": replayed(model, X_test, y_test, None),
        "by series ": replayed(model, X_test, y_test, "series"),
    }.items():
        found[f"{name}score / peer"] = score(*ends) / best
        found[f"{name}coverage"] = metrics.interval_coverage(y_test, *ends)
    boosted, scores = (
        EnsembleRegressor(lightgbm(X["series"].unique()), random_state=0),
        [],
    )
    for columns in (X.columns, X.columns.drop("date")):
        scores.append(
            score(*boosted.fit(X[columns], y).predict_interval(X_test[columns]))
        )
    return found | {"LightGBM, date / none": scores[0] / scores[1]}


def dates(path: Path) -> dict:
    """Set the default against dropping the time column, and giving it as a number."""
    peers = json.loads((path.parents[1] / "peers.json").read_text())
    column = peers[path.name.partition(".")[0]]["time_column"]
    table = pd.read_csv(path)
    X, X_test, y, y_test = later_split(table, column)

    def score(change, time_column):
        model = EnsembleRegressor(time_column=time_column, random_state=0)
        ends = model.fit(change(X), y).predict_interval(change(X_test))
        return metrics.interval_score(y_test, *ends)

    ours = score(lambda X: X, column)
    return {
        "ours / dropped": ours / score(lambda X: X.drop(columns=column), None),
        "ours / number": ours / score(lambda X: in_days(X, column), column),
    }


def steady(seed: int) -> dict:
    """A date that says nothing, for two years and then for one more."""
    random, n_rows = np.random.default_rng(seed), 1500
    X = pd.DataFrame(random.normal(size=(n_rows, 4)), columns=list("abcd"))
    signal, past = X["a"] + X["b"] * X["c"], slice(1000)
    y, labels = (
        signal + random.normal(size=n_rows),
        signal + random.logistic(size=n_rows) > 2,
    )
    dated = X.assign(date=pd.date_range("2021", "2024", n_rows).normalize())
    widths, losses = [], []
    for table in (dated, X):
        model = EnsembleRegressor(random_state=seed).fit(table[past], y[past])
        widths.append(np.ptp(model.predict_interval(table[1000:]), axis=0).mean())
        model = EnsembleClassifier(random_state=seed).fit(table[past], labels[past])
        losses.append(log_loss(labels[1000:], model.predict_proba(table[1000:])))
    return {
        "width, date / none": widths[0] / widths[1],
        "log loss, date / none": losses[0] / losses[1],
    }


SUITES = {
    "series": (series, "series/*.csv*"),
    "dates": (dates, "wild/timed/*.csv*"),
    "steady": (steady, None),
}


def run(score, case: Path | int) -> pd.Series:
    name = case.name.partition(".")[0] if isinstance(case, Path) else case
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return pd.Series(score(case), name=name)


def report(suite: str, folder: Path, jobs: int) -> None:
    score, pattern = SUITES[suite]
    cases = sorted(folder.glob(pattern)) if pattern else range(N_SEEDS)
    if rows := Parallel(jobs, batch_size=1)(delayed(run)(score, c) for c in cases):
        results = pd.DataFrame(rows)
        summary = results.agg(["mean", "min", "max"])
        for name in results.filter(like=" / "):
            summary.loc["geometric mean", name] = gmean(results[name])
        show(suite.capitalize(), pd.concat([results, summary]) if pattern else summary)
