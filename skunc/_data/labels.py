"""Read class labels and their order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skunc._types import Table

from .tables.levels import level_keys
from .tables.text import tidy


def without_missing(y: ArrayLike) -> np.ndarray:
    values = np.asarray(y)
    if isinstance(y, list | tuple) and values.dtype.kind == "U":
        # NumPy turns the numbers and NaN among strings into strings too.
        cells = np.array(y, object)
        values = values if (cells == values).all() else cells
    if (missing := pd.isna(values)).any():
        raise ValueError(
            f"Input y contains NaN or another missing value, first in row "
            f"{np.argwhere(missing)[0, 0]}. Drop the rows that have no target."
        )
    return values


def read_labels(y: Table) -> np.ndarray:
    """Return a classifier's labels as a flat array."""
    labels = column_or_1d(without_missing(y), warn=True)
    if labels.dtype == object:
        is_text = [isinstance(label, str) for label in labels]
        if any(is_text) and not all(is_text):
            text, other = labels[is_text.index(True)], labels[is_text.index(False)]
            raise ValueError(
                f"y mixes strings and other labels, such as {text!r} and {other!r}. "
                "Give them one type, for instance with y.astype(str)."
            )
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = pd.Series(labels).infer_objects().to_numpy()
    check_classification_targets(labels)
    return labels


def read_classes(y: Table) -> np.ndarray:
    labels = read_labels(y)
    _, classes = pd.factorize(labels, sort=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}, in the rows with a "
            "non-zero sample_weight. A classifier needs at least two."
        )
    if isinstance(classes[0], str):
        _refuse_other_spellings(labels, classes)
    return classes.astype(labels.dtype)


def _refuse_other_spellings(labels: np.ndarray, classes: np.ndarray) -> None:
    """Labels are the user's own, so those that may be one class are never merged."""
    first: dict[str, str] = {}
    for label, key in zip(
        classes.tolist(), level_keys([*map(tidy, classes)]), strict=True
    ):
        if (other := first.setdefault(key, label)) != label:
            rare = min(label, other, key=lambda own: np.sum(labels == own))
            raise ValueError(
                f"y has the labels {other!r} and {label!r}, the rarer first in row "
                f"{np.argmax(labels == rare)}. If they are one class, spell them "
                "alike. If not, rename one."
            )


def find_labels(labels: Table, classes: Table) -> np.ndarray:
    """Return the position of each label in ``classes``."""
    labels = column_or_1d(np.asarray(labels))
    rows, distinct = pd.factorize(labels, use_na_sentinel=False)
    codes = pd.Index(classes, dtype=object).get_indexer(distinct.astype(object))[rows]
    if (codes < 0).any():
        raise ValueError(
            f"The label {labels[codes < 0].tolist()[0]!r} is not among the classes "
            f"{np.asarray(classes).tolist()}. Leave out its rows, or fit again with "
            "them."
        )
    return codes


def read_class_order(
    class_order: Table, y: Table, classes: np.ndarray
) -> np.ndarray | None:
    """Return the classes from lowest to highest, if the user has stated an order."""
    dtype: Any = getattr(y, "dtype", None)
    if class_order is None:
        # An Enum is polars' ordered categorical.
        if not (getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"):
            return None
        class_order = dtype.categories.to_list()
    listed = list(class_order) if np.ndim(class_order) == 1 else []
    # Labels that y lacks are allowed, as a fold of a search may miss a rare one.
    present = [label for label in listed if label in classes.tolist()]
    if not len(present) == len(set(present)) == len(classes):
        raise ValueError(
            f"class_order must list each of the classes {classes.tolist()} once; "
            f"got {class_order!r}."
        )
    return classes[find_labels(np.array(present, object), classes)]
