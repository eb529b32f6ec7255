"""
From lags to order quantities
=============================

Twelve shops sell from 5 to 5,000 loaves a day. One model serves them all: each row
holds the date, the shop, and its sales one and two weeks before. A quantile of the
predicted distribution is the order that earns most, and each week updates the model.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skunc import EnsembleRegressor

random = np.random.default_rng(0)
days = pd.date_range("2024-01-01", periods=7 * 40)
sizes = pd.Series(np.geomspace(5, 5000, 12), [f"shop {n}" for n in range(1, 13)])
wander = np.exp(random.normal(0, 0.015, (len(days), 12)).cumsum(axis=0))
usual = np.outer(np.where(days.day_of_week == 5, 1.6, 1), sizes) * wander
sales = pd.DataFrame(
    random.poisson(usual * random.gamma(100, 0.01, usual.shape)), days, sizes.index
)

lags = {"sold": sales, "last week": sales.shift(7), "week before": sales.shift(14)}
table = pd.DataFrame({name: own.stack() for name, own in lags.items()}).dropna()
table = table.rename_axis(["day", "shop"]).reset_index()
X, y = table.drop(columns="sold"), table["sold"]
is_past = X["day"] < days[-7 * 8]
model = EnsembleRegressor(random_state=0).fit(X[is_past], y[is_past])

# A loaf earns 2 if it sells and loses 0.5 if not, so stock should last on 80% of days.
service_level = 2 / (2 + 0.5)
for _, week in X[~is_past].groupby(pd.Grouper(key="day", freq="W")):
    table.loc[week.index, "order"] = model.predict_dist(week).ppf(service_level)
    model.update(week, y[week.index], by="shop")

later = table[~is_past]
print(f"The order sufficed on {(later['sold'] <= later['order']).mean():.0%} of days.")
_, axes = plt.subplots(2, sharex=True, figsize=(8, 4.5), layout="constrained")
for ax, shop in zip(axes, sizes.index[[0, -1]], strict=True):
    own = later[later["shop"] == shop]
    ax.step(own["day"], own["order"], "navy", where="mid", label="order")
    ax.scatter(own["day"], own["sold"], 10, "0.3", label="demand")
    ax.set(title=shop, ylabel="loaves")
axes[0].legend(ncols=2)
axes[1].tick_params(axis="x", rotation=30)
plt.show()
