"""A display of forecasts against outcomes over time."""

from copy import deepcopy
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skunc._data import checks
from skunc._data.tables.rows import (
    as_frame,
    as_indexable,
    check_length,
    count_rows,
    take_rows,
)
from skunc._ensemble.wrappers import innermost
from skunc._questions.access import call_inner, update
from skunc._types import Axes, Ends, Estimator, Table

from ._display import ALEATORIC_COLOR, Display, flat, label, name_of, show_bulk
from ._grid import Feature, read_axis

_LEAST_WINDOW = 20


class ForecastDisplay(Display):
    """Forecasts and outcomes over time, above the intervals' running coverage.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The forecast.
    band_ : matplotlib collection
        The intervals.
    coverage_line_ : matplotlib Line2D
        The coverage of the latest tenth of the rows, and of at least 20.
    """

    def __init__(
        self,
        time: ArrayLike,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        interval: Ends,
        coverage: float,
        labels: tuple[str, str],
    ) -> None:
        order = np.argsort(flat(time), kind="stable")
        self.time, self.y_true, self.y_pred, self.lower, self.upper = (
            flat(values)[order] for values in (time, y_true, y_pred, *interval)
        )
        self.coverage, self.labels = coverage, labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike,
        *,
        time: Feature | None = None,
        coverage: float = 0.9,
        update_every: int | None = None,
        ax: Axes = None,
    ) -> Self:
        """Forecast rows that are later than the training rows.

        Parameters
        ----------
        estimator : estimator
            A fitted skunc regressor, bare or within Pipelines and searches.
        X : table with n_rows rows
            The later rows.
        y : array-like of shape (n_rows,)
            Their outcomes.
        time : int or str, default=None
            The position or name of a date or number column. By default it is the
            estimator's time column, or else the order of the rows.
        coverage : float, default=0.9
            The intervals' coverage.
        update_every : int, default=None
            If given, a copy of the estimator is updated after so many rows each time.
        ax : matplotlib Axes, default=None
            Where to draw.
        """
        rule = checks.COUNT | checks.one_of(None)
        checks.require_argument("update_every", update_every, rule)
        check_length(y, "y", n_rows := count_rows(X := as_indexable(X)))
        if time is None:
            time = getattr(innermost(estimator), "time_column_", None)
        name, times = "row", np.arange(n_rows)
        if time is not None:
            name, times, _ = read_axis(as_frame(X), time, None, 2)
        order, size = np.argsort(times, kind="stable"), update_every or n_rows
        model = estimator if update_every is None else deepcopy(estimator)
        results = np.empty((3, n_rows))
        for rows in np.split(order, range(size, n_rows, size)):
            batch = take_rows(X, rows)
            ends = call_inner("predict_interval", model, batch, coverage)
            results[:, rows] = [*map(flat, (model.predict(batch), *ends))]
            if update_every is not None:
                update(model, batch, flat(y)[rows])
        mean, lower, upper = results
        labels = name, name_of(y, "y")
        return cls(times, y, mean, (lower, upper), coverage, labels).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        time: ArrayLike,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        interval: Ends,
        *,
        coverage: float = 0.9,
        ax: Axes = None,
    ) -> Self:
        """Plot forecasts that are already made, with ``(lower, upper)`` intervals."""
        labels = name_of(time, "time"), name_of(y_true, "y")
        return cls(time, y_true, y_pred, interval, coverage, labels).plot(ax)

    def _draw(self, ax: Axes) -> None:
        time, y, claim = self.time, self.y_true, f"{100 * self.coverage:g}%"
        is_covered = (self.lower <= y) & (y <= self.upper)
        band = {"color": ALEATORIC_COLOR, "alpha": 0.25, "lw": 0}
        self.band_ = ax.fill_between(
            time, self.lower, self.upper, label=f"{claim} interval", **band
        )
        (self.line_,) = ax.plot(time, self.y_pred, "navy", lw=1, label="forecast")
        for rows, color, name in [
            (is_covered, "0.3", "outcome"),
            (~is_covered, "tab:red", "missed"),
        ]:
            ax.scatter(time[rows], y[rows], 7, color, lw=0, zorder=3, label=name)
        show_bulk(ax, (time, y), [self.lower, self.upper])
        ax.legend()
        below = _axes_below(ax)
        window = min(len(y), max(_LEAST_WINDOW, len(y) // 10))
        running = pd.Series(is_covered).rolling(window).mean()
        below.axhline(self.coverage, color="0.5", linestyle="--", lw=1)
        (self.coverage_line_,) = below.plot(time, running, "navy")
        below.set(ylim=(-0.05, 1.05))
        ax.tick_params(labelbottom=False)
        label(ax, "", self.labels[1])
        label(below, self.labels[0], "coverage")


def _axes_below(ax: Axes) -> Axes:
    if (place := ax.get_subplotspec()) is None:  # Axes that were placed by hand.
        return ax.inset_axes([0, -0.36, 1, 0.3], sharex=ax)
    upper, lower = place.subgridspec(2, 1, height_ratios=[3, 1])
    ax.set_subplotspec(upper)
    return ax.figure.add_subplot(lower, sharex=ax)
