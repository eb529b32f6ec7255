"""The one owner of time: what later rows cost, and what outcomes have shown since."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._data.tables.batch import Batch
from skunc._data.tables.view import View
from skunc._maths.distribution import Distribution
from skunc._maths.polyline import Polyline
from skunc._saved.parts import Saved

from .tracker import Tracker

_WORTH_OF_DRIFT = 256  # In outcomes.


@dataclass(frozen=True)
class Drift(Saved, saved_as="drift"):
    """How much worse the base did over a ``span`` of time that it had not seen.

    ``sizes`` holds a variance for each target, or for a classifier the rate at which
    its knowledge fades: minus the logarithm of the share that is left. ``last`` is the
    end of the training period in the ``view``'s ``column``.
    """

    view: View
    column: int
    last: float = np.nan
    span: float = np.nan
    sizes: np.ndarray | float = 0.0

    def times(self, batch: Batch) -> np.ndarray:
        return self.view.read(batch)[:, self.column]


@dataclass(frozen=True)
class Clock(Saved, saved_as="clock"):
    """Later rows get a drift, until outcomes take its place. Trackers follow those.

    ``trust`` is the share of the drift that is left.
    """

    drift: Drift | None = None
    trust: float = 1.0
    trackers: Sequence[Tracker] = ()

    def lateness(self, batch: Batch) -> np.ndarray:
        """Return each row's drift, as ``(row, size)``.

        It grows as a random walk does, and errs high: one period is one draw.
        """
        if (drift := self.drift) is None:
            return np.zeros((len(batch), 1))
        ahead = drift.times(batch)[:, None] - drift.last
        return np.where(ahead > 0, 1 + ahead / drift.span, 0) * drift.sizes * self.trust

    def in_order(self, batch: Batch) -> np.ndarray:
        if self.drift is None:
            return np.arange(len(batch))
        return self.drift.times(batch).argsort(kind="stable")

    def advanced(self, batch: Batch) -> Self:
        """Move on to the outcomes of these rows."""
        if self.drift is None:
            return self
        n_later = np.sum(self.drift.times(batch) > self.drift.last)
        return replace(self, trust=1 / (1 / self.trust + n_later / _WORTH_OF_DRIFT))

    def tracking(
        self,
        y: np.ndarray,
        centre: np.ndarray,
        untracked: Distribution,
        tracked: Distribution,
    ) -> Self:
        """Follow outcomes, given their distributions without trackers and with them."""
        quantiles = untracked.ppf(np.linspace(0, 1, 65)[1::2, None, None])
        sizes = np.sqrt(np.abs(quantiles - centre)).mean(axis=0)
        ranks = np.array([tracked.cdf(y) - tracked.pmf(y), tracked.cdf(y)])
        trackers = [
            tracker.updated((y - centre)[:, n], sizes[:, n], ranks[..., n])
            for n, tracker in enumerate(self.trackers or [Tracker()] * y.shape[1])
        ]
        return replace(self, trackers=trackers)

    def nudged(self, to_normal: Polyline) -> Polyline:
        """Extend each target's map to normal scores by its tracker's feedback."""
        lines = [
            to_normal.of_target(n).then(t.nudge.inverse)
            for n, t in enumerate(self.trackers)
        ]
        return Polyline.stack(lines) if lines else to_normal

    @property
    def shift(self) -> np.ndarray:
        return np.array([tracker.shift for tracker in self.trackers] or [0.0])

    @property
    def width(self) -> np.ndarray:
        return np.array([tracker.width for tracker in self.trackers] or [1.0])
