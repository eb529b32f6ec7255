"""Ensembles: clones of a base, each fitted on its own bag."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skunc._data import checks
from skunc._data.training_set import TrainingSet
from skunc._ensemble.committees.bagged import BaggedCommittee
from skunc._ensemble.committees.base import Committee
from skunc._ensemble.committees.clones import Growth, refit_early
from skunc._ensemble.committees.frozen import FrozenCommittee
from skunc._ensemble.committees.learning import Shrinking
from skunc._ensemble.routing import bag_share, prepare
from skunc._maths.sampling import ROWS_FOR_A_MEAN, thin
from skunc._parallel.workers import Workers
from skunc._types import Estimator

from .base import BaseUncertainty, Fitted
from .classification import UncertainClassifier
from .refusals import INSTANCE, INSTANCES, check_base, check_task
from .regression import UncertainRegressor


@dataclass(eq=False, repr=False, kw_only=True)
class BaseEnsemble(BaseUncertainty):
    """Fits and shows a bagged or a frozen committee."""

    bootstrap: bool = False
    warm_start: bool = False

    @property
    def estimators_(self) -> list[Estimator]:
        checks.require_fitted(self)
        return self.committee_.estimators

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The positions of each member's training rows."""
        checks.require_fitted(self)
        bags, kept = [bag.seen for bag in self.committee_.bags], self.committee_.kept
        return bags if kept is None else [np.flatnonzero(kept)[bag] for bag in bags]

    @property
    def weights_(self) -> np.ndarray:
        """Each base's share in the blend, or zero if it was dropped."""
        checks.require_fitted(self)
        return self.committee_.weights

    @property
    def _resumed(self) -> BaggedCommittee | None:
        committee = getattr(self, "committee_", None)
        is_resumed = self.warm_start and isinstance(committee, BaggedCommittee)
        return committee if is_resumed else None

    def _bases(self) -> list[Estimator]:
        if self.estimator is None:
            # A warm start goes on with the default of the release that began it.
            n_kinds = len(self._resumed.weights) if self._resumed else 2
            return [self._network(), self._trees(), self._trees("random")][:n_kinds]
        is_list = isinstance(self.estimator, list | tuple)
        return list(self.estimator) if is_list else [self.estimator]

    def _groups_copies(self, data: TrainingSet) -> bool:
        if self._resumed:  # Bags stay as they are.
            return self._resumed.plan.n_units < len(data)
        return super()._groups_copies(data)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.require(self, estimator=INSTANCE | INSTANCES | checks.one_of(None))
        checks.require(self, bootstrap=checks.FLAG, warm_start=checks.FLAG)
        if self._frozen_model is None:
            for base in self._bases():
                check_base(self, base)
        else:
            check_is_fitted(self._frozen_model)
            check_task(self, self._frozen_model)

    def _fit_committee(self, data: TrainingSet, workers: Workers) -> Fitted:
        resumed, size = self._resumed, self.n_estimators
        seed = resumed.seed if resumed else checks.draw_seed(self.random_state)
        if self._frozen_model is not None:
            frozen, evidence = FrozenCommittee.fit(self._frozen_model, data, seed, size)
            return Fitted(frozen, evidence)
        kinds = prepare(self, self._bases(), data)
        share = 1.0 if self.bootstrap else bag_share(kinds)
        plan = self._plan_bags(data, share, self.bootstrap, seed)
        if resumed:
            resumed.check_resumable(kinds, plan, size)
        start = resumed or BaggedCommittee.empty(data.target, kinds, plan)
        growth = Growth(seed, self.reset_params, workers)
        grown, evidence = start.grown(kinds, size, growth)
        if plan.all_equal and _are_identical(grown, data):
            raise ValueError(
                f"With max_samples={self.max_samples}, the members saw the same rows "
                "and came out identical, so they cannot show epistemic uncertainty. "
                "Lower max_samples, set bootstrap=True, or use a base with randomness "
                "of its own and reset_params=True."
            )
        kinds = grown.abridged(kinds)
        refit = partial(refit_early, kinds, grown.weights, growth)
        shrinking = Shrinking(plan, partial(grown.like_it, kinds, growth))
        return Fitted(grown, evidence, refit, shrinking)


