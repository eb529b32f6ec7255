"""What skunc's own models share: they read raw tables, and work in groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from skunc._data import checks
from skunc._data.bags import Bag, BagPlan
from skunc._data.tables.batch import Batch
from skunc._data.targets import ClassTarget, NumericTarget
from skunc._data.training_set import TrainingSet
from skunc._maths.decomposition import Outputs
from skunc._parallel.chunks import map_chunks
from skunc._parallel.threads import limit_threads
from skunc._parallel.workers import Workers
from skunc._saved.parts import Saved
from skunc._types import Seed, Table

from .baseline import Baseline
from .baseline_choice import choose_baseline
from .date_use import choose_date_uses
from .encoder import MOST_INPUTS, DateUse, Ramps, TableEncoder
from .level_inputs import LevelTask, columns_of, condensed, look_up
from .objectives import Classes, MeanAndVariance


class TableModel(Saved, BaseEstimator):
    """Models of a group differ only in their seeds and bags.

    They share an encoder, which learns from ``X`` alone. What the levels of a category
    do to ``y``, each learns from its own bag.
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    _target: ClassVar[type[NumericTarget | ClassTarget]]
    _objective: ClassVar[Any]
    _ramp_budget: ClassVar[int] = 0
    random_state: Seed
    encoder_: TableEncoder
    baseline_: Baseline | None
    objective_: Any
    effects_: list[np.ndarray]

    def fit(self, X: Table, y: ArrayLike, **fit_params: Any) -> Self:
        """Train the model.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Numbers, strings, categories, booleans and dates, with gaps or without.
        y : array-like of shape (n_rows,)
            The targets. A regressor also takes ``(n_rows, n_targets)``.
        **fit_params : dict
            ``sample_weight``: each row's importance.
        """
        data = TrainingSet.read(X, y, fit_params)
        with checks.all_or_nothing(self):
            data = checks.without_row_labels(self, data)
            data = data.with_target(self._target.of(data.y))
            self._fit_group([self], data, [Bag.of(np.ones(len(data)))], Workers())
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    @staticmethod
    def _fit_group(
        models: Sequence[Any], data: TrainingSet, bags: Sequence[Bag], workers: Workers
    ) -> None:
        raise NotImplementedError

    @staticmethod
    def _predict_group(models: Sequence[Any], batch: Batch) -> Outputs:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _join(self, fitted: Self) -> None:
        """Get ready to be fitted as one more of a fitted model's group."""
        self._joined = fitted

    def _start(self, X: Table, encoder: TableEncoder, objective: object) -> None:
        checks.record_columns(self, X)
        self.encoder_, self.objective_, self.effects_ = encoder, objective, []
        self.seed_ = checks.draw_seed(self.random_state)
        self.__dict__.pop("_joined", None)

    def _read(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the encoder's cells, and each row's baseline if there is one."""
        cells, sizes = batch.cells(self.encoder_.schema, strict=True), None
        if self.baseline_ is not None:
            cells, sizes = self.baseline_.apply(cells)
        return self.encoder_.arrange(cells), sizes

    def _scaled(self, outputs: Outputs, sizes: np.ndarray | None) -> Outputs:
        if self.baseline_ is None or sizes is None:
            return outputs
        means, variances = outputs
        means = np.clip(means * sizes, *self.baseline_.limits)
        return Outputs(means, None if variances is None else variances * sizes**2)

    def _find_baseline(
        self, data: TrainingSet, dates: dict[int, DateUse]
    ) -> Baseline | None:
        return None

    def _with_held_out(self, bag: Bag, data: TrainingSet, share: float) -> Bag:
        """Hold a share of the rows out, if the bag leaves none."""
        if len(bag.left_out):
            return bag
        plan = BagPlan.of(len(data), data.groups, 1 - share, False, self.seed_)
        return plan.draw(0, data.groups, data.strata)

    def _own_inputs(
        self, cells: np.ndarray, inputs: np.ndarray, ramps: Ramps
    ) -> np.ndarray:
        """Guess at gaps unlike any in training, and add the levels' effects."""
        encoder = self.encoder_
        if len(rows := np.flatnonzero(encoder.unforeseen(cells).any(axis=1))):
            cells, inputs = cells.copy(), inputs.copy()
            cells[rows] = encoder.with_stand_ins(cells[rows], self.seed_)
            inputs[rows] = encoder.expand(cells[rows], ramps, np.float64)
        if not self.effects_:
            return inputs
        effects = look_up(self.effects_, columns_of(cells[:, encoder.coded]))
        return np.hstack([inputs[:, : -1 - encoder.n_coded], effects, inputs[:, -1:]])

    def _predict_alone(self, X: Table) -> Outputs:
        def predict(rows: Batch) -> Outputs:
            return self._predict_group([self], rows).of_member(0)

        return map_chunks(predict, Batch(checks.check_query(self, X)))


class TableRegressor(RegressorMixin, TableModel):
    _target, _objective = NumericTarget, MeanAndVariance
    _trial_parameters: ClassVar[dict[str, Any]] = {}
    baseline: bool | str

    def _find_baseline(
        self, data: TrainingSet, dates: dict[int, DateUse]
    ) -> Baseline | None:
        checks.require(self, baseline=checks.FLAG | checks.one_of("auto"))
        return choose_baseline(self, data, dates)


class TableClassifier(ClassifierMixin, TableModel):
    _target, _objective = ClassTarget, Classes

    def predict_proba(self, X: Table) -> np.ndarray:
        """Predict probabilities, with a column for each of ``classes_``."""
        return self._predict_alone(X).values

    def predict(self, X: Table) -> np.ndarray:
        """Predict each row's most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def classes_(self) -> np.ndarray:
        return self.objective_.classes


def start_group(
    models: Sequence[TableModel], data: TrainingSet, resuming: bool = False
) -> tuple[np.ndarray, TrainingSet]:
    """Check and start the models, unless they train on.

    Return the rows' cells, and the data with the targets that the models are to learn.
    """
    first = models[0]
    if unknown := sorted(set(data.parameters) - {"sample_weight"}):
        raise TypeError(
            f"{type(first).__name__}.fit takes only sample_weight; got {unknown}."
        )
    first._check_parameters()
    if resuming:
        checks.check_query(first, data.X)
        cells, sizes = first._read(data.batch)
        return cells, _over(data, sizes)
    checks.record_columns(first, data.X)
    if hasattr(first, "_joined"):
        first.encoder_, first.baseline_ = (
            first._joined.encoder_,
            first._joined.baseline_,
        )
        cells, sizes = first._read(data.batch)
    else:
        first.encoder_, first.baseline_ = _plan_inputs(first, data)
        cells, sizes = first._read(data.batch)
        first.encoder_.fit(cells, first._ramp_budget, MOST_INPUTS)
    data = _over(data, sizes)
    objective = first._objective.of(data.target, data.targets)
    for model in models:
        model.baseline_ = first.baseline_
        model._start(data.X, first.encoder_, objective)
    return cells, data


def _plan_inputs(
    model: TableModel, data: TrainingSet
) -> tuple[TableEncoder, Baseline | None]:
    schema = data.batch.schema_for_models
    cells = data.batch.cells(schema, strict=True)
    targets = condensed(model._objective.of(data.target, data.targets).encode(data.y))
    dates = choose_date_uses(schema, cells, targets)
    if (baseline := model._find_baseline(data, dates)) is not None:
        cells, sizes = baseline.apply(cells)
        dates = choose_date_uses(schema, cells[:, :-1], condensed(data.targets / sizes))
        if baseline.relative.any():  # Such columns carry the level, as lags do.
            dates = {column: use.without_trend() for column, use in dates.items()}
    return TableEncoder(schema, int(bool(baseline)), targets.shape[1], dates), baseline


def _over(data: TrainingSet, sizes: np.ndarray | None) -> TrainingSet:
    if sizes is None:
        return data
    assert isinstance(data.target, NumericTarget)
    ratios = data.target.shaped(data.targets / sizes)
    return replace(data, y=ratios).with_target(NumericTarget.of(ratios, (0, np.inf)))


def fit_effects(
    models: Sequence[TableModel],
    bags: Sequence[Bag],
    data: TrainingSet,
    cells: np.ndarray,
    inputs: np.ndarray,
) -> list[np.ndarray | None]:
    """Learn the levels' effects. Return each model's own last inputs for every row."""
    encoder = models[0].encoder_
    if not len(encoder.coded):
        return [None] * len(models)
    levels = LevelTask(
        columns_of(cells[:, encoder.coded]),
        encoder.coded_sizes,
        encoder.apart_from_coded(inputs),
        condensed(models[0].objective_.encode(data.y)),
        np.arange(len(data)) if data.groups is None else data.groups,
    )
    each: list[np.ndarray | None] = []
    with limit_threads(1):  # Rounding must not depend on the number of threads.
        for model, bag in zip(models, bags, strict=True):
            model.effects_, effects = levels.fit(bag.seen, model.seed_)
            each.append(effects)
    return each
