"""Give a network a few inputs for a category with too many levels for a flag each."""

from typing import NamedTuple

import numpy as np

from skunc._maths.effects import backfit, slots_of, without_trend

_N_FOLDS = 5
_MOST_OUTPUTS = 16  # More classes are mixed down at random, which keeps them apart.
# Less is nothing: of the target's variance in an effect, and of that in other folds.
_LEAST_SHARE = 0.01


class LevelTask(NamedTuple):
    """The training rows' categories, and the inputs that may explain the same."""

    columns: list[np.ndarray]
    sizes: list[int]
    others: np.ndarray
    targets: np.ndarray
    units: np.ndarray

    def fit(self, seen: np.ndarray, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Learn each slot's inputs from one bag. Also return those of every row.

        A row in the bag gets them from the other folds, since the network would learn
        to trust an input that held its own target. Related rows share a fold.
        """
        random, seen = np.random.default_rng(seed), np.unique(seen)
        columns = [slots[seen] for slots in self.columns]
        targets, others = self.targets[seen], self.others[seen]
        values = without_trend(columns, self.sizes, targets, others, random)
        tables = [effects.means for effects in backfit(columns, self.sizes, values)]
        inputs = look_up(tables, self.columns)
        variance = inputs[seen].var(axis=0)
        folds = (random.permutation(self.units.max() + 1) % _N_FOLDS)[self.units[seen]]
        for fold in range(_N_FOLDS):
            own, rest = folds == fold, folds != fold
            fitted = backfit([c[rest] for c in columns], self.sizes, values[rest])
            means = [effects.means for effects in fitted]
            inputs[seen[own]] = look_up(means, [c[own] for c in columns])
        carries = inputs[seen].var(axis=0) > _LEAST_SHARE * variance
        gains = carries / np.sqrt(variance + _LEAST_SHARE)
        pairs = zip(tables, np.split(gains, len(tables)), strict=True)
        tables = [(table * gain).astype(np.float32) for table, gain in pairs]
        return tables, inputs * gains


def look_up(tables: list[np.ndarray], columns: list[np.ndarray]) -> np.ndarray:
    pairs = zip(tables, columns, strict=True)
    return np.hstack([table[slots] for table, slots in pairs], dtype=np.float32)


def columns_of(codes: np.ndarray) -> list[np.ndarray]:
    return [*map(slots_of, codes.T)]


def condensed(targets: np.ndarray) -> np.ndarray:
    """Standardise targets or one-hot classes, without what repeats or is too much."""
    if targets.dtype == bool and targets.shape[1] == 2:
        targets = targets[:, 1:]
    if targets.shape[1] > _MOST_OUTPUTS:
        shape = targets.shape[1], _MOST_OUTPUTS
        targets = targets @ np.random.default_rng(0).normal(size=shape)
    return (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-12)
