"""skunc's own networks, which train together and validate on their out-of-bag rows."""

from collections.abc import Callable, Sequence

from .._data.training_set import TrainingSet
from .._engine.dropout import fixed_masks
from .._engine.stack import Layers
from .._engine.workers import Workers
from .._maths.decomposition import Outputs
from .._members.member import Member
from .._networks.base import BaseNetwork, fit_networks, predict_networks
from .._networks.neural import NeuralClassifier, NeuralRegressor
from .._tables.batch import Batch
from .._types import Estimator
from .base import Adapter, VarianceKind


def _is_bare(model: Estimator) -> bool:
    """A wrapper or a subclass may change what the network sees or says."""
    return type(model) in (NeuralRegressor, NeuralClassifier)


class BuiltIn(Adapter):
    bag_share = 4 / 5
    differs_by_bags = False

    def handles(self, cls: type) -> bool:
        return issubclass(cls, BaseNetwork)

    def join(self, model: Estimator, fitted: Estimator) -> None:
        if _is_bare(model) and _is_bare(fitted):
            model.encoder_ = fitted.encoder_

    def fit_together(
        self, members: Sequence[Member], data: TrainingSet, workers: Workers
    ) -> list[Estimator] | None:
        networks = [member.estimator for member in members]
        if not _is_bare(networks[0]):
            return None
        bags = [member.bag for member in members]
        fit_networks(networks, data, bags, workers, members[0].dropout.rate)
        return networks

    def predict_together(
        self, models: Sequence[Estimator], batch: Batch
    ) -> Outputs | None:
        return predict_networks(models, batch) if all(map(_is_bare, models)) else None

    def variance_kind(self, base: Estimator) -> VarianceKind:
        return "noise"

    def learns_label_noise(self, model: Estimator) -> bool:
        return _is_bare(model)

    def add_dropout(self, member: Member, data: TrainingSet) -> None:
        if not _is_bare(member.estimator):
            super().add_dropout(member, data)

    def predict_masked(
        self, base: Estimator, batch: Batch, masks: Layers, query: Callable[[], Outputs]
    ) -> Outputs:
        return predict_networks([base], batch, fixed_masks(masks))
