"""Split the uncertainty in members' outputs into aleatoric and epistemic."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr


class Outputs(NamedTuple):
    """Members' means or probabilities as ``(member, row, target or class)``.

    ``variances`` has the same shape, for members that state their own.
    """

    values: np.ndarray
    variances: np.ndarray | None = None

    def swapped(self) -> "Outputs":
        """Swap the axes of the members and the rows."""
        variances = None if self.variances is None else self.variances.swapaxes(0, 1)
        return Outputs(self.values.swapaxes(0, 1), variances)

    def of_member(self, number: int) -> "Outputs":
        variances = None if self.variances is None else self.variances[number]
        return Outputs(self.values[number], variances)

    @staticmethod
    def variances_of(each: "Sequence[Outputs]") -> list[np.ndarray] | None:
        """List single members' variances, with zeros if only others state theirs."""
        if all(variances is None for _, variances in each):
            return None
        return [np.zeros(mean.shape) if own is None else own for mean, own in each]

    @classmethod
    def stack(cls, each: "Sequence[Outputs]") -> "Outputs":
        variances = cls.variances_of(each)
        values = np.stack([outputs.values for outputs in each])
        return cls(values, None if variances is None else np.stack(variances))


class Uncertainty(NamedTuple):
    """Three float64 arrays of one shape, with ``total == aleatoric + epistemic``."""

    total: np.ndarray
    """All the uncertainty of each prediction."""
    aleatoric: np.ndarray
    """The part that ten times the rows would leave: noise, and the base's misfit."""
    epistemic: np.ndarray
    """The part that ten times the rows would remove, and what distance and time add."""

    def to_frame(self, index: ArrayLike | None = None) -> pd.DataFrame:
        """Return the three parts as columns.

        Parameters
        ----------
        index : array-like of shape (n_rows,), default=None
            Row labels, such as ``X.index``.

        Returns
        -------
        DataFrame
            With several targets, the columns are ``(part, target)`` pairs.
        """
        parts = self._asdict()
        if self.total.ndim < 2:
            return pd.DataFrame(parts, index=index)
        frames = {name: pd.DataFrame(part, index=index) for name, part in parts.items()}
        return pd.concat(frames, axis=1)


def from_parts(aleatoric: np.ndarray, epistemic: np.ndarray) -> Uncertainty:
    return Uncertainty(aleatoric + epistemic, aleatoric, epistemic)


def decompose_variance(
    means: ArrayLike, variances: ArrayLike | None = None
) -> Uncertainty:
    """Decompose regressors' outputs by the law of total variance.

    Aleatoric is the mean of the members' variances, and epistemic is the
    variance (``ddof=0``) of their means.

    Parameters
    ----------
    means : array-like of shape (n_members, n_rows[, n_targets])
        Each member's prediction.
    variances : array-like of the same shape, default=None
        Each member's own variance. Without it, aleatoric is zero.

    Returns
    -------
    Uncertainty
        Variances of shape ``(n_rows[, n_targets])``.

    Examples
    --------
    >>> from skunc import decompose_variance
    >>> decompose_variance([[1.0], [3.0]], variances=[[0.5], [1.5]])
    Uncertainty(total=array([2.]), aleatoric=array([1.]), epistemic=array([1.]))
    """
    means = _member_array(means, "means", (2, 3), "(n_members, n_rows[, n_targets])")
    epistemic = means.var(axis=0)
    if variances is None:
        return from_parts(np.zeros_like(epistemic), epistemic)
    variances = _member_array(variances, "variances", (2, 3), str(means.shape))
    if variances.shape != means.shape:
        raise ValueError(
            f"variances must have the shape of means, {means.shape}; "
            f"got {variances.shape}."
        )
    if (variances < 0).any():
        raise ValueError(f"variances must not be negative; got {variances.min()}.")
    return from_parts(variances.mean(axis=0), epistemic)


def sum_classes(values: np.ndarray) -> np.ndarray:
    """Sum over the last axis, several times faster than ``sum`` when it is short."""
    return np.einsum("...k->...", values)


def _binary_entropy(p: np.ndarray) -> np.ndarray:
    return entr(p) + entr(np.maximum(1 - p, 0))


def _binary_variance(p: np.ndarray) -> np.ndarray:
    return p * np.maximum(1 - p, 0)


