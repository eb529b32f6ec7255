"""The steps of ``fit`` and of prediction that all four uncertainty estimators share."""

from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from skunc._calibration.classification.sets import MOST_OUTCOMES
from skunc._calibration.distance.far import FarDoubt, FarVariance
from skunc._calibration.distance.oddness import Familiarity
from skunc._calibration.distance.reference import Reference, Sample
from skunc._calibration.evidence import Evidence
from skunc._calibration.learning_curve import LearningCurve, Today
from skunc._calibration.time.backtest import Refit, Trial, backtest, read_times
from skunc._calibration.time.clock import Clock, Drift
from skunc._data import checks
from skunc._data.bags import BagPlan
from skunc._data.repeats import SeenRows, find_copies, pair_keys, row_keys
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import check_length, count_rows, take_rows
from skunc._data.training_set import TrainingSet
from skunc._ensemble.committees.base import Committee
from skunc._ensemble.committees.learning import Shrinking, measure_learning, recall
from skunc._ensemble.routing import route_names, with_parameters
from skunc._ensemble.wrappers import input_names, transformers
from skunc._maths.decomposition import Outputs, Uncertainty
from skunc._parallel.chunks import Result, map_chunks
from skunc._parallel.threads import limit_threads
from skunc._parallel.workers import Workers, start_workers
from skunc._saved.parts import Saved
from skunc._types import Estimator, Seed, Table

_LEAST_HELD_OUT_ROWS = 4


class Fitted(NamedTuple):
    """A committee, its evidence, and how to fit it on other rows, if one can.

    ``refit`` fits without late rows, and ``shrinking`` on smaller bags.
    """

    committee: Committee
    evidence: Evidence
    refit: Refit | None = None
    shrinking: Shrinking | None = None


