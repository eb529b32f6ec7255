"""What ``fit`` is given: checks, targets, repeated rows and bags."""
