import os

# Read when SciPy is imported. It lets scikit-learn's array API check run.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "agg"

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def linear(random):
    """300 rows of a linear target with noise of std 1."""
    X = random.normal(size=(300, 3))
    return X, X @ [1.0, -2.0, 0.5] + random.normal(size=300)


@pytest.fixture
def labelled(linear):
    X, y = linear
    return X, np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])]


@pytest.fixture
def rare_class(random):
    """3,000 rows, a tenth of them true."""
    X = random.normal(size=(3000, 2))
    return X, X[:, 0] + random.logistic(size=3000) > 2.6
