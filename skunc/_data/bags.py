"""Which rows each member sees."""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

_MOST_REPEATS = 1000


class Bag(NamedTuple):
    seen: np.ndarray
    left_out: np.ndarray


@dataclass(frozen=True)
class Bags:
    """A recipe for every member's bag, which stores a seed instead of indices.

    Bags are drawn over units: groups if there are any, and rows otherwise.
    A member's bag does not depend on the number of members.
    """

    n_rows: int
    n_draws: int
    bootstrap: bool
    seed: int
    groups: np.ndarray | None
    labels: np.ndarray | None

    @classmethod
    def plan(
        cls,
        n_rows: int,
        max_samples: float,
        bootstrap: bool,
        seed: int,
        groups: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> "Bags":
        """Size the bags. ``groups`` and ``labels`` are codes that count from 0."""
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
        return cls(n_rows, n_draws, bootstrap, seed, groups, labels)

    @property
    def n_units(self) -> int:
        return self.n_rows if self.groups is None else int(self.groups.max()) + 1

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

    def draw(self, member: int) -> Bag:
        """Return a member's rows and the others, both in their original order."""
        counts = self._unit_counts(member)
        if self.groups is not None:
            counts = counts[self.groups]
        if self.labels is not None:
            self._add_missing_classes(counts, self.labels, member)
        if self.bootstrap:
            seen = np.repeat(np.arange(self.n_rows), counts)
        else:
            seen = np.flatnonzero(counts != 0)
        return Bag(seen, np.flatnonzero(counts == 0))

    def _unit_counts(self, member: int) -> np.ndarray:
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
            counts[self._order(shuffle).take(window, mode="wrap")] = 0
        return counts

    def _order(self, shuffle: int) -> np.ndarray:
        random = self._random(shuffle)
        order = random.permutation(self.n_units)
        if self.labels is None or self.groups is not None:
            return order
        # Space each class evenly, so that no bag loses most of a rare one.
        by_class = order[np.argsort(self.labels[order], kind="stable")]
        places = [
            (np.arange(size) + random.random()) / size
            for size in np.bincount(self.labels)
        ]
        return by_class[np.argsort(np.concatenate(places), kind="stable")]

    def _add_missing_classes(
        self, counts: np.ndarray, labels: np.ndarray, member: int
    ) -> None:
        random = self._random(member, 1)
        for label in np.flatnonzero(np.bincount(labels, counts) == 0):
            in_bag = np.bincount(labels, counts)
            if in_bag[label]:
                continue  # It came in with the group of an earlier class.
            row = random.choice(np.flatnonzero(labels == label))
            if self.groups is not None:
                counts[self.groups == self.groups[row]] = 1
                continue
            counts[row] = 1
            if in_bag.max() > 1:
                spare = np.flatnonzero((labels == in_bag.argmax()) & (counts > 0))
                counts[random.choice(spare)] -= 1

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])
