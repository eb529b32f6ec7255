"""
Tune on a messy table
=====================

These flats have strings, gaps and dates. A Pipeline derives one column, a search
picks the network's size by CRPS, and the free functions reach through both.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import skunc
from skunc.metrics import crps_scorer
from skunc.plot import IntervalCalibrationDisplay, PredictionBandDisplay

random, n = np.random.default_rng(0), 1200
flats = pd.DataFrame(
    {
        "area": random.uniform(25, 140, n),
        "rooms": pd.array(random.integers(1, 6, n), "Int64"),
        "district": random.choice(["harbour", "old town", "suburb"], n),
        "listed": pd.date_range("2022-01-01", periods=n),
    }
)
rate = flats["district"].map({"harbour": 21, "old town": 17, "suburb": 12})
rent = flats["area"] * rate * random.lognormal(np.linspace(0, 0.15, n), 0.12)
rent.name = "rent"
flats.loc[::7, "rooms"] = pd.NA
flats.loc[::31, "district"] = None
X, X_test, y, y_test = train_test_split(flats, rent, test_size=0.4, random_state=0)


def add_room_size(table):
    return table.assign(room_size=table["area"] / table["rooms"])


ensemble = skunc.EnsembleRegressor(skunc.NeuralRegressor(max_iter=40), random_state=0)
search = GridSearchCV(
    Pipeline([("derive", FunctionTransformer(add_room_size)), ("model", ensemble)]),
    {"model__estimator__hidden_layer_sizes": [(4,), (32, 32)]},
    scoring=crps_scorer,
    cv=3,
).fit(X, y)

print(search.best_params_)
print(skunc.predict_uncertainty(search, X_test).to_frame(X_test.index).head().round())

# %%
# The band holds the other columns at typical values, so it describes one district,
# while the points show all three.

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
PredictionBandDisplay.from_estimator(search, X, y, feature="area", ax=left)
IntervalCalibrationDisplay.from_estimator(search, X_test, y_test, ax=right)
plt.show()
