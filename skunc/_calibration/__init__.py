"""Calibration, from members' outputs on rows they did not see."""
