"""Ensembles: clones of a base, each fitted on its own bag."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._calibration.evidence import thin
from .._data import checks
from .._data.bags import Bags
from .._data.rows import fingerprint, take_rows
from .._data.training_set import TrainingSet
from .._engine.chunks import map_chunks
from .._engine.process import limit_threads
from .._engine.workers import Workers, map_in_threads
from .._maths.decomposition import Outputs
from .._members import cloning
from .._members.fitting import Job, fit_members
from .._members.predicting import predict_outputs, variance_kind
from .._members.wrappers import innermost
from .._networks.base import BaseNetwork
from .base import BaseUncertainty, Target
from .classification import UncertainClassifier
from .regression import UncertainRegressor

_IDENTITY_PROBE_ROWS = 50
_POSTERIOR_PROBE_ROWS = 200


class BaseEnsemble(BaseUncertainty):
    estimators_: list[Any]
    bags_: Bags
    data_hash_: str
    base_settings_: dict[str, str]

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 10,
        max_samples: float | str = "auto",
        bootstrap: bool = False,
        reset_params: bool = True,
        calibration: str | None = "oob",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.reset_params = reset_params
        self.calibration = calibration
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The positions of each member's training rows, drawn again from a seed."""
        check_is_fitted(self)
        bags = [self.bags_.draw(number).seen for number in range(len(self.estimators_))]
        if self.kept_rows_ is None:
            return bags
        positions = np.flatnonzero(self.kept_rows_)
        return [positions[bag] for bag in bags]

    def _check_parameters(self, template: Any) -> None:
        super()._check_parameters(template)
        checks.require(self, bootstrap=checks.FLAG, warm_start=checks.FLAG)

    def _is_resuming(self) -> bool:
        return self.warm_start and hasattr(self, "estimators_")

    def _plan_bags(self, data: TrainingSet, target: Target, template: Any) -> Bags:
        share = self.max_samples
        if share == "auto":
            distinct = 4 / 5 if isinstance(innermost(template), BaseNetwork) else 2 / 3
            share = 1.0 if self.bootstrap else distinct
        resuming = self._is_resuming()
        seed = self.bags_.seed if resuming else checks.draw_seed(self.random_state)
        bags = Bags.plan(
            len(data), share, self.bootstrap, seed, data.groups, target.labels
        )
        data_hash = fingerprint(data.X, data.y, data.weights, data.groups)
        if resuming:
            self._check_resumable(bags, data_hash, template)
        self.bags_, self.data_hash_, self.kept_rows_ = bags, data_hash, data.kept
        return bags

    def _check_resumable(self, bags: Bags, data_hash: str, template: Any) -> None:
        if data_hash != self.data_hash_:
            problem = (
                "the same X, y, weights and groups, since each member keeps its bag"
            )
        elif (bags.n_draws, bags.bootstrap) != (
            self.bags_.n_draws,
            self.bags_.bootstrap,
        ):
            problem = "the same max_samples and bootstrap"
        elif self.n_estimators < (n_kept := len(self.estimators_)):
            problem = f"n_estimators of at least {n_kept}; got {self.n_estimators}"
        elif type(innermost(template)) is not type(innermost(self.estimators_[0])):
            problem = "the same kind of estimator"
        else:
            return
        raise ValueError(
            f"warm_start needs {problem}. Set warm_start=False to start afresh."
        )

    def _fit_members(
        self, template: Any, job: Job, workers: Workers
    ) -> tuple[list[np.ndarray], list[Outputs]]:
        seed = job.bags.seed
        kept = self.estimators_ if self._is_resuming() else []
        self.n_stages_: int = self.n_stages_ + 1 if kept else 1
        if kept and cloning.trains_on(template):
            changes = cloning.changed_parameters(template, self.base_settings_)
            stage_seed = cloning.member_seed(seed, self.n_stages_)
            continued = [
                cloning.continued_member(estimator, number, stage_seed, changes)
                for number, estimator in enumerate(kept)
            ]
            kept = fit_members(continued, job, workers)
        added = [
            cloning.new_member(template, number, seed, self.reset_params)
            for number in range(len(kept), self.n_estimators)
        ]
        self.estimators_ = kept + fit_members(added, job, workers)
        if not kept or cloning.trains_on(template):
            self.base_settings_ = cloning.settings_of(template)
        if job.bags.all_equal:
            self._refuse_identical_members(job)

        def held_out(number: int) -> tuple[np.ndarray, Outputs]:
            rows = job.bags.draw(number).left_out
            return rows, self._member_outputs(number, job.data.X, rows)

        with limit_threads(1):
            results = list(
                map_in_threads(held_out, range(self.n_estimators), self.n_jobs)
            )
        return [rows for rows, _ in results], [outputs for _, outputs in results]

    def _member_outputs(self, number: int, X: Any, rows: np.ndarray) -> Outputs:
        """Return one member's ``(row, column)`` outputs on some of the rows."""
        member = self.estimators_[number]
        if not len(rows):
            empty = np.empty((0, self._n_columns()))
            return Outputs(
                empty,
                empty if self._classes() is None and variance_kind(member) else None,
            )

        def predict(chunk: np.ndarray) -> list[np.ndarray]:
            outputs = predict_outputs(
                [member], take_rows(X, chunk), self._classes(), True, number
            )
            return [part[0] for part in outputs if part is not None]

        outputs = Outputs(*map_chunks(predict, rows))
        if outputs.values.shape[1] != self._n_columns():
            raise ValueError(
                f"Member {number} ({type(member).__name__}) returned "
                f"{outputs.values.shape[1]} values per row; y has {self._n_columns()}."
            )
        return outputs

    def _refuse_identical_members(self, job: Job) -> None:
        probe = take_rows(job.data.X, thin(len(job.data), _IDENTITY_PROBE_ROWS))
        values = self._outputs(probe, variances=False).values
        if np.ptp(values, axis=0).max() < 1e-9 * np.ptp(values):
            raise ValueError(
                f"With max_samples={self.max_samples}, the members saw the same rows "
                "and came out identical, so they cannot show epistemic uncertainty. "
                "Lower max_samples, set bootstrap=True, or use a base with randomness "
                "of its own and reset_params=True."
            )

    def _outputs(self, X: Any, variances: bool) -> Outputs:
        return predict_outputs(self.estimators_, X, self._classes(), variances)

    def _n_members(self) -> int:
        return len(self.estimators_)

    def _fitted_base(self) -> Any:
        return self.estimators_[0]

    def _spread_terms(self, job: Job) -> tuple[float, np.ndarray | None]:
        base = self._fitted_base()
        if variance_kind(base) != "posterior":
            # The built-in networks differ more by their starts than by their bags.
            is_network = isinstance(innermost(base), BaseNetwork)
            return 1.0 if is_network else job.bags.spread_factor, None
        levels = []
        for number in range(len(self.estimators_)):
            seen = job.bags.draw(number).seen
            probe = seen[thin(len(seen), _POSTERIOR_PROBE_ROWS)]
            variances: Any = self._member_outputs(number, job.data.X, probe).variances
            levels.append(variances.mean(axis=0))
        # A posterior already holds the sampling variance, so it is not added again.
        return min(1.0, job.bags.spread_factor), np.array(levels)


