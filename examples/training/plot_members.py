"""
Look at the members
===================

Twenty scikit-learn MLPs train together on the stacked engine. Each is still a
real, fitted ``MLPRegressor``, with a loss curve of its own.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neural_network import MLPRegressor

from skunc import EnsembleRegressor

random = np.random.default_rng(0)
X, grid = random.random((100, 1)), np.linspace(0, 1, 200)[:, None]
y = random.normal(np.sin(2 * np.pi * X[:, 0]), 0.2)

mlp = MLPRegressor(
    hidden_layer_sizes=(20,) * 4, activation="tanh", max_iter=3000, n_iter_no_change=200
)
model = EnsembleRegressor(mlp, n_estimators=20, random_state=0).fit(X, y)
clean = np.sin(2 * np.pi * grid[:, 0])
print(
    f"Squared error from the truth: {np.mean((model.predict(grid) - clean) ** 2):.4f}"
)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.scatter(X, y, s=6, color="0.3")
left.plot(grid, model.predict_members(grid).T, color="tab:blue", alpha=0.3, linewidth=1)
left.plot(grid, clean, color="tab:red", linestyle=":", label="truth")
left.set(xlabel="x", ylabel="y", title="Members")
left.legend()
for member in model.estimators_:
    right.semilogy(member.loss_curve_, color="tab:blue", alpha=0.4, linewidth=1)
right.set(xlabel="epoch", ylabel="training loss", title="Loss curves")
plt.show()
