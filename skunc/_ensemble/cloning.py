"""Make members from the user's template, which is never changed, and fit them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial

import numpy as np
from sklearn.base import clone

from skunc._data.bags import Bag
from skunc._data.fingerprints import fingerprint
from skunc._data.training_set import TrainingSet
from skunc._ensemble.adapters import adapter_for, own_randomness
from skunc._ensemble.adapters.base import SEED_PARAMETERS
from skunc._ensemble.member import Member
from skunc._ensemble.wrappers import parts
from skunc._parallel.workers import Advance, Workers
from skunc._types import Estimator

from .adapters import adapter_of
from .member import blame, interruptible
from .wrappers import innermost


def derive_seed(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0] >> 1)


def new_members(
    template: Estimator, bags: Mapping[int, Bag], ensemble_seed: int, reset: bool
) -> list[Member]:
    """Clone the template for each numbered bag, and seed every part of it.

    Without ``reset`` only unset seeds are filled, alike in all members.
    """
    if not all(adapter_for(part).clones_as_it_is for part in parts(template)):
        template = deepcopy(template)
        for part in parts(template):
            adapter_for(part).make_cloneable(part, reset)
    members = []
    for number, bag in bags.items():
        seed = derive_seed(ensemble_seed, number if reset else 0)
        own_parts = parts(estimator := clone(template))
        with own_randomness(own_parts, seed):
            for position, part in enumerate(own_parts):
                adapter_for(part).seed(part, derive_seed(seed, position), reset)
        members.append(Member(number, estimator, seed, bag))
    return members


def settings_of(template: Estimator) -> dict[str, str]:
    """Hash each plain parameter, to tell later which ones the user has changed."""
    return {
        name: fingerprint(value if is_plain(value) else type(value).__qualname__)
        for name, value in template.get_params().items()
        if name.rpartition("__")[2] not in SEED_PARAMETERS
    }


def is_plain(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return np.isscalar(value) or isinstance(value, np.ndarray)


def fit_members(
    members: Sequence[Member], data: TrainingSet, workers: Workers
) -> list[Estimator]:
    """Fit members that come from one template, and return their estimators."""
    if not members:
        return []
    adapter = adapter_of(members[0].estimator)
    fitted = adapter.fit_together(members, data, workers)
    return fitted or workers.fit(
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
