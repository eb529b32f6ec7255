"""
Automate at a stated error rate
===============================

The model may read a digit alone if at most 1% of those readings are wrong. Held-out
digits show how uncertain it may then be. A person checks the rest, and label sets show
that person the candidates.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skunc import EnsembleClassifier, referral_threshold
from skunc.plot import RiskCoverageDisplay

X, y = load_digits(return_X_y=True)
X, X_rest, y, y_rest = train_test_split(X, y, train_size=200, random_state=0)
X_held, X_new, y_held, y_new = train_test_split(
    X_rest, y_rest, test_size=0.5, random_state=0
)
model = EnsembleClassifier(random_state=0).fit(X, y)

threshold = referral_threshold(model, X_held, y_held, max_error=0.01)
total = model.predict_uncertainty(X_new, "zero_one").total
is_automated, is_wrong = total <= threshold, model.predict(X_new) != y_new
print(f"Errors on all new digits: {is_wrong.mean():.1%}")
print(
    f"On the {is_automated.mean():.0%} automated: {is_wrong[is_automated].mean():.1%}"
)

figure, axes = plt.subplot_mosaic("RRRab;RRRcd", figsize=(9, 3.8), layout="constrained")
RiskCoverageDisplay.from_estimator(
    model, X_new, y_new, threshold=threshold, ax=axes.pop("R")
)
hardest = X_new[np.argsort(total)[-4:]]
sets = model.predict_set(hardest, coverage=0.98)
for ax, digit, chosen in zip(axes.values(), hardest, sets, strict=True):
    ax.imshow(digit.reshape(8, 8), cmap="Greys")
    ax.set(title=" ".join(map(str, model.classes_[chosen])), xticks=[], yticks=[])
plt.show()
