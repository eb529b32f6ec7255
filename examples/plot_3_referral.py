"""
Refer the least certain cases
=============================

If a person checks the digits that the model is least sure of, few errors are left
among the rest. Label sets show that person the candidates.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skunc import EnsembleClassifier
from skunc.plot import RiskCoverageDisplay

X, X_test, y, y_test = train_test_split(
    *load_digits(return_X_y=True), train_size=400, random_state=0
)
model = EnsembleClassifier(random_state=0).fit(X, y)

total = model.predict_uncertainty(X_test).total
referred = total > np.quantile(total, 0.85)
wrong = model.predict(X_test) != y_test
print(f"Errors on all digits: {wrong.mean():.1%}")
print(f"Errors after referring 15%: {wrong[~referred].mean():.1%}")

figure, axes = plt.subplot_mosaic("RRRab;RRRcd", figsize=(9, 3.8), layout="constrained")
RiskCoverageDisplay.from_estimator(
    model, X_test, y_test, ax=axes.pop("R")
).ax_.set_ylabel("error rate")
hardest = X_test[np.argsort(total)[-4:]]
sets = model.predict_set(hardest, coverage=0.99)
for ax, digit, chosen in zip(axes.values(), hardest, sets, strict=True):
    ax.imshow(digit.reshape(8, 8), cmap="Greys")
    ax.set(title=", ".join(map(str, model.classes_[chosen])), xticks=[], yticks=[])
plt.show()
