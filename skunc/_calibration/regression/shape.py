"""A distribution whose shape varies from row to row: a transformation model.

A rising map takes a value to a normal score. It is a weighted sum of pieces of two
maps: that of the standardised residual, which suits noise around a mean, and that of
the target's own ranks, which suits floors, heaps and skew.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import expit, ndtri

from skunc._maths.polyline import Polyline
from skunc._maths.robust import run_quantiles
from skunc._maths.support import Support
from skunc._saved.parts import Saved

from .variance import Moments

_BREAKS = np.array([-np.inf, -1.5, -0.75, 0, 0.75, 1.5, np.inf])  # In residual scores.
_RANK_PIECES = 4, 12
_ROWS_PER_RANK_PIECE = 60
_START_WEIGHTS = 0.75, 0.4  # Of the residual's pieces and of the ranks'.
_MOST_LOG_WEIGHT = 3  # For the shared weight, and again for each piece's own.
_EDGE_SHARE = 0.005  # Rows this far out in mean or spread get the shape at that edge.
# The weights say little about values beyond all targets, so there the score rises
# anyway. The knots are in half-ranges from the middle, and give the score's logarithm.
_BEYOND = np.array([1, 1.6, 3, 8, 40])


@dataclass(frozen=True)
class Shape(Saved, saved_as="shape"):
    """``tail`` maps standardised residuals to scores, and the next two values of y.

    A row's ``outputs`` are its shift, a weight for all pieces, and one for each. Its
    score moves from the tail's to theirs as far as ``trust`` says.
    """

    tail: Polyline
    ranks: Polyline
    beyond: Polyline
    edges: np.ndarray
    breaks: np.ndarray
    start_weights: tuple[float, float]
    most_log_weight: float
    trust: float = 1.0

    @classmethod
    def of(
        cls, y: np.ndarray, moments: Moments, tail: Polyline, support: Support
    ) -> Self:
        shares = [_EDGE_SHARE, 1 - _EDGE_SHARE]
        edges = np.quantile([moments.mean, moments.std], shares, axis=1)
        maps = tail, _rank_map(np.sort(y), support), _beyond_map(np.sort(y), support)
        return cls(*maps, edges, _BREAKS, _START_WEIGHTS, _MOST_LOG_WEIGHT)

    @property
    def n_outputs(self) -> int:
        return len(self.breaks) + len(self.ranks.x)

    def summary(self, moments: Moments) -> np.ndarray:
        """Return what a side model should know of the members."""
        centre, spread = self._within_edges(moments)
        return np.column_stack([self.ranks(centre), np.log(spread)])

    def maps(
        self, outputs: np.ndarray, moments: Moments, unseen: np.ndarray
    ) -> Polyline:
        """Return each row's map from standardised residuals to scores.

        ``unseen`` is the share of the variance that is not in ``moments``. It is taken
        to be normal, since nothing says that the skew or the bias grows with it.
        """
        centre, spread = self._within_edges(moments)[..., None]
        z = (np.concatenate([self.ranks.x, self.beyond.x]) - centre) / spread
        z = np.hstack([z, np.broadcast_to(self.tail.x, (len(z), len(self.tail.x)))])
        z.sort()
        z += (1 + np.abs(z)) * (1e-9 * np.arange(z.shape[1]))  # Parts equal knots.
        scores = self.scores(outputs, moments, z.T).T
        if len(rows := np.flatnonzero(unseen)):
            near, share = z[rows], unseen[rows, None].clip(0, 1)
            median = Polyline(scores[rows], near)(np.zeros(len(rows)))[:, None]
            squares = (1 - share) * (near - median) ** 2 + share * scores[rows] ** 2
            z[rows] = np.sqrt(1 - share) * median + np.sign(scores[rows]) * squares**0.5
        return Polyline(z, scores)

    def scores(
        self, outputs: np.ndarray, moments: Moments, z: np.ndarray
    ) -> np.ndarray:
        """Score ``([knot,] row)`` residuals."""
        centre, spread = self._within_edges(moments)
        weights = self.weights(outputs[:, 1:])[0].T.copy()
        scores, shift = self.beyond(centre + spread * z), outputs[:, 0].copy()
        pieces = self.pieces(z, moments)
        for weight, (piece, origin) in zip(weights, pieces, strict=True):
            piece *= weight
            scores += piece
            shift -= weight * origin
        return self.trust * (scores + shift) + (1 - self.trust) * self.tail(z)

    def pieces(
        self, z: np.ndarray, moments: Moments
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each piece of both maps, and its value near the row's mean."""
        centre, spread = self._within_edges(moments)
        of_residual = self.tail(z), np.zeros(1), self.breaks
        of_rank = self.ranks(centre + spread * z), self.ranks(centre), self.ranks.y
        for parts, weight in zip(
            (of_residual, of_rank), self.start_weights, strict=True
        ):
            scores, origin, breaks = (part * weight for part in parts)
            origins = np.clip(origin, breaks[:-1, None], breaks[1:, None])
            for (start, stop), zero in zip(pairwise(breaks), origins, strict=True):
                yield scores.clip(start, stop), zero

    def weights(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the shared and each piece's own output, on axis 1, into weights.

        Also return the slope of each output's bounded logarithm.
        """
        bounded = np.tanh(outputs / self.most_log_weight)
        logs = self.most_log_weight * (bounded[:, :1] + bounded[:, 1:])
        return np.exp(logs), 1 - bounded**2

    def _within_edges(self, moments: Moments) -> np.ndarray:
        low, high = self.edges[..., None]
        return np.minimum(np.maximum([moments.mean, moments.std], low), high)


def _rank_map(ordered: np.ndarray, support: Support) -> Polyline:
    """Map latent values to their ranks' normal scores, with knots in the tails too."""
    n_rows, half = len(ordered), support.step / 2
    low, high = support.low + half, support.high - half
    knots = [bound for bound in (low, high) if np.isfinite(bound)]
    if len(inner := ordered[(ordered > support.low) & (ordered < support.high)]):
        n_pieces = np.clip(n_rows // _ROWS_PER_RANK_PIECE, *_RANK_PIECES)
        shares = expit(np.linspace(-1, 1, n_pieces + 1) * np.log(n_rows) * 2 / 3)
        shares[[0, -1]] = 0, 1
        quantiles = run_quantiles(inner, shares)
        knots += list(support.observed(quantiles) + half)
    if len(x := np.unique(np.clip(knots, low, high))) < 2:  # As with two values.
        x = x + np.array([-0.25, 0.25]) * np.ptp(ordered)
    # Every piece gets a third of a row, so that it rises even if it holds none.
    counts = np.searchsorted(ordered, x, "right") + 0.5 + np.arange(len(x)) / 3
    return Polyline(x, ndtri(counts / (n_rows + 1 + len(x) / 3)))


def _beyond_map(ordered: np.ndarray, support: Support) -> Polyline:
    # One flat piece is enough on a side that has a point mass.
    below = _BEYOND[:1] if ordered[0] == support.low else _BEYOND
    above = _BEYOND[:1] if ordered[-1] == support.high else _BEYOND
    steps, (low, high) = np.r_[-below[::-1], above], run_quantiles(ordered, [0, 1])
    x = (high + low) / 2 + steps * (high - low + support.step) / 2
    return Polyline(x, 1.5 * np.sign(steps) * np.log(np.abs(steps)))
