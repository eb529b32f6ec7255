"""Names for the kinds of value that come from users and other libraries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

# Rows in the user's own container: an array, a data frame, a sparse matrix, a list
# or a dict of columns. They share no interface, so ``tables.rows`` handles them.
Table: TypeAlias = Any
# Anything with scikit-learn's interface, whether or not it inherits from it.
Estimator: TypeAlias = Any
FitParameters: TypeAlias = dict[str, Any]
Seed: TypeAlias = int | np.random.RandomState | None
# A frozen scipy.stats distribution, and matplotlib's Axes, which is optional.
AnyDistribution: TypeAlias = Any
Axes: TypeAlias = Any
Ends: TypeAlias = tuple[ArrayLike, ArrayLike]  # Of intervals.
Bounds: TypeAlias = str | tuple[float | None, float | None]
