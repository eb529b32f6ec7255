"""Everything that needs torch. Imported only when the base is a skorch net."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch

# Torch has one generator per process, so threads must take turns with it.
_GENERATOR_LOCK = threading.RLock()


@contextmanager
def own_generator(seed: int) -> Iterator[None]:
    """Seed torch, and give the user's random state back afterwards."""
    with _GENERATOR_LOCK, torch.random.fork_rng():
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available():
            torch.cuda.manual_seed_all(seed)
        yield


def set_starting_weights(net: Any, template: Any, seed: int, reset: bool) -> None:
    """Give a cloned net fresh weights, or else those of its template.

    A net that holds a module class builds fresh weights itself, when fitted.
    """
    if not reset and template.initialized_:
        _hold_instance(net, deepcopy(template.module_))
    elif reset and isinstance(net.module, torch.nn.Module):
        with own_generator(seed):
            _reset(net.module)


def _hold_instance(net: Any, module: torch.nn.Module) -> None:
    # With module arguments left, skorch would build a new module from them.
    for name in net.get_params_for("module"):
        delattr(net, f"module__{name}")
    vars(net)["module"] = module  # As the constructor does; set_params refuses it.


@torch.no_grad()
def _reset(module: torch.nn.Module) -> None:
    parameters = {
        name: value
        for name, value in module.named_parameters()
        if not torch.nn.parameter.is_lazy(value)
    }
    frozen = [(p, p.clone()) for p in parameters.values() if not p.requires_grad]
    # Whatever is still NaN afterwards has no reset.
    for parameter in parameters.values():
        if parameter.requires_grad:
            parameter.fill_(torch.nan)
    module.apply(_reset_layer)
    for parameter, values in frozen:
        parameter.copy_(values)
    if stuck := [name for name, value in parameters.items() if value.isnan().any()]:
        raise ValueError(
            f"The parameters {stuck} of {type(module).__name__} cannot be reset, so "
            "all members would start from the same values. Give the net the module's "
            "class instead of an instance, or add a reset_parameters method that "
            "initialises them. To keep the weights, set reset_params=False."
        )


def _reset_layer(layer: torch.nn.Module) -> None:
    own = list(layer.parameters(recurse=False))
    if own and not any(parameter.requires_grad for parameter in own):
        return  # A frozen layer keeps its running statistics too.
    # Torch's attention layers use the second name.
    for name in ("reset_parameters", "_reset_parameters"):
        if hasattr(layer, name):
            getattr(layer, name)()


def add_dropout(net: Any, rate: float, seed: int) -> list[int]:
    """Put dropout before every linear layer but the first; return their widths."""
    with own_generator(seed):
        module = net.initialized_instance(net.module, net.get_params_for("module"))
    _hold_instance(net, module)
    layers = _dropout_layers(module)
    if not layers:
        raise ValueError(
            f"MC dropout needs at least two nn.Linear layers; {type(module).__name__} "
            "has fewer. Add a hidden layer, or use an ensemble instead."
        )
    for layer in layers:
        layer.register_forward_pre_hook(partial(_drop_inputs, rate))
    return [layer.in_features for layer in layers]


@contextmanager
def fixed_dropout(net: Any, masks: Sequence[np.ndarray]) -> Iterator[None]:
    """Have the net predict with one mask for each layer that has dropout."""
    with _GENERATOR_LOCK, ExitStack() as hooks:
        for layer, mask in zip(_dropout_layers(net.module_), masks, strict=True):
            hook = partial(_mask_inputs, torch.tensor(mask))
            hooks.enter_context(layer.register_forward_pre_hook(hook))
        yield


def _dropout_layers(module: torch.nn.Module) -> list[torch.nn.Linear]:
    return [part for part in module.modules() if isinstance(part, torch.nn.Linear)][1:]


def _drop_inputs(rate: float, layer: torch.nn.Module, inputs: tuple) -> torch.Tensor:
    return torch.nn.functional.dropout(inputs[0], rate, training=layer.training)


def _mask_inputs(mask: torch.Tensor, layer: torch.nn.Module, inputs: tuple) -> Any:
    return inputs[0] * mask.to(inputs[0])
