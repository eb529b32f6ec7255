"""Columns of categories, and columns that only name their rows."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, Self

import numpy as np

from skunc._saved.parts import Saved

from .columns import Values, factorize
from .text import BLANK, FLAGS, MARK, Reading, tidy

_NEW = -1  # The code of a level that training did not have.

_AMBIGUOUS = -2
_LOST_IN_FILES = {"None", "NA"}  # read_csv makes gaps of these.
_DECIMAL = re.compile(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?")
_SHORT_CODE = 2  # In letters.
_FLAGS = {word: tidy(value) for word, value in (FLAGS | {"t": 1, "f": 0}).items()}


@dataclass(frozen=True)
class Levels(Saved, saved_as="levels"):
    """Each of the ``hashes`` of a spelling has one of the ``codes``. No text is kept.

    Codes count from the commonest level.
    """

    hashes: np.ndarray
    codes: np.ndarray

    holds: ClassVar[str] = "category"

    @classmethod
    def of(cls, distinct: list, counts: np.ndarray, has_gaps: bool) -> Self:
        texts = [*map(tidy, distinct)]
        keys = level_keys(texts)
        gaps = {key for key in keys if BLANK.fullmatch(key)}
        lost = {keys[n] for n, text in enumerate(texts) if text in _LOST_IN_FILES}
        if len(lost) == 1 and not (has_gaps or gaps):
            gaps = lost
        totals: dict[str, int] = defaultdict(int)
        for key, count in zip(keys, counts.tolist(), strict=True):
            totals[key] += count
        # Ties go by a hash that no spelling changes, and that hides the rows' order.
        loose = {key: _hash(_loosely(key), "loose") for key in totals.keys() - gaps}
        ranked = sorted(loose, key=lambda key: (-totals[key], loose[key], key))
        ranks = {key: rank for rank, key in enumerate(ranked)}
        pairs = zip(distinct, keys, strict=True)
        return cls.of_codes({cell: ranks[key] for cell, key in pairs if key in ranks})

    @classmethod
    def of_codes(cls, codes: dict[Any, int]) -> Self:
        table = {_hash_as_given(cell): code for cell, code in codes.items()}
        for cell, code in codes.items():
            table.setdefault(_hash(tidy(cell), "text"), code)
            if table.setdefault(loose := _hash(_loosely(cell), "loose"), code) != code:
                table[loose] = _AMBIGUOUS
        hashes = sorted(table)
        return cls(np.array(hashes, np.int64), np.array([*map(table.get, hashes)], int))

    @cached_property
    def size(self) -> int:
        return int(self.codes.max(initial=-1)) + 1

    def read(self, values: Values) -> Reading:
        rows, cells = factorize(values)
        return Reading.of_cells(rows, [*map(self._read_cell, cells)])

    def _read_cell(self, cell: object) -> float | str:
        if (code := self._find(cell)) != _AMBIGUOUS:
            return code
        return (
            "held levels in training that differ only in their spelling, and the "
            f"value {tidy(cell)!r} could be any of them. Spell it as in training, and "
            "read it as text."
        )

    def _find(self, cell: object) -> float:
        if (code := self._table.get(_hash_as_given(cell))) is not None:
            return code
        text = tidy(cell)
        # A number has lost whatever told "01" from "1".
        if isinstance(cell, str) and (tidied := _hash(text, "text")) in self._table:
            return self._table[tidied]
        is_word = MARK.fullmatch(text) and re.search(r"\w", text)
        is_gap = is_word or BLANK.fullmatch(text)
        loose = _hash(_loosely(cell), "loose")
        return self._table.get(loose, np.nan if is_gap else _NEW)

    @cached_property
    def _table(self) -> dict[int, int]:
        return dict(zip(self.hashes.tolist(), self.codes.tolist(), strict=True))


@dataclass(frozen=True)
class Identifiers(Saved, saved_as="identifiers"):
    """Names or sentences, from which nothing carries over to other rows."""

    holds: ClassVar[str] = "category"

    def read(self, values: Values) -> Reading:
        return Reading(np.full(len(values), np.nan))


def hash_levels(values: Values) -> np.ndarray:
    """Hash each cell, so that the spellings of a level agree. A gap is a level."""
    rows, cells = factorize(values)
    texts = ["" if BLANK.fullmatch(tidy(cell)) else _loosely(cell) for cell in cells]
    return np.array([_hash(text, "loose") for text in [*texts, ""]]).view(np.uint64)[
        rows
    ]


def _hash(text: str, spelling: str) -> int:
    digest = blake2b(f"{spelling}:{text}".encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(digest.digest(), signed=True)


def _hash_as_given(cell: object) -> int:
    return _hash(cell, "text") if isinstance(cell, str) else _hash(tidy(cell), "value")


def _loosely(cell: object) -> str:
    """Spell a level so that it survives a spreadsheet, or a guess at its type."""
    text = tidy(cell).casefold().removesuffix(" 00:00:00")
    if found := _DECIMAL.fullmatch(text):
        return f"{found[1]}{found[2]}.{found[3] or ''}".removesuffix(".")
    return _FLAGS.get(text, text)


def level_keys(texts: list[str]) -> list[str]:
    """Case matters in codes such as AA and Aa, or aBc and AbC, but not in OSLO."""
    spellings = defaultdict(set)
    for text in texts:
        spellings[text.casefold()].add(text)
    clashes = {key: found for key, found in spellings.items() if len(found) > 1}
    if any(
        len(found - {key, key.upper(), key.title(), key.capitalize()}) > 1
        for key, found in clashes.items()
    ):
        return texts
    return [text if len(text) <= _SHORT_CODE else text.casefold() for text in texts]
