"""A rough size for each row's target, relative to which a model can learn it.

Where targets span orders of magnitude, an error that is nothing to the large rows
swamps the small ones. Over a baseline, all rows are alike.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skunc._data.tables.schema import Schema
from skunc._maths.robust import run_quantiles
from skunc._maths.sampling import COLUMNS_FOR_A_MODEL, ROWS_FOR_A_MODEL, thin
from skunc._saved.parts import Saved

from .encoder import NO_RAMPS, DateUse, TableEncoder

_ROWS_PER_INPUT = 15  # All members share the baseline, so no row may weigh much in it.
_WIDE = 3  # A column whose upper decile is so many times its lower one is logged.
_MARGIN = np.log(10)  # Beyond the baselines of the training rows.


@dataclass(frozen=True)
class Baseline(Saved, saved_as="baseline"):
    """A ridge regression of the target's logarithm, within ``log_range``.

    Columns with one of the ``knees`` are logged, and others kept within ``cell_range``.
    Those that are ``relative``, as lags are, reach the model over the baseline.
    ``limits`` are the target's bounds.
    """

    knees: np.ndarray
    encoder: TableEncoder
    cell_range: np.ndarray
    slopes: np.ndarray
    log_range: tuple[float, float]
    relative: np.ndarray
    limits: tuple

    @classmethod
    def fit(
        cls,
        schema: Schema,
        dates: dict[int, DateUse],
        cells: np.ndarray,
        y: np.ndarray,
        limits: tuple,
    ) -> Self | None:
        rows = thin(len(y), ROWS_FOR_A_MODEL)
        cells, y = cells[rows], y[rows].clip(0)
        is_number = np.equal(schema.holds, "number")
        knees = np.array([_knee(c) if _is_wide(c) else 0 for c in cells.T]) * is_number
        logged, logs = _logged(cells, knees), log_above(y, _knee(y))
        encoder = TableEncoder(schema, dates=dates)
        encoder.fit(arranged := encoder.arrange(logged), 0, 2 * COLUMNS_FOR_A_MODEL)
        inputs = encoder.expand(arranged, NO_RAMPS, np.float64)
        is_trend = np.isin(encoder.plain_places, list(encoder.date_uses))
        fits = [
            _ridge(inputs, logs, np.append(is_used, True))
            for is_used in (is_number[encoder.plain_sources], ~is_trend)
            if is_used.sum() * _ROWS_PER_INPUT <= len(y)
        ]
        if not fits:
            return None
        # Levels and cycles are better left to the model, unless they set the size.
        slopes, _ = fits[-1] if fits[-1][1] < fits[0][1] / 2 else fits[0]
        fitted = inputs @ slopes
        low, high = run_quantiles(np.sort(fitted), [0, 1])
        ranges, is_logged = encoder.ranges(arranged), knees[encoder.sources] > 0
        ranges[:, is_logged] = [[-np.inf], [np.inf]]  # A power law goes on.
        relative = _go_with(fitted, logged, knees > 0)
        log_range = low - _MARGIN, high + _MARGIN
        return cls(knees, encoder, ranges, slopes, log_range, relative, limits)

    def apply(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's cells, with the baseline's logarithm last, and that."""
        logged = _logged(cells, self.knees)
        inputs = self.encoder.expand(
            self.encoder.arrange(logged).clip(*self.cell_range), NO_RAMPS, np.float64
        )
        logs = np.vecdot(inputs, self.slopes).clip(*self.log_range)[:, None]
        return np.hstack([logged - self.relative * logs, logs]), np.exp(logs)


def log_above(values: np.ndarray, knee: np.ndarray | float) -> np.ndarray:
    """A logarithm that turns straight below the knee, and so takes zero and less."""
    return np.arcsinh(values / knee) + np.log(knee / 2)


def _logged(cells: np.ndarray, knees: np.ndarray) -> np.ndarray:
    cells, wide = cells.copy(), knees > 0
    cells[:, wide] = log_above(cells[:, wide], knees[wide])
    return cells


def _go_with(logs: np.ndarray, cells: np.ndarray, is_logged: np.ndarray) -> np.ndarray:
    """Mark the logged columns that vary far less once ``logs`` are taken off."""
    marks, own = is_logged.copy(), cells[:, is_logged]
    left = np.nanvar(own - logs[:, None], axis=0)
    marks[is_logged] = left < np.nanvar(own, axis=0) / 2
    return marks


def _is_wide(values: np.ndarray) -> bool:
    if len(values := values[~np.isnan(values)]) == 0 or values.min() < 0:
        return False
    low, high = np.quantile(values, [0.1, 0.9])
    return high > _WIDE * low and len(np.unique(values)) > 2


def _knee(values: np.ndarray) -> float:
    return float(run_quantiles(np.sort(values[values > 0]), [0])[0] / 2)


def _ridge(
    inputs: np.ndarray, logs: np.ndarray, is_used: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the slopes, with the intercept last, and the squared error."""
    used, slopes = inputs[:, is_used], np.zeros(len(is_used))
    penalties = np.append(np.full(used.shape[1] - 1, 0.1), 0)
    slopes[is_used] = np.linalg.solve(used.T @ used + np.diag(penalties), used.T @ logs)
    return slopes, np.mean((logs - inputs @ slopes) ** 2)
