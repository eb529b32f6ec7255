"""Columns of numbers, however they are spelled. Flags and durations are among them."""

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from skunc._maths.robust import SEVERAL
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
_CLOCK = re.compile(r"(\d+):\d\d(:.*)?")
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
_CODE = re.compile(r"\d*[A-Za-z]{0,2}\d*")  # Such as 22, X and 136A.
_TOO_LONG = re.compile(r"\d{16,}")  # For a float to hold.


class _Cell(NamedTuple):
    """Its value if the decimal mark is a point, and if it is a comma, or NaN."""

    point: float
    comma: float
    unit: str = ""

    @property
    def is_number(self) -> bool:
        return self.point == self.point or self.comma == self.comma

    @property
    def is_ambiguous(self) -> bool:
        return self.point < self.comma or self.point > self.comma


@dataclass(frozen=True)
class Numbers(Saved, saved_as="numbers"):
    """``unit`` is what stood beside every number, and ``mark`` the decimal mark if text
    showed it. Durations count in days, and yes and no as 1 and 0. ``12:30`` is hours
    and minutes, unless the column ``has_minutes`` first.

    Flags and times of day could as well be a category's levels, so they are open:
    other text is a new level, which counts as a gap.
    """

    unit: str = ""
    mark: str | None = None
    is_open: bool = False
    has_minutes: bool = False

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
        """Settle the spelling of these values, or return None if few are numbers."""
        cells = [_parse(cell) for cell in distinct if not MARK.fullmatch(tidy(cell))]
        if not is_mostly([cell.is_number for cell in cells]):
            return None
        point, comma = np.transpose([cell[:2] for cell in cells])
        units = Counter(cell.unit for cell in cells if cell.is_number)
        unit = max(sorted(units), key=lambda unit: (bool(unit), units[unit]))
        if unit not in _CURRENCIES and units[unit] < len(cells) / 2:
            unit = ""
        is_open = unit == DURATIONS or bool(np.isin(point, (0, 1)).all())
        mark = "," if np.isnan(comma).sum() < np.isnan(point).sum() else "."
        is_shown = not np.array_equal(point, comma, equal_nan=True)
        has_minutes = unit == DURATIONS and _has_minutes([*map(tidy, distinct)])
        return cls(unit, mark if is_shown else None, is_open, has_minutes)

    def read(self, values: Values) -> Reading:
        kind = values.dtype.kind
        if kind == "m" and self.takes(DURATIONS):
            return Reading(values / _DAY)
        if kind in "biuf" and self.takes(""):
            return Reading(values.astype(np.float64, copy=False))
        rows, distinct = factorize(values)
        cells = [_parse(cell, self.has_minutes) for cell in distinct]
        # Beside 1.200, a cell such as 12,50 casts doubt on both.
        takes_commas = self.mark is None and not any(
            cell.is_ambiguous for cell in cells
        )
        read_cell = partial(self._read_cell, takes_commas=takes_commas)
        return Reading.of_cells(rows, [*map(read_cell, distinct, cells)])

    def takes(self, unit: str) -> bool:
        """A bare 0.5 may be half a percent or half of all, and a day or a second."""
        if unit == self.unit:
            return True
        if not self.unit:
            return unit in _CURRENCIES
        return not unit and self.unit not in ("%", DURATIONS)

    def _read_cell(
        self, cell: object, parsed: _Cell, takes_commas: bool
    ) -> float | str:
        """Return its number, or what is wrong with it."""
        point, comma, unit = parsed
        is_comma = self.mark == "," or (takes_commas and point != point)
        number = comma if is_comma else point
        if not parsed.is_number:
            word = tidy(cell).lower()
            if self.is_open:
                return np.nan if self.unit else FLAGS.get(word, np.nan)
            return np.nan if MARK.fullmatch(word) else unreadable("numbers", cell)
        if number and not self.takes(unit):
            if self.is_open and isinstance(cell, str):
                return np.nan
            held = f"as {self.unit}" if self.unit else "with no unit"
            return (
                f"held numbers {held} in training, but has the value {cell!r}. Give "
                "all in one unit, spelled as in training."
            )
        if number != number or (self.mark is None and abs(point) > abs(comma)):
            return (
                f"held numbers with the decimal mark {self.mark or '.'!r} in training, "
                f"but has the value {cell!r}, whose mark may part thousands or "
                "decimals. Convert it, as with read_csv's thousands or decimal."
            )
        return number


def are_names(distinct: list, n_rows: int) -> bool:
    """Tell whether cells that are mostly spelled like numbers only name things."""
    texts = [tidy(cell) for cell in distinct if isinstance(cell, str)]
    symbols = {text for text in texts if re.fullmatch(r"\W+", text)}
    texts = [text for text in texts if not MARK.fullmatch(text)]
    cells, is_few = [*map(_parse, texts)], len(distinct) <= MANY_VALUES
    units = {cell.unit for cell in cells} - _CURRENCIES - {"", "%", DURATIONS}
    is_graded = len(symbols) > 1 or symbols - _DASHES or any(map(_BOUND.search, texts))
    if is_few and (is_graded or units):  # Such as + and ++, 3 and 4+, or 2nd and 3rd.
        return True
    if any(map(_TOO_LONG.fullmatch, texts)):
        return True
    if all(map(_CODE.fullmatch, texts)) and not all(map(str.isdigit, texts)):
        return len(units) != 1 or len(min(units)) == 1  # But 12kg is a number.
    # Versions 3.1 and 3.10, or codes 038 and 38, would become one value.
    plain = {text.removesuffix(".0") for text in texts if re.fullmatch(r"[\d.]+", text)}
    n_values = len({_value(text, ".") for text in plain})
    return n_values < len(plain) and SEVERAL * len(distinct) <= max(n_rows, 100)


def _has_minutes(texts: list[str]) -> bool:
    """59:59 is minutes and seconds, unless other cells show as many hours."""
    clocks = list(filter(None, map(_CLOCK.fullmatch, texts)))
    short = max((int(found[1]) for found in clocks if not found[2]), default=0)
    hours = max((int(found[1]) for found in clocks if found[2]), default=np.inf)
    return hours < 24 < short < 60


def _parse(cell: object, has_minutes: bool = False) -> _Cell:
    is_duration = isinstance(cell, np.timedelta64)  # NumPy calls it an integer.
    if isinstance(cell, Real | Decimal | np.bool_) and not is_duration:
        return _Cell(float(cell), float(cell))
    text = _BOUND.sub("", tidy(cell))
    if text and _DURATION.fullmatch(text):
        if text.count(":") == 1:
            text = f"0:{text}" if has_minutes else f"{text}:00"
        days = pd.to_timedelta(text, errors="coerce") / pd.Timedelta(_DAY)
        return _Cell(days, days, DURATIONS)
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
    return _Cell(point, comma, unit.strip())


def _value(digits: str, mark: str) -> float:
    if (found := _DIGITS[mark].fullmatch(digits)) is None:
        return np.nan
    return float(digits.replace(found["by"] or " ", "").replace(mark, "."))
