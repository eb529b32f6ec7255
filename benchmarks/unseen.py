"""The suites of quality.py for rows unlike the training rows: far, edge, odd, later.

They read DATA/wild/regression, DATA/wild/classification and DATA/wild/timed.
"""

import json
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import wild
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import number_encoder, show
from threadpoolctl import threadpool_limits

from skunc import EnsembleClassifier, EnsembleRegressor, metrics, referral_threshold

REGRESSORS = {name: wild.BASES[name] for name in ("default", "boosting", "Ridge")}
CLASSIFIERS = {
    "default": None,
    "forest": RandomForestClassifier(30),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
}
N_BATCHES = 20


def on_raw_table(base):
    """Encode inside the base, so that the ensemble sees the table's own columns."""
    return (
        None if base is None else make_pipeline(number_encoder(max_categories=30), base)
    )


def strongest_column(X: pd.DataFrame, y: pd.Series, is_class: bool) -> str:
    """By F ratio, or by rank correlation among those with over ten values."""
    numbers = X.select_dtypes("number")
    if is_class:
        numbers = numbers.loc[:, numbers.nunique() > 2]
        return numbers.columns[
            f_classif(numbers.fillna(numbers.median()), y)[0].argmax()
        ]
    return (
        numbers.loc[:, numbers.nunique() > 10].rank().corrwith(y.rank()).abs().idxmax()
    )


def split(table: pd.DataFrame, is_test: np.ndarray) -> tuple:
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    return X[~is_test], X[is_test], y[~is_test], y[is_test]


def far_split(table: pd.DataFrame) -> tuple:
    column = table[strongest_column(table.iloc[:, :-1], table.iloc[:, -1], False)]
    edge = min(column.quantile(0.85), column[column < column.max()].max())
    return split(table, column > edge)


