"""
MC dropout on one network
=========================

The data runs from -4 to 4, with a noisier patch near 1.5. Aleatoric uncertainty
peaks at the patch, and epistemic uncertainty grows beyond the ends.
"""

import matplotlib.pyplot as plt
import numpy as np

from skunc import MCDropoutRegressor
from skunc.plot import DecompositionDisplay, PredictionBandDisplay

random = np.random.default_rng(0)
x = random.uniform(-4, 4, 1500)
X, y = x[:, None], random.normal(x**3 / 10, 0.2 + 0.8 * np.exp(-((x - 1.5) ** 2) / 0.2))

model = MCDropoutRegressor(random_state=0).fit(X, y)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
PredictionBandDisplay.from_estimator(model, X, y, limits=(-6, 6), ax=left)
DecompositionDisplay.from_estimator(model, X, limits=(-6, 6), ax=right)
plt.show()
