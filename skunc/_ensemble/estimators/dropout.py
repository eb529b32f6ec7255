"""MC dropout: uncertainty from one network and a fixed set of masks."""

from numpy.typing import ArrayLike

from skunc._calibration.evidence import Evidence
from skunc._data import checks
from skunc._ensemble.committees.cloning import new_members
from skunc._ensemble.committees.dropout import DropoutCommittee
from skunc._ensemble.committees.responses import Response
from skunc._ensemble.committees.routing import Kind
from skunc._models.engine.dropout import Dropout
from skunc._models.engine.stack import Layers
from skunc._parallel.threads import limit_threads
from skunc._parallel.workers import Workers
from skunc._types import Bounds, Estimator, Seed

from .base import plan_bags
from .classification import UncertainClassifier
from .regression import UncertainRegressor


class MCDropoutMixin:
    """Fits and shows a dropout committee."""

    committee_: DropoutCommittee

    @property
    def estimator_(self) -> Estimator:
        return self.committee_.estimators[0]

    @property
    def masks_(self) -> Layers:
        return self.committee_.masks

    def _fit_committee(
        self: Estimator, kinds: list[Kind], _: Response, workers: Workers
    ) -> tuple[DropoutCommittee, Evidence]:
        ((base, data, response),) = kinds
        checks.require(self, dropout=checks.SHARE)
        seed = checks.draw_seed(self.random_state)
        plan = plan_bags(self, data, 4 / 5 if self.calibration else 1.0, False, seed)
        bag = plan.draw(0, data.groups, data.labels)
        (member,) = new_members(base, {0: bag}, seed, self.reset_params)
        member = member._replace(dropout=Dropout(self.dropout, self.n_estimators))
        committee = DropoutCommittee.fit(member, data, response, seed, workers)
        with limit_threads(1):
            return committee, committee.evidence(data, self.n_jobs)


class MCDropoutRegressor(
    MCDropoutMixin, UncertainRegressor, saved_as="MCDropoutRegressor"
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

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_estimators: int = 50,
        dropout: float = 0.1,
        max_samples: float | str = "auto",
        reset_params: bool = True,
        calibration: str | None = "oob",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        support: Bounds = "auto",
        time_column: str | int | None = "auto",
    ) -> None:
        checks.store_parameters(locals())


class MCDropoutClassifier(
    MCDropoutMixin, UncertainClassifier, saved_as="MCDropoutClassifier"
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

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_estimators: int = 50,
        dropout: float = 0.1,
        max_samples: float | str = "auto",
        reset_params: bool = True,
        calibration: str | None = "oob",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        class_order: ArrayLike | None = None,
        time_column: str | int | None = "auto",
    ) -> None:
        checks.store_parameters(locals())