@dataclass(eq=False, repr=False)
class BaseUncertainty(Saved, BaseEstimator):
    """Joins a committee to a calibration, a reference and a clock.

    One subclass says how the committee is made, and another what the target is.
    """

    estimator: Estimator = None
    _: KW_ONLY
    n_estimators: int = 10
    max_samples: float | str = "auto"
    reset_params: bool = True
    calibration: str | None = "oob"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0
    time_column: str | int | None = "auto"

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    _network: ClassVar[type]
    _trees: ClassVar[type]
    _far: ClassVar[type[FarVariance | FarDoubt]]

    def fit(self, X: Table, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit the members and calibrate their uncertainty.

        If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : table, array, sparse matrix or list, with n_rows rows
            Anything that the base accepts. Members get their rows unconverted.
        y : array-like of shape (n_rows,)
            The targets. Regressors also take ``(n_rows, n_targets)``.
        **fit_params : dict
            ``sample_weight`` states each row's importance: its scale changes
            nothing, and a zero drops the row. ``groups`` keeps related rows on one
            side of every split. Anything else goes to the members, cut to their
            rows if it has a value per row and is not a validation set.
        """
        self._check_parameters()
        data = TrainingSet.read(X, y, fit_params)
        with (
            checks.all_or_nothing(self),
            start_workers(self.n_jobs, self.verbose) as workers,
        ):
            data = self._read_rows(data)
            # Rows that calibrate, but that an earlier Pipeline step may have seen.
            self.n_unchecked_rows_ = len(data) if self.calibration else 0
            sample, drift = None, None
            if self.calibration is not None:
                sample = Sample.draw(data.batch, np.arange(len(data)))
                drift = read_times(data.batch, sample.view, self.time_column)
            fitted = self._fit_committee(data, workers)
            self.committee_, evidence, refit, shrinking = fitted
            self.clock_ = Clock()
            self.learning_curve_: LearningCurve | None = None
            with limit_threads(1):
                today = self._calibrate(evidence)
                self.reference_ = sample and self._summarise(sample, evidence, drift)
            if today is not None:
                recalled = recall(self.committee_, evidence)
                if shrinking is not None:
                    curve = measure_learning(evidence, recalled, shrinking, today)
                    self.learning_curve_ = curve
                self._note_usual(data.batch[recalled.rows], recalled.outputs)
            if drift is not None:
                drift = backtest(drift, evidence, refit, self._measure_drift)
                self.clock_ = Clock(drift)
        return self

    def predict_familiarity(self, X: Table) -> Familiarity:
        """Tell how well each row resembles the training rows, and where it differs.

        Every column counts, whether or not the model uses it.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.

        Returns
        -------
        Familiarity
            ``(p_value, column)``. Of rows like the training rows, about 1% get a
            p-value of 0.01 or less. The least is 1/1200, or 1.7/n for n training rows.
        """
        X = checks.check_query(self, X)
        self._require_calibration("predict_familiarity")
        if (reference := self.reference_) is None:
            raise ValueError(
                "The model has no numbers to judge familiarity by: X is not a table, "
                "or fit was run by skunc 0.1. Fit with a Pipeline base that makes "
                "numbers of X, as a vectoriser does."
            )
        p_values, blamed = map_chunks(reference.judge, Batch(X), 1000, self.n_jobs)
        return Familiarity(p_values, np.fromiter(reference.view.names, object)[blamed])

    @property
    def time_column_(self) -> Any:
        """The name, or else the position, of the time column. None if there is none."""
        drift = self.clock_.drift
        return None if drift is None else drift.view.names[drift.column]

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``estimator__0__alpha`` reaches the first of a list."""
        base = params.get("estimator", self.estimator)
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and not hasattr(base, "set_params"):
            changes = {name: params.pop(name) for name in nested}
            params["estimator"] = with_parameters(base, changes, self._network.__name__)
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe what ``fit`` uses itself, and what it passes to the base."""
        fit_to_fit = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(**route_names(self._bases()), method_mapping=fit_to_fit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        known = [get_tags(b) for b in self._bases() if hasattr(b, "__sklearn_tags__")]
        if known:
            inputs = [own.input_tags for own in known]
            targets = [own.target_tags for own in known]
            tags.input_tags.sparse = all(own.sparse for own in inputs)
            tags.input_tags.allow_nan = all(own.allow_nan for own in inputs)
            tags.input_tags.string = all(own.string for own in inputs)
            tags.input_tags.positive_only = any(own.positive_only for own in inputs)
            tags.target_tags.positive_only = any(own.positive_only for own in targets)
            is_regressor = isinstance(self, RegressorMixin)
            is_multi = all(own.multi_output for own in targets)
            tags.target_tags.multi_output = is_multi and is_regressor
        return tags

    # What subclasses supply

    def _fit_committee(self, data: TrainingSet, workers: Workers) -> Fitted:
        raise NotImplementedError

    def _read_target(self, data: TrainingSet) -> TrainingSet:
        raise NotImplementedError

    def _calibrate(self, evidence: Evidence) -> Today | None:
        raise NotImplementedError

    def _measure_drift(self, evidence: Evidence, trial: Trial | None) -> np.ndarray:
        raise NotImplementedError

    def _note_usual(self, batch: Batch, outputs: Outputs) -> None:
        """Keep what is needed of the members' outputs on ordinary rows."""

    def _bases(self) -> list[Estimator]:
        return [self._network() if self.estimator is None else self.estimator]

    def _groups_copies(self, data: TrainingSet) -> bool:
        return self.calibration is not None

    # Fitting

    @property
    def _frozen_model(self) -> Estimator:
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        return self.estimator.estimator if is_frozen else None

    def _check_parameters(self) -> None:
        fraction = checks.number(lambda share: 0 < share <= 1, "a fraction in (0, 1]")
        name = checks.Rule(lambda value: isinstance(value, str), "a name")
        position = checks.integer(lambda value: True, "a position")
        checks.require(
            self,
            n_estimators=checks.count(2, 10_000),
            max_samples=checks.COUNT | fraction | checks.one_of("auto"),
            reset_params=checks.FLAG,
            calibration=checks.one_of("oob", None),
            time_column=name | position | checks.one_of(None),
            n_jobs=checks.integer(bool, "a non-zero integer") | checks.one_of(None),
            verbose=checks.FLAG | checks.integer(lambda n: n >= 0, "a level"),
        )

    def _read_rows(self, data: TrainingSet) -> TrainingSet:
        if self._frozen_model is None:
            data = checks.without_row_labels(self, data)
        else:
            self.row_labels_: list[str] = []  # It must get what it was fitted on.
        checks.record_columns(self, data.X)
        data = self._read_target(data)
        self.target_: Any = data.target
        rows, targets = row_keys(data.X), row_keys(data.targets)
        self.seen_rows_: SeenRows | None = SeenRows.of(pair_keys(rows, targets))
        if data.groups is None and self._groups_copies(data):
            return replace(data, groups=find_copies(data.batch, rows, targets))
        return data

    def _plan_bags(
        self, data: TrainingSet, usual_share: float, bootstrap: bool, seed: int
    ) -> BagPlan:
        share = usual_share if isinstance(self.max_samples, str) else self.max_samples
        plan = BagPlan.of(len(data), data.groups, share, bootstrap, seed)
        if self.calibration and plan.all_equal:
            raise ValueError(
                f"max_samples={self.max_samples} leaves no out-of-bag rows to "
                "calibrate on, and members without randomness of their own would be "
                "identical, so they could not show epistemic uncertainty. Lower "
                "max_samples, or set calibration=None for a textbook deep ensemble."
            )
        return plan

    def _summarise(
        self, sample: Sample, evidence: Evidence, drift: Drift | None
    ) -> Reference | None:
        """Text and images are seen through the first member's steps, out of its bag."""
        model, rows = self.committee_.first_estimator, self.committee_.bags[0].left_out
        is_image = len(getattr(evidence.data.X, "shape", ())) > 2
        if (sample.view is None or is_image) and len(rows) > 1 and transformers(model):
            steps, names = transformers(model), input_names(model)
            sample = Sample.draw(evidence.data.batch, rows, steps, names)
        is_timed = drift is not None and drift.view is sample.view
        return Reference.fit(
            sample, evidence, self._far, drift.column if drift and is_timed else None
        )

    # Querying

    def _in_chunks(
        self,
        function: Callable[[Batch, Outputs], Result],
        X: Table,
        variances: bool = False,
    ) -> Result:
        """Apply ``function(rows, outputs)`` to bounded chunks, and join the results."""
        X, committee = checks.check_query(self, X), self.committee_
        return map_chunks(
            lambda rows: function(rows, committee.outputs(rows, variances)),
            Batch(X),
            len(committee) * committee.target.n_columns,
            self.n_jobs,
        )

    def _members_uncertainty(self, X: Table, *measure: str) -> Uncertainty:
        """Split the total by the members' spread alone, without the learning curve."""
        checks.require_fitted(self)
        unmeasured = copy(self)
        unmeasured.learning_curve_ = None
        return unmeasured.predict_uncertainty(X, *measure)

    def _require_calibration(self, method: str) -> None:
        if self.calibration is None:
            raise ValueError(
                f"With calibration=None there is no {method}. Fit with "
                'calibration="oob".'
            )

    def _read_outcomes(self, X: Table, y: ArrayLike) -> tuple[Table, np.ndarray]:
        X = checks.check_query(self, X)
        check_length(y, "y", count_rows(X))
        return X, self.target_.read(y)

    def _latest_outcomes(self, X: Table, y: ArrayLike) -> tuple[Table, np.ndarray]:
        """Read the rows and the targets of an update, and put them in time order."""
        targets, X = self._held_out(X, y), checks.check_query(self, X)
        self._require_calibration("update")
        rows = self.clock_.in_order(Batch(X), targets)[-MOST_OUTCOMES:]
        return take_rows(X, rows), targets[rows]

    def _held_out(self, X: Table, y: ArrayLike) -> np.ndarray:
        """Read the targets of rows that ``fit`` must not have seen."""
        X, targets = self._read_outcomes(X, y)
        if self.seen_rows_ is not None:
            self.seen_rows_.refuse(X, targets)
        return targets

    def _rows_to_conformalize(self, X: Table, y: ArrayLike) -> np.ndarray:
        if len(targets := self._held_out(X, y)) < _LEAST_HELD_OUT_ROWS:
            raise ValueError(
                f"conformalize needs at least {_LEAST_HELD_OUT_ROWS} rows, and 9 for a "
                f"coverage of 0.9; got {len(targets)}. Hold out more, ideally hundreds."
            )
        return targets
