"""NGBoost, whose members predict a distribution."""

from typing import Any

import numpy as np

from skunc._maths.decomposition import Outputs
from skunc._types import Estimator, Table

from .base import Adapter, Encode, StatedVariance

_ONE_STD = 0.6827  # The share of a normal that lies within it.


class NGBoost(Adapter):
    package = "ngboost"

    def label_dtype(self, base: Estimator) -> type:
        return int

    def encode_parameter(self, name: str, value: Any, encode: Encode) -> object:
        return encode(value) if name == "Y_val" else value

    def stated_variance(self, base: Estimator) -> StatedVariance:
        return "noise"

    def mean_and_variance(self, base: Estimator, X: Table, variances: bool) -> Outputs:
        predicted = base.pred_dist(X)
        if hasattr(predicted, "cov"):
            return Outputs(predicted.mean(), predicted.cov.diagonal(axis1=1, axis2=2))
        if not hasattr(predicted, "dist"):  # It states no variance.
            return Outputs(predicted.predict())
        # Heavy tails may have no moments, but always have a middle and a width.
        dist = predicted.dist
        mean, variance, (low, high) = dist.mean(), dist.var(), dist.interval(_ONE_STD)
        return Outputs(
            np.where(np.isfinite(mean), mean, dist.median()),
            np.where(np.isfinite(variance), variance, (high - low) ** 2 / 4),
        )
