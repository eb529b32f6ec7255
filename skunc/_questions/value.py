"""Say what more training rows would be worth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skunc._data import checks
from skunc._ensemble.wrappers import innermost, transformers
from skunc._types import Estimator

from .access import refuse_leak

_MOST_FACTOR = 1000
_FACTOR = checks.number(
    lambda factor: 1 <= factor <= _MOST_FACTOR, f"a number from 1 to {_MOST_FACTOR:,}"
)


def data_value(model: Estimator, factors: Sequence[float] = (2, 5, 10)) -> pd.DataFrame:
    """Forecast the loss after training on several times as many rows like today's.

    It needs no data: ``fit`` has measured this. See :ref:`data_value`.

    Parameters
    ----------
    model : estimator
        A fitted skunc estimator, bare or within Pipelines and searches.
    factors : sequence of float, default=(2, 5, 10)
        Multiples of the training rows, from 1 to 1,000. Beyond 10 the forecast has not
        been checked.

    Returns
    -------
    DataFrame
        Indexed by the factor. ``rows`` is their number, and ``loss`` the squared error
        or the log loss to expect, on average over any targets. ``gain`` is the share of
        today's loss that goes, with the 80% bounds ``gain_low`` and ``gain_high``.

    Examples
    --------
    >>> import skunc
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = skunc.EnsembleClassifier(random_state=0).fit(X[:150], y[:150])
    >>> value = skunc.data_value(model)
    >>> print(value.loc[10, "rows"], value.loc[10, "gain"] > 0.5)
    1500 True
    """
    factors = np.atleast_1d(np.array(factors, object)).tolist()
    if not factors:
        raise ValueError("factors is empty. Give at least one, as in factors=[10].")
    for factor in factors:
        checks.require_argument("Each of factors", factor, _FACTOR)
    transformers(model)  # A search must hold a fitted model.
    if not hasattr(inner := innermost(model), "predict_uncertainty"):
        raise TypeError(
            f"The model ends in {type(inner).__name__}, which states no uncertainty. "
            "Its last step must be a skunc ensemble or MC dropout estimator."
        )
    checks.require_fitted(inner)
    refuse_leak(model)
    if (curve := inner.learning_curve_) is None:
        raise ValueError(
            "The model has not measured what more rows would remove: its base is "
            "frozen, it has calibration=None or no out-of-bag rows, or it was fitted "
            'by skunc 0.2 or earlier. Fit an unfrozen base with calibration="oob".'
        )
    gains = np.array([curve.gain_with_bounds(float(factor)) for factor in factors])
    columns = {
        "rows": np.rint(np.multiply(factors, curve.n_rows)).astype(int),
        "loss": curve.loss.mean() * (1 - gains[:, 0]),
        **dict(zip(("gain", "gain_low", "gain_high"), gains.T, strict=True)),
    }
    return pd.DataFrame(columns, pd.Index(factors, name="factor"))
