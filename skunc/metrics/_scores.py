"""The metrics. Each takes ``y_true`` first, and averages over rows and targets."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import mean_pinball_loss
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skunc._data.checks import COUNT
from skunc._data.labels import find_labels
from skunc._data.targets import read_numbers
from skunc._data.training_set import read_weights
from skunc._maths.conformal import check_coverage
from skunc._maths.decomposition import Uncertainty, as_probabilities
from skunc._types import AnyDistribution

from ._distributions import crps_of, log_likelihood, mass


def negative_log_likelihood(
    y_true: ArrayLike, dist: AnyDistribution, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean of ``-log p(y)``, in nats. Lower is better.

    For classifiers, use :func:`sklearn.metrics.log_loss`.

    Parameters
    ----------
    y_true : array-like of shape (n_rows[, n_targets])
        The observed targets.
    dist : distribution
        One of that shape, from ``predict_dist`` or from scipy.stats. At a point mass,
        ``p`` is its probability.
    sample_weight : array-like of shape (n_rows,), default=None
        Each row's weight.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> from skunc.metrics import negative_log_likelihood
    >>> round(negative_log_likelihood([0.0], norm([0.0], [1.0])), 3)
    0.919
    """
    return _average(-log_likelihood(dist, _targets_for(y_true, dist)), sample_weight)


