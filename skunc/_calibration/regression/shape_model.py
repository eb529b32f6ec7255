"""Learn each row's ``Shape`` with a side model, and how far to trust it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._calibration.side_model import (
    Effort,
    SideModel,
    SideObjective,
    fit_side_model,
)
from skunc._data.tables.batch import Batch
from skunc._maths.conformal import effective_size
from skunc._maths.distribution import log_normal_mass
from skunc._maths.robust import surely_best
from skunc._maths.sampling import ROWS_FOR_A_MODEL, ROWS_FOR_A_TAIL
from skunc._maths.support import Support
from skunc._models.engine.losses import Loss
from skunc._saved.parts import Saved

from .shape import Shape
from .variance import Moments

# In training, a value stands for so many standard deviations to either side, and more
# in the tails. Exact hits then earn no spike of density.
_HALF_WIDTH = 0.03
_FAR_SCORE = 5  # Outliers count as no farther.
_LEAST_LOG = -12  # No outlier costs more than this, or pulls at all beyond it.
_TRUSTS = np.linspace(0, 1, 6)
_EFFORT = Effort(n_steps=100, lasso=7, most_rows=ROWS_FOR_A_MODEL)
# Where the shape varies by this many nats a row, and rows are many, more effort pays.
_RICH_GAIN = 0.05
_RICH_EFFORT = Effort(n_steps=1200, lasso=2, most_rows=ROWS_FOR_A_TAIL)


@dataclass(frozen=True)
class ShapeModel(Saved, saved_as="shape model"):
    side_model: SideModel
    shape: Shape

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        y: np.ndarray,
        moments: Moments,
        shape: Shape,
        support: Support,
    ) -> tuple[Self | None, np.ndarray]:
        """Also return the pooled rows' outputs, cross-fitted.

        The shape is shrunk towards its tail as far as those ask for, or to nothing.
        """
        ends, plain = _interval_ends(y, moments, shape, support)
        objective = SideObjective(shape.n_outputs, partial(_loss, shape))
        for effort in (_EFFORT, _RICH_EFFORT):
            side_model, outputs = fit_side_model(
                evidence, shape.summary(moments), ends, objective, effort
            )
            scores = _score_ends(shape, outputs.T[None], ends.T[None])[0][0]
            logs = np.array([_log_mass(*plain + t * (scores - plain)) for t in _TRUSTS])
            losses = evidence.weights * (logs[0] - logs)
            if len(y) < _RICH_EFFORT.most_rows or -losses[-1].mean() < _RICH_GAIN:
                break
        size = effective_size(logs[-1] - logs[0], evidence.weights, evidence.groups)
        trust = _TRUSTS[surely_best(losses, size)]
        return cls(side_model, replace(shape, trust=trust)) if trust else None, outputs

    def predict(self, batch: Batch, moments: Moments) -> np.ndarray:
        return self.side_model.predict(batch, self.shape.summary(moments))


def _interval_ends(
    y: np.ndarray, moments: Moments, shape: Shape, support: Support
) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's offset and pieces at both ends, and the tail's scores."""
    far = shape.tail.inverse(np.array([-_FAR_SCORE, _FAR_SCORE]))
    low, high = (np.array(support.latent_range(y)) - moments.mean) / moments.std
    width = _HALF_WIDTH * (1 + np.abs(y - moments.mean) / moments.std)
    missing_width = np.maximum(width - (high - low) / 2, 0)
    columns, plain = [], []
    for end, side in ((low, -1), (high, 1)):
        z = np.clip(end, *far) + side * missing_width
        offset = side * np.where(np.isinf(end), 30, 1e-4)  # Opens an end, or parts two.
        columns += [offset, *(piece - zero for piece, zero in shape.pieces(z, moments))]
        plain.append(offset + shape.tail(z))
    return np.column_stack(columns), np.array(plain)


def _score_ends(
    shape: Shape, outputs: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``(member, end, row)`` scores, their pieces, and the weights' slopes."""
    weights, slopes = shape.weights(outputs[:, 1:])
    ends = ends.reshape(len(ends), 2, -1, ends.shape[-1])
    pieces = ends[:, :, 1:] * weights[:, None]
    scores = pieces.sum(axis=2, dtype=float) + ends[:, :, 0] + outputs[:, :1]
    return scores, pieces, slopes


def _log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.logaddexp(log_normal_mass(low, high), _LEAST_LOG)


def _loss(shape: Shape, outputs: np.ndarray, ends: np.ndarray) -> Loss:
    """Minus the log probability between a value's two ends."""
    scores, pieces, bends = _score_ends(shape, outputs, ends)
    logs = _log_mass(scores[:, 0], scores[:, 1])
    pulls = np.exp(-(scores**2) / 2 - logs[:, None]) / np.sqrt(2 * np.pi)
    pulls = (pulls * [[1], [-1]]).astype(outputs.dtype)
    slope = np.empty_like(outputs)
    slope[:, 0] = pulls.sum(axis=1)
    slope[:, 2:] = np.einsum("mer,mekr->mkr", pulls, pieces)
    slope[:, 1] = slope[:, 2:].sum(axis=1)
    slope[:, 1:] *= bends
    return -logs, slope
