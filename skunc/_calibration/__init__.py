"""Layer 6: calibration, from members' outputs on rows they did not see."""
