"""Displays that check uncertainty against held-out rows."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from skunc._questions.access import call_inner, measure_option
from skunc._types import AnyDistribution, Axes, Ends, Estimator, Table
from skunc.metrics import coverage_curve, interval_coverage, risk_coverage_curve

from ._display import Display, as_text, flat

_COVERAGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_LOSSES = {"zero_one": "error rate", "squared_error": "mean squared error"}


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
        intervals = {
            c: call_inner("predict_interval", estimator, X, c) for c in coverages
        }
        return cls.from_predictions(
            y, intervals, sample_weight=sample_weight, name=name, ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        intervals: Mapping[float, Ends] | AnyDistribution,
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
            interval_coverage(y_true, *intervals[coverage], sample_weight=sample_weight)
            for coverage in claimed
        ]
        return cls(np.array(claimed), np.array(observed), name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color="0.5", linestyle=":")
        (self.line_,) = ax.plot(
            self.claimed, self.observed, marker="o", label=as_text(self.name)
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
    mark_ : matplotlib Line2D or None
        The point at the threshold, if one was given.
    """

    def __init__(
        self,
        coverage: ArrayLike,
        risk: ArrayLike,
        name: str | None = None,
        place: int | None = None,
        loss: str = "mean loss",
    ) -> None:
        self.coverage, self.risk, self.name = coverage, risk, name
        self.place, self.loss = place, loss

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike,
        *,
        measure: str | None = None,
        threshold: float | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Rank held-out rows by their total uncertainty.

        The loss is the error rate of a classifier, and the squared error of a
        regressor. ``measure`` is as for :func:`skunc.predict_uncertainty`.
        ``threshold`` marks the rows whose total is at most that. A classifier's measure
        is then ``"zero_one"`` by default, as for :func:`skunc.referral_threshold`. The
        other parameters are as for :meth:`IntervalCalibrationDisplay.from_estimator`.
        """
        if threshold is not None and is_classifier(estimator):
            measure = measure or "zero_one"
        return cls.from_predictions(
            y,
            estimator.predict(X),
            call_inner(
                "predict_uncertainty", estimator, X, *measure_option(measure)
            ).total,
            loss="zero_one" if is_classifier(estimator) else "squared_error",
            threshold=threshold,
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
        threshold: float | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes = None,
    ) -> Self:
        """Plot :func:`skunc.metrics.risk_coverage_curve` of these arguments."""
        curve = risk_coverage_curve(
            y_true, y_pred, uncertainty, loss=loss, sample_weight=sample_weight
        )
        place = None
        if threshold is not None:
            totals = np.reshape(uncertainty, (np.shape(uncertainty)[0], -1)).mean(1)
            weights = None if sample_weight is None else flat(sample_weight)
            kept = np.average(totals <= threshold, weights=weights)
            place = int(np.searchsorted(curve[0], kept + 1e-12)) - 1
        return cls(*curve, name, place, _LOSSES.get(loss, "mean loss")).plot(ax)

    def _draw(self, ax: Axes) -> None:
        (self.line_,) = ax.plot(self.coverage, self.risk, label=as_text(self.name))
        self.mark_ = None
        if self.place is not None:
            # A threshold that keeps no row has the place -1, and lies at the origin.
            kept = np.append(self.coverage, 0)[self.place]
            risk = np.append(self.risk, 0)[self.place]
            note = f"threshold: keeps {kept:.0%}, {self.loss} {risk:.2g}"
            color = self.line_.get_color()
            (self.mark_,) = ax.plot(kept, risk, "o", color=color, label=note)
        ax.set(xlabel="share of rows kept, most certain first", ylabel=self.loss)
        if self.name or self.mark_:
            ax.legend()
