"""Fit members on their bags: together on the engine if it can, else one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._data.bags import Bags
from .._data.checks import LAYER_SIZES, require
from .._data.rows import places_by, take_rows
from .._data.training_set import TrainingSet, cut_parameters
from .._engine.dropout import NO_DROPOUT, Dropout
from .._engine.stack import members_in_cache
from .._engine.workers import Advance, Workers
from .._networks.base import fit_networks
from .._networks.mlp import MLPRun, batch_size_of, engine_can_fit, train_mlps
from .._networks.neural import NeuralClassifier, NeuralRegressor
from .cloning import Member, limit_own_threads
from .guards import blame, private_randomness
from .routing import weight_parameter

_MOST_GROUP_CELLS = 30_000_000


@dataclass(frozen=True)
class Job:
    """What every member is fitted with. ``y`` is in the form that the base takes."""

    data: TrainingSet
    y: Any
    parameters: dict[str, Any]
    bags: Bags
    dropout: Dropout = NO_DROPOUT

    def cut(self, member: Member) -> tuple[Any, Any, dict[str, Any]]:
        rows = self.bags.draw(member.number).seen
        parameters = cut_parameters(self.parameters, rows, len(self.data))
        return take_rows(self.data.X, rows), take_rows(self.y, rows), parameters


def is_built_in(estimator: Any) -> bool:
    return type(estimator) in (NeuralRegressor, NeuralClassifier)


def last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def fit_members(members: Sequence[Member], job: Job, workers: Workers) -> list[Any]:
    """Fit members that come from one template, and return their estimators."""
    if not members:
        return []
    template = members[0].estimator
    if is_built_in(template):
        networks = [member.estimator for member in members]
        bags = [job.bags.draw(member.number) for member in members]
        fit_networks(networks, job.data, bags, workers, job.parameters, job.dropout)
        return networks
    if stacks_as_mlp(template, job):
        return _fit_stacked_mlps(members, job, workers)
    if workers.thread_share is not None:
        for member in members:
            limit_own_threads(member.estimator, workers.thread_share)
    return workers.fit(partial(_fit_each, job), members)


def _fit_each(job: Job, members: Sequence[Member], advance: Advance) -> list[Any]:
    for member in members:
        X, y, parameters = job.cut(member)
        with (
            blame(member.number, member.estimator, "fit"),
            private_randomness(member.estimator, member.seed),
        ):
            member.estimator.fit(X, y, **parameters)
        advance(1)
    return [member.estimator for member in members]


def stacks_as_mlp(template: Any, job: Job) -> bool:
    # Weights that are routed by request may be meant for earlier steps too.
    return engine_can_fit(last_step(template)) and (
        set(job.parameters) <= {weight_parameter(template)}
    )


def _fit_stacked_mlps(
    members: Sequence[Member], job: Job, workers: Workers
) -> list[Any]:
    mlp, n_rows = last_step(members[0].estimator), len(job.data)
    require(mlp, hidden_layer_sizes=LAYER_SIZES)
    n_columns = int(np.prod(getattr(job.data.X, "shape", (n_rows,))[1:]))
    widths = [n_columns, *np.atleast_1d(mlp.hidden_layer_sizes).tolist(), 1]
    itemsize = 4 if getattr(job.data.X, "dtype", None) == np.float32 else 8
    in_cache = members_in_cache(widths, batch_size_of(mlp, n_rows), itemsize)
    size = max(1, min(in_cache, _MOST_GROUP_CELLS // (n_rows * (n_columns + 3))))
    # Large networks spend their time in BLAS, outside the GIL, so threads will do.
    prefer = "threads" if in_cache == 1 else None
    return workers.fit(partial(_fit_mlps, job), members, size, threads=1, prefer=prefer)


def _fit_mlps(job: Job, members: Sequence[Member], advance: Advance) -> list[Any]:
    runs = []
    for member in members:
        X, y, parameters = job.cut(member)
        weights = next(iter(parameters.values()), None)
        with blame(member.number, member.estimator, "fit"):
            X, mlp = (
                fit_leading_steps(member.estimator, X, y),
                last_step(member.estimator),
            )
            if sparse.issparse(X) and not job.dropout.rate:
                mlp.fit(X, y, sample_weight=weights)
                advance(1)
            else:
                runs.append(MLPRun(mlp, X, y, weights))
    shapes = [(run.table.shape, run.table.dtype) for run in runs]
    for places in places_by(shapes).values():
        train_mlps([runs[place] for place in places], advance, job.dropout.rate)
    return [member.estimator for member in members]


def fit_leading_steps(estimator: Any, X: Any, y: Any) -> Any:
    """Fit all of a Pipeline but its last step, and return that step's input."""
    if last_step(estimator) is estimator or len(estimator) == 1:
        return X
    leading = estimator[:-1]
    X = leading.fit_transform(X, y)
    estimator.steps[:-1] = leading.steps
    return X
