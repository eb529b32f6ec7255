"""PyTorch modules in skorch nets. torch is imported only once there is one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING

import numpy as np

from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.member import Member
from skunc._ensemble.wrappers import innermost, is_search, nesting
from skunc._maths.decomposition import Outputs
from skunc._models.engine.stack import Layers
from skunc._saved.parts import Saved
from skunc._types import Estimator

from .base import Adapter

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

# Torch has one generator per process, so threads must take turns with it.
_GENERATOR_LOCK = threading.RLock()


class Skorch(Adapter):
    package = "skorch"
    clones_as_it_is = False

    def handles(self, cls: type) -> bool:
        # Its callbacks and splitters need nothing special.
        return super().handles(cls) and hasattr(cls, "initialize_module")

    def make_cloneable(self, part: Estimator, reset: bool) -> None:
        if not reset and part.initialized_:
            _hold_instance(part, part.module_)

    def seed(self, part: Estimator, seed: int, reset: bool) -> None:
        # A net that holds a module's class builds fresh weights itself, when fitted.
        if (
            reset
            and hasattr(part.module, "parameters")
            and not isinstance(part.module, type)
        ):
            _reset(part.module)
        cv = getattr(part.train_split, "cv", 1)
        if hasattr(cv, "get_n_splits") or isinstance(cv, float):  # These may shuffle.
            super().seed(part.train_split if isinstance(cv, float) else cv, seed, reset)
        super().seed(part, seed, reset)

    @contextmanager
    def own_generator(self, seed: int) -> Iterator[None]:
        import torch

        with _GENERATOR_LOCK, torch.random.fork_rng():
            torch.default_generator.manual_seed(seed)
            if torch.cuda.is_available():
                torch.cuda.manual_seed_all(seed)
            yield

    def takes_weights(self, base: Estimator) -> bool:
        # Other keywords go to the module, and would leave the loss unweighted.
        return "sample_weight" in signature(base.fit).parameters

    def label_dtype(self, base: Estimator) -> type:
        from skorch import NeuralNetBinaryClassifier

        return np.float32 if isinstance(base, NeuralNetBinaryClassifier) else np.int64

    def was_interrupted(self, base: Estimator) -> bool:
        # Its own early stopping ends on a whole epoch, which has counted its batches.
        epoch = base.history[-1] if base.history else {}
        has_validation = any("valid_loss" in step for step in epoch.get("batches", ()))
        count = "valid_batch_count" if has_validation else "train_batch_count"
        return bool(epoch) and count not in epoch

    def add_dropout(self, member: Member, data: TrainingSet) -> None:
        if any(map(is_search, nesting(member.estimator))):
            super().add_dropout(member, data)
        net = innermost(member.estimator)
        with self.own_generator(member.seed):
            module = net.initialized_instance(net.module, net.get_params_for("module"))
        _hold_instance(net, module)
        for layer in _dropout_layers(module):
            layer.register_forward_pre_hook(DropInputs(member.dropout.rate))

    def dropout_widths(self, base: Estimator) -> list[int]:
        return [layer.in_features for layer in _dropout_layers(base.module_)]

    def predict_masked(
        self, base: Estimator, batch: Batch, masks: Layers, query: Callable[[], Outputs]
    ) -> Outputs:
        layers, each = _dropout_layers(base.module_), []
        for own_masks in zip(*masks, strict=True):
            with self.own_generator(0), ExitStack() as hooks:
                for layer, mask in zip(layers, own_masks, strict=True):
                    hook = partial(_mask_inputs, mask)
                    hooks.enter_context(layer.register_forward_pre_hook(hook))
                each.append(query())
        return Outputs.stack(each)


@dataclass(frozen=True)
class DropInputs(Saved, saved_as="torch dropout"):
    rate: float

    def __call__(self, layer: "Module", inputs: tuple) -> "Tensor":
        from torch.nn.functional import dropout

        return dropout(inputs[0], self.rate, training=layer.training)


def _mask_inputs(mask: np.ndarray, layer: "Module", inputs: tuple) -> "Tensor":
    return inputs[0] * inputs[0].new_tensor(mask)


def _dropout_layers(module: "Module") -> list:
    from torch.nn import Linear

    layers = [part for part in module.modules() if isinstance(part, Linear)]
    if len(layers) < 2:
        raise ValueError(
            f"MC dropout needs at least two nn.Linear layers; {type(module).__name__} "
            "has fewer. Add a hidden layer, or use an ensemble instead."
        )
    return layers[1:]


def _hold_instance(net: Estimator, module: "Module") -> None:
    # With module arguments left, skorch would build a new module from them.
    for name in net.get_params_for("module"):
        delattr(net, f"module__{name}")
    net.__dict__["module"] = module  # As the constructor does; set_params refuses it.


def _reset(module: "Module") -> None:
    from torch.nn.parameter import is_lazy

    parameters = {name: p for name, p in module.named_parameters() if not is_lazy(p)}
    frozen = [(p, p.clone()) for p in parameters.values() if not p.requires_grad]
    for parameter in parameters.values():
        parameter.data.fill_(np.nan if parameter.requires_grad else 0)
    module.apply(_reset_layer)
    for parameter, values in frozen:
        parameter.data.copy_(values)
    if stuck := [name for name, value in parameters.items() if value.isnan().any()]:
        raise ValueError(
            f"The parameters {stuck} of {type(module).__name__} cannot be reset, so "
            "all members would start from the same values. Give the net the module's "
            "class instead of an instance, or add a reset_parameters method that "
            "initialises them. To keep the weights, set reset_params=False."
        )


def _reset_layer(layer: "Module") -> None:
    from torch import no_grad

    own = list(layer.parameters(recurse=False))
    if own and not any(parameter.requires_grad for parameter in own):
        return  # A frozen layer keeps its running statistics too.
    for name in ("reset_parameters", "_reset_parameters"):  # Attention has the second.
        with no_grad():
            getattr(layer, name, lambda: None)()
