"""Several kinds of base on the same bags, blended with weights learned out of bag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._data.tables.batch import Batch
from skunc._maths.blending import blend_losses, fit_weights
from skunc._maths.decomposition import Outputs
from skunc._parallel.workers import Workers
from skunc._saved.parts import Saved
from skunc._types import Estimator

from .bagged import BaggedCommittee
from .blended_member import BlendedClassifier, BlendedRegressor
from .responses import Means, Response
from .routing import Kind

_TRIAL_BAGS = 2
_LEAST_WEIGHT = 0.05
_NOISE_FLOOR = 0.05  # Of the mean noise.
# A kind must gain a standard error, but within these shares of the loss. Less is not
# worth its time, and more is worth a try.
_GAINS = 0.002, 0.02


@dataclass(frozen=True)
class BlendedCommittee(Saved, saved_as="blended committee"):
    """``parts`` holds a committee for each kind that is kept, by its place in the list.

    The first kind is always kept, and it is asked about the bags.
    """

    parts: dict[int, BaggedCommittee]
    weights: np.ndarray
    response: Response
    target_shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.parts[0])

    @property
    def first(self) -> BaggedCommittee:
        return self.parts[0]

    @cached_property
    def estimators(self) -> list[Estimator]:
        blend = (
            BlendedRegressor if isinstance(self.response, Means) else BlendedClassifier
        )
        weights = self.weights[list(self.parts)]
        responses = [self.response, *(part.response for part in self.parts.values())]
        return [
            blend.of(list(models), weights, responses, self.target_shape)
            for models in zip(*(p.estimators for p in self.parts.values()), strict=True)
        ]

    def grown(
        self, kinds: Sequence[Kind], n_members: int, reset: bool, workers: Workers
    ) -> tuple[Self, Evidence]:
        """Fit what is missing. At first, a kind must earn its place on a few bags."""

        def grow(place: int, size: int) -> None:
            base, data, _ = kinds[place]
            parts[place] = parts[place].grown(base, data, size, reset, workers)
            evidence[place] = parts[place].evidence(data, workers.n_jobs)

        parts, evidence = dict(self.parts), dict[int, Evidence]()
        is_new = not len(self)
        for place in parts:
            grow(place, _TRIAL_BAGS if is_new and place else n_members)
        if is_new:
            while (idle := _least_helpful(evidence)) is not None:
                del parts[idle], evidence[idle]
            for place in list(parts)[1:] * (n_members > _TRIAL_BAGS):
                base, data, _ = kinds[place]
                parts[place] = parts[place].with_more(
                    base, data, n_members, reset, workers
                )
                evidence[place] = parts[place].evidence(data, workers.n_jobs)
            shares = zip(
                list(parts)[1:], fit_weights(*_common_rows(evidence))[1:], strict=True
            )
            for idle in [place for place, share in shares if share < _LEAST_WEIGHT]:
                del parts[idle], evidence[idle]
        weights = np.zeros(len(kinds))
        weights[list(parts)] = fit_weights(*_common_rows(evidence))
        blended = replace(self, parts=parts, weights=weights)
        return blended, blended._evidence(evidence)

    def outputs(self, batch: Batch, variances: bool) -> Outputs:
        each = {n: part.outputs(batch, variances) for n, part in self.parts.items()}
        values = np.sum(
            [self.weights[n] * own.values for n, own in each.items()], axis=0
        )
        stated = (outputs.variances for outputs in each.values())
        return Outputs(values, next((v for v in stated if v is not None), None))

    def _evidence(self, each: dict[int, Evidence]) -> Evidence:
        """Variances are those of the first kind that states any."""
        weights, kinds = self.weights[list(each)], list(each.values())
        members = zip(*(kind.values for kind in kinds), strict=True)
        return replace(
            next((kind for kind in kinds if kind.variances is not None), kinds[0]),
            values=[np.tensordot(weights, values, 1) for values in members],
            data=kinds[0].data,
            needs_noise_model=any(kind.needs_noise_model for kind in kinds),
            has_probabilities=all(kind.has_probabilities for kind in kinds),
            spread_cap=weights @ [kind.spread_cap for kind in kinds],
        )


def _common_rows(
    each: dict[int, Evidence],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the kinds' out-of-bag outputs where all have some, targets and weights."""
    outputs = np.array([kind.for_all_rows(kind.pooled) for kind in each.values()])
    rows, first = ~np.isnan(outputs[..., 0]).any(axis=0), each[0]
    weights = first.data.weights_or_ones[rows]
    if first.variances is not None:  # Or a few noisy rows would decide for all.
        noise = first.for_all_rows(first.pool.mean(first.variances))[rows]
        noise = np.mean(noise / (noise.sum(axis=0) + 1e-300), axis=1) * len(noise)
        weights = weights / np.sqrt(noise + _NOISE_FLOOR)
    return outputs[:, rows], first.data.targets[rows], weights


def _least_helpful(each: dict[int, Evidence]) -> int | None:
    """Name the kind that the blend would miss least, unless all clearly help."""
    outputs, targets, weights = _common_rows(each)
    if len(each) == 1 or len(targets) < 2:
        return None if len(each) == 1 else max(each)

    def losses(outputs: np.ndarray) -> np.ndarray:
        blend = np.tensordot(fit_weights(outputs, targets, weights), outputs, 1)
        return weights * blend_losses(blend, targets)[0]

    whole, margins = losses(outputs), {}
    for number, place in list(enumerate(each))[1:]:
        gains = losses(np.delete(outputs, number, axis=0)) - whole
        error = gains.std() / np.sqrt(len(gains))
        margins[place] = gains.mean() - np.clip(
            error, *np.multiply(_GAINS, whole.mean())
        )
    worst = min(margins, key=margins.__getitem__)
    return worst if margins[worst] <= 0 else None
