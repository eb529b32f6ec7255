"""The checks that every public estimator makes of its parameters and of ``X``."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from skunc._types import Estimator, Seed, Table

from .row_labels import blanked, find_row_labels
from .tables.batch import Batch
from .tables.rows import as_indexable, column_names, count_rows
from .training_set import TrainingSet


@dataclass(frozen=True)
class Rule:
    """What a parameter may be, as a test and in words. ``|`` allows either of two."""

    accepts: Callable[[Any], bool]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.wanted}, or {other.wanted}",
        )


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def integer(test: Callable[[Any], bool], wanted: str) -> Rule:
    return number(lambda value: isinstance(value, Integral) and test(value), wanted)


def count(least: int, most: int) -> Rule:
    return integer(lambda n: least <= n <= most, f"an integer from {least} to {most:,}")


def number(test: Callable[[Any], bool], wanted: str) -> Rule:
    return Rule(lambda v: isinstance(v, Real) and not _is_flag(v) and test(v), wanted)


def one_of(*options: str | None) -> Rule:
    return Rule(
        lambda value: isinstance(value, str | None) and value in options,
        " or ".join(map(repr, options)),
    )


FLAG = Rule(_is_flag, "True or False")
COUNT = integer(lambda value: value > 0, "a positive integer")
SHARE = number(lambda value: 0 < value < 1, "between 0 and 1")
# This limit and the others lie far above real use, to catch typing errors at once.
MOST_UNITS = 20_000
LAYER_SIZES = Rule(
    lambda value: (
        all(map(COUNT.accepts, sizes := np.atleast_1d(np.array(value, object))))
        and sum(sizes) <= MOST_UNITS
    ),
    f"positive integers that sum to at most {MOST_UNITS:,}",
)


def require(estimator: Estimator, /, **rules: Rule) -> None:
    for name, rule in rules.items():
        owner = type(estimator).__name__
        require_argument(f"{name} of {owner}", getattr(estimator, name), rule)


def require_argument(name: str, value: object, rule: Rule) -> None:
    if not rule.accepts(value):
        raise ValueError(f"{name} must be {rule.wanted}; got {value!r}.")


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


@contextmanager
def all_or_nothing(estimator: Estimator) -> Iterator[None]:
    """Leave the estimator as it was if the block fails or is interrupted."""
    before = dict(estimator.__dict__)
    try:
        yield
    except BaseException:
        estimator.__dict__.clear()
        estimator.__dict__.update(before)
        raise


def record_columns(estimator: Estimator, X: Table) -> None:
    """Note the columns of the training rows."""
    estimator.__dict__.pop("n_features_in_", None)
    names_only = pd.DataFrame(columns=list(X)) if isinstance(X, Mapping) else X
    validate_data(estimator, names_only, skip_check_array=True)


def without_row_labels(estimator: Estimator, data: TrainingSet) -> TrainingSet:
    """Blank a file's row numbers, and note them for ``check_query``."""
    is_fitted = hasattr(estimator, "n_features_in_")
    if not (is_fitted and getattr(estimator, "warm_start", False)):
        time_column = getattr(estimator, "time_column", None)
        estimator.row_labels_ = find_row_labels(data.X, time_column)
    X = blanked(data.X, getattr(estimator, "row_labels_", ()))
    return data if X is data.X else replace(data, batch=Batch(X))


def require_fitted(estimator: Estimator) -> None:
    # scikit-learn's check builds all tags first, which slows a one-row query.
    if not any(name.endswith("_") for name in vars(estimator)):
        check_is_fitted(estimator)


def check_query(estimator: Estimator, X: Table) -> Table:
    """Check that new rows have the columns seen during fit, and convert nothing."""
    require_fitted(estimator)
    X = as_indexable(X)
    if count_rows(X) == 0:
        raise ValueError("X has 0 sample(s); at least one row is needed.")
    names = list(getattr(estimator, "feature_names_in_", ()))
    if isinstance(X, Mapping):
        X = _in_order(X, names or list(X))
    elif column_names(X) == names:
        pass  # scikit-learn's check takes as long as a one-row prediction.
    elif hasattr(estimator, "n_features_in_") and _is_flat(X):
        raise ValueError(
            f"Expected a table of rows, got a flat {type(X).__name__}. Reshape your "
            "data: X.reshape(1, -1) or frame.iloc[[i]] is one row, and "
            "X.reshape(-1, 1) one column."
        )
    else:
        validate_data(estimator, X, skip_check_array=True, reset=False)
    return blanked(X, getattr(estimator, "row_labels_", ()))


def _in_order(columns: Mapping, names: Sequence) -> dict:
    if set(columns) != set(names):
        raise ValueError(
            "The keys of X should match the columns seen during fit. Missing: "
            f"{[name for name in names if name not in columns]}; unseen at fit time: "
            f"{[name for name in columns if name not in names]}."
        )
    return {name: columns[name] for name in names}


def _is_flat(X: Table) -> bool:
    if isinstance(X, list | tuple):
        return np.isscalar(X[0])
    return len(getattr(X, "shape", ())) == 1 and np.isscalar(next(iter(X)))
