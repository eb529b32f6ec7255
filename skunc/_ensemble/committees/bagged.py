"""Members that blend one or more kinds of base, each member on a bag of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import TRIAL_BAGS, Bag, BagPlan
from skunc._data.fingerprints import Fingerprint
from skunc._data.tables.batch import Batch
from skunc._data.targets import Target
from skunc._ensemble.adapters import adapter_of
from skunc._ensemble.routing import Kind
from skunc._ensemble.wrappers import is_search, nesting
from skunc._maths.decomposition import Outputs
from skunc._types import Estimator

from .base import Committee
from .blended_member import blend_of
from .clones import Clones, Growth
from .weighing import fit_weights, least_helpful


@dataclass(frozen=True)
class BaggedCommittee(Committee, saved_as="bagged committee"):
    """``clones`` holds each kind that is kept, by its place. The first always is.

    A warm start must find the ``plan`` and the data's ``fingerprint`` unchanged.
    """

    clones: dict[int, Clones]
    plan: BagPlan
    fingerprint: Fingerprint

    @classmethod
    def empty(cls, target: Target, kinds: Sequence[Kind], plan: BagPlan) -> Self:
        clones = {place: Clones(kind.data.target) for place, kind in enumerate(kinds)}
        data, weights = kinds[0].data, np.zeros(len(kinds))
        fingerprint = Fingerprint.of(data)
        return cls(target, plan.seed, [], data.kept, weights, clones, plan, fingerprint)

    def __len__(self) -> int:
        return len(self.bags)

    @cached_property
    def estimators(self) -> list[Estimator]:
        if len(self.weights) == 1:
            return self.clones[0].estimators
        kept, weights = self.clones.values(), self.weights[list(self.clones)]
        targets = [clones.target for clones in kept]
        members = zip(*(clones.estimators for clones in kept), strict=True)
        return [blend_of(list(own), weights, self.target, targets) for own in members]

    @property
    def first_estimator(self) -> Estimator:
        return self.clones[0].estimators[0]

    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        """Variances are those of the first kind that states any."""
        each = [clones.outputs(batch, variances) for clones in self.clones.values()]
        stated = (own.variances for own in each if own.variances is not None)
        return Outputs(self._blend([own.values for own in each]), next(stated, None))

    def check_resumable(
        self, kinds: Sequence[Kind], plan: BagPlan, n_members: int
    ) -> None:
        if len(kinds) != len(self.weights):
            counts = f"{len(self.weights)}, not {len(kinds)}"
            problem = f"the same kind of estimator, and as many: {counts}"
        elif not self.fingerprint.matches(kinds[0].data):
            problem = "the same X, y, weights and groups, since members keep their bags"
        elif plan != self.plan:
            problem = "the same max_samples and bootstrap"
        elif n_members < len(self):
            problem = f"n_estimators of at least {len(self)}; got {n_members}"
        elif any(
            _classes_in(kinds[place].base) != _classes_in(clones.estimators[0])
            for place, clones in self.clones.items()
        ):
            problem = "the same kind of estimator"
        else:
            return
        raise ValueError(
            f"warm_start needs {problem}. Set warm_start=False to start afresh."
        )

    def grown(
        self, kinds: Sequence[Kind], n_members: int, growth: Growth
    ) -> tuple[Self, Evidence]:
        """Fit what is missing. At first, a kind must earn its place on a few bags."""
        data, numbers = kinds[0].data, range(len(self), n_members)
        new_bags = [self.plan.draw(n, data.groups, data.strata) for n in numbers]
        bags = self.bags + new_bags
        clones = {
            place: own.trained_on(kinds[place], self.bags, growth)
            for place, own in self.clones.items()
        }
        evidence: dict[int, Evidence] = {}

        def fill(places: Iterable[int], own_bags: list[Bag]) -> None:
            for place in places:
                clones[place] = clones[place].filled(kinds[place], own_bags, growth)
                evidence[place] = clones[place].evidence(
                    kinds[place].data, own_bags, self.plan, growth.workers.n_jobs
                )

        fill([0], bags)
        if not self.bags:
            fill(range(1, len(kinds)), bags[:TRIAL_BAGS])
            while (idle := least_helpful(evidence)) is not None:
                del clones[idle], evidence[idle]
        fill(clones.keys() - {0}, bags)
        weights = np.zeros(len(kinds))
        weights[list(clones)] = fit_weights([evidence[place] for place in clones])
        grown = replace(self, bags=bags, weights=weights, clones=clones)
        return grown, grown._blend_evidence([evidence[place] for place in clones])

    def abridged(self, kinds: Sequence[Kind]) -> list[Kind]:
        """Give the kinds the choices that these members have made, for extra fits."""
        changed = list(kinds)
        for place, own in self.clones.items():
            base, data = kinds[place]
            changed[place] = Kind(
                adapter_of(base).abridged(base, own.estimators[0]), data
            )
        return changed

    def like_it(self, kinds: Sequence[Kind], growth: Growth, plan: BagPlan) -> Self:
        """Fit a few members on other bags, with the same weights."""
        data, clones = kinds[0].data, {}
        bags = [plan.draw(n, data.groups, data.strata) for n in range(TRIAL_BAGS)]
        for place, own in self.clones.items():
            clones[place] = Clones(own.target).filled(kinds[place], bags, growth)
        return replace(self, bags=bags, clones=clones, plan=plan)

    def _blend(self, values: Sequence[np.ndarray]) -> np.ndarray:
        if len(values) == 1:
            return values[0]
        return np.einsum("k,k...->...", self.weights[list(self.clones)], values)

    def _blend_evidence(self, each: list[Evidence]) -> Evidence:
        members = zip(*(own.values for own in each), strict=True)
        return replace(
            next((own for own in each if own.variances is not None), each[0]),
            values=[*map(self._blend, members)],
            data=each[0].data,
            needs_noise_model=any(own.needs_noise_model for own in each),
            has_probabilities=all(own.has_probabilities for own in each),
            spread_cap=self.weights[list(self.clones)]
            @ [own.spread_cap for own in each],
        )


def _classes_in(model: Estimator) -> list[type]:
    """List the nested classes, down to a search, which may pick any."""
    return [*map(type, takewhile(lambda part: not is_search(part), nesting(model)))]
