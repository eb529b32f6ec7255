"""LightGBM."""

from .base import Adapter


class LightGBM(Adapter):
    package = "lightgbm"
    thread_parameter = "n_jobs"
