"""Layer 7: all that is particular to a family of bases, one family to a file."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from .._members.wrappers import innermost
from .._types import Estimator
from . import (
    base,
    built_in,
    catboost,
    lightgbm,
    linear,
    mlp,
    ngboost,
    skorch,
    trees,
    xgboost,
)

_ADAPTERS = (
    built_in.BuiltIn(),
    catboost.CatBoost(),
    lightgbm.LightGBM(),
    linear.Linear(),
    mlp.MLP(),
    ngboost.NGBoost(),
    skorch.Skorch(),
    trees.Trees(),
    xgboost.XGBoost(),
    base.Adapter(),  # Takes whatever is left.
)


@cache
def _choose(cls: Estimator) -> base.Adapter:
    return next(adapter for adapter in _ADAPTERS if adapter.handles(cls))


def adapter_for(part: Estimator) -> base.Adapter:
    cls: Estimator = type(part)
    return _choose(cls)


def adapter_of(model: Estimator) -> base.Adapter:
    """Return the adapter for the estimator inside any Pipelines and searches."""
    return adapter_for(innermost(model))


@contextmanager
def own_randomness(parts: Iterable[Estimator], seed: int) -> Iterator[None]:
    """Seed the global generators that these parts use, and give them back after."""
    with ExitStack() as stack:
        for adapter in set(map(adapter_for, parts)):
            stack.enter_context(adapter.own_generator(seed))
        yield