def _cumulative(p: np.ndarray) -> np.ndarray:
    return np.cumsum(p[..., :-1], axis=-1)


def _rank_variance(p: np.ndarray) -> np.ndarray:
    ranks = np.arange(p.shape[-1])
    return sum_classes(p * (ranks - sum_classes(p * ranks)[..., None]) ** 2)


MEASURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "entropy": lambda p: sum_classes(entr(p)),
    "variance": lambda p: sum_classes(_binary_variance(p)),
    "labelwise_entropy": lambda p: sum_classes(_binary_entropy(p)),
    "zero_one": lambda p: 1 - p.max(axis=-1),
    "ordinal_entropy": lambda p: sum_classes(_binary_entropy(_cumulative(p))),
    "ordinal_variance": lambda p: sum_classes(_binary_variance(_cumulative(p))),
    "rank_variance": _rank_variance,
}
ORDINAL_MEASURES = ("ordinal_entropy", "ordinal_variance", "rank_variance")


def decompose_probabilities(
    probabilities: ArrayLike, measure: str = "entropy"
) -> Uncertainty:
    """Decompose classifiers' probabilities with a measure of uncertainty ``H``.

    Total is ``H(mean p)``, aleatoric is ``mean H(p)``, and epistemic is the rest.

    Parameters
    ----------
    probabilities : array-like of shape (n_members, n_rows, n_classes)
        Each member's probabilities. The ordinal measures read the columns as
        running from the lowest class to the highest.
    measure : str, default="entropy"
        ``"entropy"``, ``"variance"``, ``"labelwise_entropy"``, ``"zero_one"``,
        ``"ordinal_entropy"``, ``"ordinal_variance"`` or ``"rank_variance"``.
        Entropies are in nats. See :ref:`measures`.

    Returns
    -------
    Uncertainty
        Arrays of shape ``(n_rows,)``.

    Examples
    --------
    >>> from skunc import decompose_probabilities
    >>> decompose_probabilities([[[1, 0]], [[0, 1]]], measure="variance")
    Uncertainty(total=array([0.5]), aleatoric=array([0.]), epistemic=array([0.5]))
    """
    probabilities = _member_array(
        probabilities, "probabilities", (3,), "(n_members, n_rows, n_classes)"
    )
    return apply_measure(as_probabilities(probabilities), measure)


def apply_measure(probabilities: np.ndarray, measure: str) -> Uncertainty:
    """``decompose_probabilities`` for an array that is known to be valid."""
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {list(MEASURES)}; got {measure!r}.")
    impurity = MEASURES[measure]
    aleatoric = np.maximum(impurity(probabilities).mean(axis=0), 0)
    # Every measure is concave, so only rounding can make the difference negative.
    epistemic = np.maximum(impurity(probabilities.mean(axis=0)) - aleatoric, 0)
    return from_parts(aleatoric, epistemic)


def with_doubt(
    uncertainty: Uncertainty, doubt: np.ndarray, measure: str, n_classes: int
) -> Uncertainty:
    """Allow for the chance ``doubt`` that nothing is known, which is all epistemic."""
    # The ordinal measures are highest between the two ends, and the others when even.
    even, ends = np.full(n_classes, 1 / n_classes), np.eye(n_classes)[[0, -1]].mean(0)
    most = MEASURES[measure](np.array([even, ends])).max()
    _, aleatoric, epistemic = uncertainty
    return from_parts((1 - doubt) * aleatoric, (1 - doubt) * epistemic + doubt * most)


def as_probabilities(values: np.ndarray) -> np.ndarray:
    """Check that rows are probabilities, and remove their rounding error."""
    sums = sum_classes(values)[..., None]
    wrong = (values < 0) | (np.abs(sums - 1) > 1e-3)
    if wrong.any():
        raise ValueError(
            "Probabilities must be non-negative and sum to 1 over the classes; got "
            f"{values[wrong.any(axis=-1)][0]}. If these are logits, apply a softmax "
            "(for a skorch net, set criterion=torch.nn.CrossEntropyLoss)."
        )
    return values / sums


def _member_array(
    values: ArrayLike, name: str, ndims: tuple[int, ...], shape: str
) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim not in ndims or len(array) == 0:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; got NaN or infinity.")
    return array
