"""Columns of numbers, however they are spelled. Flags and durations are among them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from skunc._saved.parts import Saved

from .columns import Values, factorize
from .text import FLAGS, MANY_VALUES, MARK, Reading, is_mostly, tidy, unreadable

DURATIONS = "durations"
_DAY = np.timedelta64(1, "D")
_CURRENCIES = frozenset("$€£¥₹₩₽")
_SIGNS = "".join(sorted(_CURRENCIES))
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>[{_SIGNS}]?) ?(?P<minus>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)"
    rf"(?P<after> ?(?:[%{_SIGNS}]|(?:°|[^\W\d])[\w/]{{0,7}}))?(?P<close>\)?)"
)
_DURATION = re.compile(r"(-?\d+ days?,?)? ?([-+]?\d+:\d\d(:\d\d(\.\d+)?)?)?")
# For each decimal mark, digits that may be grouped by another.
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?P<by>[{other}' ])(\d{{2,3}}(?P=by))*\d{{3}})"
        rf"([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_BOUND = re.compile(r"^[<>≤≥]=? ?(?=[-.\d])|(?<=\d)\+$")  # Counts as its number.
_DASHES = {"-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}


class _Cell(NamedTuple):
    """Its value if the decimal mark is a point, and if it is a comma, or NaN."""

    point: float
    comma: float
    unit: str = ""


@dataclass(frozen=True)
class Numbers(Saved, saved_as="numbers"):
    """``unit`` is what stood beside every number, and ``mark`` the decimal mark if text
    showed it. Durations count in days, and yes and no as 1 and 0.

    Flags and times of day could as well be a category's levels, so they are open:
    other text is a new level, which counts as a gap.
    """

    unit: str = ""
    mark: str | None = None
    is_open: bool = False

    holds: ClassVar[str] = "number"

    @classmethod
    def of_array(cls, values: np.ndarray) -> Self:
        if values.dtype.kind == "m":
            return cls(DURATIONS)
        is_flag = all(
            np.all((part == 0) | (part == 1) | (part != part))
            for part in (values[:10], values)  # The first spares most columns a pass.
        )
        return cls(is_open=bool(is_flag))

    @classmethod
    def of_flags(cls, distinct: list) -> Self | None:
        words = {tidy(cell).lower() for cell in distinct} - {"0", "1"}
        return cls(is_open=True) if words and words <= FLAGS.keys() else None

    @classmethod
    def of_cells(cls, distinct: list) -> Self | None:
        """Return None unless these values, of which none is blank, are numbers."""
        texts = [*map(tidy, distinct)]
        cells = [
            c for c, t in zip(distinct, texts, strict=True) if not MARK.fullmatch(t)
        ]
        point, comma, units = _parse_all(cells)
        is_many = len(cells) > MANY_VALUES
        symbols = {text for text in texts if re.fullmatch(r"\W+", text)}
        has_bounds = any(map(_BOUND.search, texts))
        is_graded = len(symbols) > 1 or symbols - _DASHES or has_bounds
        if is_graded and not is_many:
            return None  # Such as 0, + and ++, or 2, 3 and 4+.
        is_number = ~np.isnan(point) | ~np.isnan(comma)
        found = set(units[is_number])
        words = found - _CURRENCIES - {"", "%", DURATIONS}
        # "12 kg" among "500 g" is a fault. "12A" is a name, even if all end in A.
        is_lettered = all(len(u) == 1 for u in words) and not np.any(point % 1 > 0)
        if words and (is_lettered or not is_many or len(found) > 1):
            is_number &= [u not in words or (is_many and u[0] == " ") for u in units]
        if not is_mostly(is_number):
            return None
        unit = max(sorted(found), key=lambda unit: (bool(unit), np.sum(units == unit)))
        if unit not in _CURRENCIES and np.mean(units == unit) < 0.5:
            unit = ""
        is_open = unit == DURATIONS or bool(np.isin(point, (0, 1)).all())
        mark = "," if np.isnan(comma).sum() < np.isnan(point).sum() else "."
        is_shown = not np.array_equal(point, comma, equal_nan=True)
        return cls(unit.strip(), mark if is_shown else None, is_open)

    def read(self, values: Values) -> Reading:
        kind = values.dtype.kind
        if kind == "m" and self.takes(DURATIONS):
            return Reading(values / _DAY)
        if kind in "biuf" and self.takes(""):
            return Reading(values.astype(np.float64, copy=False))
        codes, distinct = factorize(values)
        numbers, problem = self._read_distinct(list(distinct))
        return Reading(np.append(numbers, np.nan)[codes], problem)

    def takes(self, unit: str) -> bool:
        """A bare 0.5 may be half a percent or half of all, and a day or a second."""
        if unit == self.unit:
            return True
        if not self.unit:
            return unit in _CURRENCIES
        return not unit and self.unit not in ("%", DURATIONS)

    def _read_distinct(self, cells: list) -> Reading:
        point, comma, units = _parse_all(cells)
        first, second = (comma, point) if self.mark == "," else (point, comma)
        is_number = ~np.isnan(point) | ~np.isnan(comma)
        numbers = second if np.isnan(second).sum() < np.isnan(first).sum() else first
        problem, is_shown = None, np.any(np.isnan(point) != np.isnan(comma))
        for place, (cell, unit) in enumerate(zip(cells, units, strict=True)):
            if np.isnan(numbers[place]):
                word = tidy(cell).lower()
                if self.is_open:
                    numbers[place] = np.nan if self.unit else FLAGS.get(word, np.nan)
                elif is_number[place] or not MARK.fullmatch(word):
                    problem = problem or unreadable("numbers", cell)
            elif numbers[place] and not self.takes(unit.strip()):
                numbers[place] = np.nan
                if self.is_open and isinstance(cell, str):
                    continue
                problem = problem or (
                    f"held numbers {_described(self.unit)} in training, but has the "
                    f"value {cell!r}. Give all in one unit, spelled as in training."
                )
            elif not (self.mark or is_shown) and abs(point[place]) > abs(comma[place]):
                numbers[place] = np.nan
                problem = problem or (
                    f"held numbers in training, but has the value {cell!r}, whose "
                    "comma may mark thousands or decimals. Convert it, as with "
                    "read_csv's thousands or decimal."
                )
        return Reading(numbers, problem)


def _described(unit: str) -> str:
    return f"as {unit}" if unit else "with no unit"


def _parse_all(cells: list) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    point, comma, units = np.array([*map(_parse, cells)], object).reshape(-1, 3).T
    return point.astype(float), comma.astype(float), units


def _parse(cell: object) -> _Cell:
    if isinstance(cell, Real | Decimal | np.bool_) and not isinstance(
        cell, np.timedelta64
    ):
        return _Cell(float(cell), float(cell))
    text = _BOUND.sub("", tidy(cell))
    if text and _DURATION.fullmatch(text):
        days = pd.to_timedelta(text + ":00" * (text.count(":") == 1), errors="coerce")
        return _Cell(days / pd.Timedelta(_DAY), days / pd.Timedelta(_DAY), DURATIONS)
    found = _AMOUNT.fullmatch(text)
    if found is None or (found["sign"] == "(") != bool(found["close"]):
        try:  # Such as "1.e3" and "inf".
            value = np.nan if "_" in text else float(text)
            return _Cell(value, value)
        except ValueError:
            return _Cell(np.nan, np.nan)
    sign = -1 if found["sign"] in ("-", "(") or found["minus"] else 1
    point, comma = (sign * _value(found["digits"], mark) for mark in ".,")
    unit = found["before"] + (found["after"] or "")
    return _Cell(point, comma, unit if unit[-1:].isalnum() else unit.strip())


def _value(digits: str, mark: str) -> float:
    if (found := _DIGITS[mark].fullmatch(digits)) is None:
        return np.nan
    return float(digits.replace(found["by"] or " ", "").replace(mark, "."))
