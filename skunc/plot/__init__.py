"""Plots of uncertainty, as scikit-learn Display classes. They need matplotlib."""

from ._curves import IntervalCalibrationDisplay, RiskCoverageDisplay
from ._features import (
    DecompositionDisplay,
    PredictionBandDisplay,
    UncertaintyMapDisplay,
)
from ._forecast import ForecastDisplay
from ._reasons import DataValueDisplay, ExplanationDisplay

__all__ = [
    "DataValueDisplay",
    "DecompositionDisplay",
    "ExplanationDisplay",
    "ForecastDisplay",
    "IntervalCalibrationDisplay",
    "PredictionBandDisplay",
    "RiskCoverageDisplay",
    "UncertaintyMapDisplay",
]
