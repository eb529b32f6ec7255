"""Stand in for the modules that older files name, which have moved or gone since."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace

from skunc._calibration.distance.oddness import Familiarity
from skunc._saved.parts import CLASSES, Saved

from .old_parts import DropInputsAtRate
from .records import Record

# These get their state whole, as no other part of skunc's may hold them.
_OUTERMOST = {
    *(
        f"{kind}{task}"
        for kind in ("Ensemble", "MCDropout", "Neural", "Trees")
        for task in ("Regressor", "Classifier")
    ),
    "distribution",
    "torch dropout",
    "format 1 torch dropout",
}


def _start_part_of_format_2(number: int, name: str | type) -> Saved | Record:
    if isinstance(name, str) and name not in _OUTERMOST:
        return Record.of(name, number)
    return object.__new__(CLASSES[name] if isinstance(name, str) else name)


def _record_class(name: str) -> type:
    return type("Record", (Record,), {"name": name})


def _module(path: str) -> ModuleType:
    if path not in sys.modules:
        parent = _module(path.rpartition(".")[0])
        if hasattr(parent, "__path__") and find_spec(path):
            return import_module(path)
        sys.modules[path] = ModuleType(path)
    return sys.modules[path]


def add_old_paths() -> None:
    old_paths = {
        "_calibration.classification.ProbabilityCalibration": _record_class(
            "probability calibration"
        ),
        "_calibration.noise.NoiseModel": _record_class("side model"),
        "_calibration.regression.RegressionCalibration": SimpleNamespace,
        "_calibration.sets.SetCalibration": _record_class("sets"),
        "_committees.blend.BlendedClassifier": CLASSES["blended classifier"],
        "_committees.blend.BlendedRegressor": CLASSES["blended regressor"],
        "_data.bags.Bags": SimpleNamespace,
        "_data.encoder.TableEncoder": _record_class("encoder"),
        "_estimators.dropout.MCDropoutClassifier": CLASSES["MCDropoutClassifier"],
        "_estimators.dropout.MCDropoutRegressor": CLASSES["MCDropoutRegressor"],
        "_estimators.ensemble.EnsembleClassifier": CLASSES["EnsembleClassifier"],
        "_estimators.ensemble.EnsembleRegressor": CLASSES["EnsembleRegressor"],
        "_familiarity.oddness.Familiarity": Familiarity,
        "_members.torch._drop_inputs": DropInputsAtRate(),
        "_networks.neural.NeuralClassifier": CLASSES["NeuralClassifier"],
        "_networks.neural.NeuralRegressor": CLASSES["NeuralRegressor"],
        "_networks.prior.Voids": SimpleNamespace,
        "_saving.blank": _start_part_of_format_2,
    }
    for path, value in old_paths.items():
        module, _, name = f"skunc.{path}".rpartition(".")
        setattr(_module(module), name, value)
