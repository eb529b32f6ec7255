"""The clones of one base, each fitted on its own bag."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.bags import Bag, BagPlan
from skunc._data.tables.batch import Batch
from skunc._data.targets import Target
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_of, own_randomness
from skunc._ensemble.asking import ask
from skunc._ensemble.cloning import derive_seed, fit_members, new_members, settings_of
from skunc._ensemble.member import Member, blame
from skunc._ensemble.routing import Kind, bag_share
from skunc._ensemble.wrappers import innermost, parts
from skunc._maths.decomposition import Outputs
from skunc._maths.sampling import ROWS_FOR_A_MEAN, ROWS_FOR_A_MODEL, thin
from skunc._parallel.workers import Workers, map_in_threads
from skunc._saved.parts import Saved
from skunc._types import Estimator

from .base import gather, on_rows


class Growth(NamedTuple):
    """How members are made: from which seed, whether reset, and by whom."""

    seed: int
    reset: bool
    workers: Workers


@dataclass(frozen=True)
class Clones(Saved, saved_as="clones"):
    """``target`` is as these estimators know it. ``settings`` are for a warm start."""

    target: Target
    estimators: list[Estimator] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    n_stages: int = 0

    def trained_on(self, kind: Kind, bags: Sequence[Bag], growth: Growth) -> Self:
        """Start a stage, in which the estimators train on if the base says so."""
        stage = self.n_stages + 1
        has_warm_start = getattr(innermost(kind.base), "warm_start", False) is True
        if self.estimators and not has_warm_start:
            return replace(self, n_stages=stage)
        settings, members = settings_of(kind.base), []
        changed = {name for name, _ in settings.items() - self.settings.items()}
        changes = {k: v for k, v in kind.base.get_params().items() if k in changed}
        for number, (model, bag) in enumerate(zip(self.estimators, bags, strict=True)):
            # A copy trains on, so that a failure cannot harm the fitted member.
            copy = deepcopy(model).set_params(**deepcopy(changes))
            seed = derive_seed(derive_seed(growth.seed, stage), number)
            members.append(Member(number, copy, seed, bag, is_fitted=True))
        trained = fit_members(members, kind.data, growth.workers)
        return replace(self, estimators=trained, settings=settings, n_stages=stage)

    def filled(self, kind: Kind, bags: Sequence[Bag], growth: Growth) -> Self:
        """Fit a clone on each bag that has none."""
        missing = dict(list(enumerate(bags))[len(self.estimators) :])
        members = new_members(kind.base, missing, growth.seed, growth.reset)
        if self.estimators:
            for member in members:
                adapter_of(kind.base).join(member.estimator, self.estimators[0])
        fitted = fit_members(members, kind.data, growth.workers)
        return replace(self, estimators=self.estimators + fitted)

    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        return self._query(range(len(self.estimators)), variances, batch)

    def member_on(self, number: int, data: TrainingSet, rows: np.ndarray) -> Outputs:
        return on_rows(partial(self._query, [number], True), data, rows, 1)[0]

    def evidence(
        self, data: TrainingSet, bags: Sequence[Bag], plan: BagPlan, n_jobs: int | None
    ) -> Evidence:
        rows, numbers = [bag.left_out for bag in bags], range(len(bags))
        if sum(map(len, rows)) < ROWS_FOR_A_MODEL:  # Threads take 15 ms to start.
            n_jobs = None
        each = map_in_threads(
            lambda n: self.member_on(n, data, rows[n]), numbers, n_jobs
        )
        evidence = gather(self.estimators, data, rows, list(each), plan.seed)
        usual = np.full((len(bags), self.target.n_columns), np.inf)
        caps = np.full(len(bags), plan.spread_factor)
        for number, (model, bag) in enumerate(zip(self.estimators, bags, strict=True)):
            adapter = adapter_of(model)
            if adapter.stated_variance(innermost(model)) == "posterior":
                some = bag.seen[thin(len(bag.seen), ROWS_FOR_A_MEAN)]
                variances = np.asarray(self.member_on(number, data, some).variances)
                usual[number] = variances.mean(axis=0)
                # A posterior already holds the sampling variance, so none is added.
                caps[number] = min(1, caps[number])
            elif not adapter.differs_by_bags:
                caps[number] = 1
        if np.isfinite(usual).any():
            evidence = replace(evidence, usual_variances=usual)
        return replace(evidence, spread_cap=caps.mean())

    @cached_property
    def _distinct_parts(self) -> list[Estimator]:
        return [*{type(part): part for part in parts(self.estimators)}.values()]

    def _query(self, numbers: Sequence[int], variances: bool, batch: Batch) -> Outputs:
        models, outputs = [self.estimators[number] for number in numbers], None
        adapter, *others = set(map(adapter_of, models))
        if not others:
            with blame(numbers[0], models[0], "predict"):
                outputs = adapter.predict_together(models, batch)
        if outputs is None:
            each = []
            with own_randomness(self._distinct_parts, 0):
                for number, model in zip(numbers, models, strict=True):
                    with blame(number, model, "predict"):
                        each.append(ask(self.target, model, batch.X, variances))
            outputs = Outputs.stack(each)
        for part in outputs:
            if part is not None and not np.isfinite(part).all():
                place = np.argwhere(~np.isfinite(part))[0, 0]
                with blame(numbers[place], models[place], "predict"):
                    raise ValueError("it returned NaN or infinity. Check its input.")
        return outputs


def refit_early(
    kinds: Sequence[Kind], shares: np.ndarray, growth: Growth, is_late: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit one more member on a bag of the early rows, and try it on all others."""
    early, late, each = np.flatnonzero(~is_late), np.flatnonzero(is_late), []
    in_bag = bag_share(kinds)
    for (base, data), share in zip(kinds, shares, strict=True):
        if share:
            cut = data.part(~is_late)
            plan = BagPlan.of(len(cut), cut.groups, in_bag, False, growth.seed)
            if not len((bag := plan.draw(0, cut.groups, cut.strata)).left_out):
                raise ValueError("No early row was left out of its bag.")
            rows = np.append(early[bag.left_out], late)
            clones = Clones(data.target).filled(Kind(base, cut), [bag], growth)
            each.append(share * clones.member_on(0, data, rows).values)
    return rows, np.sum(each, axis=0)
