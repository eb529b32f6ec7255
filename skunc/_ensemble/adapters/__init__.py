"""All that is particular to a family of bases, one family to a file."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pkgutil import resolve_name

from skunc._ensemble.wrappers import innermost
from skunc._types import Estimator

from .base import Adapter

_NAMES = (
    "built_in.BuiltIn",
    "catboost.CatBoost",
    "forests.Forests",
    "lightgbm.LightGBM",
    "linear.Linear",
    "mlp.MLP",
    "ngboost.NGBoost",
    "skorch.Skorch",
    "trees.Trees",
    "xgboost.XGBoost",
    "base.Adapter",  # Takes whatever is left.
)
_ADAPTERS = [resolve_name(f"{__name__}.{name}")() for name in _NAMES]


@cache
def _choose(cls: Estimator) -> Adapter:
    return next(adapter for adapter in _ADAPTERS if adapter.handles(cls))


def adapter_for(part: Estimator) -> Adapter:
    cls: Estimator = type(part)
    return _choose(cls)


def adapter_of(model: Estimator) -> Adapter:
    """Return the adapter for the estimator inside any Pipelines and searches."""
    return adapter_for(innermost(model))


@contextmanager
def own_randomness(parts: Iterable[Estimator], seed: int) -> Iterator[None]:
    """Seed the global generators that these parts use, and give them back after."""
    with ExitStack() as stack:
        for adapter in set(map(adapter_for, parts)):
            stack.enter_context(adapter.own_generator(seed))
        yield
