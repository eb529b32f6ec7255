"""Score the library without each of its mechanisms: python benchmarks/ablation.py DATA

A mechanism is switched off by replacing one private name for the length of a fit. Each
figure is a geometric mean over the wild tables, on their first fold, of the score
without it over the score with it. Above 1, it earns its place.
"""

import argparse
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import decisions
import numpy as np
import pandas as pd
import unseen
import wild
from joblib import Parallel, delayed
from scipy.stats import gmean
from tables import show
from threadpoolctl import threadpool_limits

from skunc import NeuralClassifier, NeuralRegressor
from skunc._maths.polyline import Polyline
from skunc._models.objectives import MeanAndVariance


def regression(base):
    def score(path):
        found = wild.run(path, 0, base, "none")
        return found["interval_score"], found["coverage"]

    return "regression", score


def far(path):
    found = unseen.far(path, "boosting")
    return found["interval score"], found["coverage"]


def later(prefix):
    def score(path):
        found = unseen.later(path, "Ridge")
        return found[f"{prefix}score / peer"], found[f"{prefix}coverage"]

    return "timed", score


def frozen(path):
    found = decisions.frozen(path, "LightGBM", 0)
    return found["score / MAPIE"], found["coverage"]


# A suite is a folder of tables, and what gives a table's score and coverage.
SUITES = {
    "default": regression("default"),
    "Ridge": regression("Ridge"),
    "tree": regression("tree"),
    "frozen": ("regression", frozen),
    "far": ("regression", far),
    "later": later(""),
    "updated": later("updated "),
    "classes": ("classification", lambda p: (wild.log_loss(pd.read_csv(p), 0), np.nan)),
    "forest": (
        "classification",
        lambda path: (unseen.odd(path, "forest")["ordinary log loss"], np.nan),
    ),
}


def always(value):
    return lambda *arguments, **options: value


def recipes(network, **changes):
    changed = tuple(recipe._replace(**changes) for recipe in network._recipes)
    return {f"{network.__name__}._recipes": changed}


def without_shift(evidence):
    return None, np.zeros(evidence.targets.shape)


def without_stretch(*arguments, validate=MeanAndVariance.validate):
    found = validate(*arguments)
    shift = found.shift * np.repeat([0, 1], len(found.shift) // 2)
    return found._replace(gain=1.0, shift=shift)


REGRESSION = "_calibration.regression"
CLASSES = "_calibration.classification.calibration"
DISTANCE = "_calibration.distance"
NETWORKS = "_models.networks"
IDENTITY = Polyline(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))
PLAIN = ["default", "Ridge", "tree"]
BOTH = ["default", "classes"]

# For each mechanism, its suites, and the replacements that switch it off.
MECHANISMS = {
    "nothing, but another seed": (
        [*PLAIN, "classes"],
        {"_data.checks.draw_seed": always(7)},
    ),
    "noise model": (PLAIN, {f"{REGRESSION}.variance.can_learn_from": always(False)}),
    "shape model": (
        PLAIN,
        {f"{REGRESSION}.errors.ShapeModel.fit": always((None, None))},
    ),
    "noise of few members": (
        PLAIN,
        {f"{REGRESSION}.variance._noise_of_few_members": lambda _, t: 0 * t["spread"]},
    ),
    "fitted tail": (
        PLAIN,
        {f"{REGRESSION}.variance._TAIL_BOUNDS": [(0, 0), (0.05, 0.05)]},
    ),
    "rank check": (PLAIN, {f"{REGRESSION}.check._normal_map": always(IDENTITY)}),
    "rare levels": (BOTH, {"_calibration.rarity._COMMON_LEVEL": 0}),
    "frozen shift": (["frozen"], {f"{REGRESSION}.errors.fit_shift": without_shift}),
    "classes' noise model": (
        ["forest"],
        {f"{CLASSES}.can_learn_from": always(False)},
    ),
    "confusion": (
        ["classes", "forest"],
        {f"{CLASSES}._confusion": lambda _, prior, n: np.tile(prior, (len(prior), 1))},
    ),
    "distance": (["far"], {f"{DISTANCE}.far._MOST_ERROR": 0}),
    "cover": (["far"], {f"{DISTANCE}.distance.Cover.depths": always(0.0)}),
    "trend": (["far"], {f"{DISTANCE}.far._STEEPER": 0}),
    "drift": (
        ["later"],
        {"_calibration.time.backtest._excess": lambda early, *_, **__: 0 * early[0]},
    ),
    "fading drift": (["updated"], {"_calibration.time.clock._WORTH_OF_DRIFT": np.inf}),
    "feedback": (["updated"], {"_calibration.time.tracker._MOST_STEPS": 1e-9}),
    "trees": (BOTH, {"_ensemble.committees.weighing._GAINS": (np.inf, np.inf)}),
    "ramps": (
        BOTH,
        {f"{n.__name__}._ramp_budget": 0 for n in (NeuralRegressor, NeuralClassifier)},
    ),
    "rotated Adam": (["default"], recipes(NeuralRegressor, rotate=False)),
    "lasso": (
        BOTH,
        recipes(NeuralRegressor, sparsity=0) | recipes(NeuralClassifier, sparsity=0),
    ),
    "dropout": (["classes"], recipes(NeuralClassifier, dropout=0)),
    "sparse recipe": (
        ["classes"],
        {"NeuralClassifier._recipes": NeuralClassifier._recipes[:2]},
    ),
    "smooth noise": (["default"], {f"{NETWORKS}.selection._FINE_RAMPS": np.inf}),
    "stretched means": (
        ["default"],
        {"_models.objectives.MeanAndVariance.validate": without_stretch},
    ),
    "averaged checkpoints": (BOTH, {f"{NETWORKS}.training._AVERAGED": 1e-9}),
    "weight decay": (BOTH, {f"{NETWORKS}.training._WEIGHT_DECAY": 0}),
    "stopped trials": (BOTH, {f"{NETWORKS}.selection._LEAST_STEPS": np.inf}),
}


def run(mechanism: str | None, suite: str, path: Path) -> tuple[float, float]:
    with (
        ExitStack() as stack,
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):
        for name, value in (MECHANISMS[mechanism][1] if mechanism else {}).items():
            stack.enter_context(patch(f"skunc.{name}", value))
        return SUITES[suite][1](path)


def scores(mechanism: str | None, suite: str, folder: Path, jobs: int) -> pd.DataFrame:
    paths = sorted(folder.glob(f"wild/{SUITES[suite][0]}/*.csv*"))
    rows = Parallel(jobs, batch_size=1)(
        delayed(run)(mechanism, suite, p) for p in paths
    )
    return pd.DataFrame(
        rows, [p.name.partition(".")[0] for p in paths], ["score", "covered"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=MECHANISMS, default=list(MECHANISMS)
    )
    parser.add_argument("--jobs", type=int, default=-1)
    options, whole, lines = parser.parse_args(), {}, {}
    for mechanism in options.only:
        for suite in MECHANISMS[mechanism][0]:
            if suite not in whole:
                whole[suite] = scores(None, suite, options.data, options.jobs)
            without = scores(mechanism, suite, options.data, options.jobs)
            ratios = without["score"] / whole[suite]["score"]
            lines[mechanism, suite] = {
                "score": gmean(ratios),
                "worst": ratios.max(),
                "on": ratios.idxmax(),
                "least coverage": without["covered"].min(),
                "with it": whole[suite]["covered"].min(),
            }
    show("Without each mechanism", pd.DataFrame(lines).T)


if __name__ == "__main__":
    main()
