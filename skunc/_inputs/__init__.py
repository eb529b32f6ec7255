"""Turn a table into the inputs of skunc's own models."""
