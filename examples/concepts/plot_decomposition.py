"""
Noise or lack of data?
======================

The noise in this data grows from left to right, and the middle has no rows. The
default ensemble reports the first as aleatoric and the second as epistemic.
"""

import matplotlib.pyplot as plt
import numpy as np

from skunc import EnsembleRegressor
from skunc.plot import DecompositionDisplay, PredictionBandDisplay

random = np.random.default_rng(0)
x = random.uniform(1, 4, 2000) * random.choice([-1, 1], 2000)
X, y = x[:, None], random.normal(np.sin(1.5 * x), 0.1 + 0.05 * (x + 4))

model = EnsembleRegressor(random_state=0).fit(X, y)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
PredictionBandDisplay.from_estimator(model, X, y, limits=(-5, 5), ax=left)
DecompositionDisplay.from_estimator(model, X, limits=(-5, 5), ax=right)
left.set(title="How far to trust each prediction", xlabel="x")
right.set(title="And why", xlabel="x", ylabel="variance")
plt.show()
