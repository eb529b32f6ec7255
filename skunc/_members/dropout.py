"""One network trained with dropout, whose members are fixed masks."""

from typing import Any

import numpy as np

from .._engine.dropout import draw_masks, with_bias_unit
from .._engine.stack import Layers
from .._engine.workers import Workers
from .._maths.decomposition import Outputs
from .._networks.base import predict_networks
from .._networks.mlp import is_mlp
from .cloning import Member
from .fitting import Job, fit_members, is_built_in, last_step, stacks_as_mlp
from .guards import private_randomness
from .predicting import predict_mlps, predict_one, stack_outputs
from .wrappers import comes_from, unwrap


def fit_with_dropout(
    member: Member, job: Job, workers: Workers, n_masks: int
) -> tuple[Any, Layers]:
    """Return the trained network, and ``(n_masks, width)`` masks for each layer."""
    network = last_step(member.estimator)
    if comes_from(network, "skorch"):
        from .torch import add_dropout

        widths = add_dropout(network, job.dropout.rate, member.seed)
    elif is_built_in(member.estimator) or stacks_as_mlp(member.estimator, job):
        widths = np.atleast_1d(network.hidden_layer_sizes).tolist()
    elif is_mlp(network):
        raise ValueError(
            f'MC dropout trains an MLP with solver="adam", verbose=False and no fit '
            f"parameters but weights; got {network!r}. Change these, or use an "
            "ensemble."
        )
    else:
        raise TypeError(
            "MC dropout needs the built-in network alone, or else a scikit-learn "
            f"MLP or a skorch net, which may end a Pipeline; "
            f"got {member.estimator!r}. Put other steps before the MC dropout "
            "estimator, or use an ensemble."
        )
    if not widths:
        raise ValueError(
            "MC dropout needs a hidden layer; hidden_layer_sizes is empty."
        )
    (estimator,) = fit_members([member], job, workers)
    return estimator, draw_masks(
        np.random.default_rng(member.seed), widths, n_masks, job.dropout.rate
    )


def predict_masked(
    estimator: Any, masks: Layers, X: Any, classes: np.ndarray | None
) -> Outputs:
    network, X = unwrap(estimator, X)
    if comes_from(network, "skorch"):
        from .torch import fixed_dropout

        each = []
        for member_masks in zip(*masks, strict=True):
            with private_randomness(network, 0), fixed_dropout(network, member_masks):
                each.append(predict_one(network, X, classes, variances=False))
        return stack_outputs(each)
    per_unit = [with_bias_unit(mask)[..., None] for mask in masks]
    if is_built_in(network):
        return predict_networks([network], X, per_unit)
    outputs = predict_mlps([network], X, classes, per_unit)
    if outputs is None:
        raise TypeError("MC dropout needs dense input for an MLP; got a sparse matrix.")
    return outputs
