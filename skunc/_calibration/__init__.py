"""Layer 5: calibration, from members' outputs on rows they did not see."""
