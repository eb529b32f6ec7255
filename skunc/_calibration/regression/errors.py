"""What a regressor's errors are like in each row, before they are checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from skunc._calibration.evidence import Evidence
from skunc._calibration.side_model import SideModel, can_learn_from
from skunc._data.tables.batch import Batch
from skunc._maths.decomposition import Outputs
from skunc._maths.leak import Heading
from skunc._maths.polyline import Polyline
from skunc._maths.support import Support
from skunc._saved.parts import Saved

from .check import HeldOut, raw_scores
from .shape import Shape
from .shape_model import ShapeModel
from .shift import fit_shift
from .variance import Moments, VarianceModel


class Forecast(NamedTuple):
    """The distributions of some rows, with knots if their shapes differ.

    ``shift`` and ``width`` are what ``update`` has found.
    """

    centre: np.ndarray
    std: np.ndarray
    residuals: np.ndarray | None = None
    scores: np.ndarray | None = None
    heading: Heading | None = None
    shift: np.ndarray | None = None
    width: np.ndarray | None = None


@dataclass(frozen=True)
class ErrorModel(Saved, saved_as="error model"):
    """A shift, a variance, and for each target a tail and how its shape varies."""

    variance: VarianceModel
    tails: list[Polyline]
    shapes: dict[int, ShapeModel]
    shift: SideModel | None = None

    @classmethod
    def fit(cls, evidence: Evidence, support: Support) -> tuple[Self, Moments, HeldOut]:
        """Also return what it says of the pooled rows, cross-fitted."""
        shift = None
        if evidence.is_frozen and can_learn_from(evidence):
            shift, shifts = fit_shift(evidence)
            evidence = replace(evidence, values=[v + shifts for v in evidence.values])
        variance, tails, moments, extra = VarianceModel.fit(evidence)
        lines, shapes, scores = [tail.polyline() for tail in tails], {}, []
        for n, (y, tail) in enumerate(zip(evidence.targets.T, lines, strict=True)):
            own = moments.of_target(n)
            to_score: Callable = tail
            if can_learn_from(evidence) and np.ptp(support[n].observed(y)):
                kept = support[n].observed(y)  # Strays and fractions shape nothing.
                shape = Shape.of(kept, own, tail, support[n])
                model, outputs = ShapeModel.fit(evidence, kept, own, shape, support[n])
                if model is not None:
                    shapes[n] = model
                    to_score = partial(model.shape.scores, outputs, own)
            raw = raw_scores(y, own.mean, own.std, to_score, support[n], evidence.seed)
            scores.append(raw)
        errors, std = evidence.targets - moments.mean, np.sqrt(moments.std**2 + extra)
        rows = HeldOut(
            errors, std, np.transpose(scores), evidence.weights, evidence.groups
        )
        return cls(variance, lines, shapes, shift), moments, rows

    def moments(self, batch: Batch, outputs: Outputs) -> Moments:
        """They lie around the members' mean plus any shift."""
        if self.shift is not None:
            shift = self.shift.predict(batch, outputs.values.mean(axis=0))
            outputs = outputs._replace(values=outputs.values + shift)
        return self.variance.predict(batch, outputs)

    def forecast(
        self, batch: Batch, moments: Moments, unseen: np.ndarray | float
    ) -> Forecast:
        """``unseen`` is a variance that no out-of-bag row could show."""
        std = np.sqrt(moments.std**2 + unseen)
        if not self.shapes:
            return Forecast(moments.mean, std)
        maps, shares = [], unseen / std**2
        for n, tail in enumerate(self.tails):
            if (model := self.shapes.get(n)) is None:
                maps.append(Polyline(*(np.tile(k, (len(std), 1)) for k in tail)))
            else:
                outputs = model.predict(batch, own := moments.of_target(n))
                maps.append(model.shape.maps(outputs, own, shares[:, n]))
        return Forecast(moments.mean, std, *Polyline.stack(maps))

    def maps(self, forecast: Forecast) -> Polyline:
        """Return the maps from the rows' standardised residuals to their scores."""
        if forecast.residuals is None or forecast.scores is None:
            return Polyline.stack(self.tails)
        return Polyline(forecast.residuals, forecast.scores)