class EnsembleRegressor(UncertainRegressor, BaseEnsemble, saved_as="EnsembleRegressor"):
    """An ensemble of any regressor, with calibrated, decomposed uncertainty.

    Parameters
    ----------
    estimator : regressor or Pipeline, default=None
        The base to clone, which is never modified. None is :class:`NeuralRegressor`.
    n_estimators : int, default=10
        The number of members, at least 2.
    max_samples : int, float or "auto", default="auto"
        Rows in each member's bag, as a count or a fraction. ``"auto"`` is two
        thirds, four fifths for the built-in network, or n draws with ``bootstrap``.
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

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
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


class EnsembleClassifier(
    UncertainClassifier, BaseEnsemble, saved_as="EnsembleClassifier"
):
    """An ensemble of any classifier, with calibrated, decomposed uncertainty.

    It takes the parameters of :class:`EnsembleRegressor`, with
    :class:`NeuralClassifier` as the default base, and one more.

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
        estimator: Any = None,
        *,
        n_estimators: int = 10,
        max_samples: float | str = "auto",
        bootstrap: bool = False,
        reset_params: bool = True,
        calibration: str | None = "oob",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_order: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            n_estimators=n_estimators,
            max_samples=max_samples,
            bootstrap=bootstrap,
            reset_params=reset_params,
            calibration=calibration,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_order = class_order
