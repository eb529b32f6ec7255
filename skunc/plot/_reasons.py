"""Displays of why a model is unsure, and of what more rows would change."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from skunc._data import checks
from skunc._questions.explanation import Explanation, explain
from skunc._questions.value import data_value
from skunc._types import Axes, Estimator, Table

from ._display import EPISTEMIC_COLOR, Display, label

_RAISES, _LOWERS = "tab:red", "tab:green"


class ExplanationDisplay(Display):
    """What each column adds to one row's uncertainty, or to that of many rows.

    One row gets signed bars. For many, a bar is the mean size and a dot is a row.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The columns, the largest first.
    """

    def __init__(
        self, explanation: Explanation, of: str = "total", max_columns: int = 10
    ) -> None:
        checks.require_argument("max_columns", max_columns, checks.COUNT)
        self.explanation, self.of, self.max_columns = explanation, of, max_columns

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        background: Table,
        *,
        of: str = "total",
        measure: str | None = None,
        target: Hashable = None,
        max_columns: int = 10,
        ax: Axes = None,
    ) -> Self:
        """Call :func:`skunc.explain` with these parameters, and plot the result.

        Columns beyond the ``max_columns`` largest are added up in one bar.
        """
        found = explain(estimator, X, background, of, measure=measure, target=target)
        return cls(found, of, max_columns).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        explanation: Explanation,
        *,
        of: str = "total",
        max_columns: int = 10,
        ax: Axes = None,
    ) -> Self:
        """Plot a result of :func:`skunc.explain`. ``of`` names it on the axis."""
        return cls(explanation, of, max_columns).plot(ax)

    def _draw(self, ax: Axes) -> None:
        names, values = self._largest_columns()
        places = np.arange(len(names))
        what = "the prediction" if self.of == "prediction" else f"{self.of} uncertainty"
        if len(values) == 1:
            colors = np.where(values[0] > 0, _RAISES, _LOWERS)
            self.bars_ = ax.barh(places, values[0], color=colors)
            base = np.mean(self.explanation[1])
            what += f", from {base:,.4g} to {base + values.sum():,.4g}"
        else:
            sizes = np.abs(values).mean(axis=0)
            self.bars_ = ax.barh(places, sizes, color="0.8", label="mean size")
            heights = places + np.linspace(-0.3, 0.3, len(values))[:, None]
            ax.scatter(values, heights, 8, "navy", alpha=0.5, lw=0, label="a row")
            ax.legend()
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_yticks(places, names, parse_math=False)
        ax.set_ylim(len(names) - 0.4, -0.6)
        label(ax, f"change in {what}", "")

    def _largest_columns(self) -> tuple[list[str], np.ndarray]:
        frame = self.explanation[0]
        values = frame.to_numpy()
        order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")
        names = [n if isinstance(n, str) else f"x{n}" for n in frame.columns[order]]
        if len(names) <= self.max_columns + 1:
            return names, values[:, order]
        shown, rest = np.split(values[:, order], [self.max_columns], axis=1)
        names[self.max_columns :] = [f"{rest.shape[1]} other columns"]
        return names, np.column_stack([shown, rest.sum(axis=1)])


class DataValueDisplay(Display):
    """The loss to expect from more training rows, as a share of today's.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The expected loss.
    band_ : matplotlib collection
        Its 80% bounds.
    """

    def __init__(self, value: pd.DataFrame) -> None:
        self.value = value

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        *,
        factors: Sequence[float] = (1.5, 2, 3, 5, 7, 10),
        ax: Axes = None,
    ) -> Self:
        """Call :func:`skunc.data_value` with these parameters, and plot the result."""
        return cls(data_value(estimator, factors)).plot(ax)

    @classmethod
    def from_predictions(cls, value: pd.DataFrame, *, ax: Axes = None) -> Self:
        """Plot a result of :func:`skunc.data_value`."""
        return cls(value).plot(ax)

    def _draw(self, ax: Axes) -> None:
        value = self.value.sort_index()
        today = value["rows"].iloc[-1] / value.index[-1]
        rows = np.r_[today, value["rows"]]
        gains = np.vstack([np.zeros(3), value[["gain", "gain_low", "gain_high"]]])
        expected, *bounds = 100 * (1 - gains.T)
        self.band_ = ax.fill_between(
            rows, *bounds, color=EPISTEMIC_COLOR, alpha=0.3, lw=0, label="80% bounds"
        )
        (self.line_,) = ax.plot(rows, expected, "o-", color="navy", label="expected")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_ylim(bottom=0)
        label(ax, "training rows", "loss, in % of today's")
        ax.legend(loc="lower left")
