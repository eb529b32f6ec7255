"""The prediction methods of the regressors."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import RegressorMixin

from skunc._calibration.distance.far import FarVariance
from skunc._calibration.evidence import Evidence
from skunc._calibration.learning_curve import Today
from skunc._calibration.regression.calibration import QueryRows, RegressionCalibration
from skunc._calibration.regression.errors import Forecast
from skunc._calibration.regression.joint import Doubts, joint_scores
from skunc._calibration.regression.variance import TINY_VARIANCE
from skunc._calibration.time.backtest import Trial, added_variance
from skunc._calibration.time.clock import Clock
from skunc._data import checks
from skunc._data.outliers import refuse_wild_targets
from skunc._data.tables.batch import Batch
from skunc._data.tables.segments import By, Segments
from skunc._data.targets import NumericTarget
from skunc._data.training_set import TrainingSet
from skunc._maths.conformal import Interval
from skunc._maths.decomposition import Outputs, Uncertainty
from skunc._maths.support import Support
from skunc._models.networks.neural import NeuralRegressor
from skunc._models.trees.models import TreesRegressor
from skunc._parallel.chunks import Result
from skunc._parallel.threads import limit_threads
from skunc._types import AnyDistribution, Bounds, Seed, Table

from .base import BaseUncertainty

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


@dataclass(eq=False, repr=False, kw_only=True)
class UncertainRegressor(RegressorMixin, BaseUncertainty):
    support: Bounds = "auto"

    __metadata_request__predict: ClassVar = {"return_std": True}

    _network, _trees = NeuralRegressor, TreesRegressor
    _far = FarVariance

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
        X = checks.check_query(self, X)
        if (own := self.committee_.own_prediction(X)) is not None:
            pooled = own.reshape(len(own), -1)
            if self.clock_.trackers:
                pooled = self._moved(pooled, self._query(lambda rows: rows.shift, X))
        elif not return_std:
            pooled = self._from_members(lambda members: members.mean(axis=0), X)
        if not return_std:
            return self.target_.shaped(pooled)
        mean, (total, _, _) = self._query(self._mean_and_uncertainty, X)
        mean = mean if own is None else pooled
        return self.target_.shaped(mean), self.target_.shaped(total**0.5)

    def predict_members(self, X: Table) -> np.ndarray:
        """Return the members' predictions, as ``(n_members, n_rows[, n_targets])``."""
        means = self._from_members(lambda members: members.swapaxes(0, 1), X)
        return self.target_.shaped(means.swapaxes(0, 1))

    def predict_uncertainty(self, X: Table) -> Uncertainty:
        """Return the variance of each prediction's error, and its two parts.

        Each is in units of y squared, and shaped like ``predict(X)``.
        """
        uncertainty = self._query(self._uncertainty, X)
        return Uncertainty(*map(self.target_.shaped, uncertainty))

    def predict_dist(self, X: Table) -> AnyDistribution:
        """Return the :class:`Distribution` of a new observation at each row.

        With ``calibration=None`` it is scipy's normal, until ``conformalize``.
        """
        forecast, is_flat = self._query(self._forecast, X), not self.target_.shape
        return self.calibration_.distribution(forecast, self.clock_, is_flat)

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

        def interval(rows: QueryRows) -> Interval:
            forecast = self._forecast(rows)
            return self.calibration_.interval(forecast, self.clock_, coverage)

        ends = self._query(interval, X)
        return Interval(*(end.reshape(len(end), *self.target_.shape) for end in ends))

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
        doubts, forecast = self._query(
            lambda r: (self._doubts(r), self._forecast(r)), X
        )
        name = f"n_samples for {len(doubts.total)} rows"
        most = _MOST_DRAWS // doubts.total.size
        checks.require_argument(name, n_samples, checks.count(1, most))
        distribution = self.calibration_.distribution(forecast, self.clock_, False)
        random = np.random.default_rng(checks.draw_seed(random_state))
        shared = self.calibration_.bias, self.usual_loadings_
        scores = joint_scores(doubts, *shared, n_samples, random)
        draws = np.concatenate([distribution.ppf(ndtr(s.clip(-8, 8))) for s in scores])
        return np.moveaxis(self.target_.shaped(draws), 0, -1)

    def conformalize(self, X: Table, y: ArrayLike) -> Self:
        """Recalibrate distributions and variances on new rows, in place of any before.

        Parameters
        ----------
        X : table with n_rows rows
            Rows that ``fit`` has not seen, and that resemble those to come.
        y : array-like of shape (n_rows[, n_targets])
            Their targets.
        """
        targets, clock = self._rows_to_conformalize(X, y), Clock(self.clock_.drift)
        forecast = self._query(self._forecast, X, clock)
        self.calibration_: RegressionCalibration
        self.calibration_ = self.calibration_.conformalized(targets, forecast)
        self.clock_, self.n_unchecked_rows_ = clock, 0
        return self

    def update(self, X: Table, y: ArrayLike, by: By = None) -> Self:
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
        by : str, int or list of them, default=None
            The columns that tell series apart. From then on, each series also gets a
            level and a width of its own. One with few outcomes leans on the whole.
        """
        latest, targets = self._latest_outcomes(X, y)
        clock = self.clock_.advanced(batch := Batch(latest))
        if by is not None:
            clock = clock.split_by(Segments.of(batch, by))
        calibration = self.calibration_.including(targets)
        forecast, units = self._query(
            lambda rows: (self._forecast(rows), rows.moments.std), latest, clock
        )
        plain = forecast._replace(shift=None, width=None)
        untracked = calibration.distribution(plain, Clock(), is_flat=False)
        tracked = calibration.distribution(forecast, clock, is_flat=False)
        expected = forecast.centre, units
        self.clock_ = clock.tracking(batch, targets, expected, untracked, tracked)
        self.calibration_ = calibration
        return self

    @property
    def support_(self) -> tuple:
        """The lowest and the highest value of each target, infinite at an open end."""
        support = self._support
        if support.strays is not None:
            support = support.opened(support.strays.counts > 0)
        shaped = self.target_.shaped
        return shaped(support.low)[()], shaped(support.high)[()]

    @property
    def _support(self) -> Support:
        return (self.calibration_.check or self.calibration_).support

    @property
    def epistemic_scale_(self) -> float | np.ndarray:
        """The weight of the members' variance in the total, for each target."""
        return self.target_.shaped(self.calibration_.spread_scale)[()]

    @property
    def _n_calibration_rows(self) -> int:
        return self.calibration_.n_scores

    def _query(
        self,
        function: Callable[[QueryRows], Result],
        X: Table,
        clock: Clock | None = None,
    ) -> Result:
        clock = clock or self.clock_

        def call(batch: Batch, outputs: Outputs) -> Result:
            moments = self.calibration_.errors.moments(batch, outputs)
            late = clock.lateness(batch, moments.std**2)
            rows = QueryRows(batch, outputs.values, moments, late, late)
            if self.reference_ is not None:
                far = self.reference_.farness(batch, outputs.values.mean(axis=0))
                heading = far.heading if self.support == "auto" else None
                rows = rows._replace(unseen=late + far.variance, heading=heading)
            if clock.trackers:
                shift, width = clock.adjustment(batch, moments.std)
                rows = rows._replace(shift=shift, width=width)
            return function(rows)

        return self._in_chunks(call, X, variances=True)

    def _from_members(
        self, function: Callable[[np.ndarray], Result], X: Table
    ) -> Result:
        if not self.clock_.trackers:  # Then no variances are needed.
            return self._in_chunks(lambda _, outputs: function(outputs.values), X)
        return self._query(
            lambda rows: function(self._moved(rows.members, rows.shift)), X
        )

    def _moved(self, means: np.ndarray, shift: np.ndarray | None) -> np.ndarray:
        """Add the shift that ``update`` has found, which takes none past a bound."""
        if shift is None:
            return means
        low, high = self._support.limits
        return np.clip(means + shift, np.minimum(low, means), np.maximum(high, means))

    def _uncertainty(self, rows: QueryRows) -> Uncertainty:
        return self.calibration_.uncertainty(rows, self.learning_curve_)

    def _mean_and_uncertainty(self, rows: QueryRows) -> tuple[np.ndarray, Uncertainty]:
        return self._moved(rows.members, rows.shift).mean(axis=0), self._uncertainty(
            rows
        )

    def _forecast(self, rows: QueryRows) -> Forecast:
        return self.calibration_.forecast(rows)

    def _doubts(self, rows: QueryRows) -> Doubts:
        total, _, epistemic = self._uncertainty(rows)
        late = np.broadcast_to(rows.late, total.shape)
        members = rows.members.swapaxes(0, 1)
        return Doubts(total + TINY_VARIANCE, epistemic, late, members)

    def _read_outcomes(self, X: Table, y: ArrayLike) -> tuple[Table, np.ndarray]:
        X, targets = super()._read_outcomes(X, y)
        self._stated_bounds(targets)
        return X, targets

    def _read_target(self, data: TrainingSet) -> TrainingSet:
        stated = self._stated_bounds(np.empty(0))
        is_guessed = self.support == "auto"
        data = data.with_target(
            NumericTarget.of(data.y, None if is_guessed else stated)
        )
        self._stated_bounds(data.targets)
        if is_guessed and self.calibration is not None:
            refuse_wild_targets(data)
        return data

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

    def _calibrate(self, evidence: Evidence) -> Today | None:
        pooled = evidence.pooled
        by_row = evidence.for_all_rows(pooled, users=True)
        self.oob_prediction_ = self.target_.shaped(by_row)
        self.usual_loadings_ = np.zeros(1)
        if self.calibration is None:
            self.calibration_ = RegressionCalibration.raw(evidence)
            return None
        if not len(pooled):
            raise ValueError(
                f"The bags leave none of the {len(evidence.data)} rows out of bag. Use "
                "more rows or a lower max_samples, or set calibration=None."
            )
        self.calibration_, today = RegressionCalibration.fit(evidence)
        return today

    def _measure_drift(self, evidence: Evidence, trial: Trial | None) -> np.ndarray:
        def variances(rows: np.ndarray) -> np.ndarray:
            return self._query(
                lambda own: own.moments.std**2, evidence.data.batch[rows].X
            )

        return added_variance(evidence, trial, variances)

    def _note_usual(self, batch: Batch, outputs: Outputs) -> None:
        with limit_threads(1):
            moments = self.calibration_.errors.moments(batch, outputs)
        rows = QueryRows(batch, outputs.values, moments)
        self.usual_loadings_ = self._doubts(rows).usual_loadings()
