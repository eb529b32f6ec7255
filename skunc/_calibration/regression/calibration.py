"""Turn regressors' outputs into variances and distributions that match their errors."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from skunc._calibration.evidence import Evidence
from skunc._calibration.learning_curve import LearningCurve, Today
from skunc._calibration.time.clock import Clock
from skunc._data.tables.batch import Batch
from skunc._data.targets import NumericTarget
from skunc._maths.conformal import Interval, allowed_misses
from skunc._maths.decomposition import Uncertainty, from_parts
from skunc._maths.distribution import Distribution
from skunc._maths.leak import Heading, Leak
from skunc._maths.polyline import Polyline
from skunc._maths.robust import standard_error, winsorise
from skunc._maths.sampling import ROWS_FOR_A_MEAN, ROWS_FOR_A_TAIL, thin
from skunc._maths.support import Support
from skunc._saved.parts import Saved
from skunc._types import AnyDistribution

from .check import HeldOut, RankCheck, raw_scores
from .errors import ErrorModel, Forecast
from .joint import fit_bias
from .variance import TINY_VARIANCE, Moments, VarianceModel

_LEAST_SHARE_WITH_SPREAD = 0.25  # Of the pooled rows, to fit on those alone.
# Raw members may agree exactly and still be wrong. Once conformalized, their variance
# gets this share of their out-of-bag squared error, and a hundredth as much of y's.
_FLOOR = 0.1


class QueryRows(NamedTuple):
    """``unseen`` is the rows' variance for being far or late, ``late`` the second.

    ``heading`` is that of ``Farness``, or None if the bounds were stated. For
    ``shift`` and ``width``, see ``Forecast``.
    """

    batch: Batch
    members: np.ndarray
    moments: Moments
    unseen: np.ndarray | float = 0.0
    late: np.ndarray | float = 0.0
    heading: np.ndarray | None = None
    shift: np.ndarray | None = None
    width: np.ndarray | None = None


@dataclass(frozen=True)
class RegressionCalibration(Saved, saved_as="regression calibration"):
    """A model of the errors, then a check by ranks on held-out rows.

    ``conformalized`` replaces the check and nothing before it, so that its rows and
    those to come are scored by the same formula. Raw members have no check until then.
    ``bias`` is that of ``fit_bias``.
    """

    errors: ErrorModel
    support: Support
    floor: np.ndarray | float
    seed: int
    bias: np.ndarray
    check: RankCheck | None = None

    @classmethod
    def raw(cls, evidence: Evidence) -> Self:
        targets, n_targets = evidence.data.targets, evidence.data.target.n_columns
        squares = winsorise((targets - np.median(targets, 0)) ** 2).mean(axis=0) / 100
        if len(evidence.pooled):
            squares += winsorise((evidence.targets - evidence.pooled) ** 2).mean(axis=0)
        normal = Polyline(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))
        variance = VarianceModel.textbook(n_targets)
        errors = ErrorModel(variance, [normal] * n_targets, {})
        support, bias = Support.unbounded(n_targets), np.zeros((2, n_targets))
        return cls(errors, support, _FLOOR * squares, evidence.seed, bias)

    @classmethod
    def fit(cls, evidence: Evidence) -> tuple[Self, Today]:
        assert isinstance(evidence.data.target, NumericTarget)
        support = _without_foreseen_strays(evidence.data.target.support, evidence)
        rows = np.flatnonzero(evidence.pool.counts >= 2)
        if len(rows) < _LEAST_SHARE_WITH_SPREAD * len(evidence.pool.counts):
            # The spread cannot be checked, and the noise already holds it once.
            evidence = replace(evidence, spread_cap=min(1, evidence.spread_cap))
            rows = np.arange(len(evidence.pool.counts))
        evidence = evidence.select(rows[thin(len(rows), ROWS_FOR_A_TAIL)])
        errors, moments, held_out = ErrorModel.fit(evidence, support)
        rows = thin(len(moments.mean), ROWS_FOR_A_MEAN)
        batch = evidence.data.batch[evidence.pool.rows[rows]]
        sample = errors.forecast(batch, Moments(*(part[rows] for part in moments)), 0.0)
        check = RankCheck.fit(held_out, support, is_exact=False)
        fitted = cls(errors, support, 0.0, evidence.seed, np.zeros(0), check)
        return fitted._with_bias(held_out, sample), fitted._today(moments, evidence)

    def conformalized(self, y: np.ndarray, forecast: Forecast) -> Self:
        support, maps = self.support.including(y), self.errors.maps(forecast)
        centre, std = forecast.centre, forecast.std
        scores = raw_scores(y, centre, std, maps, support, self.seed, forecast.heading)
        held_out = HeldOut(y - centre, std, scores, np.ones(len(y)), None)
        check = RankCheck.fit(held_out, support, is_exact=True)
        rows, familiar = thin(len(y), ROWS_FOR_A_MEAN), forecast._replace(heading=None)
        sample = Forecast._make(None if p is None else p[rows] for p in familiar)
        return replace(self, check=check)._with_bias(held_out, sample)

    def including(self, y: np.ndarray) -> Self:
        """Allow for later outcomes, which also end any exact guarantee."""
        assert self.check is not None
        support = self.check.support.including(y)
        return replace(self, check=replace(self.check, support=support, scores=None))

    @property
    def n_scores(self) -> int:
        return 0 if self.check is None else self.check.n_scores

    @property
    def spread_scale(self) -> np.ndarray:
        factor = 1.0 if self.check is None else self.check.factor
        return self.errors.variance.coefficients["spread"] * factor

    def uncertainty(self, rows: QueryRows, curve: LearningCurve | None) -> Uncertainty:
        centre, aleatoric, epistemic = rows.moments
        if self.check is None:
            return from_parts(aleatoric, epistemic)
        factor = self.check.factor * (1 if rows.width is None else rows.width**2)
        aleatoric = aleatoric + self.floor + self.check.constant
        if curve is not None:
            _, aleatoric, epistemic = curve.split(aleatoric, epistemic)
        aleatoric = aleatoric * factor
        if self.errors.shift is not None:
            aleatoric += (centre - rows.members.mean(axis=0)) ** 2
        return from_parts(aleatoric, (epistemic + rows.unseen) * factor)

    def forecast(self, rows: QueryRows) -> Forecast:
        unseen = rows.unseen + self.floor
        forecast = self.errors.forecast(rows.batch, rows.moments, unseen)
        forecast = forecast._replace(shift=rows.shift, width=rows.width)
        if rows.heading is None:
            return forecast
        return forecast._replace(heading=Heading(rows.heading, np.asarray(unseen)))

    def distribution(
        self, forecast: Forecast, clock: Clock, is_flat: bool
    ) -> AnyDistribution:
        """A flat y has no axis for the target."""
        target, check = 0 if is_flat else slice(None), self.check
        if check is None:
            variance = np.maximum(forecast.std**2 - self.floor, TINY_VARIANCE)
            return stats.norm(forecast.centre[:, target], np.sqrt(variance[:, target]))
        loc, scale = forecast.centre[:, target], forecast.std[:, target]
        if forecast.shift is not None and forecast.width is not None:
            loc, scale = (
                loc + forecast.shift[:, target],
                scale * forecast.width[:, target],
            )
        shape, support = self.errors.maps(forecast).of_target(target), check.support
        heading = forecast.heading and Heading(
            *(p[:, target] for p in forecast.heading)
        )
        return Distribution(
            loc,
            scale,
            shape,
            clock.nudged(check.to_normal).of_target(target),
            support[target],
            None if check.scores is None else check.scores[target],
            Leak.of(support[target], loc, scale, shape, heading),
        )

    def interval(self, forecast: Forecast, clock: Clock, coverage: float) -> Interval:
        if self.check is None:
            raise ValueError(
                "With calibration=None, intervals need held-out rows: call "
                'conformalize(X, y) first, or fit with calibration="oob".'
            )
        allowed_misses(self.n_scores, coverage)
        is_flat = forecast.centre.shape[1] == 1  # That is faster.
        return Interval(*self.distribution(forecast, clock, is_flat).interval(coverage))

    def _today(self, moments: Moments, evidence: Evidence) -> Today:
        assert self.check is not None
        spread = self.errors.variance.weighed_spread(evidence)
        derived = (moments.epistemic - spread).clip(0)
        noise, spread, derived = (
            np.average(winsorise(part), axis=0, weights=evidence.weights)
            for part in (moments.aleatoric + self.check.constant, spread, derived)
        )
        total = noise + spread + derived + TINY_VARIANCE
        return Today(
            self.check.factor * total, (spread + derived) / total, derived / total
        )

    def _with_bias(self, held_out: HeldOut, sample: Forecast) -> Self:
        distribution = self.distribution(sample, Clock(), is_flat=False)
        return replace(self, bias=fit_bias(held_out, distribution, sample))


def _without_foreseen_strays(support: Support, evidence: Evidence) -> Support:
    """A bound is none if keeping to it makes the out-of-bag predictions worse."""
    y, mean = evidence.targets, evidence.pooled
    kept = np.array([np.maximum(mean, support.low), np.minimum(mean, support.high)])
    losses = (y - kept) ** 2 - (y - mean) ** 2
    errors = np.apply_along_axis(standard_error, 1, losses)
    return support.opened(losses.mean(axis=1) > 2 * errors)
