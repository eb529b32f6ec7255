"""Keep a member's errors and random draws apart from the user's."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from .wrappers import comes_from, innermost


@contextmanager
def blame(number: int, estimator: Any, action: str) -> Iterator[None]:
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


def private_randomness(estimator: Any, seed: int) -> AbstractContextManager:
    """Keep a torch member off the user's generator. Other members have seeds."""
    if not comes_from(innermost(estimator), "skorch"):
        return nullcontext()
    from .torch import own_generator

    return own_generator(seed)
