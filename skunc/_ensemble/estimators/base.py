"""The steps of ``fit`` and of prediction that all four uncertainty estimators share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from skunc._calibration.distance.oddness import Familiarity
from skunc._calibration.distance.reference import Reference
from skunc._calibration.evidence import Evidence
from skunc._data import checks
from skunc._data.bags import BagPlan
from skunc._data.repeats import SeenRows, find_copies, pair_keys, row_keys
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import count_rows, take_rows
from skunc._data.training_set import TrainingSet, check_length
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.committees.backtest import Backtest
from skunc._ensemble.committees.frozen import FrozenCommittee
from skunc._ensemble.committees.routing import Kind, prepare, route_names
from skunc._maths.decomposition import Outputs
from skunc._parallel.chunks import map_chunks
from skunc._parallel.threads import limit_threads
from skunc._parallel.workers import Workers, start_workers
from skunc._saved.parts import Saved
from skunc._types import Estimator, Table

from .refusals import INSTANCE, KINDS, check_base
from .remembering import Sample, draw_sample, make_reference, read_times

_MOST_MEMBERS = 10_000
_LEAST_HELD_OUT_ROWS = 4
_MOST_OUTCOMES = 10_000  # Of one update. No tracker remembers more.
_COLUMN = checks.Rule(lambda name: isinstance(name, str), "a name") | checks.integer(
    lambda position: True, "a position"
)


class BaseUncertainty(Saved, BaseEstimator):
    """Holds a committee, from ``_fit_committee``, and a calibration.

    The kind of target supplies ``_read_target`` and ``_calibrate``.
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    _network: ClassVar[type]
    _trees: ClassVar[type]
    _is_ensemble: ClassVar[bool] = False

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
        self._check_parameters(bases := self._bases())
        data = TrainingSet.read(X, y, fit_params)
        with (
            checks.all_or_nothing(self),
            start_workers(self.n_jobs, self.verbose) as workers,
        ):
            if isinstance(bases[0], FrozenEstimator):
                self.row_labels_: list[str] = []  # It must get what it was fitted on.
            else:
                data = checks.without_row_labels(self, data)
            checks.record_columns(self, data.X)
            data, response = self._read_target(data, bases[0])
            data = self._note_repeats(data)
            sample, timed = None, None
            if self.calibration is not None:
                sample = draw_sample(data.batch, np.arange(len(data)))
                timed = read_times(data.batch, self.time_column, sample)
            # Rows that calibrate, but that an earlier Pipeline step may have seen.
            self.n_unchecked_rows_ = len(data) if self.calibration else 0
            kinds = prepare(self, bases, data, response)
            self.committee_, evidence = self._fit_committee(kinds, response, workers)
            with limit_threads(1):
                self._calibrate(evidence)
            self.reference_: Reference | None = None
            if self.calibration is not None:
                self._remember(kinds, evidence, sample, timed, workers)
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
        names = reference.view.names
        p_values, blamed = map_chunks(reference.judge, Batch(X), 1000, self.n_jobs)
        return Familiarity(p_values, np.fromiter(names, object)[blamed])

    @property
    def time_column_(self) -> Any:
        """The name, or else the position, of the time column. None if there is none."""
        if self.reference_ is None or self.reference_.drift is None:
            return None
        return self.reference_.view.names[self.reference_.drift.column]

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe what ``fit`` uses itself, and what it passes to the base."""
        fit_to_fit = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(**route_names(self._bases()), method_mapping=fit_to_fit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if known := self._base_tags():
            for name in ("sparse", "allow_nan", "string", "positive_only"):
                combine = any if name == "positive_only" else all
                setattr(
                    tags.input_tags,
                    name,
                    combine(getattr(t.input_tags, name) for t in known),
                )
            tags.target_tags.positive_only = any(
                t.target_tags.positive_only for t in known
            )
        return tags

    def _base_tags(self) -> list[Tags]:
        return [get_tags(b) for b in self._bases() if hasattr(b, "__sklearn_tags__")]

    def _bases(self) -> list[Estimator]:
        if isinstance(self.estimator, list | tuple) and self._is_ensemble:
            return list(self.estimator)
        return [self._network() if self.estimator is None else self.estimator]

    def _check_parameters(self, bases: list[Estimator]) -> None:
        fraction = checks.number(lambda share: 0 < share <= 1, "a fraction in (0, 1]")
        checks.require(
            self,
            estimator=(INSTANCE | KINDS if self._is_ensemble else INSTANCE)
            | checks.one_of(None),
            n_estimators=checks.count(2, _MOST_MEMBERS),
            max_samples=checks.COUNT | fraction | checks.one_of("auto"),
            reset_params=checks.FLAG,
            calibration=checks.one_of("oob", None),
            time_column=_COLUMN | checks.one_of(None),
            n_jobs=checks.integer(bool, "a non-zero integer") | checks.one_of(None),
            verbose=checks.FLAG | checks.integer(lambda level: level >= 0, "a level"),
        )
        for base in bases:
            check_base(self, base)

    def _note_repeats(self, data: TrainingSet) -> TrainingSet:
        """Remember the rows for ``conformalize``, and keep copies in one group."""
        rows, targets = row_keys(data.X), row_keys(data.targets)
        self.seen_rows_: SeenRows | None = SeenRows.of(pair_keys(rows, targets))
        if self._groups_copies(data):
            return replace(data, groups=find_copies(rows, targets))
        return data

    def _groups_copies(self, data: TrainingSet) -> bool:
        return data.groups is None and self.calibration is not None

    def _remember(
        self,
        kinds: list[Kind],
        evidence: Evidence,
        sample: Sample | None,
        timed: tuple[int, np.ndarray] | None,
        workers: Workers,
    ) -> None:
        data, pooled = evidence.data, evidence.for_all_rows(evidence.pooled)
        with limit_threads(1):
            self.reference_ = make_reference(sample, self._first_kind, data, pooled)
        if timed is not None and self.reference_ is not None:
            settings = self.reset_params, bag_share(kinds), self._first_kind.seed
            trial = Backtest(kinds, self._weights, *settings)
            drift = trial.drift(*timed, pooled, workers)
            self.reference_ = replace(self.reference_, drift=drift)

    @property
    def _first_kind(self) -> Any:
        """The committee that knows the bags and the seed."""
        return getattr(self.committee_, "first", self.committee_)

    @property
    def _weights(self) -> np.ndarray:
        return getattr(self.committee_, "weights", np.ones(1))

    def _require_calibration(self, method: str) -> None:
        if self.calibration is None:
            raise ValueError(
                f"With calibration=None there is no {method}. Fit with "
                'calibration="oob".'
            )

    def _latest_outcomes(self, X: Table, y: ArrayLike) -> tuple[Table, np.ndarray]:
        """Check the rows of an update. Return the latest in order, and their places."""
        X = checks.check_query(self, X)
        self._require_calibration("update")
        check_length(y, "y", count_rows(X))
        times = None if self.reference_ is None else self.reference_.times(Batch(X))
        rows = (
            np.arange(count_rows(X)) if times is None else times.argsort(kind="stable")
        )
        return take_rows(X, rows[-_MOST_OUTCOMES:]), rows[-_MOST_OUTCOMES:]

    def _accept_held_out(self, X: Table, targets: np.ndarray) -> None:
        if len(targets) < _LEAST_HELD_OUT_ROWS:
            raise ValueError(
                f"conformalize needs at least {_LEAST_HELD_OUT_ROWS} rows, and 9 for a "
                f"coverage of 0.9; got {len(targets)}. Hold out more, ideally hundreds."
            )
        self._refuse_seen(X, targets)
        self.n_unchecked_rows_ = 0

    def _refuse_seen(self, X: Table, targets: np.ndarray) -> None:
        if self.seen_rows_ is not None:
            rows = row_keys(checks.check_query(self, X))
            self.seen_rows_.refuse(pair_keys(rows, row_keys(targets)))

    def _own_prediction(self, X: Table) -> np.ndarray | None:
        """Return a frozen model's, which the members' mean equals only roughly."""
        checks.require_fitted(self)
        if not isinstance(self.committee_, FrozenCommittee):
            return None
        return np.asarray(
            self.committee_.estimators[0].predict(checks.check_query(self, X))
        )

    def _in_chunks(
        self,
        function: Callable[[Batch, Outputs], Sequence[np.ndarray]],
        X: Table,
        variances: bool = False,
    ) -> list[np.ndarray]:
        """Apply ``function(rows, outputs)`` to bounded chunks, and join the results."""
        X, committee = checks.check_query(self, X), self.committee_
        return map_chunks(
            lambda rows: function(rows, committee.outputs(rows, variances)),
            Batch(X),
            len(committee) * committee.response.n_columns,
            self.n_jobs,
        )


def bag_share(kinds: Sequence[Kind]) -> float:
    return max(adapter_of(kind.base).bag_share for kind in kinds)


def plan_bags(
    owner: Estimator, data: TrainingSet, usual_share: float, bootstrap: bool, seed: int
) -> BagPlan:
    share = usual_share if owner.max_samples == "auto" else owner.max_samples
    plan = BagPlan.of(len(data), data.groups, share, bootstrap, seed)
    if owner.calibration and plan.all_equal:
        raise ValueError(
            f"max_samples={owner.max_samples} leaves no out-of-bag rows to calibrate "
            "on, and members without randomness of their own would be identical, so "
            "they could not show epistemic uncertainty. Lower max_samples, or set "
            "calibration=None for a textbook deep ensemble."
        )
    return plan
