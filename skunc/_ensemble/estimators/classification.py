"""The prediction methods of the classifiers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from skunc._calibration.classification.calibration import ProbabilityCalibration
from skunc._calibration.classification.sets import SetCalibration, unlinkable
from skunc._calibration.distance.far import FarDoubt
from skunc._calibration.evidence import Evidence
from skunc._calibration.learning_curve import Today
from skunc._calibration.time.backtest import Trial, fading_rate
from skunc._data import checks
from skunc._data.labels import find_labels, read_class_order, read_classes
from skunc._data.tables.batch import Batch
from skunc._data.targets import ClassTarget
from skunc._data.training_set import TrainingSet
from skunc._maths.decomposition import (
    ORDINAL_MEASURES,
    Outputs,
    Uncertainty,
    apply_measure,
    with_doubt,
)
from skunc._models.networks.neural import NeuralClassifier
from skunc._models.trees.models import TreesClassifier
from skunc._parallel.chunks import Result
from skunc._types import Table

from .base import BaseUncertainty


@dataclass(eq=False, repr=False, kw_only=True)
class UncertainClassifier(ClassifierMixin, BaseUncertainty):
    class_order: ArrayLike | None = None

    _network, _trees = NeuralClassifier, TreesClassifier
    _far = FarDoubt

    def predict(self, X: Table) -> np.ndarray:
        """Predict each row's most probable label, or a frozen model's own."""
        X = checks.check_query(self, X)
        if (own := self.committee_.own_prediction(X)) is not None:
            return own.ravel()
        return self.classes_[self._from_members(lambda p: p.mean(0).argmax(1), X)]

    def predict_proba(self, X: Table) -> np.ndarray:
        """Predict mean probabilities, with a column for each of ``classes_``."""
        return self._from_members(lambda p: p.mean(axis=0), X)

    def predict_members(self, X: Table) -> np.ndarray:
        """Return calibrated probabilities, as ``(n_members, n_rows, n_classes)``."""
        return self._from_members(lambda p: p.swapaxes(0, 1), X).swapaxes(0, 1)

    def predict_uncertainty(self, X: Table, measure: str = "entropy") -> Uncertainty:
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
        checks.require_fitted(self)
        is_ordinal = measure in ORDINAL_MEASURES
        columns = self._ordered_columns(measure) if is_ordinal else slice(None)

        def uncertainty(rows: Batch, outputs: Outputs) -> Uncertainty:
            members = self._calibrated(rows, outputs)[..., columns]
            known, doubt = apply_measure(members, measure), self._doubt(rows)
            if self.learning_curve_ is not None:
                known = self.learning_curve_.split(known.aleatoric, known.epistemic)
            return with_doubt(known, doubt, measure, len(self.classes_))

        return self._in_chunks(uncertainty, X)

    def predict_set(
        self, X: Table, coverage: float = 0.9, per_class: bool = False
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
        checks.require_fitted(self)
        if (rule := self.set_calibration_) is None:
            raise ValueError(
                "With calibration=None, sets need held-out rows: call "
                'conformalize(X, y) first, or fit with calibration="oob".'
            )
        thresholds = rule.thresholds(coverage, per_class, self.classes_)

        def sets(rows: Batch, outputs: Outputs) -> np.ndarray:
            probabilities = self._calibrated(rows, outputs).mean(axis=0)
            doubt = self._doubt(rows, counts_drift=not rule.knows_drift)
            return rule.sets(probabilities, thresholds, doubt, coverage)

        return self._in_chunks(sets, X)

    def conformalize(self, X: Table, y: ArrayLike) -> Self:
        """Take the sets' thresholds from new rows. Probabilities do not change.

        Parameters
        ----------
        X : table with n_rows rows
            Rows that ``fit`` has not seen, and that resemble those to come.
        y : array-like of shape (n_rows,)
            Their labels.
        """
        labels, order = self._rows_to_conformalize(X, y), self._stated_columns()
        weights = np.ones(len(labels))
        rule = SetCalibration.fit(self.predict_proba(X), order, labels, weights, None)
        self.n_unchecked_rows_ = 0
        self.set_calibration_: SetCalibration | None = replace(rule, knows_drift=True)
        return self

    def update(self, X: Table, y: ArrayLike, by: None = None) -> Self:
        """Move the sets' thresholds to follow new outcomes. Probabilities stay.

        Coverage then tracks its target as the data drift. No member is refitted, and
        ``fit`` or ``conformalize`` starts afresh. See :ref:`update`.

        Parameters
        ----------
        X : table with n_rows rows
            One row or many, newer than those of earlier calls. Without a time column
            they must be in time order.
        y : array-like of shape (n_rows,)
            Their labels.
        by : None
            Only a regressor takes it, since a classifier has no level to move.
        """
        if by is not None:
            raise ValueError(
                f"by={by!r:.60} gives each series a level and a width, which a "
                "classifier does not have. Leave it out."
            )
        latest, labels = self._latest_outcomes(X, y)
        assert self.set_calibration_ is not None
        rule = self.set_calibration_
        self.set_calibration_ = rule.updated(self.predict_proba(latest), labels)
        return self

    @property
    def _n_calibration_rows(self) -> int:
        return 0 if self.set_calibration_ is None else len(self.set_calibration_.scores)

    def _from_members(
        self, function: Callable[[np.ndarray], Result], X: Table
    ) -> Result:
        return self._in_chunks(lambda *chunk: function(self._calibrated(*chunk)), X)

    def _calibrated(self, batch: Batch, outputs: Outputs) -> np.ndarray:
        if self.calibration_ is None:
            return outputs.values
        return self.calibration_.apply(batch, outputs.values)

    def _doubt(self, batch: Batch, counts_drift: bool = True) -> np.ndarray:
        """Return the chance that training says nothing about a far or late row."""
        known = np.ones(len(batch))
        if self.reference_ is not None:
            known -= self.reference_.doubt(batch)
        if counts_drift:
            known *= np.exp(-self.clock_.lateness(batch)[:, 0])
        return 1 - known

    def _measure_drift(self, evidence: Evidence, trial: Trial | None) -> np.ndarray:
        return fading_rate(evidence, trial)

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

    def _read_target(self, data: TrainingSet) -> TrainingSet:
        frozen = self._frozen_model  # Its classes count, of which y may lack one.
        classes = read_classes(data.y) if frozen is None else frozen.classes_
        self.classes_ = np.asarray(classes)
        self.class_order_ = read_class_order(self.class_order, data.y, self.classes_)
        return data.with_target(ClassTarget(self.classes_))

    def _calibrate(self, evidence: Evidence) -> Today | None:
        self.calibration_: ProbabilityCalibration | None = None
        self.set_calibration_ = None
        pooled, today = evidence.pooled, None
        if self.calibration is not None:
            self.calibration_ = ProbabilityCalibration.unchecked(pooled.shape[1])
            if len(pooled):
                self.calibration_, pooled, today = ProbabilityCalibration.fit(
                    evidence, pooled
                )
            rows = evidence.targets, evidence.weights, evidence.groups
            order = self._stated_columns()
            self.set_calibration_ = SetCalibration.fit(unlinkable(pooled), order, *rows)
        self.oob_decision_function_ = evidence.for_all_rows(pooled, users=True)
        return today