def _are_identical(committee: Committee, data: TrainingSet) -> bool:
    some = data.batch[thin(len(data), ROWS_FOR_A_MEAN)]
    values = committee.outputs(some, variances=False).values
    return np.ptp(values, axis=0).max() < 1e-9 * np.ptp(values)


@dataclass(eq=False, repr=False)
class EnsembleRegressor(BaseEnsemble, UncertainRegressor, saved_as="EnsembleRegressor"):
    """An ensemble of any regressor, with calibrated, decomposed uncertainty.

    Parameters
    ----------
    estimator : regressor, Pipeline or list of them, default=None
        The base to clone, which is never modified. A list is :ref:`blended <blend>`.
        None is a list of :class:`NeuralRegressor` and :class:`TreesRegressor`. A
        ``FrozenEstimator`` is not refitted, but only calibrated: see :ref:`frozen`.
    n_estimators : int, default=10
        The number of members, at least 2.
    max_samples : int, float or "auto", default="auto"
        Rows in each member's bag, as a count or a fraction. ``"auto"`` is two
        thirds, four fifths for a built-in base, or n draws with ``bootstrap``.
    bootstrap : bool, default=False
        Whether to draw bags with replacement. Repeated rows leak into a member's
        own validation, such as early stopping, so by default rows are distinct.
    reset_params : bool, default=True
        Whether every member gets its own seeds, nested ones too, and a torch
        module gets fresh weights. If False, members differ by their bags alone.
    calibration : "oob" or None, default="oob"
        ``"oob"`` learns the noise and calibrates on out-of-bag rows. None gives
        the textbook decomposition of the members' own outputs.
    warm_start : bool, default=False
        Whether ``fit``, on the same data, keeps the members and adds any missing
        ones. If the base has ``warm_start=True`` too, the kept members take its
        changed parameters and train on, each on its own bag.
    n_jobs : int, default=None
        The number of joblib workers for ``fit``, and of threads for predicting
        many rows. Results do not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the bags, the members and the calibration.
    verbose : int, default=0
        Whether to show a progress bar.
    support : "auto" or (low, high), default="auto"
        The values that y can take. ``"auto"`` reads them from y: see :ref:`support`.
        A pair states the bounds, with None for an open end. ``(None, None)`` is any
        real number, even if y holds only whole ones.
    time_column : str, int, "auto" or None, default="auto"
        The name or position of the column that orders the rows in time. ``"auto"`` is
        the latest date column, if any. Rows later than the training rows get, as
        epistemic, what the base loses on a period that it has not seen: :ref:`time`.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members. In a blend, each has ``estimators_`` of its own, one for
        each kind that was kept.
    oob_prediction_ : ndarray of shape (n_rows[, n_targets])
        Each training row's mean over the members that left it out, or NaN.
    n_features_in_ : int
        The number of columns seen during ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.linear_model import Ridge
    >>> from skunc import EnsembleRegressor
    >>> X, y = make_regression(2000, n_features=5, noise=3, random_state=0)
    >>> model = EnsembleRegressor(Ridge(), random_state=0).fit(X, y)
    >>> total, aleatoric, epistemic = model.predict_uncertainty(X)
    >>> round(aleatoric.mean() ** 0.5), round(epistemic.mean() ** 0.5)
    (3, 0)
    """


@dataclass(eq=False, repr=False)
class EnsembleClassifier(
    BaseEnsemble, UncertainClassifier, saved_as="EnsembleClassifier"
):
    """An ensemble of any classifier, with calibrated, decomposed uncertainty.

    It takes the parameters of :class:`EnsembleRegressor`, with
    the built-in classifiers as the default, and ``class_order`` for ``support``.

    Parameters
    ----------
    class_order : sequence, default=None
        The labels from lowest to highest, for ordinal measures and contiguous
        sets. It is also taken from an ordered pandas Categorical ``y``.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members. XGBoost, NGBoost and skorch members predict positions
        in ``classes_``, as they accept no other labels.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_order_ : ndarray of shape (n_classes,) or None
        The labels from lowest to highest, if an order was stated.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Each training row's probabilities from the members that left it out, or NaN.
    n_features_in_ : int
        The number of columns seen during ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skunc import EnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = EnsembleClassifier(random_state=0).fit(X, y)
    >>> model.predict_set(X[:1])
    array([[ True, False, False]])
    """
