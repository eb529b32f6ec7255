"""The public estimators, which join a committee and a calibration."""
