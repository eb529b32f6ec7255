"""The built-in trees, as a regressor and as a classifier."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from skunc._data import checks
from skunc._data.bags import Bag
from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._maths.decomposition import Outputs
from skunc._models.encoder import NO_RAMPS
from skunc._models.engine.losses import class_probabilities
from skunc._models.networks.objectives import Classes, MeanAndVariance
from skunc._models.table_model import (
    TableClassifier,
    TableModel,
    fit_effects,
    start_group,
)
from skunc._parallel.workers import Workers
from skunc._types import Seed, Table

from . import growing

_HELD_OUT_SHARE = 0.2
_N_TRIALS = 2


class BaseTrees(TableModel):
    """``starts_`` says where each tree's nodes start in ``values_``."""

    def __init__(self, recipe: str = "boosted", *, random_state: Seed = None) -> None:
        checks.store_parameters(locals())

    @staticmethod
    def _fit_group(
        models: Sequence[Any], data: TrainingSet, bags: Sequence[Bag], workers: Workers
    ) -> None:
        first, joined = models[0], getattr(models[0], "_joined", None)
        cells = start_group(models, data)
        inputs = first.encoder_.expand(cells, NO_RAMPS, np.float32)
        task = growing.Task(
            inputs, first.objective_.encode(data.y), data.weights_or_ones
        )
        if first.recipe == "boosted":
            pairs = zip(models, bags, strict=True)
            bags = [m._with_held_out(bag, data, _HELD_OUT_SHARE) for m, bag in pairs]
        effects = fit_effects(models, bags, data, cells, inputs)
        plots = [*map(growing.Plot, (model.seed_ for model in models), bags, effects)]
        plots = [*map(task.narrowed, plots)]
        forests, grow = [], partial(growing.random_trees, task)
        if first.recipe == "boosted":
            if joined is None:
                forests = growing.boost_while_it_helps(task, plots[:_N_TRIALS])
            n_rounds = len(joined.trees_ if joined else forests[0])
            grow = partial(growing.boosted_trees, task, n_rounds)
        # scikit-learn grows a tree without the GIL, so threads need no copy of the
        # rows.
        forests += workers.fit(grow, plots[len(forests) :], threads=1, prefer="threads")
        for model, plot, trees in zip(models, plots, forests, strict=True):
            model.columns_ = plot.columns
            model.trees_ = [tree.nodes for tree in trees]
            model.values_ = np.concatenate([tree.values for tree in trees])
            model.starts_ = np.cumsum([0] + [len(tree.values) for tree in trees[:-1]])

    @staticmethod
    def _predict_group(models: Sequence[Any], batch: Batch) -> Outputs:
        encoder = models[0].encoder_
        cells = encoder.read(batch)
        shared, sums = encoder.expand(cells, NO_RAMPS, np.float32), []
        is_shared = not (encoder.n_coded or encoder.unforeseen(cells).any())
        for model in models:
            inputs = shared if is_shared else model._own_inputs(cells, shared, NO_RAMPS)
            if model.columns_ is not None:
                inputs = inputs.take(model.columns_, axis=1)
            leaves = np.array([tree.apply(inputs) for tree in model.trees_])
            leaves += model.starts_[:, None]
            sums.append(model.values_.take(leaves, axis=0).sum(axis=0, dtype=float))
        return Outputs(models[0]._read_sums(np.array(sums)))

    def _check_parameters(self) -> None:
        checks.require(self, recipe=checks.one_of("boosted", "random"))


class TreesRegressor(RegressorMixin, BaseTrees, saved_as="TreesRegressor"):
    """A few of scikit-learn's trees, which read a raw table as the network does.

    They are part of the default base of :class:`EnsembleRegressor`, and are made to be
    averaged: alone, they are weaker than a full booster or forest.

    Parameters
    ----------
    recipe : {"boosted", "random"}, default="boosted"
        ``"boosted"`` adds small trees for as long as held-out rows gain, which in an
        ensemble are out of bag. ``"random"`` averages five deep extra trees.
    random_state : int, RandomState instance or None, default=None
        Seeds the rows and columns that each tree sees.

    Attributes
    ----------
    trees_ : list
        The ``tree_`` of each tree.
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

    _objective = MeanAndVariance

    def predict(self, X: Table) -> np.ndarray:
        """Predict the mean."""
        return self._predict_alone(X)[0].reshape(-1, *self.objective_.shape)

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

    _objective = Classes

    def _read_sums(self, sums: np.ndarray) -> np.ndarray:
        if self.recipe == "boosted":
            return class_probabilities(sums.swapaxes(1, 2)).swapaxes(1, 2)
        return sums / sums.sum(axis=2, keepdims=True)
