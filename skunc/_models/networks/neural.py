"""The built-in network, as a regressor and as a classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from skunc._maths.decomposition import Outputs
from skunc._maths.robust import SEVERAL
from skunc._models.engine.losses import MOST_LOG_VARIANCE, softmax
from skunc._models.table_model import TableClassifier, TableRegressor
from skunc._types import Table

from .base import BaseNetwork
from .selection import Trained
from .training import Recipe


@dataclass(eq=False, repr=False)
class NeuralRegressor(TableRegressor, BaseNetwork, saved_as="NeuralRegressor"):
    """A small network that predicts a mean and a noise variance from a raw table.

    It is the first default base of :class:`EnsembleRegressor`, and usable alone.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(48, 48)
        The number of units in each hidden layer.
    activation : str, default="squareswish"
        The hidden layers' activation: ``"silu"``, ``"relu"``, ``"tanh"``,
        ``"logistic"``, ``"identity"``, or ``"squareswish"``, which is shaped like SiLU
        but much faster.
    learning_rate : float, default=0.015
        The peak of a schedule with a short warm-up and cosine decay.
    max_iter : int or "auto", default="auto"
        The number of epochs. ``"auto"`` allows about 500 to 6,000 steps, by the
        table's size, and takes only as many as held-out rows gain from. A target
        with hardly any noise gets twice as many.
    batch_size : int or "auto", default="auto"
        Rows per step. ``"auto"`` is 32 to 512, by the table's size.
    recipe : {"auto", "smooth", "sharp"}, default="auto"
        ``"smooth"`` sees each number once. ``"sharp"`` also sees it as ramps
        between its quantiles, which suits thresholds and rough targets.
        ``"auto"`` tries both on held-out rows.
    early_stopping : bool, default=True
        Whether held-out rows choose the recipe and the checkpoint to keep. If
        False, the network trains on all rows to the end, and ``"auto"`` is smooth.
    validation_fraction : float, default=0.2
        The share of rows held out. In an ensemble, the out-of-bag rows serve.
    warm_start : bool, default=False
        Whether ``fit`` trains on from the current weights, with a new schedule.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the batches and the held-out rows.
    baseline : bool or "auto", default="auto"
        Whether to learn one non-negative target relative to a rough size for each row:
        see :ref:`baseline`. ``"auto"`` tries both on held-out rows, where those sizes
        span an order of magnitude.

    Attributes
    ----------
    loss_curve_ : list of float
        The mean training loss of each epoch, over all calls to ``fit``.
    n_iter_ : int
        The number of epochs in the last ``fit``.
    recipe_ : str
        The recipe in use.
    n_features_in_ : int
        The number of columns seen during ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skunc import NeuralRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> network = NeuralRegressor(random_state=0).fit(X, y)
    >>> mean, std = network.predict(X, return_std=True)
    >>> std.shape
    (442,)
    """

    baseline: bool | str = field(default="auto", kw_only=True)

    __metadata_request__predict: ClassVar = {"return_std": True}

    _recipes = (
        Recipe("smooth", ramps=False, sparsity=0.01, rotate=True),
        Recipe("sharp", ramps=True, sparsity=0.03, rotate=True),
    )
    _ramp_budget = 128
    _trial_parameters: ClassVar = {"recipe": "smooth"}

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the mean.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The rows to predict.
        return_std : bool, default=False
            Whether to also return the standard deviation of the noise.

        Returns
        -------
        ndarray of shape (n_rows[, n_targets]), or two of them
            The mean, and the standard deviation if asked for.
        """
        outputs = np.asarray(self._predict_alone(X))
        mean, variance = outputs.reshape(2, -1, *self.objective_.shape)
        return (mean, np.sqrt(variance)) if return_std else mean

    def _adopt(self, trained: Trained) -> None:
        super()._adopt(trained)
        # Away from the data the variance head runs wild, and that is not noise.
        logs = np.minimum(np.hsplit(trained.outputs, 2)[1], MOST_LOG_VARIANCE)
        # So it does for a held-out row of a lone kind, which is why the ends are cut.
        cut = min(SEVERAL // 2, len(logs) // 10)
        self.noise_range_ = np.sort(logs, axis=0)[[cut, -1 - cut]]
        self.offsets_: Callable | None = None  # Only format 1 has them.

    def _read_outputs(
        self, networks: Sequence[Any], outputs: np.ndarray, inputs: np.ndarray
    ) -> Outputs:
        means, logs = np.split(outputs.swapaxes(1, 2), 2, axis=2)
        target, per_network = self.objective_, np.split(means, len(networks))
        for network, own in zip(networks, per_network, strict=True):
            if network.offsets_ is not None:
                own += network.offsets_(network.encoder_, inputs, len(own))
        ranges = np.array([network.noise_range_ for network in networks])
        logs = np.clip(logs, ranges[:, :1], ranges[:, 1:])
        noise = np.exp(logs) + target.least_variance
        return Outputs(target.decode(means), noise * target.scale**2)


@dataclass(eq=False, repr=False)
class NeuralClassifier(TableClassifier, BaseNetwork, saved_as="NeuralClassifier"):
    """A small network that predicts class probabilities from a raw table.

    It is the first default base of :class:`EnsembleClassifier`, and usable alone. Its
    parameters and attributes are those of :class:`NeuralRegressor`, except that
    it has no ``baseline``, that it defaults to 64 units and ``"relu"``, and that there
    is a third ``recipe``: ``"sparse"`` prunes ramps harder, for labels that follow a
    few thresholds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skunc import NeuralClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> NeuralClassifier(random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """

    hidden_layer_sizes: Sequence[int] | int = (64, 64)
    activation: str = field(default="relu", kw_only=True)

    _recipes = (
        Recipe("smooth", ramps=False, sparsity=0.02, dropout=0.1, patience=4),
        Recipe("sharp", ramps=True, sparsity=0.1, patience=4),
        Recipe("sparse", ramps=True, sparsity=0.15, pace=2.5, patience=4),
    )
    _ramp_budget = 800

    def _read_outputs(
        self, networks: Sequence[Any], outputs: np.ndarray, inputs: np.ndarray
    ) -> Outputs:
        return Outputs(softmax(outputs).swapaxes(1, 2))
