"""MC dropout: uncertainty from one network and a fixed set of masks."""

from dataclasses import dataclass
from functools import partial

from skunc._data import checks
from skunc._data.bags import HELD_OUT_SHARE, BagPlan
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.cloning import new_members
from skunc._ensemble.committees.clones import Growth, refit_early
from skunc._ensemble.committees.dropout import DropoutCommittee
from skunc._ensemble.committees.learning import Shrinking
from skunc._ensemble.routing import Kind, prepare
from skunc._models.engine.dropout import Dropout
from skunc._models.engine.stack import Layers
from skunc._parallel.workers import Workers
from skunc._types import Estimator

from .base import BaseUncertainty, Fitted
from .classification import UncertainClassifier
from .refusals import INSTANCE, check_base
from .regression import UncertainRegressor


@dataclass(eq=False, repr=False, kw_only=True)
class BaseMCDropout(BaseUncertainty):
    """Fits and shows a dropout committee."""

    n_estimators: int = 50
    dropout: float = 0.1

    @property
    def estimator_(self) -> Estimator:
        return self.committee_.first_estimator

    @property
    def masks_(self) -> Layers:
        assert isinstance(self.committee_, DropoutCommittee)
        return self.committee_.masks

    def _check_parameters(self) -> None:
        super()._check_parameters()
        estimator = INSTANCE | checks.one_of(None)
        checks.require(self, estimator=estimator, dropout=checks.SHARE)
        check_base(self, *self._bases())

    def _fit_committee(self, data: TrainingSet, workers: Workers) -> Fitted:
        (kind,) = prepare(self, self._bases(), data)
        seed = checks.draw_seed(self.random_state)
        share = 1 - HELD_OUT_SHARE if self.calibration else 1.0
        plan = self._plan_bags(data, share, False, seed)
        growth = Growth(seed, self.reset_params, workers)
        committee = self._fit_network(kind, growth, plan)
        evidence = committee.evidence_of_one_bag(kind.data)
        refit = partial(refit_early, [kind], committee.weights, growth)
        abridged = adapter_of(kind.base).abridged(kind.base, committee.network)
        like_it = partial(self._fit_network, Kind(abridged, kind.data), growth)
        return Fitted(committee, evidence, refit, Shrinking(plan, like_it))

    def _fit_network(
        self, kind: Kind, growth: Growth, plan: BagPlan
    ) -> DropoutCommittee:
        bag = plan.draw(0, kind.data.groups, kind.data.strata)
        (member,) = new_members(kind.base, {0: bag}, growth.seed, growth.reset)
        member = member._replace(dropout=Dropout(self.dropout, self.n_estimators))
        return DropoutCommittee.fit(member, kind.data, growth.seed, growth.workers)


@dataclass(eq=False, repr=False)
class MCDropoutRegressor(
    BaseMCDropout, UncertainRegressor, saved_as="MCDropoutRegressor"
):
    """Calibrated, decomposed uncertainty from one network trained with dropout.

    Its members are fixed dropout masks, so predictions repeat. It has the
    prediction methods of :class:`EnsembleRegressor`.

    Parameters
    ----------
    estimator : regressor, default=None
        :class:`NeuralRegressor` (the default), or an ``MLPRegressor`` or a skorch
        net, bare or ending a Pipeline. It needs no dropout layer: dropout is put
        on every hidden layer, or before every ``nn.Linear`` but the first.
    n_estimators : int, default=50
        The number of masks, at least 2.
    dropout : float, default=0.1
        The share of hidden units dropped, in training and in each mask.
    max_samples : int, float or "auto", default="auto"
        Rows that the network trains on, as a count or a fraction. The others
        calibrate it. ``"auto"`` is four fifths, or all with ``calibration=None``.
    reset_params : bool, default=True
        Whether to replace the base's seeds and a torch module's weights.
    calibration : "oob" or None, default="oob"
        ``"oob"`` learns the noise and calibrates on the rows left out. None gives
        the textbook decomposition of the masked network's own outputs.
    n_jobs : int, default=None
        The number of threads for predicting many rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the network, the masks and the rows left out.
    verbose : int, default=0
        Whether to show a progress bar.
    support : "auto" or (low, high), default="auto"
        The values that y can take, as for :class:`EnsembleRegressor`.
    time_column : str, int, "auto" or None, default="auto"
        The column that orders the rows in time, as for :class:`EnsembleRegressor`.

    Attributes
    ----------
    estimator_ : estimator
        The trained network, which predicts without dropout.
    masks_ : list of ndarray of shape (n_estimators, n_units)
        Each member's multipliers, for each layer that has dropout.
    oob_prediction_ : ndarray of shape (n_rows[, n_targets])
        The prediction for each row left out, and NaN for the others.
    n_features_in_ : int
        The number of columns seen during ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skunc import MCDropoutRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> MCDropoutRegressor(random_state=0).fit(X, y).predict_members(X).shape
    (50, 442)
    """


@dataclass(eq=False, repr=False)
class MCDropoutClassifier(
    BaseMCDropout, UncertainClassifier, saved_as="MCDropoutClassifier"
):
    """Calibrated class probabilities and their uncertainty from one network.

    It has the parameters and attributes of :class:`MCDropoutRegressor`, but for
    ``support``. Its methods, ``class_order``, ``classes_``, ``class_order_``
    and ``oob_decision_function_`` are those of :class:`EnsembleClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skunc import MCDropoutClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> MCDropoutClassifier(random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """
