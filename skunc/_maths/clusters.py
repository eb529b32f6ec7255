"""Stand in for points by the means of small groups of them."""

import numpy as np

from .robust import SEVERAL

_ROWS_PER_CENTRE = 7  # At the start. Those that end with too few rows are dropped.
_MOST_CENTRES = 128


def cluster(points: np.ndarray) -> np.ndarray:
    """Take a few steps of k-means on shuffled points, and keep the means of several."""
    centres = points[: min(1 + len(points) // _ROWS_PER_CENTRE, _MOST_CENTRES)]
    for least in (1, SEVERAL - 2, SEVERAL):
        nearest = _nearest(centres, points)
        sizes = np.bincount(nearest, minlength=len(centres))
        sums = np.zeros(centres.shape)
        np.add.at(sums, nearest, points)
        if not (is_kept := sizes >= least).any():
            return points.mean(axis=0, keepdims=True)
        centres = sums[is_kept] / sizes[is_kept, None]
    return centres


def offsets_from(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return each point less the nearest centre."""
    return points - centres[_nearest(centres, points)]


def _nearest(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    closeness = points @ centres.T
    closeness -= np.sum(centres**2, axis=1) / 2
    return closeness.argmax(axis=1)
