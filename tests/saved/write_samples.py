"""Write a sample of saved models: python tests/saved/write_samples.py KIND FORMAT

Run it with the commit that releases the format. It never overwrites a sample.
"""

import pickle
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skunc

# scikit-learn's own estimators load only in the version that saved them.
SKLEARN = ".".join(sklearn.__version__.split(".")[:2])
STEPS = np.arange(150)
# Rounded, so that every platform builds the same bits.
NUMBERS = np.cos(STEPS[:, None] * [1, 2.3, 3.7]).round(4)
TARGET = (NUMBERS @ [1, -2, 0] + np.sin(STEPS**2) * (1.1 + NUMBERS[:, 2]) / 2).round(3)
LABELS = np.array(["low", "mid", "high"])[np.digitize(TARGET, [-1, 1])]
TABLE = pd.DataFrame(
    {
        "x": np.where(STEPS % 10, NUMBERS[:, 0], np.nan),
        "kind": np.array(list("abc"), object)[STEPS % 3],
        "day": np.datetime64("2020-01-01", "s") + (STEPS * 40_000).astype("m8[s]"),
    }
)
LEVELS = TABLE.assign(kind=[f"{n % 40} b" * (1 + n % 2) for n in STEPS])
INPUTS = {
    "array": (NUMBERS, np.r_[NUMBERS[:6], 9 * NUMBERS[:4]]),
    "sparse": (sparse.csr_array(NUMBERS), sparse.csr_array(3 * NUMBERS[:10])),
    "float32": (NUMBERS.astype("f4"), 2 * NUMBERS[:10].astype("f4")),
    "levels": (LEVELS, pd.concat([LEVELS[:6], LEVELS[:4].assign(kind="new")])),
    "table": (TABLE, pd.concat([TABLE[:6], TABLE[:4].assign(x=9.0, kind="new")])),
}
SHARED = {"n_estimators": 6, "random_state": 0}


def make_shops():
    """A larger table, and a skewed target with a smooth part and thresholds."""
    steps = np.arange(480)
    size, age, luck = np.cos(steps**2 * np.array([[0.37], [1.91], [2.73]])).round(4)
    shops = pd.DataFrame(
        {
            "size": size,
            "age": np.where(steps % 17, age, np.nan),
            "zone": np.array(["north", "South", "1", "01"], object)[steps % 4],
            "owner": np.array([f"owner {n**2 % 131}" for n in steps], object),
            "day": np.datetime64("2021-03-01", "s") + (steps * 86_400).astype("m8[s]"),
        }
    )
    mean = size + 2 * (np.abs(age) > 0.6) + (steps % 4 == 1) + steps**2 % 131 / 131
    return shops, (mean + (1.1 + size) * np.exp(2 * luck) / 9 + steps / 400).round(3)


SHOPS, SALES = make_shops()
GRADES = np.array(["low", "mid", "high"])[np.digitize(SALES, [2, 4])]
ODD_SHOPS = SHOPS[:4].assign(size=9.0, owner="new", day=np.datetime64("2023-01-01"))
INPUTS["shops"] = SHOPS, pd.concat([SHOPS[100:106], ODD_SHOPS])


def answers(model, rows):
    """Everything that a model says of ordinary and of unfamiliar rows."""
    results = {
        "members": skunc.predict_members(model, rows),
        "uncertainty": skunc.predict_uncertainty(model, rows),
    }
    if hasattr(model, "classes_"):
        results["probabilities"] = model.predict_proba(rows)
        results["sets"] = skunc.predict_set(model, rows, 0.8)
        results["class sets"] = skunc.predict_set(model, rows, 0.7, per_class=True)
    else:
        dist = skunc.predict_dist(model, rows)
        results["mean"] = model.predict(rows)
        results["interval"] = skunc.predict_interval(model, rows, 0.8)
        results["dist"] = dist.ppf(0.1), dist.cdf(1), dist.logpdf(1), dist.var()
    with suppress(ValueError):  # Without calibration, or in format 1.
        results["familiarity"] = skunc.predict_familiarity(model, rows).p_value
    for name in ("oob_prediction_", "oob_decision_function_", "epistemic_scale_"):
        if hasattr(model, name):
            results[name] = getattr(model, name)
    if hasattr(model, "estimators_samples_"):
        results["bags"] = np.concatenate(model.estimators_samples_)
    return {name: np.array(values, float) for name, values in results.items()}


def regressor(base, **parameters):
    return skunc.EnsembleRegressor(base, **SHARED | parameters)


def classifier(base, **parameters):
    return skunc.EnsembleClassifier(base, **SHARED | parameters)


