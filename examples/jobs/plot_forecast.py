"""
A forecast that stays honest
============================

Daily sales drift, and after the training period a new competitor takes a fifth of them.
The date column tells ``fit`` to check the base on a period that it has not seen, so the
intervals start wide. Nothing could foresee the jump, but with ``update``
once a week, they narrow, and follow it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skunc import EnsembleRegressor
from skunc.plot import ForecastDisplay

random = np.random.default_rng(0)
days = np.arange(1000)
X = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=1000)})
X["promotion"] = random.random(1000) < 0.1
level = 200 + np.cumsum(random.normal(0, 1, 1000)) - 40 * (days > 880)
sales = pd.Series(level + 12 * X["promotion"] + random.normal(0, 4, 1000), name="sales")

model = EnsembleRegressor(random_state=0).fit(X[:780], sales[:780])

_, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")
for ax, every, title in zip(
    axes, [None, 7], ["As fitted", "Updated once a week"], strict=True
):
    ForecastDisplay.from_estimator(
        model, X[780:], sales[780:], update_every=every, ax=ax
    )
    ax.set_title(title)
plt.show()
