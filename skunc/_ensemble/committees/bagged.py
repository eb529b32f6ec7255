"""Clones of a base, each fitted on its own bag."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import BagPlan
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import thin
from skunc._data.training_set import Fingerprint, TrainingSet
from skunc._ensemble.adapters import adapter_of, own_randomness
from skunc._ensemble.member import Member, blame
from skunc._ensemble.wrappers import innermost, is_search, nesting, parts
from skunc._maths.decomposition import Outputs
from skunc._parallel.threads import limit_threads
from skunc._parallel.workers import Workers, map_in_threads
from skunc._types import Estimator

from .base import Committee
from .cloning import derive_seed, new_members, settings_of
from .fitting import fit_members

_PROBE_ROWS = 200  # Enough for a mean variance.
_ROWS_FOR_THREADS = 4000  # Starting and polling them takes about 15 ms.


@dataclass(frozen=True)
class BaggedCommittee(Committee, saved_as="bagged committee"):
    """It keeps what a warm start must find unchanged, and what it needs to go on."""

    plan: BagPlan
    fingerprint: Fingerprint
    kept: np.ndarray | None
    settings: dict[str, str] = field(default_factory=dict)
    n_stages: int = 0

    def check_resumable(
        self, base: Estimator, data: TrainingSet, plan: BagPlan, n_members: int
    ) -> None:
        if not self.fingerprint.matches(data):
            problem = "the same X, y, weights and groups, since members keep their bags"
        elif plan != self.plan:
            problem = "the same max_samples and bootstrap"
        elif n_members < len(self):
            problem = f"n_estimators of at least {len(self)}; got {n_members}"
        elif _kinds(base) != _kinds(self.estimators[0]):
            problem = "the same kind of estimator"
        else:
            return
        raise ValueError(
            f"warm_start needs {problem}. Set warm_start=False to start afresh."
        )

    def grown(
        self,
        base: Estimator,
        data: TrainingSet,
        n_members: int,
        reset: bool,
        workers: Workers,
    ) -> Self:
        """Train the members on if the base has a warm start, and add those missing."""
        kept, settings, stage = self.estimators, self.settings, self.n_stages + 1
        if not kept or getattr(innermost(base), "warm_start", False) is True:
            settings = settings_of(base)
            changed = {name for name, _ in settings.items() - self.settings.items()}
            changes = {k: v for k, v in base.get_params().items() if k in changed}
            members = []
            for number, (model, bag) in enumerate(zip(kept, self.bags, strict=True)):
                # A copy trains on, so that a failure cannot harm the fitted member.
                copy = deepcopy(model).set_params(**deepcopy(changes))
                seed = derive_seed(derive_seed(self.seed, stage), number)
                members.append(Member(number, copy, seed, bag, is_fitted=True))
            kept = fit_members(members, data, workers)
        trained = replace(self, estimators=kept, settings=settings, n_stages=stage)
        return trained.with_more(base, data, n_members, reset, workers)

    def with_more(
        self,
        base: Estimator,
        data: TrainingSet,
        n_members: int,
        reset: bool,
        workers: Workers,
    ) -> Self:
        numbers = range(len(self), n_members)
        bags = {n: self.plan.draw(n, data.groups, data.labels) for n in numbers}
        members = new_members(base, bags, self.seed, reset)
        for member in members if self.estimators else ():
            adapter_of(base).join(member.estimator, self.estimators[0])
        estimators = self.estimators + fit_members(members, data, workers)
        return replace(self, estimators=estimators, bags=[*self.bags, *bags.values()])

    def __len__(self) -> int:
        return len(self.estimators)

    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        return self._query(range(len(self)), variances, batch)

    def evidence(self, data: TrainingSet, n_jobs: int | None) -> Evidence:
        def query(number: int, rows: np.ndarray) -> Outputs:
            ask = partial(self._query, [number], True)
            return self._on_rows(ask, data.batch, rows, 1)[0]

        rows = [bag.left_out for bag in self.bags]
        n_jobs = n_jobs if sum(map(len, rows)) > _ROWS_FOR_THREADS else None
        with limit_threads(1):
            each = [
                *map_in_threads(lambda n: query(n, rows[n]), range(len(self)), n_jobs)
            ]
        levels = np.full((len(self), self.response.n_columns), np.inf)
        caps = np.full(len(self), self.plan.spread_factor)
        for number, model in enumerate(self.estimators):
            adapter = adapter_of(model)
            if adapter.variance_kind(innermost(model)) == "posterior":
                seen = self.bags[number].seen
                probe = query(number, seen[thin(len(seen), _PROBE_ROWS)])
                levels[number] = np.asarray(probe.variances).mean(axis=0)
                # A posterior already holds the sampling variance, so none is added.
                caps[number] = min(1, caps[number])
            elif not adapter.differs_by_bags:
                caps[number] = 1
        return replace(
            self._gather(data, rows, each),
            spread_cap=caps.mean(),
            posterior_levels=None if np.isinf(levels).all() else levels,
        )

    def first_member_on(self, batch: Batch, rows: np.ndarray) -> np.ndarray:
        return self._on_rows(partial(self._query, [0], False), batch, rows, 1)[0].values

    @cached_property
    def _kinds_of_part(self) -> list[Estimator]:
        return [*{type(part): part for part in parts(self.estimators)}.values()]

    def _query(self, numbers: Sequence[int], variances: bool, batch: Batch) -> Outputs:
        models, outputs = [self.estimators[number] for number in numbers], None
        adapter, *others = set(map(adapter_of, models))
        if not others:
            with blame(numbers[0], models[0], "predict"):
                outputs = adapter.predict_together(models, batch)
        if outputs is None:
            each = []
            with own_randomness(self._kinds_of_part, 0):
                for number, model in zip(numbers, models, strict=True):
                    with blame(number, model, "predict"):
                        each.append(self.response.of(model, batch.X, variances))
            outputs = Outputs.stack(each)
        for part in outputs:
            if part is not None and not np.isfinite(part).all():
                place = np.argwhere(~np.isfinite(part))[0, 0]
                with blame(numbers[place], models[place], "predict"):
                    raise ValueError("it returned NaN or infinity. Check its input.")
        return outputs


def _kinds(model: Estimator) -> list[type]:
    """List the nested classes, down to a search, which may pick any."""
    return [*map(type, takewhile(lambda part: not is_search(part), nesting(model)))]
