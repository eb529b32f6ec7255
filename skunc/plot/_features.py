"""Displays of predictions and their uncertainty over one or two features."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skunc._maths.decomposition import Uncertainty
from skunc._questions.access import predict_interval, predict_uncertainty
from skunc._types import Axes, Ends, Estimator, Table

from ._display import (
    ALEATORIC_COLOR,
    EPISTEMIC_COLOR,
    Display,
    as_text,
    flat,
    label,
    name_of,
    show_bulk,
)
from ._grid import Feature, Limits, vary


class PredictionBandDisplay(Display):
    """A regressor's prediction and its intervals along one feature.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The prediction.
    bands_ : list of matplotlib collections
        The intervals.
    """

    def __init__(
        self,
        x: ArrayLike,
        y_pred: ArrayLike,
        intervals: Mapping[float, Ends],
        points: tuple[ArrayLike, ArrayLike] | None = None,
        xlabel: str = "x",
        ylabel: str = "y",
    ) -> None:
        self.x, self.y_pred, self.intervals = flat(x), flat(y_pred), intervals
        self.points, self.xlabel, self.ylabel = points, xlabel, ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike | None = None,
        *,
        feature: Feature = 0,
        limits: Limits = None,
        coverage: float | Sequence[float] = (0.5, 0.9),
        ax: Axes = None,
    ) -> Self:
        """Plot along a feature, with the others at their median or commonest value.

        Parameters
        ----------
        estimator : estimator
            A fitted skunc regressor, bare or within Pipelines and searches.
        X : table of shape (n_rows, n_features)
            The rows that give the range and the typical values.
        y : array-like of shape (n_rows,), default=None
            Targets to draw as points.
        feature : int or str, default=0
            The position or name of a column of numbers or dates.
        limits : pair of numbers or dates, default=None
            The range to plot. By default, that of ``X`` without far outliers.
        coverage : float or sequence of float, default=(0.5, 0.9)
            The coverage of each band.
        ax : matplotlib Axes, default=None
            Where to draw.
        """
        rows, (axis,) = vary(X, [feature], [limits], resolution=300)
        coverages = np.atleast_1d(coverage).tolist()
        intervals = {c: predict_interval(estimator, rows, c) for c in coverages}
        points = None if y is None else (axis.observed, y)
        mean = estimator.predict(rows)
        labels = axis.name, name_of(y, "y")
        return cls(axis.grid, mean, intervals, points, *labels).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        x: ArrayLike,
        y_pred: ArrayLike,
        intervals: Mapping[float, Ends],
        *,
        y_true: ArrayLike | None = None,
        ax: Axes = None,
    ) -> Self:
        """Plot predictions that are already made.

        Parameters
        ----------
        x, y_pred : array-like of shape (n_rows,)
            The feature, in any order, and the prediction.
        intervals : dict
            ``(lower, upper)`` for each coverage.
        y_true : array-like of shape (n_rows,), default=None
            Targets to draw as points.
        ax : matplotlib Axes, default=None
            Where to draw.
        """
        points = None if y_true is None else (x, y_true)
        labels = name_of(x, "x"), name_of(y_true, "y")
        return cls(x, y_pred, intervals, points, *labels).plot(ax)

    def _draw(self, ax: Axes) -> None:
        order = np.argsort(self.x)
        if self.points is not None:
            ax.scatter(*map(flat, self.points), 6, "0.3", alpha=0.5, lw=0, zorder=2)
        self.bands_ = [
            ax.fill_between(
                self.x[order],
                *(flat(end)[order] for end in self.intervals[coverage]),
                color=ALEATORIC_COLOR,
                alpha=min(0.6, 0.18 + 0.12 * rank),
                linewidth=0,
                label=f"{100 * coverage:g}% interval",
            )
            for rank, coverage in enumerate(sorted(self.intervals, reverse=True))
        ]
        (self.line_,) = ax.plot(
            self.x[order], self.y_pred[order], color="navy", label="prediction"
        )
        if self.points is not None:
            ends = [flat(end) for pair in self.intervals.values() for end in pair]
            show_bulk(ax, self.points, [self.y_pred, *ends])
            margin = np.ptp(self.x) / 30
            ax.set_xlim(self.x.min() - margin, self.x.max() + margin)
        label(ax, self.xlabel, self.ylabel)
        ax.legend()


class DecompositionDisplay(Display):
    """Aleatoric and epistemic uncertainty along one feature, stacked to the total.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    areas_ : list of matplotlib collections
        The aleatoric and the epistemic area.
    """

    def __init__(
        self, x: ArrayLike, uncertainty: Uncertainty, xlabel: str = "x"
    ) -> None:
        self.x, self.xlabel = flat(x), xlabel
        self.uncertainty = Uncertainty(*map(flat, uncertainty))

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        *,
        feature: Feature = 0,
        limits: Limits = None,
        measure: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Plot along a feature, for a regressor or a classifier.

        ``measure`` is as for :func:`skunc.predict_uncertainty`, and the other
        parameters as for :meth:`PredictionBandDisplay.from_estimator`.
        """
        rows, (axis,) = vary(X, [feature], [limits], resolution=300)
        uncertainty = predict_uncertainty(estimator, rows, measure)
        return cls(axis.grid, uncertainty, axis.name).plot(ax)

    @classmethod
    def from_predictions(
        cls, x: ArrayLike, uncertainty: Uncertainty, *, ax: Axes = None
    ) -> Self:
        """Plot the result of ``predict_uncertainty`` against ``x``, in any order."""
        return cls(x, uncertainty, name_of(x, "x")).plot(ax)

    def _draw(self, ax: Axes) -> None:
        order = np.argsort(self.x)
        self.areas_ = ax.stackplot(
            self.x[order],
            [part[order] for part in self.uncertainty[1:]],
            labels=Uncertainty._fields[1:],
            colors=[ALEATORIC_COLOR, EPISTEMIC_COLOR],
            alpha=0.8,
        )
        label(ax, self.xlabel, "uncertainty")
        ax.legend()


