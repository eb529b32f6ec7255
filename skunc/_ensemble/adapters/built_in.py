"""skunc's own models, which train together and validate on their out-of-bag rows."""

from collections.abc import Callable, Sequence

from sklearn.base import clone

from skunc._data.bags import HELD_OUT_SHARE
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.member import Member
from skunc._maths.decomposition import Outputs
from skunc._models.engine.dropout import fixed_masks
from skunc._models.engine.stack import Layers
from skunc._models.networks.base import BaseNetwork, predict_networks
from skunc._models.networks.neural import NeuralClassifier, NeuralRegressor
from skunc._models.table_model import TableModel
from skunc._models.trees.models import TreesClassifier, TreesRegressor
from skunc._parallel.workers import Workers
from skunc._types import Estimator

from .base import Adapter, StatedVariance


def _is_bare(model: Estimator) -> bool:
    """A wrapper or a subclass may change what the model sees or says."""
    own = NeuralRegressor, NeuralClassifier, TreesRegressor, TreesClassifier
    return type(model) in own


class BuiltIn(Adapter):
    bag_share = 1 - HELD_OUT_SHARE
    differs_by_bags = False

    def handles(self, cls: type) -> bool:
        return issubclass(cls, TableModel)

    def join(self, model: Estimator, fitted: Estimator) -> None:
        if _is_bare(model) and _is_bare(fitted):
            model._join(fitted)

    def abridged(self, template: Estimator, fitted: Estimator) -> Estimator:
        if not _is_bare(fitted):
            return template
        changes: dict[str, object] = {}
        if hasattr(fitted, "baseline"):
            changes["baseline"] = fitted.baseline_ is not None
        if isinstance(fitted, BaseNetwork):
            # It takes as many steps on few rows as on many, and then stops early.
            changes.update(recipe=fitted.recipe_, max_iter=max(1, fitted.n_iter_ // 2))
        return clone(template).set_params(**changes)

    def fit_together(
        self, members: Sequence[Member], data: TrainingSet, workers: Workers
    ) -> list[Estimator] | None:
        models, rate = [member.estimator for member in members], members[0].dropout.rate
        if not _is_bare(models[0]):
            return None
        options = {"dropout": rate} if rate else {}
        models[0]._fit_group(models, data, [m.bag for m in members], workers, **options)
        return models

    def predict_together(
        self, models: Sequence[Estimator], batch: Batch
    ) -> Outputs | None:
        if len(set(map(type, models))) > 1 or not _is_bare(models[0]):
            return None
        return models[0]._predict_group(models, batch)

    def stated_variance(self, base: Estimator) -> StatedVariance:
        return "noise" if isinstance(base, BaseNetwork) else None

    def learns_label_noise(self, model: Estimator) -> bool:
        return _is_bare(model)

    def add_dropout(self, member: Member, data: TrainingSet) -> None:
        if not (
            _is_bare(member.estimator) and isinstance(member.estimator, BaseNetwork)
        ):
            super().add_dropout(member, data)

    def predict_masked(
        self, base: Estimator, batch: Batch, masks: Layers, query: Callable[[], Outputs]
    ) -> Outputs:
        return predict_networks([base], batch, fixed_masks(masks))
