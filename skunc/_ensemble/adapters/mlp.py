"""scikit-learn's MLPs, bare or ending a Pipeline, which run as one stack."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from skunc._data.checks import LAYER_SIZES, require
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.member import Member, blame, interruptible
from skunc._ensemble.wrappers import innermost, nesting, step_prefix, unwrap
from skunc._maths.decomposition import Outputs
from skunc._maths.pooling import places_by
from skunc._models.engine.dropout import fixed_masks
from skunc._models.engine.losses import class_probabilities
from skunc._models.engine.stack import Layers, Stack, members_in_cache, with_ones
from skunc._models.networks.mlp import MLPRun, batch_size_of, engine_can_fit, train_mlps
from skunc._parallel.workers import Advance, Workers
from skunc._types import Estimator

from .base import Adapter, as_floats

_MOST_GROUP_CELLS = 30_000_000  # Each member of a stack holds a copy of its bag.


class MLP(Adapter):
    def handles(self, cls: type) -> bool:
        return cls in (MLPRegressor, MLPClassifier)

    def fit_together(
        self, members: Sequence[Member], data: TrainingSet, workers: Workers
    ) -> list[Estimator] | None:
        require(mlp := innermost(members[0].estimator), hidden_layer_sizes=LAYER_SIZES)
        if not _can_stack(members[0].estimator, data):
            return None
        n_columns = int(np.prod(getattr(data.X, "shape", ())[1:]))
        widths = [n_columns, *np.atleast_1d(mlp.hidden_layer_sizes).tolist(), 1]
        itemsize = 4 if getattr(data.X, "dtype", None) == np.float32 else 8
        in_cache = members_in_cache(widths, batch_size_of(mlp, len(data)), itemsize)
        size = max(1, min(in_cache, _MOST_GROUP_CELLS // (len(data) * (n_columns + 3))))
        # Large networks spend their time in BLAS, outside the GIL, so threads will do.
        prefer = "threads" if in_cache == 1 else None
        return workers.fit(partial(_fit, data), members, size, 1, prefer)

    def predict_together(
        self, models: Sequence[Estimator], batch: Batch, masks: Layers | None = None
    ) -> Outputs | None:
        mlps = [innermost(model) for model in models]
        shapes = {(m.activation, m.loss, *(w.shape for w in m.coefs_)) for m in mlps}
        if len(shapes) > 1 or mlps[0].loss == "poisson":
            return None
        tables = []
        for model in models[:1] if mlps == list(models) else models:
            mlp, table = unwrap(model, batch.X)
            if sparse.issparse(table):
                return None
            tables.append(with_ones(as_floats(table, mlp, np.float64), np.float64))
        stack = Stack([*map(_layers, mlps)], mlps[0].activation, np.float64)
        outputs = stack.predict(np.stack(tables), masks)
        if isinstance(mlps[0], MLPClassifier):
            outputs = class_probabilities(outputs)
        return Outputs(outputs.swapaxes(1, 2))

    def add_dropout(self, member: Member, data: TrainingSet) -> None:
        if not _can_stack(member.estimator, data):
            raise ValueError(
                "MC dropout trains an MLP, bare or ending a Pipeline, with "
                'solver="adam", verbose=False and no fit parameters but weights; got '
                f"{member.estimator!r}. Change these, or use an ensemble."
            )

    def predict_masked(
        self, base: Estimator, batch: Batch, masks: Layers, query: Callable[[], Outputs]
    ) -> Outputs:
        if (
            outputs := self.predict_together([base], batch, fixed_masks(masks))
        ) is None:
            raise TypeError(
                "MC dropout needs dense input for an MLP; got a sparse matrix."
            )
        return outputs


def _layers(mlp: Estimator) -> Layers:
    pairs = zip(mlp.coefs_, mlp.intercepts_, strict=True)
    return [np.column_stack([weights.T, biases]) for weights, biases in pairs]


def _can_stack(model: Estimator, data: TrainingSet) -> bool:
    *wrappers, mlp = nesting(model)
    if [type(wrapper) for wrapper in wrappers] not in ([], [Pipeline]):
        return False
    # Weights that are routed by request may be meant for earlier steps too.
    prefix = step_prefix(model)
    return engine_can_fit(mlp) and set(data.parameters) <= {f"{prefix}sample_weight"}


def _fit(
    data: TrainingSet, members: Sequence[Member], advance: Advance
) -> list[Estimator]:
    runs, dropout = [], members[0].dropout.rate
    for number, model, _, bag, *_ in members:
        X, y, parameters = data.cut(bag.seen)
        mlp, weights = innermost(model), next(iter(parameters.values()), None)
        with blame(number, model, "fit"), interruptible():
            if mlp is not model and len(leading := model[:-1]):
                X = leading.fit_transform(X, y)
                model.steps[:-1] = leading.steps
            if sparse.issparse(X) and not dropout:
                mlp.fit(X, y, sample_weight=weights)
                advance(1)
            else:
                runs.append(MLPRun(mlp, X, y, weights))
    for places in places_by(
        (run.table.shape, run.table.dtype) for run in runs
    ).values():
        train_mlps([runs[place] for place in places], advance, dropout)
    return [member.estimator for member in members]
