"""An old part as a dict, until it has been migrated and can be built."""

from collections import UserDict
from collections.abc import Callable
from typing import Any, Self

from skunc._saved.parts import CLASSES, FORMAT, Saved, State

# For each older format, by a part's name, what changes it into the next format.
STEPS: dict[int, dict[str, Callable[["Record"], None]]] = {1: {}, 2: {}}


class Record(UserDict):
    """A part's values, with its ``name`` and the ``number`` of their format."""

    name: str
    number: int
    built: Saved | None = None

    @classmethod
    def of(cls, name: str, number: int, /, **state: Any) -> Self:
        record = cls(state)
        record.name, record.number = name, number
        return record

    def __setstate__(self, state: State) -> None:
        self.data = dict(state)
        self.number = self.data.pop("_format", 1)

    def take(self, *names: str) -> State:
        return {name: self.pop(name) for name in names}


def step(number: int, *names: str) -> Callable:
    """Register what changes parts of these names from this format into the next."""

    def register(function: Callable[[Record], None]) -> Callable[[Record], None]:
        STEPS[number].update(dict.fromkeys(names, function))
        return function

    return register


def advance(value: Any, number: int) -> None:
    """Bring a value's records to a format: a format at a time, outer ones first."""
    for start in range(1, number):
        _take_step(value, start)


def _take_step(value: Any, number: int) -> None:
    if isinstance(value, Record) and value.number == number:
        value.number += 1
        STEPS[number].get(value.name, lambda record: None)(value)
    if isinstance(value, Record) or type(value) is dict:
        value = list(value.values())
    if type(value) in (list, tuple):
        for inner in value:
            _take_step(inner, number)


def build(value: Any) -> Any:
    """Replace migrated records by parts. Those that were shared stay shared."""
    if isinstance(value, Record):
        if value.built is None:
            value.built = object.__new__(CLASSES[value.name])
            vars(value.built).update(build(value.data))
        return value.built
    if type(value) is dict:
        return {key: build(inner) for key, inner in value.items()}
    return type(value)(map(build, value)) if type(value) in (list, tuple) else value


def migrated(name: str, number: int, state: State) -> State:
    """Return the state of a public object, such as an estimator, in today's format."""
    record = Record.of(name, number, **state)
    advance(record, FORMAT)
    return build(record.data)
