"""
Why so unsure, and what would help?
===================================

Should we get more rows, or better columns? Ten times the handwritten digits would
remove most of a classifier's loss. Ten times the diabetes patients would remove little
of a regressor's, so there the effort is better spent on new measurements.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes, load_digits

from skunc import EnsembleClassifier, EnsembleRegressor, data_value
from skunc.plot import DataValueDisplay, ExplanationDisplay

images, digits = load_digits(return_X_y=True)
reader = EnsembleClassifier(random_state=0).fit(images[:150], digits[:150])

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X, X_new, y = X[:400], X[400:], y[:400]
doctor = EnsembleRegressor(random_state=0).fit(X, y)

_, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, (name, model) in zip(
    axes, [("Digits", reader), ("Diabetes", doctor)], strict=True
):
    print(name, data_value(model).round(2), sep="\n")
    DataValueDisplay.from_estimator(model, ax=ax)
    ax.set_title(name)

# %%
# Why is the model unsure of one patient? We give them a blood pressure of 190,
# which is far above any in training. Over the ordinary patients, other columns count.

patient = X_new[:1].assign(bp=190)
_, (one, many) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
ExplanationDisplay.from_estimator(doctor, patient, X, of="epistemic", ax=one)
ExplanationDisplay.from_estimator(doctor, X_new, X, ax=many)
one.set_title("One patient")
many.set_title("All new patients")
plt.show()
