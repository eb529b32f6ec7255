"""Make members from the user's template, which is never changed."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
from sklearn.base import clone

from skunc._data.bags import Bag
from skunc._data.tables.rows import fingerprint
from skunc._ensemble.adapters import adapter_for, own_randomness
from skunc._ensemble.adapters.base import SEED_PARAMETERS
from skunc._ensemble.member import Member
from skunc._ensemble.wrappers import parts
from skunc._types import Estimator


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
