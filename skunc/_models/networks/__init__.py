"""The estimators that train on the engine."""
