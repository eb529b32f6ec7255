"""Displays that check uncertainty against held-out rows."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from .._access import measure_option, reach
from .._types import Axes, Ends, Estimator, Frozen, Table
from ..metrics import coverage_curve, interval_coverage, risk_coverage_curve
from ._display import Display

_COVERAGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class IntervalCalibrationDisplay(Display):
    """The observed coverage of intervals against the coverage that they claim.

    Points below the diagonal are overconfident. Intervals that end on a point mass, as
    for counts, rightly lie above it. Create it with
    :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    """

    def __init__(
        self, claimed: ArrayLike, observed: ArrayLike, name: str | None = None
    ) -> None:
        self.claimed, self.observed, self.name = claimed, observed, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike,
        *,
        coverages: Sequence[float] = _COVERAGES,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Check a regressor's intervals on rows that it has not seen.

        Parameters
        ----------
        estimator : estimator
            A fitted skunc regressor, bare or within Pipelines and searches.
        X : table with n_rows rows
            Held-out rows.
        y : array-like of shape (n_rows[, n_targets])
            Their targets.
        coverages : sequence of float, default=(0.1, 0.2, ..., 0.9, 0.95)
            The coverages to ask for.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight.
        name : str, default=None
            The curve's label in the legend.
        ax : matplotlib Axes, default=None
            Where to draw.
        """
        intervals = {c: reach("predict_interval", estimator, X, c) for c in coverages}
        return cls.from_predictions(
            y, intervals, sample_weight=sample_weight, name=name, ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        intervals: Mapping[float, Ends] | Frozen,
        *,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Check ``intervals``, a dict with ``(lower, upper)`` for each coverage.

        Given a distribution instead, plot :func:`skunc.metrics.coverage_curve`, on
        which a true model lies on the diagonal even if it has point masses.
        """
        if not isinstance(intervals, Mapping):
            curve = coverage_curve(y_true, intervals, sample_weight=sample_weight)
            return cls(*curve, name).plot(ax)
        claimed = sorted(intervals)
        observed = [
            interval_coverage(y_true, *intervals[level], sample_weight=sample_weight)
            for level in claimed
        ]
        return cls(np.array(claimed), np.array(observed), name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color="0.5", linestyle=":")
        (self.line_,) = ax.plot(
            self.claimed, self.observed, marker="o", label=self.name
        )
        ax.set(xlabel="claimed coverage", ylabel="observed coverage")
        if self.name:
            ax.legend()


class RiskCoverageDisplay(Display):
    """The mean loss of the most certain rows, against the share of rows kept.

    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    """

    def __init__(
        self, coverage: ArrayLike, risk: ArrayLike, name: str | None = None
    ) -> None:
        self.coverage, self.risk, self.name = coverage, risk, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike,
        *,
        measure: str | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Rank held-out rows by their total uncertainty.

        The loss is the error rate of a classifier, and the squared error of a
        regressor. ``measure`` is as for :func:`skunc.predict_uncertainty`, and the
        other parameters as for :meth:`IntervalCalibrationDisplay.from_estimator`.
        """
        return cls.from_predictions(
            y,
            estimator.predict(X),
            reach("predict_uncertainty", estimator, X, *measure_option(measure)).total,
            loss="zero_one" if is_classifier(estimator) else "squared_error",
            sample_weight=sample_weight,
            name=name,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        uncertainty: ArrayLike,
        *,
        loss: str = "auto",
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Plot :func:`skunc.metrics.risk_coverage_curve` of these arguments."""
        curve = risk_coverage_curve(
            y_true, y_pred, uncertainty, loss=loss, sample_weight=sample_weight
        )
        return cls(*curve, name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        (self.line_,) = ax.plot(self.coverage, self.risk, label=self.name)
        ax.set(xlabel="share of rows kept, most certain first", ylabel="mean loss")
        if self.name:
            ax.legend()
