"""Learn what a frozen model's errors still have in common with its columns.

Its predictions must stay as they are, but its intervals can lean towards the truth. On
the few rows that it is calibrated on, a ridge regression finds that before a network.
"""

from dataclasses import replace

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._calibration.side_model import SideInputs, SideModel
from skunc._maths.robust import surely_best
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin

_PENALTIES = np.logspace(-3, 3, 13)  # For each row. The last leaves next to nothing.


def fit_shift(evidence: Evidence) -> tuple[SideModel, np.ndarray]:
    """Also return the pooled rows' shifts, each learned without its row."""
    batch, mean = evidence.data.batch[evidence.pool.rows], evidence.pooled
    rows = thin(len(mean), ROWS_FOR_A_MODEL)
    encoding = SideInputs.fit(batch[rows], mean[rows], ramp_budget=0)
    no_range = np.array([-np.inf, np.inf])  # A line goes on beyond the data.
    encoding = replace(encoding, cell_range=no_range, limits=2 * encoding.limits)
    inputs, slopes = encoding.encode(batch, mean), []
    shifts = np.zeros(mean.shape)
    for target, errors in enumerate((evidence.targets - mean).T):
        own, left_out = _ridge(inputs[rows], errors[rows], evidence.weights[rows])
        slopes.append(own)
        shifts[:, target] = inputs @ own
        shifts[rows, target] = left_out
    return SideModel(encoding, [[np.array(slopes)]], "identity", no_range), shifts


def _ridge(
    inputs: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and the leave-one-out fits, at the penalty that is best."""
    usual = 2 * np.median(np.abs(errors)) + 1e-300
    roots = np.sqrt(weights * usual / np.maximum(np.abs(errors), usual))  # As Huber's.
    left, sizes, right = np.linalg.svd(inputs * roots[:, None], full_matrices=False)
    gains = sizes**2 / (sizes**2 + len(errors) * _PENALTIES[:, None])
    projected, leverages = (errors * roots) @ left, gains @ (left**2).T
    rests = (errors - (gains * projected) @ left.T / roots) / (1 - leverages)
    best = surely_best(weights * (np.abs(rests) - np.abs(errors)))
    slopes = (gains[best] * projected / np.maximum(sizes, 1e-150)) @ right
    return slopes, errors - rests[best]
