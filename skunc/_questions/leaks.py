"""Find Pipeline steps that learned so much from y that out-of-bag rows are not new."""

import math
from collections.abc import Iterator

import numpy as np
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

from skunc._ensemble.wrappers import nesting
from skunc._types import Estimator

# Each degree of freedom that a step spends on noise flatters the squared error by about
# 2 / n. At this much in all, a 90% interval would cover 87% at worst.
_MOST_OPTIMISM = 0.2
_FAMILY_ERROR = 0.05


def leaking_step(model: Estimator, n_rows: int) -> Estimator | None:
    """Return the worst step before the innermost estimator, if the leak matters."""
    before = [w.steps[:-1] for w in nesting(model) if isinstance(w, Pipeline)]
    steps = [step for named in before for step in _within(named)]
    freedoms = [*map(_freedom, steps)]
    if 2 * sum(freedoms) <= _MOST_OPTIMISM * n_rows:
        return None
    return steps[np.argmax(freedoms)]


def _within(named_steps: list[tuple]) -> Iterator[Estimator]:
    for _, step, *_ in named_steps:
        if not isinstance(step, FrozenEstimator):
            yield step
            for name in ("steps", "transformers_", "transformer_list"):
                yield from _within(getattr(step, name, []))


def _freedom(step: Estimator) -> float:
    """Estimate the degrees of freedom that a fitted step could spend on noise in y."""
    # The first ignores y, and the second cross-fits.
    if isinstance(step, VarianceThreshold | TargetEncoder):
        return 0
    if isinstance(step, SelectorMixin):
        chosen = step.get_support()
        by_chance = chosen.sum()
        if (p_values := getattr(step, "pvalues_", None)) is not None:
            by_chance = np.sum(p_values[chosen] > _FAMILY_ERROR / len(chosen))
        # The k best of p columns of noise each have a chi square near 2 log(p / k).
        return by_chance * 2 * math.log(len(chosen) / max(chosen.sum(), 1))
    is_supervised = hasattr(step, "y_weights_") or (  # As in partial least squares.
        hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required
    )
    return getattr(step, "n_features_in_", 0) if is_supervised else 0
