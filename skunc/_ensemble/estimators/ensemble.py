"""Ensembles: clones of a base, each fitted on its own bag."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skunc._calibration.evidence import Evidence
from skunc._data import checks
from skunc._data.bags import BagPlan
from skunc._data.tables.rows import thin
from skunc._data.training_set import Fingerprint, TrainingSet
from skunc._ensemble.committees.bagged import BaggedCommittee
from skunc._ensemble.committees.blended import BlendedCommittee
from skunc._ensemble.committees.frozen import FrozenCommittee
from skunc._ensemble.committees.responses import Response
from skunc._ensemble.committees.routing import Kind
from skunc._parallel.workers import Workers
from skunc._types import Bounds, Estimator, Seed

from .base import BaseUncertainty, bag_share, plan_bags
from .classification import UncertainClassifier
from .regression import UncertainRegressor

_PROBE_ROWS = 200


class EnsembleMixin:
    """Fits and shows a bagged, a blended or a frozen committee."""

    committee_: BaggedCommittee | BlendedCommittee | FrozenCommittee
    _is_ensemble: ClassVar[bool] = True

    @property
    def estimators_(self) -> list[Estimator]:
        check_is_fitted(self)
        return self.committee_.estimators

    @property
    def estimators_samples_(self: Estimator) -> list[np.ndarray]:
        """The positions of each member's training rows."""
        check_is_fitted(self)
        bags, kept = [bag.seen for bag in self._first_kind.bags], self._first_kind.kept
        return bags if kept is None else [np.flatnonzero(kept)[bag] for bag in bags]

    @property
    def weights_(self: Estimator) -> np.ndarray:
        """Each base's share in the blend, or zero if it was dropped."""
        check_is_fitted(self)
        return self._weights

    @property
    def _resumes(self: Estimator) -> bool:
        committee = getattr(self, "committee_", None)
        return self.warm_start and isinstance(
            committee, BaggedCommittee | BlendedCommittee
        )

    def _bases(self: Estimator) -> list[Estimator]:
        # Members that are plain networks get more of their own kind.
        is_plain = self._resumes and isinstance(self.committee_, BaggedCommittee)
        if self.estimator is None and not is_plain:
            return [self._network(), self._trees("boosted"), self._trees("random")]
        return BaseUncertainty._bases(self)

    def _groups_copies(self: Estimator, data: TrainingSet) -> bool:
        if self._resumes:  # Bags stay as they are.
            return data.groups is None and self._first_kind.plan.n_units < len(data)
        return data.groups is None and self.calibration is not None

    def _fit_committee(
        self: Estimator, kinds: list[Kind], response: Response, workers: Workers
    ) -> tuple[BaggedCommittee | BlendedCommittee | FrozenCommittee, Evidence]:
        checks.require(self, bootstrap=checks.FLAG, warm_start=checks.FLAG)
        (base, data, _), size = kinds[0], self.n_estimators
        seed = (
            self._first_kind.seed
            if self._resumes
            else checks.draw_seed(self.random_state)
        )
        if isinstance(base, FrozenEstimator):
            frozen = FrozenCommittee.of(base.estimator, len(data), response, seed, size)
            return frozen, frozen.evidence(data, self.n_jobs)
        share = 1.0 if self.bootstrap else bag_share(kinds)
        plan = plan_bags(self, data, share, self.bootstrap, seed)
        parts = self._parts_to_grow(kinds, plan)
        grown: BaggedCommittee | BlendedCommittee
        if len(kinds) == 1:
            grown = first = parts[0].grown(base, data, size, self.reset_params, workers)
            evidence = first.evidence(data, self.n_jobs)
        else:
            shape = getattr(self, "target_shape_", ())
            start = BlendedCommittee(parts, np.empty(0), response, shape)
            grown, evidence = start.grown(kinds, size, self.reset_params, workers)
        if plan.all_equal and _are_identical(grown, data):
            raise ValueError(
                f"With max_samples={self.max_samples}, the members saw the same rows "
                "and came out identical, so they cannot show epistemic uncertainty. "
                "Lower max_samples, set bootstrap=True, or use a base with randomness "
                "of its own and reset_params=True."
            )
        return grown, evidence

    def _parts_to_grow(
        self: Estimator, kinds: list[Kind], plan: BagPlan
    ) -> dict[int, BaggedCommittee]:
        data = kinds[0].data
        if not self._resumes:
            origin = plan.seed, plan, Fingerprint.of(data), data.kept
            return {
                place: BaggedCommittee([], [], kind.response, *origin)
                for place, kind in enumerate(kinds)
            }
        if len(kinds) != len(self._weights):
            raise ValueError(
                f"warm_start needs the same kind of estimator, and as many: "
                f"{len(self._weights)}, not {len(kinds)}. Set warm_start=False to "
                "start afresh."
            )
        parts = getattr(self.committee_, "parts", {0: self.committee_})
        for place, part in parts.items():
            part.check_resumable(kinds[place].base, data, plan, self.n_estimators)
        return parts


def _are_identical(
    committee: BaggedCommittee | BlendedCommittee, data: TrainingSet
) -> bool:
    values = committee.outputs(data.batch[thin(len(data), _PROBE_ROWS)], False).values
    return np.ptp(values, axis=0).max() < 1e-9 * np.ptp(values)


class EnsembleRegressor(
    EnsembleMixin, UncertainRegressor, saved_as="EnsembleRegressor"
):
    """An ensemble of any regressor, with calibrated, decomposed uncertainty.

    Parameters
    ----------
    estimator : regressor, Pipeline or list of them, default=None
        The base to clone, which is never modified. A list is :ref:`blended <blend>`.
        None is a list of :class:`NeuralRegressor` and both :class:`TreesRegressor`. A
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
        the first date column, if any. Rows later than the training rows get, as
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

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_estimators: int = 10,
        max_samples: float | str = "auto",
        bootstrap: bool = False,
        reset_params: bool = True,
        calibration: str | None = "oob",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        support: Bounds = "auto",
        time_column: str | int | None = "auto",
    ) -> None:
        checks.store_parameters(locals())


class EnsembleClassifier(
    EnsembleMixin, UncertainClassifier, saved_as="EnsembleClassifier"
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

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_estimators: int = 10,
        max_samples: float | str = "auto",
        bootstrap: bool = False,
        reset_params: bool = True,
        calibration: str | None = "oob",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        class_order: ArrayLike | None = None,
        time_column: str | int | None = "auto",
    ) -> None:
        checks.store_parameters(locals())
