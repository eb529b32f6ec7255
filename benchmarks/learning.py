"""The suite "split" of quality.py: is epistemic what ten times the rows remove?

DATA/large/regression and classification hold shuffled tables with the target last. The
first rows are for testing, and a model on the next ones is compared with models on two,
five and ten times as many.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import as_numbers, show
from threadpoolctl import threadpool_limits
from unseen import on_raw_table

from skunc import EnsembleClassifier, EnsembleRegressor, data_value

N_TEST_ROWS = 4000
SIZES = (300, 1100)
FACTORS = (2, 5, 10)
# For numbers, and for classes.
BASES = {
    "default": (None, None),
    "boosting": (HistGradientBoostingRegressor(), HistGradientBoostingClassifier()),
    "linear": (
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
    ),
}


def rows_of(table: pd.DataFrame, start: int, n_rows: int) -> tuple:
    return table.iloc[start : start + n_rows, :-1], table.iloc[
        start : start + n_rows, -1
    ]


def losses(model, X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Return the squared error twice, or the Brier score and the log loss."""
    if not hasattr(model, "predict_proba"):
        return np.full(
            2, np.mean((model.predict(X).reshape(len(y), -1)[:, 0] - y) ** 2)
        )
    probabilities, truth = (
        model.predict_proba(X),
        y.to_numpy()[:, None] == model.classes_,
    )
    likelihoods = np.vecdot(probabilities, truth)
    brier = 1 - 2 * likelihoods + np.vecdot(probabilities, probabilities)
    return np.array([brier.mean(), -np.log(likelihoods.clip(1e-6)).mean()])


def ours(table: pd.DataFrame, n_rows: int, base: str, is_class: bool) -> dict:
    def fit(factor):
        ensemble = EnsembleClassifier if is_class else EnsembleRegressor
        model = ensemble(on_raw_table(BASES[base][is_class]), random_state=0)
        return model.fit(*rows_of(table, N_TEST_ROWS, factor * n_rows))

    model, (X, y) = fit(1), rows_of(table, 0, N_TEST_ROWS)
    today, value = losses(model, X, y), data_value(model, FACTORS)
    gains = {factor: 1 - losses(fit(factor), X, y) / today for factor in FACTORS}
    measure = ["variance"] if is_classifier(model) else []
    total, _, epistemic = model.predict_uncertainty(X, *measure)
    found = {"claimed": epistemic.mean() / total.mean(), "removed": gains[10][0]}
    for factor, (low, high) in value[["gain_low", "gain_high"]].iterrows():
        found[f"held at {factor}"] = float(low <= gains[factor][1] <= high)
    return found


def virtual_ensembles(table: pd.DataFrame, n_rows: int, is_class: bool) -> dict:
    import catboost

    def fit(factor):
        X, y = rows_of(table, N_TEST_ROWS, factor * n_rows)
        X, X_test = as_numbers(X, X_raw, max_categories=30)
        options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        options["posterior_sampling"] = True
        if is_class:
            return catboost.CatBoostClassifier(**options).fit(X, y), X_test
        model = catboost.CatBoostRegressor(
            loss_function="RMSEWithUncertainty", **options
        )
        return model.fit(X, y), X_test

    X_raw, y_test = rows_of(table, 0, N_TEST_ROWS)
    model, X_test = fit(1)
    removed = 1 - losses(*fit(10), y_test)[0] / losses(model, X_test, y_test)[0]
    parts = model.virtual_ensembles_predict(X_test, "TotalUncertainty").mean(axis=0)
    # These are the noise and the total, or else the mean, the doubt and the noise.
    claimed = 1 - parts[0] / parts[1] if is_class else parts[1] / parts[1:].sum()
    return {"claimed": claimed, "removed": removed}


def run(path: Path, n_rows: int, base: str) -> dict:
    table, is_class = pd.read_csv(path), path.parent.name == "classification"
    key = {"base": base, "table": path.name.partition(".")[0], "rows": n_rows}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if base == "CatBoost":
            return key | virtual_ensembles(table, n_rows, is_class)
        return key | ours(table, n_rows, base, is_class)


def summarise(results: pd.DataFrame) -> pd.Series:
    claimed, removed = results["claimed"], results["removed"]
    gaps = (claimed - removed).abs()
    summary = {
        "claimed / removed, over 15%": (claimed / removed)[removed > 0.15].median(),
        "mean gap": gaps.mean(),
        "worst gap": gaps.max(),
        "claimed, under 5%": claimed[removed < 0.05].mean(),
    }
    return pd.concat([pd.Series(summary), results.filter(like="held").mean()])


def report(folder: Path, jobs: int) -> None:
    rows = Parallel(jobs, batch_size=1)(
        delayed(run)(path, n_rows, base)
        for base in [*BASES, "CatBoost"]
        for n_rows in SIZES
        for path in sorted(folder.glob("large/*/*.csv*"))
    )
    if rows:
        results = pd.DataFrame(rows).set_index(["base", "table", "rows"])
        shares = results[["claimed", "removed"]].unstack("base")
        show(
            "The split: shares of the loss", shares.swaplevel(axis=1).sort_index(axis=1)
        )
        show("The split", results.groupby("base").apply(summarise).T)
