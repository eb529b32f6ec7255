"""XGBoost, whose classifiers take only the labels 0, 1, 2 and so on."""

from typing import Any

from skunc._types import Estimator

from .base import Adapter, Encode


class XGBoost(Adapter):
    package = "xgboost"

    def label_dtype(self, base: Estimator) -> type:
        return int

    def encode_parameter(self, name: str, value: Any, encode: Encode) -> object:
        return [(X, encode(y)) for X, y in value] if name == "eval_set" else value
