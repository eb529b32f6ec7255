"""Load models that were saved in an older format. Nothing else knows of them.

Format 1 names each class by the module that it was in, and has no stamp.
"""

import sys
from types import ModuleType

import numpy as np

from ._calibration.noise import NoiseModel
from ._calibration.regression import RegressionCalibration
from ._data.encoder import TableEncoder
from ._estimators.dropout import BaseMCDropout
from ._networks.empty_ranges import EmptyRanges, draw_slopes
from ._networks.neural import NeuralClassifier, NeuralRegressor
from ._networks.objectives import Classes, MeanAndVariance
from ._saving import MIGRATIONS, Saved, State

_TERMS = ("stated noise", "learned noise", "constant", "spread", "posterior")


def _from_format_1(part: Saved, state: State) -> State:
    match part:
        case TableEncoder():
            state["cycles"] = (1, 7, 365.2425)
        case NoiseModel():
            state |= {"_reads_summary": state.pop("_steady"), "_activation": "relu"}
        case RegressionCalibration():
            state["coefficients"] = dict(
                zip(_TERMS, state["coefficients"], strict=True)
            )
            state["tails"] = state["tails"] and np.array(state["tails"])
        case NeuralClassifier() if "classes_" in state:
            state["objective_"] = Classes(state.pop("classes_"))
        case NeuralRegressor() if "voids_" in state:
            target = [
                state.pop(f"target_{name}_") for name in ("shape", "mean", "scale")
            ]
            state["objective_"] = MeanAndVariance(*target, least_variance=1e-7)
            state["noise_range_"] = np.minimum(state["noise_range_"], 12)
            state["empty_ranges_"] = state.pop("voids_")
            state["slopes_"] = state.pop("void_slopes_")
        case BaseMCDropout() if "masks_" in state:
            network = state["estimator_"]
            if isinstance(network, NeuralRegressor):
                shape = len(state["masks_"][0]), *network.slopes_.shape
                network.mask_slopes_ = draw_slopes(network.seed_, *shape)
    return state


# Where format 1 looks for what has moved or gone since.
_OLD_PATHS: dict[str, object] = {
    "_networks.prior.Voids": EmptyRanges,
}

MIGRATIONS[1] = _from_format_1
for _path, _value in _OLD_PATHS.items():
    _module, _, _name = f"skunc.{_path}".rpartition(".")
    setattr(sys.modules.setdefault(_module, ModuleType(_module)), _name, _value)
