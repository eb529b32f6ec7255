"""A member on its way to be fitted, and what it is wrapped in."""
