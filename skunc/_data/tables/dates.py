"""Columns of dates and times, as days since 1970 on one zone's clock."""

import re
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import ClassVar, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from skunc._saved.parts import Saved

from .columns import Values
from .text import MARK, Reading, is_mostly, tidy, unreadable

_OFFSET = re.compile(
    r"(.*:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?) ?"
    r"(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|\d\d)(?![\d.])")
_QUARTER = re.compile(r"(\d{4})[- ]?[Qq]([1-4])")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# pandas would also make dates of "May" and "3rd", in whatever year it is.
_WHOLE_DATE = re.compile(
    rf"(?i){_YEAR_LAST.pattern}|\d{{4}}[-/.]\d\d?[-/.]\d|\d\d?[-/]\d{{4}}$"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d|(?=.*\b{_MONTH}\b).*\b\d{{4}}\b"
)
_PROBE = 50  # So many values show whether a column is worth parsing, or a zone trying.


@dataclass(frozen=True)
class Dates(Saved, saved_as="dates"):
    """``day_first`` says how to read 01/02/2024, if training showed that."""

    zone: str | None = None
    day_first: bool | None = None

    holds: ClassVar[str] = "date"

    @classmethod
    def of_array(cls, values: Values) -> Self:
        if (zone := getattr(values, "tz", None)) is None:
            return cls()
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)
        return cls(name or _find_zone(*_clocks(values.dropna())))

    @classmethod
    def of_cells(cls, distinct: list) -> Self | None:
        """Return None unless these values, of which none is blank, are dates."""
        texts = [text for text in map(tidy, distinct) if not MARK.fullmatch(text)]
        if not texts or np.isnat(_parse(texts[:_PROBE], None)[0]).mean() > 0.5:
            return None
        day_first = _shows_day_first(texts)
        local, offsets = _parse(texts, day_first)
        if not is_mostly(is_read := ~np.isnat(local)):
            return None
        if np.mean(has_zone := ~np.isnat(offsets[is_read])) < 0.5:
            return cls(None, day_first)
        rows = np.flatnonzero(is_read)[has_zone]
        return cls(_find_zone(local[rows], offsets[rows]), day_first)

    def read(self, values: Values) -> Reading:
        if values.dtype.kind == "M":
            return self._on_own_clock(values, *_clocks(values))
        codes, cells = pd.factorize(values)
        texts = [*map(tidy, cells)]
        if (day_first := _shows_day_first(texts)) is None:
            day_first = self.day_first
        local, offsets = _parse(texts, day_first)
        days, problem = self._on_own_clock(texts, local, offsets)
        for text in np.array(texts, object)[np.isnat(local)]:
            if not (problem or MARK.fullmatch(text)):
                problem = unreadable("dates", text)
        if day_first is None and (text := next(filter(_is_ambiguous, texts), None)):
            days[:] = np.nan
            problem = (
                f"held dates in training, but has the value {text!r}, and none shows "
                "whether the day or the month is first. Convert it with "
                "pandas.to_datetime(..., dayfirst=...)."
            )
        return Reading(np.append(days, np.nan)[codes], problem)

    def _on_own_clock(
        self, cells: Values, local: np.ndarray, offsets: np.ndarray
    ) -> Reading:
        is_mixed = ~np.isnat(local) & (np.isnat(offsets) == bool(self.zone))
        if self.zone:
            utc = pd.DatetimeIndex(local - offsets, tz="UTC")
            local = utc.tz_convert(self.zone).tz_localize(None).to_numpy()
        if not is_mixed.any():
            return Reading(in_days(local))
        return Reading(
            np.where(is_mixed, np.nan, in_days(local)),
            f"held dates {f'in {self.zone}' if self.zone else 'with no time zone'} in "
            f"training, but has the value '{cells[is_mixed.argmax()]}', which has "
            f"{'no' if self.zone else 'a'} zone. Give all a zone or none, with "
            "dt.tz_localize.",
        )


def in_days(dates: np.ndarray) -> np.ndarray:
    return (dates.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _clocks(dates: Values) -> tuple[np.ndarray, np.ndarray]:
    """Return the local times, and their offsets from UTC or NaT."""
    if getattr(dates, "tz", None) is None:
        return np.asarray(dates), np.full(len(dates), "NaT", "m8[s]")
    local = np.asarray(dates.tz_localize(None))
    return local, local - np.asarray(dates.tz_convert(None))


def _parse(texts: list[str], day_first: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the local times, and their offsets from UTC or NaT."""
    clocks, offsets = np.array(texts, object), np.full(len(texts), "NaT", "m8[m]")
    for place, text in enumerate(texts):
        if found := _OFFSET.fullmatch(text):
            clocks[place], sign, hours, minutes = found.groups("0")
            size = 60 * int(hours) + int(minutes)
            offsets[place] = -size if sign == "-" else size
        elif found := _QUARTER.fullmatch(text):
            clocks[place] = f"{found[1]}-{3 * int(found[2]) - 2:02}"
    local = np.full(len(texts), "NaT", "M8[us]")

    def fill(rows: list, **options: object) -> None:
        if rows:
            dates = pd.to_datetime(
                clocks[rows], errors="coerce", utc=True, cache=False, **options
            )
            local[rows] = dates.tz_convert(None)

    fill([n for n, text in enumerate(texts) if text[:4].isdigit()], format="ISO8601")
    rest: list = [
        n for n in np.flatnonzero(np.isnat(local)) if _WHOLE_DATE.match(clocks[n])
    ]
    # A zone's name, such as CST, stands for several offsets.
    rest = [n for n in rest if not re.search(r"\b[A-Z]{2,3}T$", clocks[n])]
    fill([n for n in rest if not _YEAR_LAST.match(clocks[n])], format="mixed")
    # pandas swaps day and month silently, so cells against the order are left out.
    rest = [n for n in rest if _YEAR_LAST.match(clocks[n])]
    rest = [
        n for n in rest if day_first in (None, _shows_day_first([texts[n]], day_first))
    ]
    fill(rest, format="mixed", dayfirst=bool(day_first))
    return local, offsets


def _shows_day_first(texts: list[str], default: bool | None = None) -> bool | None:
    for found in filter(None, map(_YEAR_LAST.match, texts)):
        first, second = int(found[1]), int(found[3])
        if max(first, second) > 12:
            return first > 12
        if found[2] == ".":  # No country puts dots after a leading month.
            default = True
    return default


def _is_ambiguous(text: str) -> bool:
    return bool((found := _YEAR_LAST.match(text)) and int(found[1]) != int(found[3]))


def _find_zone(local: np.ndarray, offsets: np.ndarray) -> str:
    """Name a zone whose clock showed these times, since a file keeps only offsets."""
    if len(distinct := np.unique(offsets).astype("m8[s]")) < 2:
        return str(timezone(distinct[0].item())) if len(distinct) else "UTC"
    utc = pd.DatetimeIndex(local - offsets, tz="UTC")
    probe: datetime = utc[offsets.argmin()].floor("s").to_pydatetime()
    for name in sorted(available_timezones()):
        if probe.astimezone(ZoneInfo(name)).utcoffset() == distinct[0].item() and (
            np.array_equal(utc.tz_convert(ZoneInfo(name)).tz_localize(None), local)
        ):
            return name
    return "UTC"