def crps(
    y_true: ArrayLike, dist: AnyDistribution, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the continuous ranked probability score, in units of y. Lower is better.

    It is twice the pinball loss, integrated over all quantile levels. The
    parameters are those of :func:`negative_log_likelihood`.
    """
    return _average(crps_of(dist, _targets_for(y_true, dist)), sample_weight)


def interval_score(
    y_true: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    coverage: float = 0.9,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the width plus ``2 / (1 - coverage)`` times any miss. Lower is better.

    Parameters
    ----------
    y_true : array-like of shape (n_rows[, n_targets])
        The observed targets.
    lower, upper : array-like of the same shape
        The intervals' ends.
    coverage : float, default=0.9
        The coverage that the intervals claim.
    sample_weight : array-like of shape (n_rows,), default=None
        Each row's weight.

    Examples
    --------
    >>> from skunc.metrics import interval_score
    >>> round(interval_score([3.0], [0.0], [2.0], coverage=0.9), 6)
    22.0
    """
    check_coverage(coverage)
    lower, upper = _ends(lower, upper)
    y, tail = _shaped_like(y_true, lower.shape), (1 - coverage) / 2
    losses = [
        mean_pinball_loss(y, end, alpha=alpha, sample_weight=_weights(sample_weight, y))
        for end, alpha in [(lower, tail), (upper, 1 - tail)]
    ]
    return float(sum(losses) / tail)


def interval_coverage(
    y_true: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of targets within their intervals, ends included.

    The parameters are those of :func:`interval_score`.
    """
    lower, upper = _ends(lower, upper)
    y = _shaped_like(y_true, lower.shape)
    return _average((lower <= y) & (y <= upper), sample_weight)


def interval_width(
    lower: ArrayLike, upper: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean width. The parameters are those of :func:`interval_score`."""
    lower, upper = _ends(lower, upper)
    return _average(upper - lower, sample_weight)


def set_coverage(
    y_true: ArrayLike,
    sets: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of rows whose set holds the true label.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The observed labels.
    sets : array-like of bool, of shape (n_rows, n_classes)
        As from ``predict_set``.
    labels : array-like of shape (n_classes,), default=None
        The label of each column, such as ``model.classes_``. By default, the
        sorted labels of ``y_true``, which must then hold every class.
    sample_weight : array-like of shape (n_rows,), default=None
        Each row's weight.
    """
    sets = _class_columns(sets, "sets").astype(bool)
    is_covered = sets[np.arange(len(sets)), _codes(y_true, sets, labels)]
    return _average(is_covered, sample_weight)


def set_size(sets: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean number of labels. For the parameters see :func:`set_coverage`."""
    sizes = _class_columns(sets, "sets").astype(bool).sum(axis=1)
    return _average(sizes, sample_weight)


def coverage_curve(
    y_true: ArrayLike, dist: AnyDistribution, *, sample_weight: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compare the claimed and the observed coverage of central intervals.

    A point mass at an interval's end counts only by the share of it that the interval
    claims, so a true model lies on the diagonal. The parameters are those of
    :func:`negative_log_likelihood`.

    Returns
    -------
    claimed, observed : ndarray of shape (19,)
        The coverages 0.05, 0.10, ..., 0.95, and the share of targets within each.
    """
    y = _targets_for(y_true, dist)
    top, width = dist.cdf(y), np.maximum(mass(dist, y), 1e-12)
    claimed, observed = np.linspace(0.05, 0.95, 19), []
    for claim in claimed:
        above_low = np.clip((top - (1 - claim) / 2) / width, 0, 1)
        above_high = np.clip((top - (1 + claim) / 2) / width, 0, 1)
        observed.append(_average(above_low - above_high, sample_weight))
    return claimed, np.array(observed)


def regression_calibration_error(
    y_true: ArrayLike, dist: AnyDistribution, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean gap between claimed and observed coverage. Zero is best.

    It summarises :func:`coverage_curve`, and takes the same parameters.
    """
    claimed, observed = coverage_curve(y_true, dist, sample_weight=sample_weight)
    return float(np.abs(claimed - observed).mean())


def classification_calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    n_bins: int = 15,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the expected calibration error of the top label. Zero is best.

    Rows are binned by their highest probability, and each bin's gap between that
    probability and its accuracy counts by the bin's weight.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The observed labels.
    y_proba : array-like of shape (n_rows, n_classes)
        As from ``predict_proba``.
    labels : array-like of shape (n_classes,), default=None
        As for :func:`set_coverage`.
    n_bins : int, default=15
        The number of equally wide bins.
    sample_weight : array-like of shape (n_rows,), default=None
        Each row's weight.
    """
    if not COUNT.accepts(n_bins):
        raise ValueError(f"n_bins must be a positive integer; got {n_bins!r}.")
    y_proba = as_probabilities(_class_columns(y_proba, "y_proba"))
    confidence, weights = y_proba.max(axis=1), _weights(sample_weight, y_proba)
    correct = y_proba.argmax(axis=1) == _codes(y_true, y_proba, labels)
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    gaps = np.bincount(bins, weights * (correct - confidence))
    return float(np.abs(gaps).sum() / weights.sum())


def risk_coverage_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    loss: str = "auto",
    sample_weight: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Trace the mean loss of the rows kept, as more uncertain ones are let in.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows[, n_targets])
        The observed and the predicted targets.
    uncertainty : array-like of shape (n_rows[, n_targets])
        Higher means less certain. Several targets' values are averaged.
    loss : {"auto", "zero_one", "squared_error", "absolute_error"}, default="auto"
        ``"auto"`` is the squared error if ``y_pred`` holds fractional numbers, and
        the zero-one loss otherwise.
    sample_weight : array-like of shape (n_rows,), default=None
        Each row's weight.

    Returns
    -------
    coverage, risk : ndarray
        The share of rows kept and their mean loss, for each distinct uncertainty.

    Examples
    --------
    >>> from skunc.metrics import risk_coverage_curve
    >>> risk_coverage_curve(["a", "b"], ["a", "a"], uncertainty=[0.1, 0.7])
    (array([0.5, 1. ]), array([0. , 0.5]))
    """
    if isinstance(uncertainty, Uncertainty):
        raise TypeError("uncertainty must be one array; pass .total or .epistemic.")
    check_consistent_length(y_true, y_pred, uncertainty)
    losses = _per_row(_losses(y_true, np.asarray(y_pred), loss))
    weights = _weights(sample_weight, losses)
    totals = _per_row(_finite(uncertainty, "uncertainty"))
    _, ranks = np.unique(totals[weights > 0], return_inverse=True)
    kept = np.bincount(ranks, weights[weights > 0]).cumsum()
    lost = np.bincount(ranks, (weights * losses)[weights > 0]).cumsum()
    return kept / kept[-1], lost / kept


def risk_coverage_area(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    uncertainty: ArrayLike,
    *,
    loss: str = "auto",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the area under :func:`risk_coverage_curve`, whose parameters it takes.

    Lower is better. An uncertainty that says nothing scores the mean loss.
    """
    coverage, risk = risk_coverage_curve(
        y_true, y_pred, uncertainty, loss=loss, sample_weight=sample_weight
    )
    return float(np.diff(coverage, prepend=0) @ risk)


def _losses(y_true: ArrayLike, y_pred: np.ndarray, loss: str) -> np.ndarray:
    if loss == "auto":
        is_fractional = y_pred.dtype.kind == "f" and (y_pred % 1).any()
        loss = "squared_error" if is_fractional else "zero_one"
    if loss == "zero_one":
        return column_or_1d(y_true) != column_or_1d(y_pred)
    powers = {"absolute_error": 1, "squared_error": 2}
    if loss not in powers:
        raise ValueError(
            f"loss must be one of {['auto', 'zero_one', *powers]}; got {loss!r}."
        )
    return np.abs(_shaped_like(y_true, y_pred.shape) - y_pred) ** powers[loss]


def _weights(sample_weight: ArrayLike | None, rows: np.ndarray) -> np.ndarray:
    return read_weights(1 if sample_weight is None else sample_weight, len(rows))


def _per_row(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).mean(axis=1)


def _average(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    weights = _weights(sample_weight, values)
    # A row without weight is left out even if its score is infinite.
    counted = _per_row(values)[weights > 0]
    return float(np.average(counted, weights=weights[weights > 0]))


def _shaped_like(y_true: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Match a column with a flat array, which would otherwise broadcast to n x n."""
    y = read_numbers(y_true)
    if y.shape != shape and (y.shape[:1] != shape[:1] or y.size != np.prod(shape)):
        raise ValueError(
            f"y_true has shape {y.shape}, but the predictions have {shape}."
        )
    return y.reshape(shape)


def _targets_for(y_true: ArrayLike, dist: AnyDistribution) -> np.ndarray:
    return _shaped_like(y_true, np.shape(dist.cdf(0)) or np.shape(y_true))


def _finite(values: ArrayLike, name: str) -> np.ndarray:
    return check_array(values, dtype=np.float64, ensure_2d=False, input_name=name)


def _ends(lower: ArrayLike, upper: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = _finite(lower, "lower"), _finite(upper, "upper")
    if lower.shape != upper.shape or (lower > upper).any():
        raise ValueError(
            "lower and upper must have one shape, with lower <= upper everywhere; got "
            f"shapes {lower.shape} and {upper.shape}. Check the order of the arguments."
        )
    return lower, upper


def _class_columns(values: ArrayLike, name: str) -> np.ndarray:
    return check_array(values, dtype=np.float64, input_name=name)


def _codes(
    y_true: ArrayLike, columns: np.ndarray, labels: ArrayLike | None
) -> np.ndarray:
    check_consistent_length(y_true, columns)
    labels = np.unique(y_true) if labels is None else np.asarray(labels)
    if len(labels) != columns.shape[1]:
        raise ValueError(
            f"There are {columns.shape[1]} columns for the labels {labels.tolist()}. "
            "Pass labels=model.classes_."
        )
    return find_labels(y_true, labels)
