"""Learn how the shape of a target's distribution varies from row to row.

This is a conditional transformation model. A rising map takes a value to a normal
score. It is a weighted sum of pieces of two maps: that of the standardised residual,
which suits noise around a mean, and that of the target's own ranks, which suits floors,
heaps and skew. A side model gives each row its shift and its weights.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import expit, ndtri

from skunc._calibration.evidence import Evidence
from skunc._calibration.side_model import Effort, SideModel
from skunc._data.tables.batch import Batch
from skunc._maths.conformal import effective_size
from skunc._maths.distribution import log_normal_mass
from skunc._maths.polyline import Polyline
from skunc._maths.pooling import Pool
from skunc._maths.support import Support
from skunc._models.engine.losses import Loss
from skunc._models.networks.objectives import Members, Validation
from skunc._saved.parts import Saved

_LEAST_ROWS = 100
_BREAKS = np.array([-np.inf, -1.5, -0.75, 0, 0.75, 1.5, np.inf])  # In residual scores.
_RANK_PIECES, _ROWS_PER_RANK_PIECE = (4, 12), 60
_TAIL_WEIGHT, _RANK_WEIGHT = 0.75, 0.4  # Before any training.
_MOST_LOG_WEIGHT = 3  # For the shared weight, and again for each piece's own.
# In training, a value stands for so much to either side, in standard deviations (more
# in the tails) and in scores. Exact hits then earn no spike of density.
_HALF_WIDTH, _LEAST_HALF_SCORE = 0.03, 1e-4
_FAR_SCORE, _ENDLESS_SCORE = (
    5,
    30,
)  # Outliers count as the first, open ends as the second.
_EDGE_SHARE = 0.005  # Rows this far out in mean or spread get the shape at that edge.
# The weights say little about values beyond all targets, so there the score also rises
# by the gain for each e-fold of distance. The knots are in half-ranges from the middle.
_BEYOND, _BEYOND_GAIN = np.array([1, 1.6, 3, 8, 40]), 1.5
_EFFORT = Effort(n_steps=100, learning_rate=0.035, lasso=7, most_rows=5000)
# Where the shape varies by this many nats a row, and rows are many, more effort pays.
_RICH_GAIN, _RICH_EFFORT = 0.05, Effort(n_steps=1200, learning_rate=0.025, lasso=2)
_LEAST_LOG = -12  # No outlier costs more than this, or pulls at all beyond it.
_CLEAR_GAIN = 1  # In standard errors.


@dataclass(frozen=True)
class ShapeModel(Saved, saved_as="shape model"):
    """``tail`` maps standardised residuals to scores, and the next two values of y."""

    tail: Polyline
    ranks: Polyline
    beyond: Polyline
    edges: np.ndarray
    side_model: SideModel

    def predict(
        self, batch: Batch, mean: np.ndarray, std: np.ndarray, unseen: np.ndarray
    ) -> Polyline:
        """Return each row's map from standardised residuals to scores.

        ``unseen`` is the share of the variance that is not in ``std``. It is taken to
        be normal, since nothing says that the skew or the bias grows with it.
        """
        outputs = self.side_model.predict(batch, self.summary(mean, std))
        centre, spread = self._within_edges(mean, std)[..., None]
        z = (np.concatenate([self.ranks.x, self.beyond.x]) - centre) / spread
        z = np.hstack([z, np.broadcast_to(self.tail.x, (len(z), len(self.tail.x)))])
        z.sort()
        z += (1 + np.abs(z)) * (1e-9 * np.arange(z.shape[1]))  # Parts equal knots.
        scores = self.scores(outputs, mean, std, z.T).T
        if len(rows := np.flatnonzero(unseen)):
            near, share = z[rows], unseen[rows, None]
            median = Polyline(scores[rows], near)(np.zeros(len(rows)))[:, None]
            squares = (1 - share) * (near - median) ** 2 + share * scores[rows] ** 2
            z[rows] = np.sqrt(1 - share) * median + np.sign(scores[rows]) * squares**0.5
        return Polyline(z, scores)

    def scores(
        self, outputs: np.ndarray, mean: np.ndarray, std: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """Score ``([knot,] row)`` residuals, given the side model's outputs."""
        centre, spread = self._within_edges(mean, std)
        weights = np.ascontiguousarray(_weights(outputs[:, 1:])[0].T)
        scores = self.beyond(centre + spread * z)
        shift = outputs[:, 0].copy()
        pieces = self.pieces(z, mean, std)
        for weight, (piece, origin) in zip(weights, pieces, strict=True):
            piece *= weight
            scores += piece
            shift -= weight * origin
        return scores + shift

    def _within_edges(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        low, high = self.edges[..., None]
        return np.minimum(np.maximum([mean, std], low), high)

    def summary(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        centre, spread = self._within_edges(mean, std)
        return np.column_stack([self.ranks(centre), np.log(spread)])

    def pieces(
        self, z: np.ndarray, mean: np.ndarray, std: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each piece of both maps, and its value near the row's mean."""
        centre, spread = self._within_edges(mean, std)
        for scores, origin, breaks, weight in [
            (self.tail(z), np.zeros(1), _BREAKS, _TAIL_WEIGHT),
            (
                self.ranks(centre + spread * z),
                self.ranks(centre),
                self.ranks.y,
                _RANK_WEIGHT,
            ),
        ]:
            scores, breaks = scores * weight, breaks * weight
            origins = np.clip(origin * weight, breaks[:-1, None], breaks[1:, None])
            for (start, stop), zero in zip(pairwise(breaks), origins, strict=True):
                yield scores.clip(start, stop), zero


def fit_shape(
    evidence: Evidence,
    y: np.ndarray,
    mean: np.ndarray,
    std: np.ndarray,
    tail: Polyline,
    support: Support,
) -> tuple[ShapeModel | Polyline, Callable[[np.ndarray], np.ndarray]]:
    """Return a shape model and its cross-fitted map, or the tail if it is as good."""
    can_learn = len(y) >= _LEAST_ROWS and SideModel.can_learn_from(evidence)
    if not can_learn or (ranks := _rank_map(y, support)) is None:
        return tail, tail
    edges = np.quantile([mean, std], [_EDGE_SHARE, 1 - _EDGE_SHARE], axis=1)
    model = ShapeModel(
        tail, ranks, _beyond_map(y, support), edges, SideModel(reads_summary=True)
    )
    far, blocks, plain = tail.inverse(np.array([-_FAR_SCORE, _FAR_SCORE])), [], []
    low, high = ((end - mean) / std for end in support.latent_range(y))
    width = _HALF_WIDTH * (1 + np.abs(y - mean) / std)
    missing_width = np.maximum(width - (high - low) / 2, 0)
    for end, side in ((low, -1), (high, 1)):
        z = np.clip(end, *far) + side * missing_width
        offset = side * np.where(np.isinf(end), _ENDLESS_SCORE, _LEAST_HALF_SCORE)
        blocks += [
            offset,
            *(piece - zero for piece, zero in model.pieces(z, mean, std)),
        ]
        plain.append(offset + tail(z))
    ends, summary = np.column_stack(blocks), model.summary(mean, std)
    objective = _IntervalLikelihood(ends.shape[1] // 2 + 1)
    for effort in (_EFFORT, _RICH_EFFORT):
        outputs = model.side_model.fit_predict(
            evidence, summary, ends, objective, effort
        )
        (losses,), _ = objective.loss(outputs.T[None], ends.T[None])
        gains = -np.logaddexp(log_normal_mass(*plain), _LEAST_LOG) - losses
        if len(y) < _RICH_EFFORT.most_rows or gains.mean() < _RICH_GAIN:
            break
    size = effective_size(gains, evidence.weights, evidence.groups)
    if np.average(
        gains, weights=evidence.weights
    ) <= _CLEAR_GAIN * gains.std() / np.sqrt(size):
        return tail, tail
    return model, partial(model.scores, outputs, mean, std)


def _rank_map(y: np.ndarray, support: Support) -> Polyline | None:
    """Map latent values to their ranks' normal scores, with knots in the tails too."""
    low, high = support.low + support.step / 2, support.high - support.step / 2
    inner, ordered = y[(y > support.low) & (y < support.high)], np.sort(y)
    knots = [bound for bound in (low, high) if np.isfinite(bound)]
    if len(inner):
        n_pieces = np.clip(len(y) // _ROWS_PER_RANK_PIECE, *_RANK_PIECES)
        levels = expit(np.linspace(-1, 1, n_pieces + 1) * np.log(len(y)) * 2 / 3)
        levels[[0, -1]] = 0, 1
        knots += list(np.quantile(inner, levels, method="nearest") + support.step / 2)
    if len(x := np.unique(np.clip(knots, low, high))) < 2:
        return None
    # Every piece gets a third of a row, so that it rises even if it holds none.
    counts = np.searchsorted(ordered, x, "right") + 0.5 + np.arange(len(x)) / 3
    return Polyline(x, ndtri(counts / (len(y) + 1 + len(x) / 3)))


def _beyond_map(y: np.ndarray, support: Support) -> Polyline:
    # One flat piece is enough on a side that has a point mass.
    below, above = (
        _BEYOND[: 1 if has_mass else None]
        for has_mass in (y.min() == support.low, y.max() == support.high)
    )
    reach = np.concatenate([-below[::-1], above])
    x = (y.max() + y.min()) / 2 + reach * (np.ptp(y) + support.step) / 2
    return Polyline(x, _BEYOND_GAIN * np.sign(reach) * np.log(np.abs(reach)))


def _weights(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn a shared and each piece's own output, on axis 1, into bounded weights.

    Also return the slope of each output's bounded logarithm.
    """
    bounded = np.tanh(outputs / _MOST_LOG_WEIGHT)
    return np.exp(_MOST_LOG_WEIGHT * (bounded[:, :1] + bounded[:, 1:])), 1 - bounded**2


@dataclass(frozen=True)
class _IntervalLikelihood:
    """The probability between two ends, each given as an offset and its pieces."""

    n_outputs: int

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> Loss:
        weights, bends = _weights(outputs[:, 1:])
        ends = targets.reshape(len(targets), 2, -1, targets.shape[-1])
        weighted = ends[:, :, 1:] * weights[:, None]
        scores = weighted.sum(axis=2, dtype=float) + ends[:, :, 0] + outputs[:, :1]
        logs = np.logaddexp(log_normal_mass(scores[:, 0], scores[:, 1]), _LEAST_LOG)
        pulls = np.exp(-(scores**2) / 2 - logs[:, None]) / np.sqrt(2 * np.pi)
        pulls = (pulls * [[1], [-1]]).astype(outputs.dtype)
        slope = np.empty_like(outputs)
        slope[:, 0] = pulls.sum(axis=1)
        slope[:, 2:] = np.einsum("mer,mekr->mkr", pulls, weighted)
        slope[:, 1] = slope[:, 2:].sum(axis=1)
        slope[:, 1:] *= bends
        return -logs, slope

    def validate(
        self, pool: Pool, outputs: Members, targets: np.ndarray, weights: np.ndarray
    ) -> Validation:
        return Validation(self.loss(pool.mean(outputs).T[None], targets.T[None])[0][0])
