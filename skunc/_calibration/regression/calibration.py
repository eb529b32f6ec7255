"""Turn regressors' outputs into variances and distributions that match their errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats

from skunc._calibration.evidence import Evidence
from skunc._calibration.time.tracking import LEVELS, Tracker, expected_size
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import thin
from skunc._maths.conformal import (
    Interval,
    allowed_misses,
    effective_size,
    sorted_scores,
)
from skunc._maths.decomposition import Outputs
from skunc._maths.distribution import Distribution
from skunc._maths.polyline import Polyline
from skunc._maths.robust import winsorise
from skunc._maths.support import Support
from skunc._saved.parts import Saved
from skunc._types import Frozen

from .correction import Correction
from .joint import fit_level
from .recalibration import raw_scores, recalibration
from .shape import ShapeModel, fit_shape
from .total import fit_total
from .variance import TINY_VARIANCE, VarianceModel

_LEAST_SHARE_WITH_SPREAD = 0.25  # Of the pooled rows, to fit on those alone.
_MOST_ROWS = 50_000  # They pin a 90% interval's coverage to about a thousandth.
# Raw members may agree exactly and still be wrong. Once conformalized, their variance
# gets this share of their out-of-bag squared error, and a trace of the target's.
_FLOOR_OF_ERROR, _FLOOR_OF_TARGET = 0.1, 1e-3
_MOST_SQUARE, _MOST_SHARE = 6, 0.2  # See _few_members.
_LEVEL_ROWS = (
    300  # Enough to tell how far the distributions' means are from the base's.
)
_NORMAL = Polyline(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))


@dataclass(frozen=True)
class Check(Saved, saved_as="check"):
    """What held-out rows showed.

    ``factor`` and ``constant`` are those of ``fit_total``, for each target, and
    ``level`` that of ``fit_level``. Only ``conformalize`` keeps its sorted ``scores``.
    """

    support: Support
    recalibration: Polyline
    n_scores: int
    factor: np.ndarray
    constant: np.ndarray
    level: np.ndarray
    scores: np.ndarray | None = None


@dataclass(frozen=True)
class RegressionCalibration(Saved, saved_as="regression calibration"):
    """A variance, then a shape for each target, then a check on held-out rows.

    ``conformalized`` replaces the check and nothing before it, so that its rows and
    those to come are scored by the same formula. Raw members have no check until then.
    """

    variance: VarianceModel
    shapes: Sequence[Polyline | ShapeModel]
    support: Support
    floor: np.ndarray | float
    seed: int
    check: Check | None = None
    trackers: Sequence[Tracker] = ()
    correction: Correction | None = None

    @classmethod
    def raw(cls, evidence: Evidence) -> Self:
        pooled = evidence.pooled
        targets, n_targets = evidence.data.targets, pooled.shape[1]
        floor = _FLOOR_OF_TARGET * winsorise(
            (targets - np.median(targets, 0)) ** 2
        ).mean(0)
        if len(pooled):
            floor += _FLOOR_OF_ERROR * winsorise((evidence.targets - pooled) ** 2).mean(
                0
            )
        variance, support = (
            VarianceModel.textbook(n_targets),
            Support.unbounded(n_targets),
        )
        return cls(variance, [_NORMAL] * n_targets, support, floor, evidence.seed)

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        support = evidence.data.support or Support.read(evidence.targets)
        has_spread = evidence.pool.counts >= 2
        if has_spread.mean() < _LEAST_SHARE_WITH_SPREAD:
            # The spread cannot be checked, and the noise already holds it once.
            evidence = replace(evidence, spread_cap=min(1, evidence.spread_cap))
            has_spread[:] = True
        rows = np.flatnonzero(has_spread)
        evidence = evidence.select(rows[thin(len(rows), _MOST_ROWS)])
        correction, shifts = (
            Correction.fit(evidence) if evidence.is_frozen else (None, 0)
        )
        if correction is not None:
            evidence = replace(evidence, values=[v + shifts for v in evidence.values])
        variance, tails, columns = VarianceModel.fit(evidence)
        shapes: list[Polyline | ShapeModel] = []
        scores, totals, weights, groups = [], [], evidence.weights, evidence.groups
        for target, tail in enumerate(tails):
            y, mean, total, spread, extra = (
                c[:, target] for c in (evidence.targets, *columns)
            )
            size = effective_size(np.abs(y - mean), weights, groups)
            std = np.sqrt(total)
            totals.append(fit_total((y - mean) ** 2, total + extra, weights, size))
            shape, to_score = fit_shape(
                evidence, y, mean, std, tail.polyline(), support[target]
            )
            if shape is to_score:  # A shape model may lean on X, not on the members.
                std = std * _few_members(evidence, (y - mean) / std, spread / total)
            raw = raw_scores(y, mean, std, to_score, support[target], evidence.seed)
            shapes.append(shape)
            scores.append(sorted_scores(raw, weights, groups))
        lines = Polyline.stack([*map(recalibration, scores)])
        factor, constant = np.transpose(totals)
        check = Check(
            support, lines, min(map(len, scores)), factor, constant, np.empty(0)
        )
        fitted = cls(
            variance, shapes, support, 0.0, evidence.seed, check, (), correction
        )
        mean, total = columns[:2]
        rows = thin(len(mean), _LEVEL_ROWS)
        batch = evidence.data.batch[evidence.pool.rows[rows]]
        sample = fitted._parts(batch, mean[rows], total[rows], 0.0)
        errors = evidence.targets - mean
        return fitted._with_level(errors, np.sqrt(total), weights, groups, sample)

    def conformalized(self, y: np.ndarray, parts: list[np.ndarray]) -> Self:
        """Check on new rows, given their targets and their ``distribution_parts``."""
        support, (mean, std, *lines) = self.support.including(y), parts
        shape = self._shape(lines)
        scores = np.sort(raw_scores(y, mean, std, shape, support, self.seed), axis=0).T
        pairs = zip(((y - mean) ** 2).T, (std**2).T, strict=True)
        totals = np.transpose(
            [fit_total(*pair, np.ones(len(y)), np.inf) for pair in pairs]
        )
        to_normal = Polyline.stack([*map(recalibration, scores)])
        check = Check(
            support, to_normal, len(y), totals[0], totals[1], self.level, scores
        )
        sample = [part[thin(len(y), _LEVEL_ROWS)] for part in parts]
        checked = replace(self, check=check, trackers=())
        return checked._with_level(y - mean, std, np.ones(len(y)), None, sample)

    def updated(self, y: np.ndarray, parts: list[np.ndarray]) -> Self:
        """Track outcomes in time order, given their ``distribution_parts``."""
        check: Any = self.check
        check = replace(check, support=check.support.including(y), scores=None)
        now, mean = replace(self, check=check), parts[0]
        untracked = replace(now, trackers=()).distribution(parts, False)
        sizes = expected_size(untracked.ppf(LEVELS[:, None, None]), mean)
        predicted = now.distribution(parts, False)
        ranks = predicted.cdf(y) - [[[1]], [[0]]] * predicted.pmf(y)
        trackers = [
            tracker.updated((y - mean)[:, n], sizes[:, n], ranks[..., n])
            for n, tracker in enumerate(self.trackers or [Tracker()] * y.shape[1])
        ]
        return replace(now, trackers=trackers)

    def moved(self, means: np.ndarray) -> np.ndarray:
        """Add the level that ``update`` has found to the members' predictions."""
        if not self.trackers or self.check is None:
            return means
        moved = means + [tracker.level for tracker in self.trackers]
        return moved.clip(self.check.support.low, self.check.support.high)

    @property
    def n_scores(self) -> int:
        return 0 if self.check is None else self.check.n_scores

    @property
    def level(self) -> np.ndarray:
        return (
            np.zeros((2, len(self.shapes))) if self.check is None else self.check.level
        )

    @property
    def spread_scale(self) -> np.ndarray:
        factor = 1.0 if self.check is None else self.check.factor
        return self.variance.coefficients["spread"] * factor

    def decompose(
        self, batch: Batch, outputs: Outputs, unseen: np.ndarray | float
    ) -> list[np.ndarray]:
        """Return the mean, the aleatoric variance and the epistemic one.

        ``unseen`` is the variance for being far from the training rows, or later.
        """
        centre, aleatoric, epistemic = self._decompose(batch, outputs)
        if self.check is None:
            return [centre, aleatoric, epistemic]
        factor = self.check.factor
        mean = centre if self.correction is None else outputs.values.mean(axis=0)
        bias = centre - mean
        if self.trackers:
            mean = self.moved(outputs.values).mean(axis=0)
            factor = factor * [tracker.width**2 for tracker in self.trackers]
        aleatoric += self.floor + self.check.constant
        return [mean, aleatoric * factor + bias**2, (epistemic + unseen) * factor]

    def distribution_parts(
        self, batch: Batch, outputs: Outputs, unseen: np.ndarray | float
    ) -> list[np.ndarray]:
        """Return means and standard deviations, then any knots that differ by row.

        They are those before any update.
        """
        mean, aleatoric, epistemic = self._decompose(batch, outputs)
        known = aleatoric + epistemic + self.floor + TINY_VARIANCE
        return self._parts(batch, mean, known, unseen)

    def _decompose(self, batch: Batch, outputs: Outputs) -> list[np.ndarray]:
        if self.correction is not None:
            shift = self.correction.predict(batch, outputs.values.mean(axis=0))
            outputs = outputs._replace(values=outputs.values + shift)
        return self.variance.decompose(batch, outputs)

    def _parts(
        self,
        batch: Batch,
        mean: np.ndarray,
        known: np.ndarray,
        unseen: np.ndarray | float,
    ) -> list[np.ndarray]:
        std = np.sqrt(known + unseen)
        if not any(isinstance(shape, ShapeModel) for shape in self.shapes):
            return [mean, std]
        shares = unseen / (known + unseen)
        lines = [
            shape.predict(batch, mean[:, n], np.sqrt(known[:, n]), shares[:, n])
            if isinstance(shape, ShapeModel)
            else Polyline(*(np.tile(knots, (len(mean), 1)) for knots in shape))
            for n, shape in enumerate(self.shapes)
        ]
        return [mean, std, *Polyline.stack(lines)]

    def distribution(self, parts: list[np.ndarray], is_flat: bool) -> Frozen:
        """Assemble ``distribution_parts``. A flat y has no axis for the target."""
        (mean, std, *lines), check = parts, self.check
        target = 0 if is_flat else slice(None)
        if check is None:
            variance = np.maximum(std**2 - self.floor, TINY_VARIANCE)
            return stats.norm(mean[:, target], np.sqrt(variance[:, target]))
        shape, to_normal = self._shape(lines), check.recalibration
        if trackers := self.trackers:
            mean = mean + [tracker.level for tracker in trackers]
            std = std * [tracker.width for tracker in trackers]
            each = [t.after(to_normal.of_target(n)) for n, t in enumerate(trackers)]
            to_normal = Polyline.stack(each)
        return Distribution(
            mean[:, target],
            std[:, target],
            shape.of_target(target),
            to_normal.of_target(target),
            check.support[target],
            None if check.scores is None else check.scores[target],
        )

    def require_coverage(self, coverage: float) -> None:
        if self.check is None:
            raise ValueError(
                "With calibration=None, intervals need held-out rows: call "
                'conformalize(X, y) first, or fit with calibration="oob".'
            )
        allowed_misses(self.n_scores, coverage)

    def interval(
        self,
        batch: Batch,
        outputs: Outputs,
        unseen: np.ndarray | float,
        coverage: float,
    ) -> Interval:
        parts = self.distribution_parts(batch, outputs, unseen)
        return Interval(
            *self.distribution(parts, len(self.shapes) == 1).interval(coverage)
        )

    def _with_level(
        self,
        errors: np.ndarray,
        std: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
        parts: list[np.ndarray],
    ) -> Self:
        check: Any = self.check
        sample = self.distribution(parts, is_flat=False), parts[0], parts[1]
        level = fit_level(errors, std, weights, groups, sample)
        return replace(self, check=replace(check, level=level))

    def _shape(self, lines: list[np.ndarray]) -> Polyline:
        """Return the rows' own knots if there are any, or else those that all share."""
        if lines:
            return Polyline(*lines)
        return Polyline.stack([s for s in self.shapes if isinstance(s, Polyline)])


def _few_members(evidence: Evidence, z: np.ndarray, spread: np.ndarray) -> float:
    """Return how much larger the errors of a few members are than those of all.

    Each row's part in it is capped, and so is the result: were it wholly wrong, a 90%
    interval would still cover 86%.
    """
    extra = spread * (1 / evidence.pool.counts - 1 / len(evidence.values))
    extra, squares = np.minimum([extra, z**2], _MOST_SQUARE) @ evidence.weights
    return (1 - min(_MOST_SHARE, extra / (squares or 1))) ** -0.5
