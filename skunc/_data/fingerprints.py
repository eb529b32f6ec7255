"""Tell whether a warm start has the same data and settings, without keeping them."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha1
from typing import Self

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from skunc._saved.parts import Saved
from skunc._types import Table

from .tables.rows import is_frame, named_columns
from .training_set import TrainingSet


@dataclass(frozen=True)
class Fingerprint(Saved, saved_as="fingerprint"):
    digest: str

    @classmethod
    def of(cls, data: TrainingSet) -> Self:
        return cls(fingerprint(data.X, data.y, data.weights, data.groups))

    def matches(self, data: TrainingSet) -> bool:
        return self == self.of(data)


def fingerprint(*values: object) -> str:
    """Hash contents alone, so that an equal copy of the data gives the same result."""
    return joblib.hash([_contents(value) for value in values], hash_name="sha1")


def _contents(value: Table) -> object:
    if is_frame(value) or isinstance(value, Mapping):
        return [_contents(column) for _, column in named_columns(value)]
    if sparse.issparse(value):
        return [*map(_contents, (value.data, value.indices, value.indptr))]
    if not hasattr(value, "__array__"):
        return value
    array = np.asarray(value, order="C")
    if array.dtype.kind in "mM":  # pandas picks the unit, and not always the same.
        array = array.astype(f"{array.dtype.kind}8[us]")
    if array.dtype != object:  # As bytes, since pickled dtypes change with NumPy.
        digest = sha1(array.ravel().view("u1").data).digest()
        return array.dtype.str, array.shape, digest
    try:
        codes, distinct = pd.factorize(array.ravel())
    except TypeError:
        return array.tolist()  # The cells hold lists or the like.
    return _contents(codes), repr(distinct.tolist())
