"""From a regressor's errors to variances and distributions."""
