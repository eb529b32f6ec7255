"""
A deep ensemble across a gap
============================

One network gives the same error bar everywhere, with or without data. Ten of them
on the full data, the textbook deep ensemble, disagree more in the gap and beyond
the edges. But their spread leaves out the noise, and ReLU networks extrapolate
much alike. The default ensemble's band holds the noise, and widens further.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from skunc import EnsembleRegressor
from skunc.plot import PredictionBandDisplay

warnings.simplefilter("ignore", ConvergenceWarning)
random = np.random.default_rng(0)
x = random.uniform(1, 4, 100) * random.choice([-1, 1], 100)
X, y = x[:, None], random.normal(x**3, 3)
grid = np.linspace(-5, 5, 200)[:, None]

# Every member gets a seed of its own, whatever the template's is.
mlp = MLPRegressor(hidden_layer_sizes=(100, 100), max_iter=1000, random_state=42)
textbook = EnsembleRegressor(mlp, max_samples=1.0, calibration=None, random_state=0)
default = EnsembleRegressor(random_state=0)
results = {
    "One network, with its training error": (
        mlp.fit(X, y).predict(grid),
        np.std(y - mlp.predict(X)),
    ),
    "Ten networks, calibration=None": textbook.fit(X, y).predict(grid, return_std=True),
    "The default ensemble": default.fit(X, y).predict(grid, return_std=True),
}

_, axes = plt.subplots(
    2,
    3,
    figsize=(12, 5.5),
    sharex=True,
    sharey="row",
    height_ratios=[2, 1],
    layout="constrained",
)
for (top, bottom), (title, (mean, std)) in zip(axes.T, results.items(), strict=True):
    top.scatter(x, y, s=6, color="0.3")
    top.plot(grid, grid**3, color="tab:red", linestyle=":", label="truth")
    band = {0.95: (mean - 1.96 * std, mean + 1.96 * std)}
    PredictionBandDisplay.from_predictions(grid, mean, band, ax=top)
    top.set(title=title, xlabel="")
    bottom.semilogy(grid, np.broadcast_to(std, mean.shape))
    bottom.set(xlabel="x", ylabel="standard deviation")
plt.show()
