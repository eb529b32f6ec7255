"""CatBoost."""

from functools import partial

from skunc._maths.decomposition import Outputs
from skunc._types import Estimator, Table

from .base import Adapter, StatedVariance


class CatBoost(Adapter):
    package = "catboost"
    clones_as_it_is = False
    hidden_seeds = ("random_seed",)
    thread_parameter = "thread_count"

    def make_cloneable(self, part: Estimator, reset: bool) -> None:
        # CatBoost copies list parameters such as cat_features, which clone rejects.
        part.__sklearn_clone__ = partial(part.__class__, **part.get_params())

    def stated_variance(self, base: Estimator) -> StatedVariance:
        # As it was resolved in fit, whichever alias named it.
        loss = base.get_all_params()["loss_function"]
        return "noise" if loss == "RMSEWithUncertainty" else None

    def mean_and_variance(self, base: Estimator, X: Table, variances: bool) -> Outputs:
        return Outputs(*base.predict(X, prediction_type="RMSEWithUncertainty").T)
