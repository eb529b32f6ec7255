"""The built-in trees, as a regressor and as a classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from skunc._data import checks
from skunc._data.bags import HELD_OUT_SHARE, TRIAL_BAGS, Bag
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._maths.decomposition import Outputs
from skunc._models.encoder import NO_RAMPS
from skunc._models.engine.losses import class_probabilities
from skunc._models.table_model import (
    TableClassifier,
    TableModel,
    TableRegressor,
    fit_effects,
    start_group,
)
from skunc._parallel.workers import Workers
from skunc._types import Seed, Table

from .forest import Forest
from .growing import (
    MemberRows,
    TreeTask,
    boost_while_it_helps,
    boosted_trees,
    grow_forests,
    random_trees,
)


@dataclass(eq=False, repr=False)
class BaseTrees(TableModel):
    recipe: str = "boosted"
    random_state: Seed = field(default=None, kw_only=True)

    @staticmethod
    def _fit_group(
        models: Sequence[Any], data: TrainingSet, bags: Sequence[Bag], workers: Workers
    ) -> None:
        first, joined = models[0], getattr(models[0], "_joined", None)
        cells, data = start_group(models, data)
        inputs = first.encoder_.expand(cells, NO_RAMPS, np.float32)
        task = TreeTask(inputs, first.objective_.encode(data.y), data.weights_or_ones)
        if first.recipe == "boosted":
            pairs = zip(models, bags, strict=True)
            bags = [m._with_held_out(bag, data, HELD_OUT_SHARE) for m, bag in pairs]
        effects = fit_effects(models, bags, data, cells, inputs)
        members = [
            task.narrowed(MemberRows(model.seed_, bag, own_effects))
            for model, bag, own_effects in zip(models, bags, effects, strict=True)
        ]
        forests: list[Forest] = []
        grow: Callable = partial(random_trees, task)
        if first.recipe == "boosted":
            if joined is None:
                forests = boost_while_it_helps(task, members[:TRIAL_BAGS])
            n_rounds = len(joined.trees_ if joined else forests[0])
            grow = partial(boosted_trees, task, n_rounds)
        # scikit-learn grows trees without the GIL, so threads need no copy of the rows.
        rest, job = members[len(forests) :], partial(grow_forests, grow)
        forests += workers.fit(job, rest, threads=1, prefer="threads")
        for model, forest in zip(models, forests, strict=True):
            model.trees_ = forest

    @staticmethod
    def _predict_group(models: Sequence[Any], batch: Batch) -> Outputs:
        encoder = models[0].encoder_
        cells, sizes = models[0]._read(batch)
        shared, sums = encoder.expand(cells, NO_RAMPS, np.float32), []
        is_shared = not (encoder.n_coded or encoder.unforeseen(cells).any())
        for model in models:
            inputs = shared if is_shared else model._own_inputs(cells, shared, NO_RAMPS)
            sums.append(model.trees_.predict(inputs))
        return models[0]._scaled(Outputs(models[0]._read_sums(np.array(sums))), sizes)

    def _check_parameters(self) -> None:
        checks.require(self, recipe=checks.one_of("boosted", "random"))


@dataclass(eq=False, repr=False)
class TreesRegressor(TableRegressor, BaseTrees, saved_as="TreesRegressor"):
    """A few of scikit-learn's trees, which read a raw table as the network does.

    The boosted ones are part of the default base of :class:`EnsembleRegressor`. They
    are made to be averaged: alone, they are weaker than a full booster or forest.

    Parameters
    ----------
    recipe : {"boosted", "random"}, default="boosted"
        ``"boosted"`` adds small trees for as long as held-out rows gain, which in an
        ensemble are out of bag. ``"random"`` averages five deep extra trees.
    random_state : int, RandomState instance or None, default=None
        Seeds the rows and columns that each tree sees.
    baseline : bool or "auto", default="auto"
        As for :class:`NeuralRegressor`.

    Attributes
    ----------
    trees_ : Forest
        The trees as plain arrays. ``len`` counts them. Each leaf holds several rows.
    n_features_in_ : int
        The number of columns seen during ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skunc import TreesRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> TreesRegressor(random_state=0).fit(X, y).predict(X).shape
    (442,)
    """

    baseline: bool | str = field(default="auto", kw_only=True)

    def predict(self, X: Table) -> np.ndarray:
        """Predict the mean."""
        return self._predict_alone(X).values.reshape(-1, *self.objective_.shape)

    def _read_sums(self, sums: np.ndarray) -> np.ndarray:
        return self.objective_.decode(sums)


class TreesClassifier(TableClassifier, BaseTrees, saved_as="TreesClassifier"):
    """The trees of :class:`TreesRegressor`, for class probabilities.

    Each tree serves all classes, so many classes cost little more than two.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    def _read_sums(self, sums: np.ndarray) -> np.ndarray:
        if self.recipe == "boosted":
            return class_probabilities(sums.swapaxes(1, 2)).swapaxes(1, 2)
        return sums / sums.sum(axis=2, keepdims=True)
