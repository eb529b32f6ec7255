"""Layer 5: cloning, resetting, fitting and querying members of any kind."""
