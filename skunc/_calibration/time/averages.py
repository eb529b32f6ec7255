"""Moving averages that choose their own length, and resist a few bad values."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri

WINDOWS = 2 ** np.arange(1, 12)  # In rows. No older error is kept.
LEAST_MEMORY = 100
FARTHEST = 5  # In standard deviations.

_PRIOR_ROWS = 4  # So many rows that went as expected come before the first outcome.
_PRIOR_TRUST = 0.1  # Until it has done better than the averages.
_NEIGHBOURS = 15


class Level(NamedTuple):
    """The latest level, and what its forerunners left of each error."""

    level: float
    left: np.ndarray

    @classmethod
    def of(
        cls, errors: np.ndarray, units: np.ndarray, power: int, lags: np.ndarray
    ) -> Self:
        values, scales = errors / units**power, units ** (1 - power)
        values = _without_outliers(values, scales)
        weights = 1 / (1 + (scales / np.median(scales)) ** 2)
        windows = WINDOWS[np.searchsorted(WINDOWS, lags.min()) :]
        level, past = follow(values, weights, 0, lags, windows)
        return cls(level, (values - past) * units**power)


def follow(
    values: np.ndarray,
    weights: np.ndarray,
    prior: float,
    lags: np.ndarray,
    windows: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Blend moving averages by how well each has lately predicted ``lags`` rows ahead.

    Return the latest average, and the one by which each row was predicted. The
    ``prior`` competes too, as a window of no rows.
    """
    n = len(values)
    padded = np.append(np.full(_PRIOR_ROWS, weights.mean()), weights)
    changes = padded * np.append(np.zeros(_PRIOR_ROWS), values - prior)
    sums, totals = (np.append(0, np.cumsum(part)) for part in (changes, padded))
    stops = _PRIOR_ROWS + np.append(np.arange(1, n + 1) - lags, n).clip(0)
    starts = (stops - np.append(0, windows)[:, None]).clip(0)
    window_weights = (totals[stops] - totals[starts]).clip(1e-300)
    means = prior + (sums[stops] - sums[starts]) / window_weights
    memory = max(1, min(n // 3, max(LEAST_MEMORY, 8 * int(np.median(lags)))))
    losses = (means[:, -1 - memory : -1] - values[-memory:]) ** 2 @ weights[-memory:]
    losses += 1e-300
    trust = (losses.min() / losses) ** (memory / 4)
    trust[0] *= _PRIOR_TRUST
    blend = trust @ means / trust.sum()
    return float(blend[-1]), blend[:-1]


def _without_outliers(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Pull in what lies far from its neighbours. A run that lasts is a jump."""
    padded = np.append(np.zeros(_PRIOR_ROWS), values)
    usual = median_filter(padded, _NEIGHBOURS, mode="reflect")
    usual[-_NEIGHBOURS // 2 :] = np.median(padded[-_NEIGHBOURS // 2 - 1 :])
    usual = usual[_PRIOR_ROWS:]
    offsets = (values - usual) / scales
    sizes = np.append(np.ones(_PRIOR_ROWS), np.abs(offsets))
    deviations = median_filter(sizes, 2 * _NEIGHBOURS + 1)[_PRIOR_ROWS:] / ndtri(0.75)
    most = FARTHEST * np.maximum(1, deviations)
    return usual + offsets.clip(-most, most) * scales
