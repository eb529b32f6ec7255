"""The saved format: each part is a fixed name, a format number and plain values.

No private module's path is saved, so code can move. A part carries every constant that
its answers depend on, so how it is fitted is free to change.
"""

from functools import cached_property
from typing import Any, ClassVar

FORMAT = 3

State = dict[str, Any]

CLASSES: dict[str, type["Saved"]] = {}


class Saved:
    """A part of a fitted model. Its ``saved_as`` name and attributes are the format."""

    _saved_as: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if saved_as is not None:
            CLASSES[saved_as], cls._saved_as = cls, saved_as

    def __reduce__(self) -> tuple:
        # A user's own subclass has no name here, and is saved by its path.
        name = vars(type(self)).get("_saved_as", type(self))
        return load_part, (FORMAT, name), self.__getstate__()

    def __getstate__(self) -> State:
        state = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
        return {**state, "_format": FORMAT}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        if (number := state.pop("_format", 1)) < FORMAT:
            from .migrations import migrated  # It needs the parts that inherit this.

            state = migrated(self._saved_as, number, state)
        vars(self).update(state)


def load_part(number: int, name: str | type) -> Saved:
    """Start to load a part of a saved model. This is for ``pickle`` to call."""
    if number > FORMAT:
        raise ValueError(
            f"This model was saved in format {number} by a later skunc, and this one "
            f"reads formats up to {FORMAT}. Upgrade skunc to load it."
        )
    return object.__new__(CLASSES[name] if isinstance(name, str) else name)


load_part.__module__ = "skunc"  # The one path in a saved model is a public one.
