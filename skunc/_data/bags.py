"""Which rows each member sees."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from skunc._saved.parts import Saved

Codes = np.ndarray | None  # Groups or classes that count from 0, if there are any.

HELD_OUT_SHARE = 1 / 5  # Of the rows, for a model that is costly to give fewer.
TRIAL_BAGS = 2  # Choices are made on the first bags, and hold for all members.

_MOST_REPEATS = 1000


@dataclass(frozen=True)
class Bag(Saved, saved_as="bag"):
    """A bit for each row, and how often each row that is in the bag was drawn.

    Bags are saved, since NumPy does not promise to keep its random streams.
    """

    n_rows: int
    bits: np.ndarray
    repeats: np.ndarray | None

    @classmethod
    def of(cls, counts: np.ndarray) -> Self:
        most, is_in = counts.max(), counts > 0
        repeats = counts[is_in].astype(np.min_scalar_type(most)) if most > 1 else None
        return cls(len(counts), np.packbits(is_in), repeats)

    @property
    def seen(self) -> np.ndarray:
        rows = np.flatnonzero(np.unpackbits(self.bits).view(bool))
        return rows if self.repeats is None else np.repeat(rows, self.repeats)

    @property
    def left_out(self) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(~self.bits, count=self.n_rows).view(bool))


@dataclass(frozen=True)
class BagPlan(Saved, saved_as="bag plan"):
    """How bags are drawn over units: groups if there are any, and rows otherwise.

    A member's bag does not depend on the number of members.
    """

    n_units: int
    n_draws: int
    bootstrap: bool
    seed: int

    @classmethod
    def of(
        cls, n_rows: int, groups: Codes, max_samples: float, bootstrap: bool, seed: int
    ) -> Self:
        n_units = n_rows if groups is None else int(groups.max()) + 1
        if n_units < 2:
            raise ValueError(
                "Bags need at least 2 groups; groups holds a single value. Leave "
                "groups out if the rows are independent."
            )
        if isinstance(max_samples, Integral):
            if max_samples > (most := n_rows * (_MOST_REPEATS if bootstrap else 1)):
                raise ValueError(
                    f"max_samples={max_samples} is more than the {n_rows} rows allow, "
                    f"which is {most}. Lower it, or give a fraction."
                )
            max_samples = max_samples / n_rows
        n_draws = max(1, int(max_samples * n_units + 1e-9))
        return cls(n_units, n_draws, bootstrap, seed)

    @property
    def all_equal(self) -> bool:
        return not self.bootstrap and self.n_draws == self.n_units

    @property
    def spread_factor(self) -> float:
        """What turns the members' variance into the sampling variance of a fit.

        It is ``mean(counts)**2 / var(counts)``, for a row's count in a bag.
        """
        share = self.n_draws / self.n_units
        if self.bootstrap:
            return share
        return 1.0 if self.all_equal else share / (1 - share)

    def draw(self, member: int, groups: Codes = None, strata: Codes = None) -> Bag:
        counts = self._unit_counts(member, strata if groups is None else None)
        if groups is not None:
            counts = counts[groups]
        if strata is not None:
            _add_missing_classes(counts, groups, strata, self._random(member, 1))
        return Bag.of(counts)

    def _unit_counts(self, member: int, strata: Codes) -> np.ndarray:
        n_units = self.n_units
        if self.bootstrap:
            draws = self._random(member).integers(n_units, size=self.n_draws)
            return np.bincount(draws, minlength=n_units)
        counts = np.ones(n_units, np.int8)
        if n_left_out := n_units - self.n_draws:
            # The left-out share rotates through an order, shuffled anew each round.
            turn_count = -(-n_units // n_left_out)
            shuffle, turn = divmod(member, turn_count)
            window = np.arange(turn * n_left_out, (turn + 1) * n_left_out)
            counts[self._order(shuffle, strata).take(window, mode="wrap")] = 0
        return counts

    def _order(self, shuffle: int, strata: Codes) -> np.ndarray:
        random = self._random(shuffle)
        order = random.permutation(self.n_units)
        if strata is None:
            return order
        # Space each class evenly, so that no bag loses most of a rare one.
        by_class = order[np.argsort(strata[order], kind="stable")]
        places = [
            (np.arange(size) + random.random()) / size for size in np.bincount(strata)
        ]
        return by_class[np.argsort(np.concatenate(places), kind="stable")]

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])


def _add_missing_classes(
    counts: np.ndarray, groups: Codes, strata: np.ndarray, random: np.random.Generator
) -> None:
    for label in np.flatnonzero(np.bincount(strata, counts) == 0):
        in_bag = np.bincount(strata, counts)
        if in_bag[label]:
            continue  # It came in with the group of an earlier class.
        row = random.choice(np.flatnonzero(strata == label))
        if groups is not None:
            counts[groups == groups[row]] = 1
            continue
        counts[row] = 1
        if in_bag.max() > 1:
            spare = np.flatnonzero((strata == in_bag.argmax()) & (counts > 0))
            counts[random.choice(spare)] -= 1
