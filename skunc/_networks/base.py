"""What the two built-in networks share, and how several are fitted at once."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags

from .._data import checks
from .._data.bags import Bag, BagPlan
from .._data.training_set import TrainingSet
from .._engine.activations import ACTIVATIONS
from .._engine.chunks import map_chunks
from .._engine.process import limit_threads
from .._engine.stack import Layers, Stack
from .._engine.workers import Workers
from .._maths.decomposition import Outputs
from .._saving import Saved
from .._tables.batch import Batch
from .._tables.levels import Identifiers
from .._tables.rows import places_by
from .._types import Seed, Table
from .encoder import TableEncoder
from .levels import LevelTask, columns_of, condensed, look_up
from .objectives import Classes, MeanAndVariance
from .selection import Trained, train_with_best_recipe, train_with_recipe
from .training import Recipe, Run, Task

_MOST_EPOCHS = 1_000_000
_OWN_ROWS_PER_BLOCK = 256
_FLAG_BUDGET = 1000
# Larger batches cost less a row, but small tables need the noise of small ones.
_BATCH_STEP, _ROWS_PER_BATCH_STEP, _MOST_BATCH = 32, 300, 256
_HUGE_TABLE, _HUGE_BATCH = 100_000, 512
# Steps grow with the rows: fast until a small table is fitted, then slowly, to a cap.
_SMALL_TABLE_ROWS, _SMALL_TABLE_STEPS = (0, 100), (400, 900)
_ROWS_PER_STEP, _MOST_STEPS = 4, 10_000


class BaseNetwork(Saved, BaseEstimator):
    """A network with its encoder. Subclasses say what the targets are."""

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    _objective: ClassVar[type[MeanAndVariance | Classes]]
    _recipes: ClassVar[tuple[Recipe, ...]]
    _ramp_budget: ClassVar[int]
    encoder_: TableEncoder
    objective_: Any
    layers_: Layers
    effects_: list[np.ndarray]

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (64, 64),
        *,
        activation: str = "silu",
        learning_rate: float = 0.015,
        max_iter: int | str = "auto",
        batch_size: int | str = "auto",
        recipe: str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.2,
        warm_start: bool = False,
        random_state: Seed = None,
    ) -> None:
        checks.store_parameters(locals())

    def fit(self, X: Table, y: ArrayLike, **fit_params: Any) -> Self:
        """Train the network.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Numbers, strings, categories, booleans and dates, with gaps or without.
        y : array-like of shape (n_rows,)
            The targets. The regressor also takes ``(n_rows, n_targets)``.
        **fit_params : dict
            ``sample_weight``: each row's importance.
        """
        data = TrainingSet.read(X, y, fit_params)
        with checks.all_or_nothing(self):
            data = checks.without_row_labels(self, data)
            fit_networks([self], data, [Bag.of(np.ones(len(data)))], Workers())
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        checks.require(
            self,
            hidden_layer_sizes=checks.LAYER_SIZES,
            activation=checks.one_of(*ACTIVATIONS),
            learning_rate=checks.number(lambda rate: 0 < rate < np.inf, "positive"),
            max_iter=checks.count(1, _MOST_EPOCHS) | checks.one_of("auto"),
            batch_size=checks.COUNT | checks.one_of("auto"),
            recipe=checks.one_of("auto", *(recipe.name for recipe in self._recipes)),
            early_stopping=checks.FLAG,
            validation_fraction=checks.SHARE,
            warm_start=checks.FLAG,
        )

    def _read_outputs(
        self, networks: Sequence[Any], outputs: np.ndarray, inputs: np.ndarray
    ) -> Outputs:
        """Turn the engine's ``(member, output, row)`` into predictions."""
        raise NotImplementedError

    def _plan(self, inputs: np.ndarray, data: TrainingSet) -> Task:
        n_rows, batch_size, n_epochs = len(data), self.batch_size, self.max_iter
        if isinstance(batch_size, str):
            usual = min(_MOST_BATCH, _BATCH_STEP * (1 + n_rows // _ROWS_PER_BATCH_STEP))
            batch_size = _HUGE_BATCH if n_rows > _HUGE_TABLE else usual
        steps_per_epoch = -(-n_rows // batch_size)
        if isinstance(n_epochs, str):
            least = round(np.interp(n_rows, _SMALL_TABLE_ROWS, _SMALL_TABLE_STEPS))
            steps = min(max(least, n_rows // _ROWS_PER_STEP), _MOST_STEPS)
            n_epochs = -(-steps // steps_per_epoch)
        return Task(
            inputs=inputs,
            n_plain=self.encoder_.n_plain,
            targets=self.objective_.encode(data.y).astype(np.float32),
            weights=data.weights_or_ones.astype(np.float32),
            objective=self.objective_,
            hidden=tuple(np.atleast_1d(self.hidden_layer_sizes).tolist()),
            activation=self.activation,
            learning_rate=self.learning_rate,
            batch_size=min(batch_size, n_rows),
            steps_per_epoch=steps_per_epoch,
            n_epochs=n_epochs,
        )

    def _start(self, X: Table, encoder: TableEncoder, objective: object) -> None:
        checks.record_columns(self, X)
        self.encoder_, self.objective_ = encoder, objective
        self.seed_ = checks.draw_seed(self.random_state)
        self.loss_curve_: list[float] = []
        self.effects_ = []

    def _run(self, task: Task, data: TrainingSet, bag: Bag) -> Run:
        """Hold rows out if the bag leaves none, and go on from any earlier training."""
        if self.early_stopping and not len(bag.left_out):
            labels = task.targets.argmax(axis=1) if is_classifier(self) else None
            share = 1 - self.validation_fraction
            plan = BagPlan.of(len(data), data.groups, share, False, self.seed_)
            bag = plan.draw(0, data.groups, labels)
        if not self.loss_curve_:
            return Run(self.seed_, bag)
        if [len(layer) for layer in self.layers_[:-1]] != list(task.hidden):
            raise ValueError(
                f"warm_start cannot change hidden_layer_sizes to {task.hidden}. Set "
                "warm_start=False to start afresh."
            )
        return Run(self.seed_ + len(self.loss_curve_), bag, self.layers_)

    def _adopt(self, trained: Trained) -> None:
        self.recipe_: str = trained.history.recipe.name
        self.layers_ = trained.layers
        self.loss_curve_ = [*self.loss_curve_, *trained.history.loss_curve]
        self.n_iter_ = len(trained.history.loss_curve)

    def _own_inputs(self, cells: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Guess at gaps unlike any in training, and add the levels' effects."""
        encoder = self.encoder_
        if encoder.unforeseen(cells).any():
            cells = encoder.with_stand_ins(cells, self.seed_)
            inputs = encoder.expand(cells, inputs.shape[1] > encoder.n_plain + 1, float)
        if not self.effects_:
            return inputs
        effects = look_up(self.effects_, columns_of(cells[:, encoder.coded]))
        return np.hstack([inputs[:, : -1 - encoder.n_coded], effects, inputs[:, -1:]])

    def _predict_alone(self, X: Table) -> list[np.ndarray]:
        def predict(rows: Batch) -> list[np.ndarray]:
            return [p[0] for p in predict_networks([self], rows) if p is not None]

        return map_chunks(predict, Batch(checks.check_query(self, X)))


def fit_networks(
    networks: Sequence[BaseNetwork],
    data: TrainingSet,
    bags: Sequence[Bag],
    workers: Workers,
    dropout: float = 0.0,
) -> None:
    """Fit networks that differ only in their seeds, each on its bag.

    They share an encoder, which learns from ``X`` alone. What the levels of a category
    do to ``y``, each learns from its own bag.
    """
    first = networks[0]
    if unknown := sorted(set(data.parameters) - {"sample_weight"}):
        raise TypeError(
            f"{type(first).__name__}.fit takes only sample_weight; got {unknown}."
        )
    first._check_parameters()
    if first.warm_start and hasattr(first, "layers_"):
        checks.check_query(first, data.X)
        cells = first.encoder_.read(data.batch)
    else:
        checks.record_columns(first, data.X)
        objective = first._objective.fit(data)
        if hasattr(first, "encoder_") and not hasattr(first, "layers_"):
            encoder = first.encoder_  # That of the members whom these join.
            cells = encoder.read(data.batch)
        else:
            n_effects = condensed(objective.encode(data.y)).shape[1]
            encoder, cells = _fit_encoder(data.batch, n_effects, first._ramp_budget)
        for network in networks:
            network._start(data.X, encoder, objective)
    task = first._plan(first.encoder_.expand(cells, True, np.float32), data)
    runs = [n._run(task, data, bag) for n, bag in zip(networks, bags, strict=True)]
    runs = _with_effects(networks, runs, data, cells, task.inputs)
    trained = _train(networks, task, runs, workers, dropout)
    for network, result in zip(networks, trained, strict=True):
        network._adopt(result)


def _fit_encoder(
    batch: Batch, n_effects: int, ramp_budget: int
) -> tuple[TableEncoder, np.ndarray]:
    encoder = TableEncoder(schema := batch.schema, n_effects=n_effects)
    encoder.fit(cells := encoder.read(batch), ramp_budget, _FLAG_BUDGET)
    for name, meaning in zip(schema.names, schema.meanings, strict=True):
        if isinstance(meaning, Identifiers):
            warnings.warn(
                f"Column {name!r} has a different text in most rows, so it is ignored "
                "as an identifier. If it holds numbers or dates, convert it; if "
                "sentences, add a vectoriser.",
                stacklevel=2,
            )
    return encoder, cells


def _with_effects(
    networks: Sequence[BaseNetwork],
    runs: list[Run],
    data: TrainingSet,
    cells: np.ndarray,
    inputs: np.ndarray,
) -> list[Run]:
    encoder = networks[0].encoder_
    if not len(encoder.coded):
        return runs
    levels = LevelTask(
        columns_of(cells[:, encoder.coded]),
        encoder.coded_sizes,
        encoder.apart_from_coded(inputs),
        condensed(networks[0].objective_.encode(data.y)),
        np.arange(len(data)) if data.groups is None else data.groups,
    )
    filled = []
    with limit_threads(1):  # Rounding must not depend on the number of threads.
        for network, run in zip(networks, runs, strict=True):
            network.effects_, effects = levels.fit(run.bag.seen, run.seed)
            filled.append(run._replace(effects=effects))
    return filled


def _train(
    networks: Sequence[BaseNetwork],
    task: Task,
    runs: list[Run],
    workers: Workers,
    dropout: float,
) -> list[Trained]:
    first, resuming = networks[0], runs[0].layers is not None
    recipes = {
        recipe.name: recipe._replace(dropout=dropout or recipe.dropout)
        for recipe in first._recipes
    }
    if first.recipe == "auto" and first.early_stopping and not resuming:
        return train_with_best_recipe(task, list(recipes.values()), runs, workers)
    chosen = "smooth" if first.recipe == "auto" else first.recipe
    names = [network.recipe_ if resuming else chosen for network in networks]
    trained: dict[int, Trained] = {}
    for name, places in places_by(names).items():
        group, stops = [runs[place] for place in places], first.early_stopping
        results = train_with_recipe(task, recipes[name], group, workers, stops)
        trained.update(zip(places, results, strict=True))
    return [trained[place] for place in range(len(networks))]


def predict_networks(
    networks: Sequence[BaseNetwork], batch: Batch, masks: Layers | None = None
) -> Outputs:
    """Predict with networks that were fitted on one table, encoding it once.

    The work is in float64, where a row's rounding does not depend on its batch.
    """
    encoder = networks[0].encoder_
    cells = encoder.read(batch)
    ramps = any(n.layers_[0].shape[1] > encoder.n_plain + 1 for n in networks)
    inputs = encoder.expand(cells, ramps, np.float64)
    own_rows = np.flatnonzero(
        encoder.unforeseen(cells).any(axis=1) | bool(encoder.n_coded)
    )
    outputs: list[Any] = [None] * len(networks)
    shapes = [(n.activation, *(layer.shape for layer in n.layers_)) for n in networks]
    for (activation, (_, width), *_), places in places_by(shapes).items():
        stack = Stack([networks[p].layers_ for p in places], activation, np.float64)
        if encoder.n_coded:
            n_members = len(masks[0] if masks else places)
            results = np.empty(
                (n_members, networks[0].objective_.n_outputs, len(inputs))
            )
        else:
            results = stack.predict(inputs[:, -width:], masks)
        for start in range(0, len(own_rows), _OWN_ROWS_PER_BLOCK):
            rows = own_rows[start : start + _OWN_ROWS_PER_BLOCK]
            block = cells[rows], inputs[rows]
            own = np.stack([networks[p]._own_inputs(*block) for p in places])
            results[..., rows] = stack.predict(own[..., -width:], masks)
        for place, result in zip(places, np.split(results, len(places)), strict=True):
            outputs[place] = result
    return networks[0]._read_outputs(networks, np.concatenate(outputs), inputs)
