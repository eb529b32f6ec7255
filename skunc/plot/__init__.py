"""Plots of uncertainty, as scikit-learn Display classes. They need matplotlib."""

from ._curves import IntervalCalibrationDisplay, RiskCoverageDisplay
from ._features import (
    DecompositionDisplay,
    PredictionBandDisplay,
    UncertaintyMapDisplay,
)
from ._forecast import ForecastDisplay

__all__ = [
    "DecompositionDisplay",
    "ForecastDisplay",
    "IntervalCalibrationDisplay",
    "PredictionBandDisplay",
    "RiskCoverageDisplay",
    "UncertaintyMapDisplay",
]
