"""What all spellings of a cell have in common, and which of them mean "missing"."""

import re
import unicodedata
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MANY_VALUES = 20  # Up to so many distinct values may be anything's names.

# Never a value, as with a spreadsheet's errors.
BLANK = re.compile(r"(?i)\?*|n/a|n\.a|nan|nat|null|<na>|\\n|#(n/a|div/0!|[a-z]+[!?])")
# No value among numbers or dates, though each could be a category's level.
MARK = re.compile(rf"{BLANK.pattern}|\W*(n/?a|nan|nat|null|none|missing|unknown)?\W*")
FLAGS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}

_INVISIBLE = {0x200B: None, 0xFEFF: None, 0x2212: "-", 0x2019: "'"}


class Reading(NamedTuple):
    """A number for each row, and the first that is NaN for a fault, with that."""

    numbers: np.ndarray
    problem: str | None = None
    row: int = 0

    @classmethod
    def of_cells(cls, rows: np.ndarray, cells: list[float | str]) -> "Reading":
        """Spread each distinct cell's number, or its problem, as ``factorize`` says."""
        is_wrong = [isinstance(cell, str) for cell in cells]
        numbers = [np.nan if isinstance(cell, str) else cell for cell in cells]
        spread = np.array([*numbers, np.nan], np.float64)[rows]
        if not any(is_wrong):
            return cls(spread)
        place = is_wrong.index(True)
        return cls(spread, str(cells[place]), int(np.argmax(rows == place)))


def tidy(value: object) -> str:
    """Spell a cell without odd characters, spaces or full stop. 3.0 becomes 3."""
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, Real):
        return str(value).removesuffix(".0")
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    text = " ".join(text.split())
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalnum() else text


def is_mostly(is_read: ArrayLike) -> bool:
    """Tell whether the distinct values that are not read can only be mistakes."""
    n_read, n_unread = np.sum(is_read), np.sum(np.logical_not(is_read))
    is_nearly_all = n_read > MANY_VALUES and n_unread <= max(3, n_read / 10)
    return bool(n_read and (not n_unread or is_nearly_all))


def unreadable(held: str, cell: object) -> str:
    return (
        f"held {held} in training, but has the value {cell!r:.60}. Correct it, or mark "
        "it as missing. If the values are only names, make them categorical for fit."
    )
