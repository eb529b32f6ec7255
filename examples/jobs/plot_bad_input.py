"""
Catch bad input
===============

One laboratory starts to report a measurement in a unit a hundred times smaller. The
classifier's epistemic uncertainty rises for those rows, and ``predict_familiarity``
flags them and names the column.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from skunc import EnsembleClassifier

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X, X_new, y, y_new = train_test_split(X, y, random_state=0)
model = EnsembleClassifier(random_state=0).fit(X, y)

is_wrong = np.arange(len(X_new)) >= 110
X_new.loc[is_wrong, "worst radius"] *= 100

familiarity = model.predict_familiarity(X_new).to_frame(X_new.index)
print(familiarity.query("p_value < 0.01")["column"].value_counts())

_, (upper, lower) = plt.subplots(2, figsize=(8, 4.5), sharex=True, layout="constrained")
rows, epistemic = np.arange(len(X_new)), model.predict_uncertainty(X_new).epistemic
for chosen, name in [(~is_wrong, "sound"), (is_wrong, "wrong unit")]:
    upper.scatter(rows[chosen], epistemic[chosen], 12, label=name)
    lower.scatter(rows[chosen], familiarity["p_value"][chosen], 12)
lower.axhline(0.01, color="0.5", linestyle="--")
upper.set(ylabel="epistemic (nats)")
lower.set(xlabel="row, as it arrives", ylabel="p-value", yscale="log")
upper.legend()
plt.show()
