"""Layer 7: the public estimators, which wire the earlier layers together."""
