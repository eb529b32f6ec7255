"""Scores for predictive distributions, intervals, sets and uncertainty rankings."""

from ._scorers import crps_scorer, interval_scorer, nll_scorer
from ._scores import (
    classification_calibration_error,
    coverage_curve,
    crps,
    interval_coverage,
    interval_score,
    interval_width,
    negative_log_likelihood,
    regression_calibration_error,
    risk_coverage_area,
    risk_coverage_curve,
    set_coverage,
    set_size,
)

__all__ = [
    "classification_calibration_error",
    "coverage_curve",
    "crps",
    "crps_scorer",
    "interval_coverage",
    "interval_score",
    "interval_scorer",
    "interval_width",
    "negative_log_likelihood",
    "nll_scorer",
    "regression_calibration_error",
    "risk_coverage_area",
    "risk_coverage_curve",
    "set_coverage",
    "set_size",
]
