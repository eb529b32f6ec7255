"""
Staged training in torch: regression
====================================

Five torch networks train for 10 epochs and then 90 more, with their optimisers
intact. Without calibration, point predictors show no noise at all. With it,
aleatoric uncertainty comes near the true noise once the networks fit.
"""

import matplotlib.pyplot as plt
import numpy as np
from skorch import NeuralNetRegressor
from torch import nn, optim

from skunc import EnsembleRegressor
from skunc.plot import DecompositionDisplay

X = np.linspace(-3, 3, 100, dtype=np.float32)[:, None]
y = np.random.default_rng(0).normal(np.sin(X), 0.3).astype(np.float32)

_, axes = plt.subplots(
    2, 2, figsize=(9, 5.5), sharex=True, sharey="row", layout="constrained"
)
for row, calibration in zip(axes, [None, "oob"], strict=True):
    module = nn.Sequential(
        nn.Linear(1, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
    )
    net = NeuralNetRegressor(
        module, optimizer=optim.Adam, train_split=None, warm_start=True, verbose=0
    )
    model = EnsembleRegressor(
        net,
        n_estimators=5,
        bootstrap=True,
        calibration=calibration,
        warm_start=True,
        random_state=0,
    )
    for ax, epochs in zip(row, [10, 90], strict=True):
        model.set_params(estimator__max_epochs=epochs).fit(X, y)
        if calibration:
            ax.axhline(0.3**2, color="black", linestyle=":", label="true noise")
        DecompositionDisplay.from_estimator(model, X, ax=ax)
        ax.set_title(f"{len(model.estimators_[0].history)} epochs, {calibration=}")
plt.show()
