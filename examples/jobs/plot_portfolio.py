"""
Price a portfolio
=================

Most policies cost nothing, and a few cost a lot. The sum over 6,000 of them is
uncertain for two reasons: each policy's luck, and the error of a model that saw only
3,000. Luck averages out, but the model's error is shared. ``sample_y`` draws both,
while independent draws from ``predict_dist`` leave out the second.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skunc import EnsembleRegressor

random = np.random.default_rng(0)


def policies(n):
    X = pd.DataFrame(
        {
            "age": random.uniform(18, 80, n),
            "area": random.choice(["town", "country"], n),
        }
    )
    chance = (0.1 + 0.3 * np.exp((18 - X["age"]) / 12)) * (
        1 + (X["area"] == "town") / 2
    )
    return X, (random.random(n) < chance) * random.gamma(2, 500, n)


model = EnsembleRegressor(random_state=0).fit(*policies(3000))
portfolio, costs = policies(6000)

totals = model.sample_y(portfolio, 1000, random_state=0).sum(axis=0)
naive = model.predict_dist(portfolio).rvs((1000, 6000), random_state=0).sum(axis=1)
print(
    f"Expected cost {totals.mean():,.0f}, 99% reserve {np.quantile(totals, 0.99):,.0f}"
)

_, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
for draws, name in [(naive, "independent draws"), (totals, "sample_y")]:
    ax.hist(draws / 1e6, 30, density=True, alpha=0.6, label=name)
ax.axvline(costs.sum() / 1e6, color="black", label="what it cost")
ax.set(xlabel="cost of the portfolio, in millions", ylabel="density")
ax.legend()
plt.show()
