"""Let later training rows decide what a model makes of each date column.

A ridge regression stands in for the model, since it takes next to no time.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from skunc._data.tables.calendar import TERMS, Term, period_of, repeated_cycles
from skunc._data.tables.schema import Schema
from skunc._maths.robust import standard_error
from skunc._maths.sampling import (
    COLUMNS_FOR_A_MODEL,
    FEW_ROWS,
    ROWS_FOR_A_MODEL,
    likeliest,
    thin,
)

from .encoder import NO_RAMPS, DateUse, TableEncoder

_CUTS = (0.5, 0.67, 0.83, 1.0)  # Each stretch is predicted from all rows before it.
_RECENT_SHARE = 1 / 8
_N_STRETCHES = 8
_CHANCE = 0.01
_MOST_FLAGS = 12


class _Past(NamedTuple):
    """Rows in time order: their days, other inputs, and ``(row, output)`` targets."""

    days: np.ndarray
    inputs: np.ndarray
    targets: np.ndarray

    def folds(self) -> list[tuple[slice, slice]]:
        """Pair early and later rows. Rows of one time stay together."""
        places = (np.array(_CUTS) * len(self.days)).astype(int) - 1
        cuts = np.unique(self.days.searchsorted(self.days[places], "right"))
        return [(slice(cut), slice(cut, stop)) for cut, stop in pairwise(cuts)]


def choose_date_uses(
    schema: Schema, cells: np.ndarray, targets: np.ndarray
) -> dict[int, DateUse]:
    """``cells`` are as the schema reads them, and ``targets`` are standardised."""
    uses = {}
    for column in schema.date_columns:
        rows = np.flatnonzero(~np.isnan(days := cells[:, column]))
        if len(rows) < FEW_ROWS:
            continue
        first, last = period_of(days)
        rows = rows[(first <= days[rows]) & (days[rows] <= last)]
        rows = rows[thin(len(rows), ROWS_FOR_A_MODEL)]
        rows = rows[np.argsort(days[rows], kind="stable")]
        others = cells[rows].copy()
        others[:, column] = 0
        past = _Past(
            days[rows], _plain_inputs(schema, others, targets[rows]), targets[rows]
        )
        terms, past = _helpful_terms(past)
        if (outside := _dates_outside(past, first, last)) is None:
            # The trend goes on up to any stray, which must not bend it.
            outside = (first + last) / 2, (first + last) / 2
            first = np.nextafter(days[days < first].max(initial=-np.inf), first)
            last = np.nextafter(days[days > last].min(initial=np.inf), last)
        uses[column] = DateUse(terms, (first, last), outside)
    return uses


def _plain_inputs(schema: Schema, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
    encoder = TableEncoder(schema)
    encoder.fit(cells := encoder.arrange(cells), 0, COLUMNS_FOR_A_MODEL)
    inputs = encoder.expand(cells, NO_RAMPS, np.float64)[:, :-1]
    return inputs[:, likeliest(inputs, targets - targets.mean(axis=0))]


def _helpful_terms(past: _Past) -> tuple[list[Term], _Past]:
    """Keep each cycle that foretells later errors. Also add it to the inputs."""
    chosen = []
    trend = (past.days - past.days.mean())[:, None] / (past.days.std() or 1)
    is_end = (past.inputs == past.inputs.min(0)) | (past.inputs == past.inputs.max(0))
    flags = past.inputs[:, is_end.all(axis=0)][:, :_MOST_FLAGS]
    for cycle in repeated_cycles(past.days):
        waves = np.transpose([term.of(past.days) for term in TERMS[cycle]])
        # The seasons of the north and the south would cancel in one curve.
        by_flag = (waves[..., None] * flags[:, None]).reshape(len(waves), -1)
        errors = _errors(np.hstack([past.inputs, trend]), past.targets)
        if any(_foretells(own, errors, past) for own in (waves, by_flag)):
            chosen += TERMS[cycle]
            past = past._replace(inputs=np.hstack([past.inputs, waves]))
    return chosen, past


def _foretells(inputs: np.ndarray, errors: np.ndarray, past: _Past) -> bool:
    """The level of a later stretch is the trend's affair, and does not count."""
    gains = np.zeros(len(errors))
    for early, later in past.folds():
        before = errors[later] - errors[later].mean(axis=0)
        after = before - inputs[later] @ _slopes(inputs[early], errors[early])
        gains[later] = np.sum(before**2 - (after - after.mean(axis=0)) ** 2, axis=1)
    return bool(inputs.size and gains.mean() > standard_error(gains))


def _dates_outside(
    past: _Past, first: float, last: float
) -> tuple[float, float] | None:
    """Say which dates stand in for earlier and later ones, unless a trend goes on."""
    errors = _errors(past.inputs, past.targets)
    stretches = np.array_split(errors / (errors.std(axis=0) + 1e-300), _N_STRETCHES)
    evidence = sum(np.sum(own.sum(axis=0) ** 2) / len(own) for own in stretches)
    if evidence < chdtri((_N_STRETCHES - 1) * errors.shape[1], _CHANCE):
        middle = (first + last) / 2
        return middle, middle  # What a model has learned at the ends is only chance.
    days, gain = past.days[:, None] / (past.days.std() or 1), 0.0
    for early, later in past.folds():
        recent = slice(int(early.stop * (1 - _RECENT_SHARE)), early.stop)
        changes = errors[later] - errors[recent].mean(axis=0)
        ahead = days[later] - days[recent].mean()
        foretold = ahead * _slopes(days[early], errors[early])
        gain += np.sum(changes**2 - (changes - foretold) ** 2)
    return None if gain > 0 else (first, last)


def _slopes(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    inputs = inputs - inputs.mean(axis=0)
    gram = inputs.T @ inputs + np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ targets)


def _errors(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    errors = targets - inputs @ _slopes(inputs, targets)
    return errors - errors.mean(axis=0)
