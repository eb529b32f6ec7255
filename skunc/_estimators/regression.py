"""The prediction methods of the regressors."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._calibration.evidence import Evidence
from .._calibration.regression import RegressionCalibration
from .._committees.responses import Means
from .._data.training_set import TrainingSet, check_length, read_targets
from .._maths.conformal import Interval
from .._maths.decomposition import Uncertainty, from_parts
from .._networks.neural import NeuralRegressor
from .._types import Estimator, Frozen, Table
from .base import BaseUncertainty


class UncertainRegressor(RegressorMixin, BaseUncertainty):
    __metadata_request__predict: ClassVar = {"return_std": True}

    _default_base = NeuralRegressor

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the mean of the members.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        return_std : bool, default=False
            Whether to also return the square root of the total variance.

        Returns
        -------
        ndarray of shape (n_rows[, n_targets]), or two of them
            The mean, and the standard deviation if asked for.
        """
        if return_std:
            mean, uncertainty = self._mean_and_uncertainty(X)
            return mean, np.sqrt(uncertainty.total)
        (mean,) = self._in_chunks(lambda _, outputs: [outputs.values.mean(axis=0)], X)
        return self._shaped(mean)

    def predict_members(self, X: Table) -> np.ndarray:
        """Return the members' predictions, as ``(n_members, n_rows[, n_targets])``."""
        (means,) = self._in_chunks(
            lambda _, outputs: [outputs.values.swapaxes(0, 1)], X
        )
        return self._shaped(means.swapaxes(0, 1))

    def predict_uncertainty(self, X: Table) -> Uncertainty:
        """Return the variance of each prediction's error, and its two parts.

        Each is in units of y squared, and shaped like ``predict(X)``.
        """
        return self._mean_and_uncertainty(X)[1]

    def predict_dist(self, X: Table) -> Frozen:
        """Return a frozen scipy distribution of a new observation at each row.

        It has the predicted mean and the total variance. It is Johnson's SU with a
        fitted skew and tail, or normal with ``calibration=None``.
        """
        mean, uncertainty = self._mean_and_uncertainty(X)
        return self.calibration_.distribution(mean, uncertainty.total)

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Interval:
        """Return an interval for a new observation at each row.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        coverage : float, default=0.9
            The share of observations to cover: approximately after ``fit``, and
            with the split-conformal guarantee after ``conformalize``.

        Returns
        -------
        Interval
            ``(lower, upper)``, each shaped like ``predict(X)``.
        """
        check_is_fitted(self)
        below, above = self.calibration_.bounds(coverage)
        mean, std = self.predict(X, return_std=True)
        return Interval(mean + below * std, mean + above * std)

    def conformalize(self, X: Table, y: ArrayLike) -> Self:
        """Rescale the variances, and take the intervals' quantiles from new rows.

        Parameters
        ----------
        X : table with n_rows rows
            Rows that ``fit`` has not seen, and that resemble those to come.
        y : array-like of shape (n_rows[, n_targets])
            Their targets.
        """
        mean, uncertainty = self._mean_and_uncertainty(X)
        check_length(y, "y", len(mean))
        targets = read_targets(y)
        if targets.size != mean.size:
            raise ValueError(f"y must have shape {mean.shape}; got {targets.shape}.")
        self.calibration_: RegressionCalibration = self.calibration_.conformalized(
            (targets.reshape(mean.shape) - mean).reshape(len(mean), -1),
            uncertainty.total.reshape(len(mean), -1),
        )
        return self

    @property
    def epistemic_scale_(self) -> float | np.ndarray:
        """The factor from the members' variance to epistemic, for each target."""
        return self.calibration_.coefficients["spread"].reshape(self.target_shape_)[()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(template := self._template(), "__sklearn_tags__"):
            tags.target_tags.multi_output = get_tags(template).target_tags.multi_output
        return tags

    def _mean_and_uncertainty(self, X: Table) -> tuple[np.ndarray, Uncertainty]:
        parts = self._in_chunks(
            lambda *chunk: self.calibration_.decompose(*chunk), X, True
        )
        mean, aleatoric, epistemic = map(self._shaped, parts)
        return mean, from_parts(aleatoric, epistemic)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], *self.target_shape_)

    def _read_target(
        self, data: TrainingSet, _: Estimator
    ) -> tuple[TrainingSet, Means]:
        targets = read_targets(data.y)
        self.target_shape_ = targets.shape[1:]
        targets = targets.reshape(len(targets), -1)
        return replace(data, targets=targets), Means(targets.shape[1])

    def _calibrate(self, evidence: Evidence) -> None:
        pooled = evidence.pool.mean(evidence.values)
        self.oob_prediction_ = self._shaped(evidence.for_users_rows(pooled))
        if self.calibration is None:
            self.calibration_ = RegressionCalibration.textbook(pooled.shape[1])
        else:
            self.calibration_ = RegressionCalibration.fit(evidence)
