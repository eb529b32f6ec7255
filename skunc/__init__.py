"""Calibrated aleatoric and epistemic uncertainty for any scikit-learn estimator."""

from . import _migration, metrics, plot  # noqa: F401 (lets older models load)
from ._access import (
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
from ._decisions.audit import audit
from ._decisions.batches import select_batch
from ._decisions.referral import referral_threshold
from ._estimators.dropout import MCDropoutClassifier, MCDropoutRegressor
from ._estimators.ensemble import EnsembleClassifier, EnsembleRegressor
from ._familiarity.oddness import Familiarity
from ._maths.conformal import Interval
from ._maths.decomposition import (
    Uncertainty,
    decompose_probabilities,
    decompose_variance,
)
from ._maths.distribution import Distribution
from ._networks.neural import NeuralClassifier, NeuralRegressor
from ._trees.models import TreesClassifier, TreesRegressor

__version__ = "0.2.0"

__all__ = [
    "Distribution",
    "EnsembleClassifier",
    "EnsembleRegressor",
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
    "decompose_probabilities",
    "decompose_variance",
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
