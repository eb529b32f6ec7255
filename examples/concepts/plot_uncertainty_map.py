"""
Where a classifier is unsure
============================

Aleatoric uncertainty lies where the classes overlap. Epistemic uncertainty lies
where there are no rows, however sure the probabilities look there.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from skunc import EnsembleClassifier
from skunc.plot import UncertaintyMapDisplay

X, y = make_moons(400, noise=0.25, random_state=0)
model = EnsembleClassifier(random_state=0).fit(X, y)

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, part in zip(axes, ["aleatoric", "epistemic"], strict=True):
    UncertaintyMapDisplay.from_estimator(
        model, X, y, part=part, limits=((-3, 4), (-2.5, 3)), ax=ax
    )
plt.show()