class UncertaintyMapDisplay(Display):
    """One part of a classifier's uncertainty over two features.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    surface_ : matplotlib QuadMesh
        The map.
    """

    def __init__(
        self,
        xx0: ArrayLike,
        xx1: ArrayLike,
        uncertainty: Uncertainty,
        part: str,
        points: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
        labels: tuple[str, str] = ("x0", "x1"),
    ) -> None:
        if part not in Uncertainty._fields:
            raise ValueError(
                f"part must be one of {Uncertainty._fields}; got {part!r}."
            )
        self.xx0, self.xx1, self.part = xx0, xx1, part
        self.values = flat(getattr(uncertainty, part)).reshape(np.shape(xx0))
        self.points, self.labels = points, labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike | None = None,
        *,
        features: tuple[Feature, Feature] = (0, 1),
        limits: tuple[Limits, Limits] = (None, None),
        part: str = "total",
        measure: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Map two features, with the others at their median or commonest value.

        Parameters
        ----------
        estimator : estimator
            A fitted skunc estimator, bare or within Pipelines and searches.
        X : table of shape (n_rows, n_features)
            The rows that give the ranges and the typical values.
        y : array-like of shape (n_rows,), default=None
            Labels, to draw the rows as coloured points.
        features : pair of int or str, default=(0, 1)
            The positions or names of two numeric columns.
        limits : pair of (float, float), default=(None, None)
            The range of each. By default, that of ``X``.
        part : {"total", "aleatoric", "epistemic"}, default="total"
            What to map.
        measure : str, default=None
            As for :func:`skunc.predict_uncertainty`.
        ax : matplotlib Axes, default=None
            Where to draw.
        """
        rows, (first, second) = vary(X, features, limits, resolution=100)
        xx0, xx1 = np.meshgrid(first.grid, second.grid)
        uncertainty = predict_uncertainty(estimator, rows, measure)
        points = None if y is None else (first.observed, second.observed, y)
        labels = first.name, second.name
        return cls(xx0, xx1, uncertainty, part, points, labels).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        xx0: ArrayLike,
        xx1: ArrayLike,
        uncertainty: Uncertainty,
        *,
        part: str = "total",
        ax: Axes = None,
    ) -> Self:
        """Map ``part`` of the uncertainty at a flattened ``numpy.meshgrid``."""
        return cls(xx0, xx1, uncertainty, part).plot(ax)

    def _draw(self, ax: Axes) -> None:
        self.surface_ = ax.pcolormesh(
            self.xx0, self.xx1, self.values, cmap="Greys", vmin=0
        )
        ax.figure.colorbar(self.surface_, ax=ax, label=f"{self.part} uncertainty")
        if self.points is not None:
            first, second, labels = map(flat, self.points)
            for name in np.unique(labels):
                points = first[labels == name], second[labels == name]
                ax.scatter(*points, 12, edgecolor="w", lw=0.3, label=as_text(name))
            ax.legend(title=as_text(name_of(self.points[2], "class")))
        label(ax, *self.labels)
