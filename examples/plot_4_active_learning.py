"""
Label where epistemic uncertainty is high
=========================================

Most of the unlabelled pool crowds into one stretch, where the noise is also
highest. Random picks spend the budget there. Epistemic uncertainty ignores the
noise, and points to the rows that would teach the model something.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from skunc import EnsembleRegressor

grid = np.linspace(-4, 4, 200)[:, None]
splines = SplineTransformer(knots=np.linspace(-4, 4, 10)[:, None])
model = EnsembleRegressor(make_pipeline(splines, BayesianRidge()), random_state=0)
budgets = range(20, 61, 5)


def learning_curve(seed, by_epistemic):
    random = np.random.default_rng(seed)
    x = np.where(
        random.random(1000) < 0.9,
        random.uniform(-1, 1, 1000),
        random.uniform(-4, 4, 1000),
    )
    X, y = x[:, None], random.normal(np.sin(2 * x), np.where(np.abs(x) < 1, 0.3, 0.1))
    labelled, errors = np.arange(1000) < budgets[0], []
    for _ in budgets:
        model.fit(X[labelled], y[labelled])
        errors.append(np.mean((model.predict(grid) - np.sin(2 * grid[:, 0])) ** 2))
        appeal = (
            model.predict_uncertainty(X).epistemic if by_epistemic else np.ones(1000)
        )
        # Drawing in proportion keeps a batch from being five neighbours.
        appeal[labelled] = 0
        labelled[
            random.choice(1000, budgets.step, replace=False, p=appeal / appeal.sum())
        ] = True
    return errors


_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for name, by_epistemic in {"random": False, "epistemic": True}.items():
    curves = [learning_curve(seed, by_epistemic) for seed in range(5)]
    ax.plot(budgets, np.mean(curves, axis=0), marker="o", label=name)
ax.set(
    xlabel="labelled rows", ylabel="squared error on [-4, 4], mean of 5 runs", ylim=0
)
ax.legend(title="rows chosen by")
plt.show()
