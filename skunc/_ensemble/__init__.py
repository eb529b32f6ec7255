"""Adapters, the committee of members, and the public estimators."""
