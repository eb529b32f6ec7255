"""Scale a variance so that it is the squared error to expect.

The likelihood that weighs the terms discounts rare, large errors. They matter little to
an interval, but they are most of a squared error.
"""

import numpy as np

from skunc._maths.robust import winsorise

_CONSTANTS = (1e-12, 0.001, 0.01, 0.03, 0.1, 0.3, 1)  # In mean variances.
_CLEAR_GAIN = 0.99  # A larger constant must bring the deviance down to this share.
_MOST_EMPHASIS = 0.99  # As a quantile, so that a row far from the data cannot decide.


def fit_total(
    squares: np.ndarray, variances: np.ndarray, weights: np.ndarray, size: float
) -> tuple[float, float]:
    """Return the factor and the constant in ``factor * (variance + constant)``.

    They minimise the Tweedie deviance of power 1.5, in which rows count by their
    standard deviation. The mean of squared error over variance would follow the rows
    with the least variance, and the ratio of their means those with the most. The
    factor leaves 1 only as far as ``size`` independent rows can tell.
    """
    capped = np.minimum(variances, np.quantile(variances, _MOST_EMPHASIS))
    squares, shares = squares * (capped / variances), weights / weights.sum()
    # The second part is for variances that are all zero, as after a constant y.
    least, unit = np.inf, shares @ capped + 1e-12 * (shares @ squares)
    for candidate in np.multiply(_CONSTANTS, unit):
        std = np.sqrt(capped + candidate)
        parts = winsorise(squares / std)
        if (deviance := (shares @ parts) * (shares @ std)) < _CLEAR_GAIN * least:
            least, constant = deviance, candidate
            ratios, emphasis = parts / (shares @ std), std / (shares @ std)
    ratio = shares @ ratios
    # Few rows understate their own noise, so that of normal errors is added.
    noise = shares @ (ratios - ratio * emphasis) ** 2 + 2 * min(ratio, 1) ** 2
    error = np.sqrt(noise / size)
    return float(np.clip(1, ratio - error, ratio + 2 * error)) or 1.0, constant
