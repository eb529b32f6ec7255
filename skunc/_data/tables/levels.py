"""Columns of categories, and columns that only name their rows."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from skunc._saved.parts import Saved

from .columns import Values, factorize
from .text import BLANK, FLAGS, MARK, Reading, tidy

NEW = -1  # The code of a level that training did not have.

_AMBIGUOUS = -2
_LOST_IN_FILES = {"None", "NA"}  # read_csv makes gaps of these.
_DECIMAL = re.compile(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?")
_SHORT_CODE = 2  # In letters.
_FLAGS = {word: tidy(value) for word, value in (FLAGS | {"t": 1, "f": 0}).items()}


@dataclass(frozen=True)
class Levels(Saved, saved_as="levels"):
    """``codes`` numbers each spelling that training had, from the commonest level."""

    codes: dict[Any, int]

    kind: ClassVar[str] = "category"

    @classmethod
    def of(cls, distinct: list, counts: np.ndarray, has_gaps: bool) -> Self:
        texts = [*map(tidy, distinct)]
        keys = texts if _case_matters(texts) else [text.casefold() for text in texts]
        gaps = {key for key in keys if BLANK.fullmatch(key)}
        lost = {
            k for k, text in zip(keys, texts, strict=True) if text in _LOST_IN_FILES
        }
        if len(lost) == 1 and not (has_gaps or gaps):
            gaps = lost
        totals: dict[str, int] = defaultdict(int)
        for key, count in zip(keys, counts.tolist(), strict=True):
            totals[key] += count
        # Ties keep the order of the rows, which no other spelling changes.
        ranked = sorted((k for k in totals if k not in gaps), key=lambda k: -totals[k])
        ranks = {key: rank for rank, key in enumerate(ranked)}
        pairs = zip(distinct, keys, strict=True)
        return cls({cell: ranks[key] for cell, key in pairs if key in ranks})

    @cached_property
    def size(self) -> int:
        return max(self.codes.values(), default=-1) + 1

    def read(self, values: Values) -> Reading:
        rows, cells = factorize(values)
        codes = [self.codes[c] if c in self.codes else self._find(c) for c in cells]
        numbers, problem = np.array([*codes, np.nan], np.float64), None
        if _AMBIGUOUS in codes:
            cell = cells[codes.index(_AMBIGUOUS)]
            alike = [level for level in self.codes if _loosely(level) == _loosely(cell)]
            problem = (
                f"held the levels {alike[:5]} in training, and the value {cell!r} "
                "could be any of them. Spell it as in training, and read it as text."
            )
        return Reading(np.where(numbers == _AMBIGUOUS, np.nan, numbers)[rows], problem)

    def _find(self, cell: object) -> float:
        text, (exact, loose) = tidy(cell), self._other_spellings
        # A number has lost whatever told "01" from "1".
        if isinstance(cell, str) and text in exact:
            return exact[text]
        is_gap = MARK.fullmatch(text) and (
            BLANK.fullmatch(text) or re.search(r"\w", text)
        )
        return loose.get(_loosely(cell), np.nan if is_gap else NEW)

    @cached_property
    def _other_spellings(self) -> list[dict[str, int]]:
        return [self._by(tidy), self._by(_loosely)]

    def _by(self, spell: Callable[[object], str]) -> dict[str, int]:
        codes: dict[str, int] = {}
        for level, code in self.codes.items():
            if codes.setdefault(key := spell(level), code) != code:
                codes[key] = _AMBIGUOUS
        return codes


@dataclass(frozen=True)
class Identifiers(Saved, saved_as="identifiers"):
    """Names or sentences, from which nothing carries over to other rows."""

    kind: ClassVar[str] = "category"

    def read(self, values: Values) -> Reading:
        return Reading(np.full(len(values), np.nan))


def _loosely(cell: object) -> str:
    """Spell a level so that it survives a spreadsheet, or a guess at its type."""
    text = tidy(cell).casefold().removesuffix(" 00:00:00")
    if found := _DECIMAL.fullmatch(text):
        return f"{found[1]}{found[2]}.{found[3] or ''}".removesuffix(".")
    return _FLAGS.get(text, text)


def _case_matters(texts: list[str]) -> bool:
    """It does in codes such as AA and Aa, or aBc and AbC, but not in Oslo and OSLO."""
    spellings = defaultdict(set)
    for text in texts:
        spellings[text.casefold()].add(text)
    clashes = {key: found for key, found in spellings.items() if len(found) > 1}
    return all(len(key) <= _SHORT_CODE for key in clashes) or any(
        len(found - {key, key.upper(), key.title(), key.capitalize()}) > 1
        for key, found in clashes.items()
    )
