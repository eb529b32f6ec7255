"""From a classifier's errors to probabilities and sets."""
