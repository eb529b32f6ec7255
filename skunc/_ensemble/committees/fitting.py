"""Fit members on their bags: together if their adapter can, else one by one."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_for, adapter_of, own_randomness
from skunc._ensemble.member import Member, blame, interruptible
from skunc._ensemble.wrappers import innermost, parts
from skunc._parallel.workers import Advance, Workers
from skunc._types import Estimator


def fit_members(
    members: Sequence[Member], data: TrainingSet, workers: Workers
) -> list[Estimator]:
    """Fit members that come from one template, and return their estimators."""
    if not members:
        return []
    adapter = adapter_of(members[0].estimator)
    return adapter.fit_together(members, data, workers) or workers.fit(
        partial(_fit_each, data, workers.thread_share), members
    )


def _fit_each(
    data: TrainingSet, threads: int | None, members: Sequence[Member], advance: Advance
) -> list[Estimator]:
    fitted = []
    for number, model, seed, bag, is_fitted, _ in members:
        if is_fitted:
            model = deepcopy(model)  # joblib hands large arrays over read-only.
        X, y, parameters = data.cut(bag.seen)
        for part in (own_parts := parts(model)):
            name = adapter_for(part).thread_parameter
            if name and threads and part.get_params().get(name) is None:
                part.set_params(**{name: threads})
        with (
            blame(number, model, "fit"),
            own_randomness(own_parts, seed),
            interruptible(),
        ):
            model.fit(X, y, **parameters)
        if adapter_of(model).was_interrupted(innermost(model)):
            raise KeyboardInterrupt
        fitted.append(model)
        advance(1)
    return fitted
