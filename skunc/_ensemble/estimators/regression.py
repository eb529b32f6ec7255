"""The prediction methods of the regressors."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from skunc._calibration.evidence import Evidence
from skunc._calibration.regression.calibration import RegressionCalibration
from skunc._calibration.regression.joint import Doubts, joint_scores
from skunc._calibration.regression.variance import TINY_VARIANCE
from skunc._data import checks
from skunc._data.outliers import wild_rows
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import as_indexable, count_rows, thin
from skunc._data.training_set import TrainingSet, check_length, read_targets
from skunc._ensemble.committees.responses import Means
from skunc._maths.conformal import Interval
from skunc._maths.decomposition import Outputs, Uncertainty, from_parts
from skunc._maths.support import Support
from skunc._models.networks.neural import NeuralRegressor
from skunc._models.trees.models import TreesRegressor
from skunc._types import Estimator, Frozen, Seed, Table

from .base import BaseUncertainty

_LEVEL_VALUES = 10_000  # Rows times members.
_MOST_DRAWS = 1_000_000_000
_BOUNDS = checks.Rule(
    lambda pair: (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and all(end is None or (isinstance(end, Real) and end == end) for end in pair)
        and (None in pair or pair[0] < pair[1])
    ),
    "a pair (low, high) of numbers or None, with low < high",
)


class UncertainRegressor(RegressorMixin, BaseUncertainty):
    __metadata_request__predict: ClassVar = {"return_std": True}

    _network, _trees = NeuralRegressor, TreesRegressor

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the mean of the members.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        return_std : bool, default=False
            Whether to also return the square root of the total variance.

        Returns
        -------
        ndarray of shape (n_rows[, n_targets]), or two of them
            The mean, and the standard deviation if asked for.
        """
        mean = self._own_prediction(X)
        if mean is not None:
            mean = self._shaped(self.calibration_.moved(mean.reshape(len(mean), -1)))
        if return_std:
            pooled, uncertainty = self._mean_and_uncertainty(X)
            return pooled if mean is None else mean, np.sqrt(uncertainty.total)
        if mean is not None:
            return mean
        return self._shaped(self._from_members(lambda means: means.mean(axis=0), X))

    def predict_members(self, X: Table) -> np.ndarray:
        """Return the members' predictions, as ``(n_members, n_rows[, n_targets])``."""
        means = self._from_members(lambda means: means.swapaxes(0, 1), X)
        return self._shaped(means.swapaxes(0, 1))

    def predict_uncertainty(self, X: Table) -> Uncertainty:
        """Return the variance of each prediction's error, and its two parts.

        Each is in units of y squared, and shaped like ``predict(X)``.
        """
        return self._mean_and_uncertainty(X)[1]

    def predict_dist(self, X: Table) -> Frozen:
        """Return the :class:`Distribution` of a new observation at each row.

        With ``calibration=None`` it is scipy's normal, until ``conformalize``.
        """
        checks.require_fitted(self)
        parts = self._query(self.calibration_.distribution_parts, X)
        return self.calibration_.distribution(parts, is_flat=not self.target_shape_)

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Interval:
        """Return the central interval of ``predict_dist``. Its ends belong to it.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        coverage : float, default=0.9
            The share of observations to cover: approximately after ``fit``, and
            with the split-conformal guarantee after ``conformalize``.

        Returns
        -------
        Interval
            ``(lower, upper)``, each shaped like ``predict(X)``.
        """
        checks.require_fitted(self)
        self.calibration_.require_coverage(coverage)
        interval = partial(self.calibration_.interval, coverage=coverage)
        ends = self._query(interval, X)
        return Interval(*(end.reshape(len(end), *self.target_shape_) for end in ends))

    def sample_y(
        self, X: Table, n_samples: int = 1, random_state: Seed = None
    ) -> np.ndarray:
        """Draw outcomes for all rows together, for the interval of a sum or a maximum.

        Within a draw, rows share the model's error and have their own noise. See
        :ref:`totals`.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        n_samples : int, default=1
            The number of draws. With the rows and targets, at most a billion values.
        random_state : int, RandomState instance or None, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_rows[, n_targets], n_samples)
            The draws.
        """
        checks.require_fitted(self)
        calibration = self.calibration_

        def ask(rows: Batch, outputs: Outputs, unseen: Any) -> list[np.ndarray]:
            doubts = self._doubts(rows, outputs, unseen)
            return [*doubts, *calibration.distribution_parts(rows, outputs, unseen)]

        parts = self._query(ask, X)
        rule = checks.count(1, _MOST_DRAWS // parts[0].size)
        checks.require_argument(f"n_samples for {len(parts[0])} rows", n_samples, rule)
        distribution = calibration.distribution(parts[4:], is_flat=False)
        random = np.random.default_rng(checks.draw_seed(random_state))
        blocks = joint_scores(
            Doubts(*parts[:4]),
            calibration.level,
            self.member_levels_,
            n_samples,
            random,
        )
        draws = np.concatenate([distribution.ppf(ndtr(s.clip(-8, 8))) for s in blocks])
        return np.moveaxis(self._shaped(draws), 0, -1)

    def conformalize(self, X: Table, y: ArrayLike) -> Self:
        """Recalibrate distributions and variances on new rows, in place of any before.

        Parameters
        ----------
        X : table with n_rows rows
            Rows that ``fit`` has not seen, and that resemble those to come.
        y : array-like of shape (n_rows[, n_targets])
            Their targets.
        """
        checks.require_fitted(self)
        parts = self._query(self.calibration_.distribution_parts, X)
        targets = self._read_outcomes(y, len(parts[0]))
        self._accept_held_out(X, targets)
        self.calibration_: RegressionCalibration = self.calibration_.conformalized(
            targets, parts
        )
        return self

    def update(self, X: Table, y: ArrayLike) -> Self:
        """Move the level and the width of predictions to follow new outcomes.

        Coverage then tracks its target as the data drift. No member is refitted, and
        ``fit`` or ``conformalize`` starts afresh. See :ref:`update`.

        Parameters
        ----------
        X : table with n_rows rows
            One row or many, newer than those of earlier calls. Without a time column
            they must be in time order.
        y : array-like of shape (n_rows[, n_targets])
            Their outcomes.
        """
        latest, rows = self._latest_outcomes(X, y)
        targets = self._read_outcomes(y, count_rows(as_indexable(X)))[rows]
        parts = self._query(self.calibration_.distribution_parts, latest)
        self.calibration_ = self.calibration_.updated(targets, parts)
        return self

    @property
    def support_(self) -> tuple:
        """The lowest and the highest value of each target, infinite at an open end."""
        support = (self.calibration_.check or self.calibration_).support
        return tuple(self._shaped(end)[()] for end in (support.low, support.high))

    @property
    def epistemic_scale_(self) -> float | np.ndarray:
        """The factor from the members' variance to epistemic, for each target."""
        return self._shaped(self.calibration_.spread_scale)[()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if known := self._base_tags():
            tags.target_tags.multi_output = all(
                t.target_tags.multi_output for t in known
            )
        return tags

    @property
    def _n_calibration_rows(self) -> int:
        return self.calibration_.n_scores

    def _held_out(self, X: Table, y: ArrayLike) -> np.ndarray:
        n_rows = count_rows(checks.check_query(self, X))
        self._refuse_seen(X, targets := self._read_outcomes(y, n_rows))
        return targets

    def _doubts(self, rows: Batch, outputs: Outputs, unseen: Any) -> Doubts:
        _, aleatoric, epistemic = self.calibration_.decompose(rows, outputs, unseen)
        drift = np.zeros(epistemic.shape)
        if np.any(unseen) and self.reference_ is not None:
            drift += self.reference_.drift_variance(rows)
        total = aleatoric + epistemic + TINY_VARIANCE
        return Doubts(total, epistemic, drift, outputs.values.swapaxes(0, 1))

    def _mean_and_uncertainty(self, X: Table) -> tuple[np.ndarray, Uncertainty]:
        checks.require_fitted(self)
        parts = self._query(self.calibration_.decompose, X)
        mean, aleatoric, epistemic = map(self._shaped, parts)
        return mean, from_parts(aleatoric, epistemic)

    def _from_members(self, function: Callable, X: Table) -> np.ndarray:
        def moved(_: Batch, outputs: Outputs) -> list[np.ndarray]:
            return [function(self.calibration_.moved(outputs.values))]

        return self._in_chunks(moved, X)[0]

    def _query(self, method: Callable, X: Table) -> list[np.ndarray]:
        """Call ``method(rows, outputs, unseen)`` of the calibration, in chunks."""

        def call(rows: Batch, outputs: Outputs) -> list[np.ndarray]:
            if self.reference_ is None:
                return method(rows, outputs, 0.0)
            unseen = self.reference_.variance(rows, outputs.values.mean(axis=0))
            return method(rows, outputs, unseen)

        return self._in_chunks(call, X, True)

    def _read_outcomes(self, y: ArrayLike, n_rows: int) -> np.ndarray:
        check_length(y, "y", n_rows)
        targets, shape = read_targets(y), (n_rows, *self.target_shape_)
        if targets.size != np.prod(shape):
            raise ValueError(f"y must have shape {shape}; got {targets.shape}.")
        self._stated_bounds(targets := targets.reshape(n_rows, -1))
        return targets

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values.reshape((*values.shape[:-1], *self.target_shape_))

    def _read_target(
        self, data: TrainingSet, _: Estimator
    ) -> tuple[TrainingSet, Means]:
        targets = read_targets(data.y)
        self.target_shape_ = targets.shape[1:]
        targets = targets.reshape(len(targets), -1)
        stated = self._stated_bounds(targets)
        if self.calibration is not None:
            # A stated bound says that even a far value is possible.
            is_open = np.isinf(np.where(targets > np.median(targets), *stated[::-1]))
            if (is_wild := wild_rows(targets) & is_open).any():
                keep = ~is_wild.any(axis=1)
                warnings.warn(
                    f"y is {targets[is_wild][0]:g} in row {data.users_rows[~keep][0]}, "
                    "over 100 times as far out as the ordinary values. "
                    f"{np.sum(~keep)} such row(s) are left out as errors. Correct "
                    "them, or if they are real, state a support that holds them.",
                    stacklevel=3,
                )
                data, targets = data.only(keep), targets[keep]
        support = Support.read(targets, None if self.support == "auto" else stated)
        return replace(data, targets=targets, support=support), Means(targets.shape[1])

    def _stated_bounds(self, targets: np.ndarray) -> tuple[float, float]:
        """Check ``support``, also against the targets, and spell its open ends."""
        checks.require(self, support=checks.one_of("auto") | _BOUNDS)
        low, high = (None, None) if isinstance(self.support, str) else self.support
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        if (outside := (targets < low) | (targets > high)).any():
            raise ValueError(
                f"y holds {targets[outside][0]:g}, outside support={self.support}. "
                "Correct the value, or widen the support."
            )
        return low, high

    def _calibrate(self, evidence: Evidence) -> None:
        pooled = evidence.pooled
        self.oob_prediction_ = self._shaped(evidence.for_all_rows(pooled, users=True))
        self.member_levels_ = np.zeros(1)
        if self.calibration is None:
            self.calibration_ = RegressionCalibration.raw(evidence)
        elif len(pooled):
            self.calibration_ = RegressionCalibration.fit(evidence)
            rows = evidence.data.batch[
                thin(len(evidence.data), _LEVEL_VALUES // len(self.committee_))
            ]
            doubts = self._doubts(rows, self.committee_.outputs(rows, True), 0.0)
            self.member_levels_ = doubts.member_levels()
        else:
            raise ValueError(
                f"The bags leave none of the {len(evidence.data)} rows out of bag. Use "
                "more rows or a lower max_samples, or set calibration=None."
            )
