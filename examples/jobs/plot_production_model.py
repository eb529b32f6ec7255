"""
Add intervals to a production model
===================================

A booster already predicts delivery times, and must not change. Frozen, it gets
intervals from deliveries that it has not seen. The result is saved and served like any
estimator. Later the roads in one zone become erratic, and an audit of all columns finds
it.
"""

import io

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator

from skunc import EnsembleRegressor, audit
from skunc.plot import PredictionBandDisplay

random, zones = np.random.default_rng(0), ["centre", "harbour", "hills", "suburb"]


def deliveries(n, erratic=None):
    zone = pd.Categorical(random.choice(zones, n), zones)
    X = pd.DataFrame({"km": random.uniform(1, 20, n), "zone": zone})
    noise = random.lognormal(0, np.where(zone == erratic, 0.3, 0.15))
    return X, ((10 + 2 * X["km"] + zone.codes) * noise).rename("minutes")


booster = HistGradientBoostingRegressor(max_depth=3).fit(*deliveries(5000))
model = EnsembleRegressor(FrozenEstimator(booster), random_state=0)
X, y = deliveries(1500)
joblib.dump(model.fit(X, y), file := io.BytesIO())

file.seek(0)
served, order = joblib.load(file), X[:1]
print(served.predict(order) == booster.predict(order), served.predict_interval(order))

X_later, y_later = deliveries(1200, erratic="hills")
print(audit(served, X_later, y_later).head(3).round(2))
table = audit(served, X_later, y_later, by="zone").sort_index()

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
PredictionBandDisplay.from_estimator(served, X, y, feature="km", ax=left)
colors = np.where(table["too_low"], "tab:red", "tab:blue")
right.vlines(table.index, table["coverage_low"], table["coverage_high"], colors)
right.scatter(table.index, table["coverage"], c=colors)
right.axhline(0.9, color="0.5", linestyle="--")
right.set(xlabel="zone", ylabel="coverage of later deliveries", xmargin=0.15)
plt.show()
