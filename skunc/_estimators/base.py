"""The steps of ``fit`` and of prediction that all four uncertainty estimators share."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._calibration.evidence import Evidence
from .._data import checks
from .._data.bags import Bags
from .._data.training_set import TrainingSet
from .._engine.chunks import map_chunks
from .._engine.process import limit_threads
from .._engine.workers import Workers, training_session
from .._maths.decomposition import Outputs
from .._maths.pooling import Pool
from .._members.fitting import Job
from .._members.routing import member_parameters
from .._members.wrappers import innermost, nesting
from .._saving import Saved

_MOST_MEMBERS = 10_000
_INSTANCE = checks.Rule(
    lambda value: (
        not isinstance(value, type)
        and all(hasattr(value, name) for name in ("fit", "get_params"))
        # A Stacking estimator hides its predict until it is fitted.
        and (hasattr(value, "predict") or hasattr(type(value), "predict"))
    ),
    "an instance with fit, predict and get_params",
)


class Target(NamedTuple):
    """``y`` as numbers for calibration, as the base takes it, and as class codes."""

    values: np.ndarray
    for_members: Any
    labels: np.ndarray | None


class BaseUncertainty(Saved, BaseEstimator):
    """Wires a source of members (ensemble, dropout) to a kind of target.

    Each side supplies the methods that are left open here.
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    estimator: Any
    n_estimators: int
    max_samples: Any
    reset_params: bool
    calibration: str | None
    n_jobs: int | None
    random_state: Any
    verbose: int
    _default_base: ClassVar[type]

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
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

        Returns
        -------
        self : object
            The fitted estimator.
        """
        template = self._template()
        self._check_parameters(template)
        data = TrainingSet.read(
            X, y, fit_params.pop("sample_weight", None), fit_params.pop("groups", None)
        )
        with (
            checks.all_or_nothing(self),
            training_session(self.n_jobs, self.verbose) as workers,
        ):
            checks.record_columns(self, data.X)
            target = self._read_target(data.y, template)
            bags = self._plan_bags(data, target, template)
            if self.calibration and bags.all_equal:
                raise ValueError(
                    f"max_samples={self.max_samples} leaves no out-of-bag rows to "
                    "calibrate on, and members without randomness of their own would "
                    "be identical, so they could not show epistemic uncertainty. Lower "
                    "max_samples, or set calibration=None for a textbook deep ensemble."
                )
            parameters = member_parameters(self, template, data, fit_params)
            job = Job(data, target.for_members, parameters, bags)
            rows, outputs = self._fit_members(template, job, workers)
            if self.calibration and not any(map(len, rows)):
                raise ValueError(
                    f"The bags leave none of the {len(data)} rows out of bag. Use more "
                    "rows or a lower max_samples, or set calibration=None."
                )
            with limit_threads(1):
                self._calibrate(_gather(rows, outputs, job, target), job)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe what ``fit`` uses itself, and what it passes to the base.

        Returns
        -------
        MetadataRouter
            The routing information.
        """
        fit_to_fit = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._template(), method_mapping=fit_to_fit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(template := self._template(), "__sklearn_tags__"):
            base = get_tags(template)
            for name in ("sparse", "allow_nan", "string", "positive_only"):
                setattr(tags.input_tags, name, getattr(base.input_tags, name))
            tags.target_tags.positive_only = base.target_tags.positive_only
        return tags

    def _template(self) -> Any:
        return self._default_base() if self.estimator is None else self.estimator

    def _check_parameters(self, template: Any) -> None:
        fraction = checks.number(lambda share: 0 < share <= 1, "a fraction in (0, 1]")
        checks.require(
            self,
            estimator=_INSTANCE | checks.one_of(None),
            n_estimators=checks.count(2, _MOST_MEMBERS),
            max_samples=checks.COUNT | fraction | checks.one_of("auto"),
            reset_params=checks.FLAG,
            calibration=checks.one_of("oob", None),
            n_jobs=checks.integer(bool, "a non-zero integer") | checks.one_of(None),
            verbose=checks.FLAG | checks.integer(lambda level: level >= 0, "a level"),
        )
        self._check_base(template)

    def _check_base(self, template: Any) -> None:
        if any(isinstance(part, FrozenEstimator) for part in nesting(template)):
            raise ValueError(
                "A FrozenEstimator cannot be refitted, and identical members cannot "
                "show epistemic uncertainty. Pass the estimator itself."
            )
        base = innermost(template)
        if not hasattr(base, "__sklearn_tags__"):
            return
        if is_regressor(base) if is_classifier(self) else is_classifier(base):
            raise ValueError(
                f"estimator of {type(self).__name__} must be a "
                f"{get_tags(self).estimator_type}; got {template!r}."
            )
        if get_tags(base).input_tags.pairwise and base is template:
            raise ValueError(
                f"{base!r} takes a precomputed kernel or distances, whose columns do "
                "not fit a bag of rows. Give it the features and a kernel or metric."
            )

    def _in_chunks(
        self,
        function: Callable[[Any, Outputs], Sequence[np.ndarray]],
        X: Any,
        variances: bool = False,
    ) -> list[np.ndarray]:
        """Apply ``function(rows, outputs)`` to bounded chunks, and join the results."""
        X = checks.check_query(self, X)
        return map_chunks(
            lambda rows: function(rows, self._outputs(rows, variances)),
            X,
            self._n_members() * self._n_columns(),
            self.n_jobs,
        )

    # What a source of members supplies.

    def _plan_bags(self, data: TrainingSet, target: Target, template: Any) -> Bags:
        raise NotImplementedError

    def _fit_members(
        self, template: Any, job: Job, workers: Workers
    ) -> tuple[list[np.ndarray], list[Outputs]]:
        """Fit, then return each member's left-out rows and its outputs on them."""
        raise NotImplementedError

    def _outputs(self, X: Any, variances: bool) -> Outputs:
        raise NotImplementedError

    def _n_members(self) -> int:
        raise NotImplementedError

    def _fitted_base(self) -> Any:
        raise NotImplementedError

    def _spread_terms(self, job: Job) -> tuple[float, np.ndarray | None]:
        """Return a regressor's spread factor, and its members' posterior levels."""
        return 1.0, None

    # What a kind of target supplies.

    def _read_target(self, y: Any, template: Any) -> Target:
        raise NotImplementedError

    def _n_columns(self) -> int:
        raise NotImplementedError

    def _calibrate(self, evidence: Evidence, job: Job) -> None:
        raise NotImplementedError

    def _classes(self) -> np.ndarray | None:
        return getattr(self, "classes_", None)


def _gather(
    rows: list[np.ndarray], outputs: list[Outputs], job: Job, target: Target
) -> Evidence:
    variances = [output.variances for output in outputs]
    return Evidence(
        pool=Pool(rows, len(job.data)),
        values=[output.values for output in outputs],
        variances=None
        if variances[0] is None
        else [v for v in variances if v is not None],
        X=job.data.X,
        all_targets=target.values,
        all_weights=job.data.weights_or_ones,
        all_groups=job.data.groups,
        seed=job.bags.seed,
    )
