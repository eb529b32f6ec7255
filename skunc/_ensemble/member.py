"""A member on its way to be fitted, and its name in errors."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from skunc._data.bags import Bag
from skunc._models.engine.dropout import NO_DROPOUT, Dropout
from skunc._types import Estimator


class Member(NamedTuple):
    number: int
    estimator: Estimator
    seed: int
    bag: Bag
    is_fitted: bool = False
    dropout: Dropout = NO_DROPOUT


@contextmanager
def interruptible() -> Iterator[None]:
    """Get Ctrl-C past scikit-learn's MLPs, which would warn and return half trained."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            yield
        except UserWarning as warning:
            if isinstance(warning.__context__, KeyboardInterrupt):
                raise warning.__context__ from None
            raise


@contextmanager
def blame(number: int, estimator: Estimator, action: str) -> Iterator[None]:
    """Name the member in any error, and keep the error's type."""
    try:
        yield
    except Exception as error:
        prefix = f"Member {number} ({type(estimator).__name__}) failed to {action}"
        if error.args and isinstance(error.args[0], str):
            error.args = (f"{prefix}: {error.args[0]}", *error.args[1:])
        else:
            error.add_note(prefix)
        raise
