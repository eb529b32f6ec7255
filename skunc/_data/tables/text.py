"""What all spellings of a cell have in common, and which of them mean "missing"."""

import re
import unicodedata
from numbers import Real
from typing import NamedTuple

import numpy as np

MANY_VALUES = 20  # Up to so many distinct values may be anything's names.

# Never a value, as with a spreadsheet's errors.
BLANK = re.compile(r"(?i)\?*|n/a|n\.a|nan|nat|null|<na>|\\n|#(n/a|div/0!|[a-z]+[!?])")
# No value among numbers or dates, though each could be a category's level.
MARK = re.compile(rf"{BLANK.pattern}|\W*(n/?a|nan|nat|null|none|missing|unknown)?\W*")
FLAGS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}

_INVISIBLE = {0x200B: None, 0xFEFF: None, 0x2212: "-", 0x2019: "'"}


class Reading(NamedTuple):
    """A number for each cell, and what is wrong with any that are NaN for a fault."""

    numbers: np.ndarray
    problem: str | None = None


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


def is_mostly(is_read: np.ndarray) -> bool:
    """Tell whether the distinct values that are not read can only be mistakes."""
    n_read, n_unread = np.sum(is_read), np.sum(~is_read)
    is_nearly_all = n_read > MANY_VALUES and n_unread <= max(3, n_read / 10)
    return bool(n_read and (not n_unread or is_nearly_all))


def unreadable(held: str, cell: object) -> str:
    return (
        f"held {held} in training, but has the value {cell!r:.60}. Correct it, or mark "
        'it as missing. If the values are only names, fit with astype("category").'
    )
