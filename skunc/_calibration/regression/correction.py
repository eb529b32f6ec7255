"""Learn what a frozen model's errors still have in common with its columns.

Its predictions must stay as they are, but its intervals can lean towards the truth.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import thin
from skunc._models.encoder import NO_RAMPS, TableEncoder
from skunc._saved.parts import Saved

_LEAST_ROWS, _MOST_ROWS, _MOST_COLUMNS, _FLAG_BUDGET = 30, 10_000, 300, 100
_PENALTIES = np.logspace(-3, 1, 9)  # For each row.
_LIMIT = 4  # In standard deviations, for inputs. Errors pull fully up to their median.
_CLEAR_GAIN = 1  # In standard errors.


@dataclass(frozen=True)
class Correction(Saved, saved_as="correction"):
    """A ridge regression of the errors on the columns and on the prediction."""

    encoder: TableEncoder
    slopes: np.ndarray

    @classmethod
    def fit(cls, evidence: Evidence) -> tuple[Self | None, np.ndarray | float]:
        """Also return the pooled rows' corrections, each learned without its row."""
        batch, mean = evidence.data.batch[evidence.pool.rows], evidence.pooled
        is_table = batch.is_table and len(batch.schema.names) <= _MOST_COLUMNS
        if not is_table or len(mean) < _LEAST_ROWS or evidence.groups is not None:
            return None, 0.0
        encoder = TableEncoder(batch.schema, mean.shape[1])
        cells = encoder.arrange(np.hstack([batch.cells(batch.schema), mean]))
        encoder.fit(cells, 0, _FLAG_BUDGET)
        inputs, rows = _inputs(encoder, cells), thin(len(mean), _MOST_ROWS)
        fits = [
            _robust_ridge(inputs[rows], errors[rows], evidence.weights[rows])
            for errors in (evidence.targets - mean).T
        ]
        slopes, left_out = (np.transpose(part) for part in zip(*fits, strict=True))
        corrections = inputs @ slopes
        corrections[rows] = left_out
        return (cls(encoder, slopes), corrections) if slopes.any() else (None, 0.0)

    def predict(self, batch: Batch, mean: np.ndarray) -> np.ndarray:
        cells = self.encoder.arrange(
            np.hstack([batch.cells(self.encoder.schema), mean])
        )
        return _inputs(self.encoder, cells) @ self.slopes


def _inputs(encoder: TableEncoder, cells: np.ndarray) -> np.ndarray:
    return encoder.expand(cells, NO_RAMPS, np.float64).clip(-_LIMIT, _LIMIT)


def _robust_ridge(
    inputs: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and the leave-one-out fits, or zeros without a clear gain."""
    usual = 2 * np.median(np.abs(errors)) + 1e-300
    roots = np.sqrt(weights * usual / np.maximum(np.abs(errors), usual))  # As Huber's.
    left, sizes, right = np.linalg.svd(inputs * roots[:, None], full_matrices=False)
    gains = sizes**2 / (sizes**2 + len(errors) * _PENALTIES[:, None])
    projected, leverages = (errors * roots) @ left, gains @ (left**2).T
    rests = (errors - (gains * projected) @ left.T / roots) / (1 - leverages)
    best = np.argmin(np.abs(rests) @ weights)
    saved = weights * (np.abs(errors - np.median(errors)) - np.abs(rests[best]))
    if saved.mean() <= _CLEAR_GAIN * saved.std() / np.sqrt(len(saved)):
        return np.zeros(inputs.shape[1]), np.zeros(len(errors))
    slopes = (gains[best] * projected / np.maximum(sizes, 1e-150)) @ right
    return slopes, errors - rests[best]
