"""Learn how the size of out-of-bag errors varies from row to row."""

import numpy as np

from skunc._maths.robust import winsorise
from skunc._models.networks.objectives import Sizes

from .evidence import Evidence
from .side_model import Effort, SideModel

_EFFORT = Effort(n_steps=250, learning_rate=0.03, lasso=11)


def fit_noise_model(
    evidence: Evidence, summary: np.ndarray, sizes: np.ndarray, reads_summary: bool
) -> tuple[SideModel, np.ndarray]:
    """Learn the logarithm of ``(row, target)`` sizes over their mean.

    Return the model, and the relative sizes, cross-fitted.
    """
    sizes, model = winsorise(sizes), SideModel(reads_summary)
    sizes /= np.where(mean := sizes.mean(axis=0), mean, 1)
    logs = model.fit_predict(evidence, summary, sizes, Sizes(sizes.shape[1]), _EFFORT)
    return model, np.exp(logs)
