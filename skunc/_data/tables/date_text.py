"""Spell each date so that pandas can read it in only one way, and let it."""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd

_OFFSET = re.compile(
    r"(.*(?::\d\d|T\d{4}|T\d{6})(?:\.\d+)?(?: ?[AaPp][Mm])?) ?"
    r"(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?)"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?![\d.])")
_SHORT_YEAR = re.compile(
    rf"(?i)(\d\d?([-/.])\d\d?\2|\d\d?[- ]?{_MONTH}[- ]?)(\d\d)(?![\d.:])"
)
_QUARTER = re.compile(r"(\d{4})[- ]?[Qq]([1-4])")
_WEEK = re.compile(r"(\d{4})[- ]?W(\d\d?)")
_PERIOD = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")
_ISO = re.compile(r"\d{4}-\d\d|\d{8}T")
# pandas would also make dates of "May" and "3rd", in whatever year it is. A zone's
# name, such as CST, stands for several offsets.
_WHOLE_DATE = re.compile(
    r"(?!.*\b(?!OCT)[A-Z]{2,3}T$)(?i:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/]\d{4}$"
    rf"|(?=.*(?<![a-z]){_MONTH}).*(?<!\d)\d{{4}}\b)"
)


def parse(
    texts: list[str], day_first: bool | None, middle_year: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the local times or NaT, and their offsets from UTC or NaT."""
    clocks, offsets = np.array(texts, object), np.full(len(texts), "NaT", "m8[m]")
    for place, text in enumerate(texts):
        if found := _OFFSET.fullmatch(text):
            text, sign, hours, minutes = found.groups("0")
            size = 60 * int(hours) + int(minutes)
            offsets[place] = -size if sign == "-" else size
        clocks[place] = _year_first(_with_century(text, middle_year), day_first)
    local = np.full(len(texts), "NaT", "M8[us]")
    for pattern, spelling in [(_ISO, "ISO8601"), (_WHOLE_DATE, "mixed")]:
        rows = [n for n in np.flatnonzero(np.isnat(local)) if pattern.match(clocks[n])]
        dates = pd.to_datetime(clocks[rows], "coerce", utc=True, format=spelling)
        local[rows] = dates.tz_convert(None)
    for row in np.flatnonzero(np.isnat(local)):
        if _ISO.match(clocks[row]):  # Before pandas 3, dates end in 2262.
            with suppress(ValueError):
                local[row] = np.datetime64(clocks[row])
    return local, offsets


def shows_day_first(text: str) -> bool | None:
    if (found := _YEAR_LAST.match(text)) is None:
        return None
    first, second = int(found[1]), int(found[3])
    if max(first, second) > 12:
        return first > 12
    return True if found[2] == "." else None  # No country puts dots after a month.


def is_ambiguous(text: str, day_first: bool | None) -> bool:
    """Tell whether the order is open, or against the one that training showed."""
    if (found := _YEAR_LAST.match(text)) is None:
        return False
    if found[2] == "-" and len(found[1]) == len(found[4]):  # The year may be first.
        return True
    if (shown := shows_day_first(text)) is None:
        return day_first is None and int(found[1]) != int(found[3])
    return day_first not in (None, shown) and max(int(found[1]), int(found[3])) > 12


def middle_of_short_years(texts: list[str]) -> int | None:
    """Place years of two digits together, so that they end between 1969 and 2068."""
    years = np.unique([int(f[3]) for f in map(_SHORT_YEAR.match, texts) if f])
    if not len(years):
        return None
    gaps = np.diff(years, append=years[0] + 100)
    last = 1969 + (years[gaps.argmax()] - 69) % 100
    return int(last - (99 - gaps.max()) // 2)


def _with_century(text: str, middle_year: int) -> str:
    if (found := _SHORT_YEAR.match(text)) is None:
        return text
    first = middle_year - 50
    return f"{found[1]}{first + (int(found[3]) - first) % 100}{text[found.end() :]}"


def _year_first(text: str, day_first: bool | None) -> str:
    """A period counts as its start."""
    if found := _YEAR_LAST.match(text):
        first, _, second, year = found.groups()
        if day_first is None or max(int(first), int(second)) > 12:
            day_first = shows_day_first(text)
        month, day = (second, first) if day_first else (first, second)
        return f"{year}-{month:0>2}-{day:0>2}{text[found.end() :]}"
    if found := _QUARTER.fullmatch(text):
        return f"{found[1]}-{3 * int(found[2]) - 2:02}"
    if found := _WEEK.fullmatch(text):
        with suppress(ValueError):
            return str(date.fromisocalendar(int(found[1]), int(found[2]), 1))
    return found[1] if (found := _PERIOD.fullmatch(text)) else text
