"""What may be a base, and the refusal of what may not."""

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import get_tags

from skunc._data import checks
from skunc._ensemble.wrappers import innermost, nesting, parts
from skunc._types import Estimator

_MOST_KINDS = 50

INSTANCE = checks.Rule(
    lambda value: (
        not isinstance(value, type)
        and all(hasattr(value, name) for name in ("fit", "get_params"))
        # A Stacking estimator hides its predict until it is fitted.
        and (hasattr(value, "predict") or hasattr(type(value), "predict"))
    ),
    "an instance with fit, predict and get_params",
)
INSTANCES = checks.Rule(
    lambda value: (
        isinstance(value, list | tuple)
        and 0 < len(value) <= _MOST_KINDS
        and all(map(INSTANCE.accepts, value))
    ),
    f"a list of 1 to {_MOST_KINDS} of those",
)


def check_base(owner: Estimator, template: Estimator) -> None:
    if any(isinstance(part, FrozenEstimator) for part in nesting(template)):
        raise ValueError(
            "A FrozenEstimator cannot be refitted, so it must be the whole base of "
            "an ensemble. Freeze the whole Pipeline, or pass the estimator itself."
        )
    if any(map(_splits_by_position, parts(template))):
        raise ValueError(
            "The base splits rows by position, with a PredefinedSplit or a list of "
            "splits, but each member sees only a bag of them. Use a splitter such "
            "as KFold, or GroupKFold with fit(X, y, groups=...)."
        )
    check_task(owner, template)
    has_tags = innermost(template) is template and hasattr(template, "__sklearn_tags__")
    if has_tags and get_tags(template).input_tags.pairwise:
        raise ValueError(
            f"{template!r} takes a precomputed kernel or distances, whose columns "
            "do not fit a bag of rows. Give it the features and a kernel or metric."
        )


def check_task(owner: Estimator, template: Estimator) -> None:
    base = innermost(template)
    if not hasattr(base, "__sklearn_tags__"):
        return
    if is_regressor(base) if is_classifier(owner) else is_classifier(base):
        raise ValueError(
            f"estimator of {type(owner).__name__} must be a "
            f"{get_tags(owner).estimator_type}; got {template!r}."
        )


def _splits_by_position(part: Estimator) -> bool:
    cv = getattr(part, "cv", None)
    is_list = isinstance(cv, list | tuple) and any(np.ndim(split[0]) for split in cv)
    return is_list or isinstance(part, PredefinedSplit)
