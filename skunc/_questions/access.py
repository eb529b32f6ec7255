"""Reach an ensemble through Pipelines and searches, which forward no custom method."""

from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor

from skunc._calibration.distance.oddness import Familiarity
from skunc._data.tables.rows import is_frame
from skunc._data.tables.segments import By
from skunc._ensemble.wrappers import innermost, input_names, unwrap
from skunc._maths.conformal import Interval
from skunc._maths.decomposition import Uncertainty
from skunc._types import AnyDistribution, Estimator, Seed, Table

from .leaks import leaking_step


def call_inner(method: str, model: Estimator, X: Table, *args: object) -> Any:
    """Call the innermost estimator, even past a leak, as scoring on new rows may."""
    inner, X = unwrap(model, X)
    if isinstance(inner, TransformedTargetRegressor):
        raise TypeError(
            "A TransformedTargetRegressor around the ensemble would give results in "
            "the transformed units. Move it inside: "
            "EnsembleRegressor(TransformedTargetRegressor(...))."
        )
    if not hasattr(inner, method):
        lack = "states no uncertainty" if method[0] == "_" else f"has no {method}"
        raise TypeError(
            f"The model ends in {type(inner).__name__}, which {lack}. Its "
            "last step must be a skunc ensemble or MC dropout estimator that does this."
        )
    return getattr(inner, method)(X, *args)


def _call(method: str, model: Estimator, X: Table, *args: object) -> Any:
    result = call_inner(method, model, X, *args)
    refuse_leak(model)
    return result


def refuse_leak(model: Estimator) -> None:
    inner = innermost(model)
    n_rows = getattr(inner, "n_unchecked_rows_", None)
    if n_rows and (step := leaking_step(model, n_rows)) is not None:
        raise ValueError(
            f"{type(step).__name__} learned from y before the ensemble, on too many "
            f"columns for {n_rows} rows. It has seen the out-of-bag rows, so the "
            "uncertainty would be too small. Move it inside the base, as in "
            f"{type(inner).__name__}(make_pipeline(step, base)), or call "
            "skunc.conformalize(model, X, y) on held-out rows."
        )


def held_out(model: Estimator, X: Table, y: Table) -> np.ndarray:
    """Read class codes or columns of targets, and refuse rows that ``fit`` saw."""
    return call_inner("_held_out", model, X, y)


def measure_option(measure: str | None) -> tuple[str, ...]:
    return () if measure is None else (measure,)


def predict_uncertainty(
    model: Estimator, X: Table, measure: str | None = None
) -> Uncertainty:
    """Return the total, aleatoric and epistemic uncertainty of each prediction.

    Parameters
    ----------
    model : estimator
        A fitted skunc estimator, bare or in any nesting of Pipelines and searches.
    X : table with n_rows rows
        The rows, as ``model.predict`` takes them.
    measure : str, default=None
        For a classifier, one of the measures of :func:`decompose_probabilities`.
        None is entropy.

    Returns
    -------
    Uncertainty
        As from the estimator's own method.

    Examples
    --------
    >>> import skunc
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), skunc.EnsembleRegressor(Ridge()))
    >>> skunc.predict_uncertainty(model.fit(X, y), X).to_frame().shape
    (442, 3)
    """
    return _call("predict_uncertainty", model, X, *measure_option(measure))


def predict_members(model: Estimator, X: Table) -> np.ndarray:
    """Return each member's prediction or probabilities, with members on axis 0.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`.
    """
    return call_inner("predict_members", model, X)


def predict_dist(model: Estimator, X: Table) -> AnyDistribution:
    """Return a distribution, as :meth:`EnsembleRegressor.predict_dist`.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`.
    """
    return _call("predict_dist", model, X)


def predict_interval(model: Estimator, X: Table, coverage: float = 0.9) -> Interval:
    """Return a regressor's intervals, as :meth:`EnsembleRegressor.predict_interval`.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`.
    """
    return _call("predict_interval", model, X, coverage)


def sample_y(
    model: Estimator, X: Table, n_samples: int = 1, random_state: Seed = None
) -> np.ndarray:
    """Return a regressor's joint draws, as :meth:`EnsembleRegressor.sample_y`.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`.
    """
    return _call("sample_y", model, X, n_samples, random_state)


def predict_set(
    model: Estimator, X: Table, coverage: float = 0.9, per_class: bool = False
) -> np.ndarray:
    """Return a classifier's label sets, as :meth:`EnsembleClassifier.predict_set`.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`.
    """
    return _call("predict_set", model, X, coverage, per_class)


def conformalize(model: Estimator, X: Table, y: Table) -> Estimator:
    """Conformalize the estimator inside ``model`` in place, and return ``model``.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`. The rows must be
    new to every step of the model.
    """
    call_inner("conformalize", model, X, y)
    return model


def predict_familiarity(model: Estimator, X: Table) -> Familiarity:
    """Return p-values and columns, as :meth:`EnsembleRegressor.predict_familiarity`.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`. The columns are those
    that reach the ensemble, under the names that earlier steps give them.
    """
    p_values, columns = call_inner("predict_familiarity", model, X)
    if is_frame(X) and (names := input_names(model)):
        columns[:] = [names[c] if isinstance(c, int) else c for c in columns]
    return Familiarity(p_values, columns)


def update(model: Estimator, X: Table, y: Table, by: By = None) -> Estimator:
    """Update the estimator inside ``model`` in place, and return ``model``.

    ``model`` and ``X`` are as for :func:`predict_uncertainty`. ``by`` names columns as
    they reach the ensemble.
    """
    call_inner("update", model, X, y, by)
    return model
