"""Layer 4: the estimators that train on the engine."""
