"""Choose the rows of a pool to label or to try next."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier

from skunc._data import checks
from skunc._data.tables.batch import Batch
from skunc._data.tables.rows import count_rows, take_rows
from skunc._data.tables.schema import Schema
from skunc._ensemble.wrappers import unwrap
from skunc._maths.sampling import thin
from skunc._models.encoder import NO_RAMPS, TableEncoder
from skunc._types import Estimator, Table

from .access import call_inner

_MOST_ROWS = 1000  # Of a batch.
_CANDIDATES = 1500  # The most promising rows, and as many others.
_NEAR_COPY = 0.03  # In standard deviations, on average over the columns.
_OPTIMISM = 0.2  # In standard deviations.
_FLOOR = 0.1  # Of the noise. A base that states no doubt still gets a spread-out batch.


def select_batch(model: Estimator, X: Table, n: int, goal: str = "learn") -> np.ndarray:
    """Choose rows of a pool to label or try next, without near-copies.

    Rows are chosen one at a time, each as if the earlier ones' outcomes had already
    removed the doubt around them.

    Parameters
    ----------
    model : estimator
        A fitted skunc estimator, bare or within Pipelines and searches.
    X : table with n_rows rows
        The pool, without the rows whose outcomes are known.
    n : int
        The number of rows to choose, at most 1,000.
    goal : {"learn", "maximize", "minimize"}, default="learn"
        ``"learn"`` takes the rows that remove the most epistemic uncertainty from the
        whole pool. The others, for a regressor with one target, take the rows whose
        outcome may be the most extreme.

    Returns
    -------
    ndarray of int, of shape (n,)
        Positions in ``X``, the best first. Near-copies come only when nothing else is
        left.
    """
    inner, X = unwrap(model, X)
    goals = ["learn"] if is_classifier(inner) else ["learn", "maximize", "minimize"]
    checks.require_argument("goal", goal, checks.one_of(*goals))
    measure = ["variance"] if is_classifier(inner) else []
    # The learning curve adds a share to every row, which would blur the choice.
    _, noise, doubt = call_inner("_members_uncertainty", inner, X, *measure)
    X = checks.check_query(inner, X)
    checks.require_argument("n", n, checks.count(1, min(count_rows(X), _MOST_ROWS)))
    if doubt.size > len(doubt) and goal != "learn":
        raise ValueError(
            f"goal={goal!r} needs one target; the model has {doubt.shape[1]}. Fit it "
            "on the one score that you want to improve."
        )
    unit = np.mean(noise + doubt, axis=0) + 1e-300  # Targets count alike.
    noise, doubt = ((v / unit).reshape(len(v), -1).mean(axis=1) for v in (noise, doubt))
    doubt = doubt + _FLOOR * noise + 1e-12
    mean = np.zeros(len(doubt))
    if goal != "learn":
        sign = 1 if goal == "maximize" else -1
        mean = sign * np.ravel(inner.predict(X) / np.sqrt(unit))
    ordinary, promise = thin(len(mean), _CANDIDATES), mean + _OPTIMISM * np.sqrt(doubt)
    rows = np.union1d(ordinary, np.argsort(-promise)[:_CANDIDATES])
    mean, noise, is_ordinary = mean[rows], noise[rows] + 1e-12, np.isin(rows, ordinary)

    def gains(covariance: np.ndarray) -> np.ndarray:
        variance = covariance.diagonal().clip(0)
        if goal == "learn":
            return covariance**2 @ is_ordinary / (variance + noise)
        return mean + _OPTIMISM * np.sqrt(variance)

    points, correlation = _geometry(inner, take_rows(X, rows))
    covariance = correlation * np.sqrt(np.outer(doubt[rows], doubt[rows]))
    return rows[_greedily(n, gains, points, covariance, noise)]


def _greedily(
    n: int,
    gains: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    covariance: np.ndarray,
    noise: np.ndarray,
) -> list[int]:
    (is_free, is_fresh), chosen = np.ones((2, len(points)), bool), []
    for _ in range(n):
        is_allowed = is_fresh if is_fresh.any() else is_free
        best = int(np.where(is_allowed, gains(covariance), -np.inf).argmax())
        chosen.append(best)
        is_free[best] = False
        is_fresh &= np.sum((points - points[best]) ** 2, axis=1) > _NEAR_COPY**2
        link = covariance[best] / np.sqrt(max(covariance[best, best], 0) + noise[best])
        covariance -= np.outer(link, link)
    return chosen


def _geometry(model: Estimator, X: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as points, and the correlation of the model's errors in them.

    Errors are alike where rows are close in the columns that matter, and more so where
    the members err together.
    """
    members = np.moveaxis(model.predict_members(X), 1, 0)
    if (reference := model.reference_) is None:
        cells = members.reshape(len(members), -1)
        schema, shares = Schema.fit(cells), np.full(cells.shape[1], 1 / cells.shape[1])
    else:
        cells, schema = reference.view.read(Batch(X)), reference.view.schema
        shares = reference.column_shares
    encoder = TableEncoder(schema)
    encoder.fit(cells := encoder.arrange(cells), 0, _CANDIDATES)
    points = encoder.expand(cells, NO_RAMPS, float)[:, :-1]
    columns = encoder.plain_sources
    even = 1 / max(len(set(columns)), 1)
    weighed = points * np.sqrt((even + shares[columns]) / 2)
    closeness = np.exp(-cdist(weighed, weighed))
    deviations = members - members.mean(axis=1, keepdims=True)
    deviations = deviations.reshape(len(members), -1)
    deviations /= np.linalg.norm(deviations, axis=1, keepdims=True) + 1e-300
    together = (1 + deviations @ deviations.T) / 2  # Ten give only a rough correlation.
    np.fill_diagonal(together, 1)
    return points * np.sqrt(even), closeness * together
