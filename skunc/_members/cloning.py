"""Make members from the user's template, which is never changed."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .wrappers import comes_from, innermost

_SEED_PARAMETERS = ("random_state", "random_seed", "seed")


class Member(NamedTuple):
    """An estimator on its way to be fitted."""

    number: int
    estimator: Any
    seed: int


def member_seed(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0] >> 1)


def new_member(template: Any, number: int, ensemble_seed: int, reset: bool) -> Member:
    """Clone the template, and seed every part of it.

    Without ``reset`` only unset seeds are filled, alike in all members.
    """
    seed = member_seed(ensemble_seed, number if reset else 0)
    estimator = _clone(template)
    for position, part in enumerate(_parts(estimator)):
        _set_seed(part, member_seed(seed, position), overwrite=reset)
    if comes_from(net := innermost(estimator), "skorch"):
        from .torch import set_starting_weights

        set_starting_weights(net, innermost(template), seed, reset)
    return Member(number, estimator, seed)


def _clone(template: Any) -> Any:
    # CatBoost copies list parameters such as cat_features, which clone rejects.
    if any(comes_from(part, "catboost") for part in _parts(template)):
        template = deepcopy(template)
        for part in _parts(template):
            if comes_from(part, "catboost"):
                part.__sklearn_clone__ = partial(part.__class__, **part.get_params())
    return clone(template)


def limit_own_threads(estimator: Any, threads: int) -> None:
    """Cap the libraries that would take every core, whatever OpenMP's limit."""
    for part in _parts(estimator):
        for package, name in {"lightgbm": "n_jobs", "catboost": "thread_count"}.items():
            if comes_from(part, package) and part.get_params().get(name) is None:
                part.set_params(**{name: threads})


def continued_member(
    fitted: Any, number: int, seed: int, changes: dict[str, Any]
) -> Member:
    """Copy a fitted member to train on, so that a failure cannot harm it."""
    estimator = deepcopy(fitted).set_params(**deepcopy(changes))
    return Member(number, estimator, member_seed(seed, number))


def settings_of(template: Any) -> dict[str, str]:
    """Hash each plain parameter, to tell later which ones the user has changed."""
    return {
        name: joblib.hash(value if _is_plain(value) else type(value).__qualname__)
        for name, value in template.get_params().items()
        if name.rpartition("__")[2] not in _SEED_PARAMETERS
    }


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return np.isscalar(value) or isinstance(value, np.ndarray)


def changed_parameters(template: Any, earlier: dict[str, str]) -> dict[str, Any]:
    parameters = template.get_params()
    return {
        name: parameters[name]
        for name, setting in settings_of(template).items()
        if earlier.get(name) != setting
    }


def trains_on(template: Any) -> bool:
    """Tell whether the base has a ``warm_start`` of its own, and it is on."""
    return getattr(innermost(template), "warm_start", False) is True


def _parts(value: Any) -> Iterator[Any]:
    """Yield every estimator and splitter within ``value`` that may hold a seed."""
    if isinstance(value, type | FrozenEstimator):
        return
    if hasattr(value, "get_params"):
        yield value
        value = value.get_params(deep=False)
    elif hasattr(value, "get_n_splits"):
        yield value
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def _set_seed(part: Any, seed: int, overwrite: bool) -> None:
    if not hasattr(part, "get_params"):
        shuffles = getattr(part, "shuffle", hasattr(part, "random_state"))
        if shuffles and (overwrite or part.random_state is None):
            part.random_state = seed
        return
    parameters = part.get_params(deep=False)
    seeds = {name: parameters[name] for name in _SEED_PARAMETERS if name in parameters}
    if comes_from(part, "catboost") and not seeds:
        seeds = {"random_seed": None}  # CatBoost hides the parameters left unset.
    for name, old in seeds.items():
        if overwrite or old is None:
            is_generator = isinstance(old, np.random.RandomState)
            part.set_params(
                **{name: np.random.RandomState(seed) if is_generator else seed}
            )
