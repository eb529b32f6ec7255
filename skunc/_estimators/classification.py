"""The prediction methods of the classifiers."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._calibration.classification import ProbabilityCalibration
from .._calibration.evidence import Evidence
from .._calibration.sets import SetCalibration
from .._data.labels import encode_labels, find_labels, read_class_order, read_labels
from .._data.training_set import check_length
from .._maths.decomposition import ORDINAL_MEASURES, Uncertainty, apply_measure
from .._members.fitting import Job, is_built_in
from .._members.routing import class_weights, needs_label_codes
from .._networks.neural import NeuralClassifier
from .base import BaseUncertainty, Target


class UncertainClassifier(ClassifierMixin, BaseUncertainty):
    class_order: Any
    _default_base = NeuralClassifier

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable label.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels.
        """
        (best,) = self._from_members(lambda p: [p.mean(axis=0).argmax(axis=1)], X)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the mean of the members' probabilities.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns are in the order of ``classes_``.
        """
        return self._from_members(lambda p: [p.mean(axis=0)], X)[0]

    def predict_members(self, X: Any) -> np.ndarray:
        """Return each member's probabilities, after calibration.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_members, n_rows, n_classes)
            Columns are in the order of ``classes_``.
        """
        return self._from_members(lambda p: [p.swapaxes(0, 1)], X)[0].swapaxes(0, 1)

    def predict_uncertainty(self, X: Any, measure: str = "entropy") -> Uncertainty:
        """Return the uncertainty of each prediction, and its two parts.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        measure : str, default="entropy"
            One of those of :func:`decompose_probabilities`. The ordinal ones need
            numeric labels or a stated class order.

        Returns
        -------
        Uncertainty
            ``(total, aleatoric, epistemic)``, each of shape ``(n_rows,)``.
        """
        check_is_fitted(self)
        columns = (
            self._ordered_columns(measure)
            if measure in ORDINAL_MEASURES
            else slice(None)
        )
        return Uncertainty(
            *self._from_members(lambda p: apply_measure(p[..., columns], measure), X)
        )

    def predict_set(
        self, X: Any, coverage: float = 0.9, per_class: bool = False
    ) -> np.ndarray:
        """Return a set of labels for each row that should hold the true one.

        Sets are never empty, and are contiguous if a class order was stated.

        Parameters
        ----------
        X : table with n_rows rows
            In the form that ``fit`` saw.
        coverage : float, default=0.9
            The share of rows to cover: approximately after ``fit``, and with the
            split-conformal guarantee after ``conformalize``.
        per_class : bool, default=False
            Whether to cover that share of every class. Otherwise rare classes
            may be covered far less often than common ones.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Columns are in the order of ``classes_``.
        """
        check_is_fitted(self)
        if (rule := self.set_calibration_) is None:
            raise ValueError(
                "With calibration=None, sets need held-out rows: call "
                'conformalize(X, y) first, or fit with calibration="oob".'
            )
        thresholds = rule.thresholds(coverage, per_class, self.classes_)
        return self._from_members(lambda p: [rule.sets(p.mean(axis=0), thresholds)], X)[
            0
        ]

    def conformalize(self, X: Any, y: Any) -> Self:
        """Take the sets' thresholds from new rows. Probabilities do not change.

        Parameters
        ----------
        X : table with n_rows rows
            Rows that ``fit`` has not seen, and that resemble those to come.
        y : array-like of shape (n_rows,)
            Their labels.

        Returns
        -------
        self : object
            The same estimator.
        """
        probabilities = self.predict_proba(X)
        check_length(y, "y", len(probabilities))
        labels = find_labels(read_labels(y), self.classes_)
        self.set_calibration_: SetCalibration | None = SetCalibration.fit(
            probabilities, labels, self._stated_columns(), np.ones(len(labels)), None
        )
        return self

    def _from_members(
        self, function: Callable[[np.ndarray], Sequence[np.ndarray]], X: Any
    ) -> list[np.ndarray]:
        def calibrated(rows: Any, members: np.ndarray) -> np.ndarray:
            return (
                members
                if self.calibration_ is None
                else self.calibration_.apply(rows, members)
            )

        return self._in_chunks(
            lambda rows, outputs: function(calibrated(rows, outputs.values)), X
        )

    def _stated_columns(self) -> np.ndarray | None:
        if self.class_order_ is None:
            return None
        return find_labels(self.class_order_, self.classes_)

    def _ordered_columns(self, measure: str) -> np.ndarray | slice:
        if (columns := self._stated_columns()) is not None:
            return columns
        if self.classes_.dtype.kind not in "biuf":
            raise ValueError(
                f"measure={measure!r} needs to know the order of the classes "
                f"{self.classes_.tolist()}. Set class_order from lowest to highest, or "
                "fit on an ordered pandas Categorical."
            )
        return slice(None)

    def _read_target(self, y: Any, template: Any) -> Target:
        self.classes_, codes = encode_labels(y)
        self.class_order_ = read_class_order(self.class_order, y, self.classes_)
        if needs_label_codes(template):
            y = codes.astype(np.int64)
        elif (
            np.ndim(y) > 1
            or np.asarray(y).dtype != self.classes_.dtype
            or _is_extension(y)
        ):
            y = self.classes_[codes]
        return Target(codes, y, codes)

    def _n_columns(self) -> int:
        return len(self.classes_)

    def _calibrate(self, evidence: Evidence, job: Job) -> None:
        self.calibration_: ProbabilityCalibration | None = None
        self.set_calibration_ = None
        if self.calibration is None:
            pooled = evidence.pool.mean(evidence.values)
        else:
            base = self._fitted_base()
            self.calibration_, pooled = ProbabilityCalibration.fit(
                evidence,
                class_weights(base, self.classes_, evidence.all_targets),
                models_noise=is_built_in(base),
            )
            self.set_calibration_ = SetCalibration.fit(
                pooled,
                evidence.targets,
                self._stated_columns(),
                evidence.weights,
                evidence.groups,
            )
        self.oob_decision_function_ = job.data.restore_weightless(
            evidence.pool.for_all_rows(pooled)
        )


def _is_extension(y: Any) -> bool:
    """Nullable and categorical labels, which scikit-learn would turn into floats."""
    return (
        pd.api.types.is_extension_array_dtype(getattr(y, "dtype", None))
        and y.dtype.kind in "biu"
    )
