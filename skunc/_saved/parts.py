"""The saved format: each part is a fixed name, a format number and plain values.

No module path is saved, so private code can move. ``_migration`` reads older formats.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

FORMAT = 2

State = dict[str, Any]

# For each older format, what turns a part's state into that of the next format.
MIGRATIONS: dict[int, Callable[["Saved", State], State]] = {}
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


class Saved:
    """A part of a fitted model. Its ``saved_as`` name and attributes are the format."""

    def __init_subclass__(cls, saved_as: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if saved_as is not None:
            _CLASSES[saved_as], _NAMES[cls] = cls, saved_as

    def __reduce__(self) -> tuple:
        # A user's own subclass has no name here, and is saved by its path.
        return blank, (FORMAT, _NAMES.get(type(self), type(self))), self.__getstate__()

    def __getstate__(self) -> State:
        state = vars(self)
        if dataclasses.is_dataclass(self):  # Leaves out what it has cached.
            state = {f.name: state[f.name] for f in dataclasses.fields(self)}
        return {**state, "_format": FORMAT}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        for number in range(state.pop("_format", 1), FORMAT):
            state = MIGRATIONS[number](self, state)
        vars(self).update(state)


def blank(number: int, name: str | type) -> Saved:
    """Start to load a part. Saved models refer to this function, so it cannot move."""
    if number > FORMAT:
        raise ValueError(
            f"This model was saved in format {number} by a later skunc, and this one "
            f"reads formats up to {FORMAT}. Upgrade skunc to load it."
        )
    return object.__new__(_CLASSES[name] if isinstance(name, str) else name)
