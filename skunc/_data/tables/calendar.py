"""The period that dates span, and the cycles within it. Dates count days from 1970."""

from dataclasses import dataclass

import numpy as np

from skunc._saved.parts import Saved

DAYS_PER_CYCLE = {"day": 1.0, "week": 7.0, "month": 30.436875, "year": 365.2425}

_LEAST_TURNS = 1.9  # Two years of monthly rows span only 23 months.
_STRAY_SHARE = 0.01  # At each end.
_STRAY_GAP = 0.25  # Of the span of all others.


@dataclass(frozen=True)
class Term(Saved, saved_as="date term"):
    """A number made of a date: a wave of some ``order``, or a flag for that day.

    ``shape`` is ``"sin"``, ``"cos"``, ``"day"``, or ``"place"`` for the days so far.
    """

    cycle: str
    shape: str
    order: int = 0

    def of(self, days: np.ndarray) -> np.ndarray:
        place, length = place_in(self.cycle, days)
        if self.shape == "place":
            return place
        if self.shape == "day":
            return np.where(np.isnan(days), np.nan, place // 1 == self.order % length)
        wave = np.sin if self.shape == "sin" else np.cos
        return wave(2 * np.pi * self.order * place / length).round(9)


def _waves(cycle: str, n_orders: int) -> list[Term]:
    orders = range(1, n_orders + 1)
    return [Term(cycle, shape, n) for n in orders for shape in ("sin", "cos")]


# They all join up at a cycle's ends, so none can stand in for the trend.
TERMS = {
    "day": _waves("day", 2),
    "week": [Term("week", "day", day) for day in range(7)],
    "month": [*_waves("month", 1), Term("month", "day", 0), Term("month", "day", -1)],
    "year": _waves("year", 2),
}


def place_in(cycle: str, days: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the days since the cycle began, and its length."""
    if cycle != "month":
        return days % DAYS_PER_CYCLE[cycle], DAYS_PER_CYCLE[cycle]
    months = np.floor(np.nan_to_num(days)).astype("M8[D]").astype("M8[M]")
    ends = np.array([months, months + np.timedelta64(1, "M")])
    start, stop = ends.astype("M8[D]").astype(float)
    return days - start, stop - start


def period_of(times: np.ndarray) -> tuple[float, float]:
    """Return the first and the last time, but for a few that lie far from the rest."""
    ordered = np.sort(times[~np.isnan(times)])
    n_doubtful = min(int(np.ceil(_STRAY_SHARE * len(ordered))), len(ordered) // 10)
    low, high = ordered[[n_doubtful, -1 - n_doubtful]]
    gap = _STRAY_GAP * (high - low) or np.inf
    # Rare times come at wide steps, and are no strays for that.
    gap = max(
        gap, 2 * np.diff(ordered[(low <= ordered) & (ordered <= high)]).max(initial=0)
    )
    kept = ordered[(low - gap <= ordered) & (ordered <= high + gap)]
    return float(kept[0]), float(kept[-1])


def repeated_cycles(days: np.ndarray) -> list[str]:
    """List the cycles that these dates go round twice, with several steps in each."""
    if len(distinct := np.unique(days[~np.isnan(days)])) < 2:
        return []
    (first, last), steps = period_of(days), np.diff(distinct)
    return [
        cycle
        for cycle, length in DAYS_PER_CYCLE.items()
        if last - first >= _LEAST_TURNS * length and steps.min() <= length / 2 + 1e-9
    ]
