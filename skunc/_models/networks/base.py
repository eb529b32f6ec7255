"""What the two built-in networks share, and how several are fitted at once."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from skunc._data import checks
from skunc._data.bags import Bag
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._maths.decomposition import Outputs
from skunc._maths.pooling import places_by
from skunc._maths.sampling import blocks
from skunc._models.encoder import ALL_RAMPS, TableEncoder
from skunc._models.engine.activations import ACTIVATIONS
from skunc._models.engine.stack import Layers, Stack
from skunc._models.table_model import TableModel, fit_effects, start_group
from skunc._parallel.workers import Workers
from skunc._types import Seed, Table

from .selection import Trained, train_with_best_recipe, train_with_recipe
from .training import NetworkTask, Recipe, Run

_MOST_EPOCHS = 1_000_000
_PRUNED = 0.002  # The lasso leaves weights this small, since the last steps move them.
# By the least number of rows. Large batches cost less a row, but have less noise.
_BATCH_SIZES = {0: 32, 300: 64, 600: 96, 900: 128, 5001: 256, 100_001: 512}
# Steps grow fast until a small table is fitted, and then with the root of the rows.
_STEPS = {0: 400, 100: 900, 5000: 900, 5001: 1400, 20_000: 2850, 90_000: 6000}


@dataclass(eq=False, repr=False)
class BaseNetwork(TableModel):
    """Subclasses say what the targets are."""

    hidden_layer_sizes: Sequence[int] | int = (48, 48)
    _: KW_ONLY
    activation: str = "squareswish"
    learning_rate: float = 0.015
    max_iter: int | str = "auto"
    batch_size: int | str = "auto"
    recipe: str = "auto"
    early_stopping: bool = True
    validation_fraction: float = 0.2
    warm_start: bool = False
    random_state: Seed = None

    _recipes: ClassVar[tuple[Recipe, ...]]

    @staticmethod
    def _fit_group(
        models: Sequence[Any],
        data: TrainingSet,
        bags: Sequence[Bag],
        workers: Workers,
        dropout: float = 0.0,
    ) -> None:
        first = models[0]
        resuming = first.warm_start and hasattr(first, "layers_")
        cells, data = start_group(models, data, resuming)
        task = first._plan(first.encoder_.expand(cells, ALL_RAMPS, np.float32), data)
        runs = [n._run(task, data, bag) for n, bag in zip(models, bags, strict=True)]
        effects = fit_effects(models, [r.bag for r in runs], data, cells, task.inputs)
        runs = [
            run._replace(effects=own) for run, own in zip(runs, effects, strict=True)
        ]
        trained = _train(models, task, runs, workers, dropout)
        for network, result in zip(models, trained, strict=True):
            network._adopt(result)

    @staticmethod
    def _predict_group(models: Sequence[Any], batch: Batch) -> Outputs:
        return predict_networks(models, batch)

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

    def _plan(self, inputs: np.ndarray, data: TrainingSet) -> NetworkTask:
        n_rows, batch_size, n_epochs = len(data), self.batch_size, self.max_iter
        if isinstance(batch_size, str):
            batch_size = max(b for n, b in _BATCH_SIZES.items() if n_rows >= n)
        steps_per_epoch = -(-n_rows // batch_size)
        if isinstance(n_epochs, str):
            steps = np.interp(n_rows, list(_STEPS), list(_STEPS.values()))
            n_epochs = -(-round(steps) // steps_per_epoch)
        return NetworkTask(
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
            may_stop=self.max_iter == "auto",
        )

    def _start(self, X: Table, encoder: TableEncoder, objective: object) -> None:
        super()._start(X, encoder, objective)
        self.loss_curve_: list[float] = []

    def _run(self, task: NetworkTask, data: TrainingSet, bag: Bag) -> Run:
        """Hold rows out if the bag leaves none, and go on from any earlier training."""
        if self.early_stopping:
            bag = self._with_held_out(bag, data, self.validation_fraction)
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
        self.layers_: Layers = trained.layers
        ramps = self.layers_[0][:, : -1 - self.encoder_.n_plain]
        sizes = np.sqrt(np.mean(ramps**2, axis=0))
        ramps[:, sizes < _PRUNED] = 0
        self.live_ramps_ = np.flatnonzero(sizes >= _PRUNED)
        self.loss_curve_ = [*self.loss_curve_, *trained.history.loss_curve]
        self.n_iter_ = len(trained.history.loss_curve)

    def _layers_for(self, ramps: np.ndarray) -> Layers:
        """Leave out the weights of all other ramps, which are zero."""
        (first, *rest), n_plain = self.layers_, self.encoder_.n_plain
        if first.shape[1] - n_plain - 1 in (0, len(ramps)):
            return self.layers_
        return [np.hstack([first[:, ramps], first[:, -1 - n_plain :]]), *rest]


def _train(
    networks: Sequence[BaseNetwork],
    task: NetworkTask,
    runs: list[Run],
    workers: Workers,
    dropout: float,
) -> list[Trained]:
    first, resuming = networks[0], runs[0].layers is not None
    recipes = {
        recipe.name: recipe._replace(dropout=dropout or recipe.dropout)
        for recipe in first._recipes
    }
    if first.early_stopping and not resuming:
        allowed = [r for name, r in recipes.items() if first.recipe in ("auto", name)]
        return train_with_best_recipe(task, allowed, runs, workers)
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
    cells, sizes = networks[0]._read(batch)
    ramps = np.unique(np.concatenate([network.live_ramps_ for network in networks]))
    inputs = encoder.expand(cells, ramps, np.float64)
    has_gaps = encoder.unforeseen(cells).any(axis=1)
    own_rows = np.flatnonzero(has_gaps | bool(encoder.n_coded))
    outputs: list[Any] = [None] * len(networks)
    shapes = [(n.activation, *(layer.shape for layer in n.layers_)) for n in networks]
    for (activation, *_), places in places_by(shapes).items():
        layers = [networks[place]._layers_for(ramps) for place in places]
        stack = Stack(layers, activation, np.float64)
        width = stack.weights[0].shape[2]
        if encoder.n_coded:
            n_members = len(masks[0] if masks else places)
            n_outputs = networks[0].objective_.n_outputs
            results = np.empty((n_members, n_outputs, len(inputs)))
        else:
            results = stack.predict(inputs[:, -width:], masks)
        for part in blocks(len(own_rows), len(places) * inputs.shape[1]):
            rows = own_rows[part]
            block = cells[rows], inputs[rows], ramps
            own = np.stack([networks[p]._own_inputs(*block) for p in places])
            results[..., rows] = stack.predict(own[..., -width:], masks)
        for place, result in zip(places, np.split(results, len(places)), strict=True):
            outputs[place] = result
    read = networks[0]._read_outputs(networks, np.concatenate(outputs), inputs)
    return networks[0]._scaled(read, sizes)
