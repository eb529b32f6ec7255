"""Plots of uncertainty, as scikit-learn Display classes. They need matplotlib."""

from ._curves import IntervalCalibrationDisplay, RiskCoverageDisplay
from ._features import (
    DecompositionDisplay,
    PredictionBandDisplay,
    UncertaintyMapDisplay,
)

__all__ = [
    "DecompositionDisplay",
    "IntervalCalibrationDisplay",
    "PredictionBandDisplay",
    "RiskCoverageDisplay",
    "UncertaintyMapDisplay",
]
