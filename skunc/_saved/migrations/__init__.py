"""Load models that were saved in an older format."""
