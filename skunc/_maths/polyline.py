"""Rising, piecewise-linear maps, of which every row may have its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skunc._saved.parts import Saved


@dataclass(frozen=True)
class Polyline(Saved, saved_as="polyline"):
    """Knots lie on the last axis. Beyond its ends a polyline goes straight on."""

    x: np.ndarray
    y: np.ndarray

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.x, self.y))

    def of_target(self, target: int | slice) -> "Polyline":
        return Polyline(self.x[..., target, :], self.y[..., target, :])

    @property
    def inverse(self) -> "Polyline":
        return Polyline(self.y, self.x)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self.x.ndim > 1 or np.ndim(x) < 2 or x.flags.c_contiguous:
            return self.with_slope(x)[0]
        # Each row's rising knots lie together here, which interp is quick to follow.
        y, is_beyond = np.interp(x.T, *self), (self.x[0] > x.T) | (self.x[-1] < x.T)
        y[is_beyond] = self.with_slope(x.T[is_beyond])[0]
        return y.T

    def then(self, other: "Polyline") -> "Polyline":
        """Return the one line that applies this one, and then the other."""
        y = np.unique(np.r_[self.y, other.x, 2 * other.x[[0, -1]]].round(6))
        knots = np.unique(self.x, return_index=True)[1]
        return Polyline(Polyline(self.y[knots], self.x[knots])(y), other(y))

    def with_slope(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        xs, ys, n_knots = self.x.ravel(), self.y.ravel(), self.x.shape[-1]
        if self.x.ndim == 1:
            start = xs[1:-1].searchsorted(x, side="right")
            # A repeated knot's segment has no slope, and is never chosen.
            slopes = (ys[1:] - ys[:-1]) / np.maximum(xs[1:] - xs[:-1], 1e-300)
            slope = slopes.take(start)
        else:
            # A binary search in all rows at once, for the segment's first knot.
            start = np.arange(0, len(xs), n_knots).reshape(self.x.shape[:-1])
            n_segments = n_knots - 1
            while half := n_segments // 2:
                start = start + half * (xs[start + half] <= x)
                n_segments -= half
            slope = (ys[start + 1] - ys[start]) / (xs[start + 1] - xs[start])
        return ys.take(start) + slope * (x - xs.take(start)), slope

    @classmethod
    def stack(cls, lines: Sequence["Polyline"]) -> "Polyline":
        """Join lines on a new axis before the knots. Shorter ones repeat a knot."""
        most = max(line.x.shape[-1] for line in lines)

        def padded(knots: np.ndarray) -> np.ndarray:
            if not (missing := most - knots.shape[-1]):
                return knots
            places = np.arange(most)
            return knots[..., np.maximum(places - missing, places > 0)]

        xs = np.stack([padded(line.x) for line in lines], axis=-2)
        return cls(xs, np.stack([padded(line.y) for line in lines], axis=-2))
