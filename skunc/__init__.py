"""Calibrated aleatoric and epistemic uncertainty for any scikit-learn estimator."""

from . import metrics, plot
from ._calibration.distance.oddness import Familiarity
from ._ensemble.estimators.dropout import MCDropoutClassifier, MCDropoutRegressor
from ._ensemble.estimators.ensemble import EnsembleClassifier, EnsembleRegressor
from ._maths.conformal import Interval
from ._maths.decomposition import (
    Uncertainty,
    decompose_probabilities,
    decompose_variance,
)
from ._maths.distribution import Distribution
from ._models.networks.neural import NeuralClassifier, NeuralRegressor
from ._models.trees.models import TreesClassifier, TreesRegressor
from ._questions.access import (
    conformalize,
    predict_dist,
    predict_familiarity,
    predict_interval,
    predict_members,
    predict_set,
    predict_uncertainty,
    sample_y,
    update,
)
from ._questions.audit import audit
from ._questions.batches import select_batch
from ._questions.explanation import Explanation, explain
from ._questions.referral import referral_threshold
from ._questions.value import data_value
from ._saved import migrations as _migrations
from ._saved.parts import load_part  # noqa: F401 (saved models call it)

_migrations.add_old_paths()

__version__ = "0.2.0"

__all__ = [
    "Distribution",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "Explanation",
    "Familiarity",
    "Interval",
    "MCDropoutClassifier",
    "MCDropoutRegressor",
    "NeuralClassifier",
    "NeuralRegressor",
    "TreesClassifier",
    "TreesRegressor",
    "Uncertainty",
    "audit",
    "conformalize",
    "data_value",
    "decompose_probabilities",
    "decompose_variance",
    "explain",
    "metrics",
    "plot",
    "predict_dist",
    "predict_familiarity",
    "predict_interval",
    "predict_members",
    "predict_set",
    "predict_uncertainty",
    "referral_threshold",
    "sample_y",
    "select_batch",
    "update",
]
