"""
Staged training in torch: ordered classes
=========================================

A noisy sine is cut into five ordered classes. Five torch networks train for 10
epochs and then 90 more, and two ordinal measures show their uncertainty fall.
"""

import matplotlib.pyplot as plt
import numpy as np
from skorch import NeuralNetClassifier
from torch import nn, optim

from skunc import EnsembleClassifier
from skunc.plot import DecompositionDisplay

X = np.linspace(-3, 3, 100, dtype=np.float32)[:, None]
y = np.digitize(
    np.random.default_rng(0).normal(np.sin(X[:, 0]), 0.2), [-0.75, -0.25, 0.25, 0.75]
)

net = NeuralNetClassifier(
    nn.Sequential(
        nn.Linear(1, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5)
    ),
    criterion=nn.CrossEntropyLoss,
    optimizer=optim.Adam,
    train_split=None,
    warm_start=True,
    verbose=0,
)
model = EnsembleClassifier(
    net, n_estimators=5, bootstrap=True, warm_start=True, random_state=0
)

_, axes = plt.subplots(
    3, 2, figsize=(9, 7), sharex=True, sharey="row", layout="constrained"
)
for (top, *below), epochs in zip(axes.T, [10, 90], strict=True):
    model.set_params(estimator__max_epochs=epochs).fit(X, y)
    top.scatter(X, y, s=6, color="0.3")
    top.plot(X, model.predict_proba(X) @ model.classes_)
    top.set(
        title=f"{len(model.estimators_[0].history)} epochs", ylabel="expected class"
    )
    for ax, measure in zip(below, ["ordinal_variance", "ordinal_entropy"], strict=True):
        DecompositionDisplay.from_estimator(model, X, measure=measure, ax=ax)
        ax.set_ylabel(measure)
plt.show()