def later_split(table: pd.DataFrame, time_column: str) -> tuple:
    times = table[time_column]
    return split(table, times >= times.iloc[len(table) * 4 // 5])


def interval_scores(y: pd.Series, lower: np.ndarray, upper: np.ndarray) -> tuple:
    coverage = metrics.interval_coverage(y, lower, upper)
    return coverage, metrics.interval_score(y, lower, upper)


def far(path: Path, base: str) -> dict:
    X, X_test, y, y_test = far_split(pd.read_csv(path))
    model = EnsembleRegressor(on_raw_table(REGRESSORS[base]), random_state=0).fit(X, y)
    coverage, score = interval_scores(y_test, *model.predict_interval(X_test))
    return {"coverage": coverage, "interval score": score}


def edge(path: Path, base: str) -> dict:
    """Hold out each end of the strongest column, and compare with the raw members."""
    table, found = pd.read_csv(path), []
    column = table[strongest_column(table.iloc[:, :-1], table.iloc[:, -1], True)]
    for values in (column, -column):
        end = min(values.quantile(0.85), values[values < values.max()].max())
        X, X_test, y, y_test = split(table, values > end)
        model, raw = (
            EnsembleClassifier(
                on_raw_table(CLASSIFIERS[base]), calibration=calibration, random_state=0
            ).fit(X, y)
            for calibration in ("oob", None)
        )
        truth = y_test.to_numpy()[:, None] == model.classes_
        ours, theirs = (
            -np.log(np.vecdot(own.predict_proba(X_test), truth).clip(1e-6)).mean()
            for own in (model, raw)
        )
        found.append(
            {
                "log loss": ours,
                "members'": theirs,
                "same label": np.mean(model.predict(X_test) == raw.predict(X_test)),
                "coverage": model.predict_set(X_test)[truth].mean(),
            }
        )
    # Both ends are pooled, since one may have next to no loss.
    means = pd.DataFrame(found).mean().to_dict()
    return means | {"score / members'": means["log loss"] / means.pop("members'")}


def odd(path: Path, base: str) -> dict:
    table = pd.read_csv(path)
    X, X_test, y, y_test = split(table, np.arange(len(table)) % 4 == 0)
    model = EnsembleClassifier(on_raw_table(CLASSIFIERS[base]), random_state=0)
    return odd_scores(model.fit(X, y), strongest_column(X, y, True), X_test, y_test)


def odd_scores(model, column: str, X: pd.DataFrame, y: pd.Series) -> dict:
    random, is_odd = np.random.default_rng(0), np.repeat([False, True], len(X))
    mistaken = X.assign(**{column: 100 * X[column]})
    shuffled = pd.DataFrame({name: random.permutation(c) for name, c in X.items()})
    is_changed = X[column].fillna(0) != 0
    mistaken, labels = mistaken[is_changed], y[is_changed].to_numpy()
    epistemic = model.predict_uncertainty(pd.concat([X, mistaken])).epistemic
    p_values = model.predict_familiarity(pd.concat([X, shuffled])).p_value
    truth = y.to_numpy()[:, None] == model.classes_
    # Half the model's own error rate, as far as these rows can show it.
    max_error = max(np.mean(model.predict(X) != y) / 2, 5 / len(X))
    threshold = referral_threshold(model, X, y, max_error)
    totals = model.predict_uncertainty(mistaken, "zero_one").total
    return {
        "automated": np.mean(totals <= threshold),
        "AUC of epistemic": roc_auc_score(
            np.arange(len(epistemic)) >= len(X), epistemic
        ),
        "coverage": model.predict_set(mistaken)[
            labels[:, None] == model.classes_
        ].mean(),
        "blamed": np.mean(model.predict_familiarity(mistaken).column == column),
        "AUC of p-value": roc_auc_score(is_odd, -p_values),
        "false alarms": np.mean(p_values[~is_odd] < 0.01),
        "ordinary log loss": log_loss(truth, model.predict_proba(X)),
    }


def later(path: Path, base: str) -> dict:
    peers = json.loads((path.parents[1] / "peers.json").read_text())
    peers = peers[path.name.partition(".")[0]]
    X, X_test, y, y_test = later_split(pd.read_csv(path), peers["time_column"])
    model = EnsembleRegressor(
        on_raw_table(REGRESSORS[base]), time_column=peers["time_column"], random_state=0
    )
    best = min(peers["interval_score"].values())
    return later_scores(model.fit(X, y), X_test, y_test, best)


def later_scores(model, X: pd.DataFrame, y: pd.Series, best: float) -> dict:
    coverage, score = interval_scores(y, *model.predict_interval(X))
    ends = []
    for rows in np.array_split(np.arange(len(y)), N_BATCHES):
        ends.append(model.predict_interval(X.iloc[rows]))
        model.update(X.iloc[rows], y.iloc[rows])
    updated_coverage, updated_score = interval_scores(y, *np.hstack(ends))
    return {
        "coverage": coverage,
        "score / peer": score / best,
        "updated coverage": updated_coverage,
        "updated score / peer": updated_score / best,
    }


SUITES = {
    "far": (far, "regression", REGRESSORS),
    "edge": (edge, "classification", CLASSIFIERS),
    "odd": (odd, "classification", CLASSIFIERS),
    "later": (later, "timed", REGRESSORS),
}


def run(score: Callable, path: Path, base: str) -> dict:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return {"base": base, "table": path.name.partition(".")[0], **score(path, base)}


def report(suite: str, folder: Path, jobs: int) -> None:
    score, kind, bases = SUITES[suite]
    rows = Parallel(jobs, batch_size=1)(
        delayed(run)(score, path, base)
        for base in bases
        for path in sorted(folder.glob(f"wild/{kind}/*.csv*"))
    )
    for base, results in pd.DataFrame(rows).set_index("table").groupby("base"):
        results = results.drop(columns="base")
        summary = results.agg(["mean", "min", "max"])
        for name in results.filter(like="score"):
            summary.loc["geometric mean", name] = gmean(results[name])
        show(f"{suite.capitalize()} rows: {base}", pd.concat([results, summary]))
