"""Columns of dates and times, as days since 1970 on one zone's clock."""

from dataclasses import dataclass
from datetime import timezone
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from skunc._saved.parts import Saved

from .columns import Values
from .date_text import is_ambiguous, middle_of_short_years, parse, shows_day_first
from .text import MARK, Reading, is_mostly, tidy, unreadable

_PROBE = 50  # So many values show whether a column is worth parsing.


@dataclass(frozen=True)
class Dates(Saved, saved_as="dates"):
    """``day_first`` says how to read 01/02/2024, if training showed that.

    A year of two digits is the one nearest to the ``middle_year``.
    """

    zone: str | None = None
    day_first: bool | None = None
    middle_year: int = 2019

    holds: ClassVar[str] = "date"

    @classmethod
    def of_array(cls, values: Values) -> Self:
        (local, offsets), zone = _clocks(values), getattr(values, "tz", None)
        return cls(_zone_name(zone, offsets), None, _middle_year(local))

    @classmethod
    def of_cells(cls, distinct: list) -> Self | None:
        """Settle the spelling of these values, or return None if few are dates."""
        texts = [text for text in map(tidy, distinct) if not MARK.fullmatch(text)]
        probed, _ = parse(texts[:_PROBE], None, cls.middle_year)
        if not texts or np.isnat(probed).mean() > 0.5:
            return None
        middle = middle_of_short_years(texts)
        local, offsets = parse(texts, None, middle or cls.middle_year)
        if not is_mostly(is_read := ~np.isnat(local)):
            return None
        shown = [order for order in map(shows_day_first, texts) if order is not None]
        day_first = bool(np.mean(shown) >= 0.5) if shown else None
        has_zone = np.isnat(offsets[is_read]).mean() <= 0.5
        stated = getattr(distinct[0], "tzinfo", None)
        zone = _zone_name(stated, offsets) if has_zone else None
        return cls(zone, day_first, middle or _middle_year(local))

    def read(self, values: Values) -> Reading:
        if values.dtype.kind == "M":
            days, is_mixed = self._on_own_clock(*_clocks(values), is_text=False)
            if not is_mixed.any():
                return Reading(days)
            row = int(is_mixed.argmax())
            return Reading(days, self._mixed_zones(values[row]), row)
        rows, cells = pd.factorize(values)
        texts = [*map(tidy, cells)]
        local, offsets = parse(texts, self.day_first, self.middle_year)
        days, is_mixed = self._on_own_clock(local, offsets, is_text=True)
        results: list[float | str] = days.tolist()
        for place, text in enumerate(texts):
            if is_ambiguous(text, self.day_first):
                results[place] = (
                    f"held dates in training, but has the value {text!r}, whose order "
                    "of day, month and year is not one that training showed. Convert "
                    "it with pandas.to_datetime, and its dayfirst or format."
                )
            elif is_mixed[place]:
                results[place] = self._mixed_zones(text)
            elif np.isnat(local[place]) and not MARK.fullmatch(text):
                results[place] = unreadable("dates", text)
        return Reading.of_cells(rows, results)

    def _on_own_clock(
        self, local: np.ndarray, offsets: np.ndarray, is_text: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the days, and mark the times that lack a zone or have one too many."""
        is_mixed = ~np.isnat(local) & (np.isnat(offsets) == bool(self.zone))
        if self.zone:
            utc = pd.DatetimeIndex(local - offsets, tz="UTC")
            local = utc.tz_convert(self.zone).tz_localize(None).to_numpy()
        return np.where(is_mixed, np.nan, in_days(local)), is_mixed

    def _mixed_zones(self, cell: object) -> str:
        return (
            f"held dates {f'in {self.zone}' if self.zone else 'with no time zone'} in "
            f"training, but has the value '{cell}', which has "
            f"{'no' if self.zone else 'a'} zone. Give all a zone or none, with "
            "dt.tz_localize."
        )


def in_days(dates: np.ndarray) -> np.ndarray:
    return (dates.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _clocks(dates: Values) -> tuple[np.ndarray, np.ndarray]:
    """Return the local times, and their offsets from UTC or NaT."""
    if getattr(dates, "tz", None) is None:
        return np.asarray(dates), np.full(len(dates), "NaT", "m8[s]")
    local = np.asarray(dates.tz_localize(None))
    return local, local - np.asarray(dates.tz_convert(None))


def _zone_name(stated: object, offsets: np.ndarray) -> str | None:
    """Offsets alone do not name a zone, so all count by the least, as in winter."""
    if name := getattr(stated, "key", None) or getattr(stated, "zone", None):
        return name
    known = offsets[~np.isnat(offsets)].astype("m8[s]")
    return str(timezone(known.min().item())) if len(known) else None


def _middle_year(dates: np.ndarray) -> int:
    years = 1970 + dates[~np.isnat(dates)].astype("M8[Y]").astype(int)
    return int(np.median(years)) if len(years) else Dates.middle_year