def sklearn_models():
    """Yield a name, a model, the name of its input, its y and its fit parameters."""
    weights = {"sample_weight": STEPS % 4}
    boosting = HistGradientBoostingRegressor(max_iter=4, max_leaf_nodes=4)
    mlp = {"hidden_layer_sizes": (5,), "tol": 0.05}
    tree = DecisionTreeClassifier(max_depth=4, class_weight={"mid": 2})
    ridge, order = regressor(Ridge()), ["low", "mid", "high"]
    yield (
        "blend",
        regressor([skunc.NeuralRegressor((4,), max_iter=3), skunc.TreesRegressor()]),
        "table",
        TARGET,
        {},
    )
    yield (
        "blend sets",
        classifier([tree, skunc.TreesClassifier("random")]),
        "array",
        LABELS,
        {},
    )
    frozen = FrozenEstimator(
        RandomForestRegressor(4, max_depth=2).fit(-NUMBERS, -TARGET)
    )
    yield "frozen", regressor(frozen), "array", TARGET, {}
    yield "two targets", ridge, "array", np.c_[TARGET, TARGET**2], {}
    yield "posterior", regressor(BayesianRidge(), bootstrap=True), "array", TARGET, {}
    yield "groups", regressor(boosting), "array", TARGET, {"groups": STEPS // 3}
    yield "weights", regressor(Ridge()), "sparse", TARGET, weights
    yield "mlp", regressor(MLPRegressor(**mlp)), "array", TARGET, {}
    yield "tree", classifier(tree, class_order=order), "array", LABELS, {}
    yield "conformal", regressor(Ridge()), "array", TARGET, {}
    yield "conformal raw", regressor(Ridge(), calibration=None), "array", TARGET, {}
    yield "conformal sets", classifier(LogisticRegression()), "array", LABELS, {}
    pipeline = make_pipeline(StandardScaler(), regressor(Ridge()))
    yield "in a pipeline", pipeline, "array", TARGET, {}
    dropout = skunc.MCDropoutClassifier(
        make_pipeline(StandardScaler(), MLPClassifier(**mlp)), **SHARED
    )
    yield "mlp dropout", dropout, "array", LABELS, {}


def own_models():
    small = {"hidden_layer_sizes": (4,), "max_iter": 20}
    network = skunc.NeuralRegressor(**small, warm_start=True)
    yield "default", regressor(None, n_estimators=4), "shops", SALES, {}
    yield "tracked sets", classifier(None, n_estimators=2), "shops", GRADES, {}
    yield "regressor", regressor(network), "table", TARGET, {}
    yield "levels", regressor(network), "levels", TARGET, {}
    yield "updated", regressor(network), "table", TARGET, {}
    yield "conformal", regressor(network), "table", TARGET, {}
    yield "classifier", classifier(skunc.NeuralClassifier(**small)), "table", LABELS, {}
    yield "dropout", skunc.MCDropoutRegressor(network, **SHARED), "table", TARGET, {}


def full_models():
    """Models in which each optional part is at work."""
    few = {"n_estimators": 5}
    on_numbers = make_column_transformer((SimpleImputer(), ["size", "age"]))
    ridge = make_pipeline(on_numbers, Ridge())
    tree = make_pipeline(on_numbers, DecisionTreeClassifier(max_depth=5))
    trees = [skunc.TreesClassifier("random"), skunc.TreesClassifier()]
    stump = make_pipeline(on_numbers, DecisionTreeRegressor(max_depth=1))
    frozen = FrozenEstimator(clone(stump).fit(SHOPS[::-3], SALES[::-3] + 1))
    frozen_tree = FrozenEstimator(clone(tree).fit(SHOPS[::-3], GRADES[::-3]))
    large_only = np.where(SALES > 3.2, SALES, 0)
    counts = np.c_[np.round(SALES).clip(2), SALES]
    # With this seed, format 2 keeps all three kinds.
    yield "default", regressor(None, random_state=10, **few), "shops", large_only, {}
    yield "default sets", classifier(None, **few), "shops", GRADES, {}
    yield "shape", regressor(ridge), "shops", SALES, {}
    yield "conformal shapes", regressor(ridge), "shops", counts, {}
    yield "frozen", regressor(frozen), "shops", SALES, {}
    yield "frozen sets", classifier(frozen_tree), "shops", GRADES, {}
    yield "list", regressor([ridge, skunc.TreesRegressor()], **few), "shops", SALES, {}
    yield "list sets", classifier([*trees, tree], **few), "shops", GRADES, {}
    yield "tracked", regressor(ridge), "shops", SALES, {}
    yield "tracked sets", classifier(tree), "shops", GRADES, {}
    grid, scorer = {"n_estimators": [4]}, skunc.metrics.crps_scorer
    search = GridSearchCV(regressor(ridge), grid, scoring=scorer, cv=2)
    yield "search", search, "shops", SALES, {}


def torch_models():
    import skorch
    from torch import nn

    module = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 3))
    net = skorch.NeuralNetClassifier(
        module, criterion=nn.CrossEntropyLoss, max_epochs=3, train_split=None, verbose=0
    )
    yield "dropout", skunc.MCDropoutClassifier(net, **SHARED), "float32", LABELS, {}
    yield "ensemble", classifier(net, n_estimators=3), "float32", LABELS, {}


def nudged(X):
    """Rows that are like these, but new to fit."""
    if isinstance(X, pd.DataFrame):
        return X.assign(**{X.columns[0]: X.iloc[:, 0] + 0.01})
    return X + 0.01


def fit_sample(models):
    sample = {}
    for name, model, input_name, y, parameters in models:
        X, rows = INPUTS[input_name]
        model.fit(X, y, **parameters)
        if name.startswith("conformal"):
            model.conformalize(nudged(X)[:60], y[:60])
        if name.startswith("tracked"):
            for start in range(0, 120, 30):
                model.update(X[start : start + 30], y[start + 1 : start + 31])
        if name == "updated":
            model.update(X[-20:], y[-20:] + 1)
        sample[name] = model, input_name, y, parameters, answers(model, rows)
    return sample


def loose_parts():
    """What users may save without its model."""
    model = regressor([Ridge(), skunc.TreesRegressor()]).fit(NUMBERS, TARGET**2)
    member, dist = model.estimators_[1], model.predict_dist(NUMBERS[:9])
    return member, dist, NUMBERS[:9], [member.predict(NUMBERS[:9]), dist.ppf(0.3)]


KINDS = {
    f"sklearn_{SKLEARN}": sklearn_models,
    f"full_{SKLEARN}": full_models,
    "own": own_models,
    "torch": torch_models,
}

if __name__ == "__main__":
    kind, number = sys.argv[1:]
    sample = loose_parts() if kind.startswith("parts") else fit_sample(KINDS[kind]())
    with open(Path(__file__).with_name(f"format_{number}_{kind}.pickle"), "xb") as file:
        pickle.dump(sample, file, 4)
