"""Choose the rows that a classifier may decide alone, at a stated error rate."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr
from sklearn.base import is_classifier

from skunc._data import checks
from skunc._ensemble.wrappers import innermost
from skunc._types import Estimator, Table

from .access import call_inner, held_out

_MAIN_SHARE = 0.75
_GROWTH = 1.01  # Of the rows, from one test to the next.


def referral_threshold(
    model: Estimator,
    X: Table,
    y: ArrayLike,
    max_error: float = 0.02,
    confidence: float = 0.9,
) -> float:
    """Find the uncertainty up to which a classifier errs at most at a stated rate.

    Automate the rows whose ``"zero_one"`` total is at most the result, and refer the
    others. The promise holds for rows like these, even if the model is badly
    calibrated.

    Parameters
    ----------
    model : estimator
        A fitted skunc classifier, bare or within Pipelines and searches.
    X : table with n_rows rows
        Rows that ``fit`` has not seen.
    y : array-like of shape (n_rows,)
        Their labels.
    max_error : float, default=0.02
        The highest error rate to allow among the automated rows.
    confidence : float, default=0.9
        The chance, over the choice of these rows, that the promise holds.

    Returns
    -------
    float
        The threshold, or ``-inf`` if no row can be automated.
    """
    checks.require_argument("max_error", max_error, checks.SHARE)
    checks.require_argument("confidence", confidence, checks.SHARE)
    if not is_classifier(model):
        raise TypeError(
            f"referral_threshold needs a classifier; got {type(model).__name__}. For a "
            "regressor, refer the rows whose interval is too wide."
        )
    labels = innermost(model).classes_[held_out(model, X, y)]
    if len(labels) < (needed := _rows_needed(max_error, 1 - confidence)):
        least = math.ceil(1e4 * (1 - (1 - confidence) ** (1 / len(labels)))) / 1e4
        raise ValueError(
            f"max_error={max_error} with confidence={confidence} needs at least "
            f"{needed} held-out rows, but there are {len(labels)}, which can show a "
            f"max_error of {least:g} at best. Hold out more rows, or ask for less."
        )
    totals = call_inner("predict_uncertainty", model, X, "zero_one").total
    return highest_safe(totals, model.predict(X) != labels, max_error, 1 - confidence)


def highest_safe(
    totals: np.ndarray, is_wrong: np.ndarray, max_error: float, risk: float
) -> float:
    """Test ever higher thresholds, by the fallback procedure of Wiens (2003).

    A test that passes hands its share of the risk on, and one that fails loses it. Most
    enters where the totals foresee the surest pass. Should they mislead, the rest
    enters at doubling numbers of rows.
    """
    order, n_rows = np.argsort(totals), len(totals)
    totals, n_errors = totals[order], is_wrong[order].cumsum()
    kept = np.arange(n_rows) + 1
    surest = np.argmax((max_error * kept - totals.cumsum()) / np.sqrt(kept)) + 1
    n_spares = max(1, int(math.log2(n_rows / _rows_needed(max_error, risk))))
    risks = risk * np.array([_MAIN_SHARE, *[(1 - _MAIN_SHARE) / n_spares] * n_spares])
    main, spare = (_rows_needed(max_error, share) for share in risks[:2])
    entries = np.r_[max(surest, main), spare * 2 ** np.arange(n_spares)].clip(0, n_rows)
    steps = np.arange(math.log(n_rows / entries.min(), _GROWTH))
    grown = (entries.min() * _GROWTH**steps).astype(int)
    sizes = np.union1d(grown, [*entries, n_rows])
    best, risk_left = -np.inf, 0.0
    for size in sizes:
        risk_left += risks[entries == size].sum()
        n_kept = totals.searchsorted(totals[size - 1], "right")  # Ties go together.
        if risk_left and bdtr(n_errors[n_kept - 1], n_kept, max_error) <= risk_left:
            best = float(totals[size - 1])
        else:
            risk_left = 0.0
    return best


def _rows_needed(max_error: float, risk: float) -> int:
    """Count the rows that must all be right, to rule out the error rate."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))
