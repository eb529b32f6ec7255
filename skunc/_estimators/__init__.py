"""Layer 9: the public estimators, which join a committee and a calibration."""
