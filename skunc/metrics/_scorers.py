"""Scorers for searches and cross-validation, for which greater is better."""

from dataclasses import dataclass, replace
from typing import Self

from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.utils.metadata_routing import MetadataRequest

from skunc._questions.access import call_inner
from skunc._saved.parts import Saved
from skunc._types import Estimator, Table

from ._scores import crps, interval_score, negative_log_likelihood


@dataclass(frozen=True, repr=False)
class _Scorer(Saved, saved_as="scorer"):
    """An object, as ``make_scorer`` cannot reach a custom method through a Pipeline."""

    name: str
    weight_request: bool | str | None = True

    def __call__(
        self, estimator: Estimator, X: Table, y_true: Table, sample_weight: Table = None
    ) -> float:
        return -_LOSSES[self.name](estimator, X, y_true, sample_weight)

    def __repr__(self) -> str:
        return self.name

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Return a copy with this request. Weights are requested by default."""
        return replace(self, weight_request=sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self)
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # With routing off, a weighted search asks this of each scorer in a dict.
        return True


def _nll(model: Estimator, X: Table, y: Table, weights: Table) -> float:
    if is_classifier(model):
        probabilities = model.predict_proba(X)
        return log_loss(y, probabilities, labels=model.classes_, sample_weight=weights)
    distribution = call_inner("predict_dist", model, X)
    return negative_log_likelihood(y, distribution, sample_weight=weights)


def _crps(model: Estimator, X: Table, y: Table, weights: Table) -> float:
    return crps(y, call_inner("predict_dist", model, X), sample_weight=weights)


def _interval(model: Estimator, X: Table, y: Table, weights: Table) -> float:
    lower, upper = call_inner("predict_interval", model, X)
    return interval_score(y, lower, upper, sample_weight=weights)


_LOSSES = {"nll_scorer": _nll, "crps_scorer": _crps, "interval_scorer": _interval}

nll_scorer = _Scorer("nll_scorer")
crps_scorer = _Scorer("crps_scorer")
interval_scorer = _Scorer("interval_scorer")
