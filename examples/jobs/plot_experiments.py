"""
Choose the next experiments
===========================

Thirty runs of a reaction are known, none of them hot, and twelve more can be afforded.
The most uncertain candidates are all alike. A batch to learn from spreads over what is
unknown, and a batch to maximize the yield goes where it may be highest.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skunc import EnsembleRegressor, select_batch

random = np.random.default_rng(0)


def true_yield(X):
    distance = ((X["temperature"] - 75) / 30) ** 2 + ((X["hours"] - 6) / 4) ** 2
    return 80 * np.exp(-distance)


def candidates(n, hottest):
    temperatures, hours = random.uniform(20, hottest, n), random.uniform(1, 10, n)
    return pd.DataFrame({"temperature": temperatures, "hours": hours})


X, pool = candidates(30, hottest=70), candidates(1500, hottest=100)
model = EnsembleRegressor(random_state=0).fit(X, random.normal(true_yield(X), 2))
batches = {
    "The most uncertain": np.argsort(model.predict_uncertainty(pool).epistemic)[-12:],
    'goal="learn"': select_batch(model, pool, 12),
    'goal="maximize"': select_batch(model, pool, 12, goal="maximize"),
}

figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, (title, rows) in zip(axes, batches.items(), strict=True):
    surface = ax.tricontourf(
        *pool.to_numpy().T, true_yield(pool), cmap="Blues", alpha=0.6
    )
    ax.scatter(*X.to_numpy().T, 12, "0.3", label="known")
    ax.scatter(
        *pool.iloc[rows].to_numpy().T, 40, "tab:orange", ec="black", label="chosen"
    )
    ax.set(title=title, xlabel="temperature")
axes[0].set_ylabel("hours")
axes[0].legend(loc="lower left")
figure.colorbar(surface, label="true yield")
plt.show()
