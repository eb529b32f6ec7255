"""The built-in tree models, grown by scikit-learn."""
