"""The checks that every public estimator makes of its parameters and of ``X``."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .rows import as_indexable, count_rows


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not is_flag(value) and int(value) >= least


def is_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not is_flag(value) and low < float(value) < high


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_option(value: Any, options: Collection[str]) -> bool:
    return isinstance(value, str) and value in options


def require(estimator: Any, name: str, valid: bool, wanted: str) -> None:
    if not valid:
        raise ValueError(
            f"{name} of {type(estimator).__name__} must be {wanted}; "
            f"got {getattr(estimator, name)!r}."
        )


def require_flags(estimator: Any, *names: str) -> None:
    for name in names:
        require(estimator, name, is_flag(getattr(estimator, name)), "True or False")


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Leave the estimator as it was if the block fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def record_columns(estimator: Any, X: Any) -> None:
    """Note the columns of the training rows, and refuse too few rows."""
    if (n_rows := count_rows(X)) < 2:
        raise ValueError(
            f"{type(estimator).__name__} needs at least 2 rows; got {n_rows} sample(s)."
        )
    vars(estimator).pop("n_features_in_", None)
    if not isinstance(X, Mapping):
        validate_data(estimator, X, skip_check_array=True)


def check_query(estimator: Any, X: Any) -> Any:
    """Check that new rows have the columns seen during fit, without converting."""
    check_is_fitted(estimator)
    X = as_indexable(X)
    if count_rows(X) == 0:
        raise ValueError("X has 0 sample(s); at least one row is needed.")
    if isinstance(X, Mapping):
        return X
    if hasattr(estimator, "n_features_in_") and _is_flat(X):
        raise ValueError(
            f"Expected a table of rows, got a flat {type(X).__name__}. Reshape your "
            "data: X.reshape(1, -1) or frame.iloc[[i]] is one row, and "
            "X.reshape(-1, 1) one column."
        )
    return validate_data(estimator, X, skip_check_array=True, reset=False)


def _is_flat(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return np.isscalar(X[0])
    return len(getattr(X, "shape", ())) == 1 and np.isscalar(next(iter(X)))
