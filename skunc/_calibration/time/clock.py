"""The one owner of time: what later rows cost, and what outcomes have shown since."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skunc._data.repeats import pair_keys, row_keys
from skunc._data.tables.batch import Batch
from skunc._data.tables.segments import Segments
from skunc._data.tables.view import View
from skunc._maths.distribution import Distribution
from skunc._maths.polyline import Polyline
from skunc._saved.parts import Saved

from .series import Series
from .tracker import Outcomes, Tracker

_WORTH_OF_DRIFT = 256  # In outcomes.


@dataclass(frozen=True)
class Drift(Saved, saved_as="drift"):
    """How much worse the base did over a ``span`` of time that it had not seen.

    ``sizes`` holds a variance for each target, in units of a row's own variance to the
    ``power``. For a classifier it is the rate at which its knowledge fades: minus the
    logarithm of the share that is left. ``last`` is the end of the training period in
    the ``view``'s ``column``.
    """

    view: View
    column: int
    last: float = np.nan
    span: float = np.nan
    sizes: np.ndarray | float = 0.0
    power: int = 1

    def times(self, batch: Batch) -> np.ndarray:
        return self.view.read(batch)[:, self.column]


@dataclass(frozen=True)
class Clock(Saved, saved_as="clock"):
    """Later rows get a drift, until outcomes take its place. Trackers follow those.

    ``trust`` is the share of the drift that is left, and ``series`` tells those apart.
    """

    drift: Drift | None = None
    trust: float = 1.0
    trackers: Sequence[Tracker] = ()
    series: Segments | None = None

    def lateness(self, batch: Batch, variances: np.ndarray | float = 1.0) -> np.ndarray:
        """Return each row's drift, as ``(row, size)``.

        It grows as a random walk does, and errs high: one period is one draw.
        """
        if (drift := self.drift) is None:
            return np.zeros((len(batch), 1))
        ahead = drift.times(batch)[:, None] - drift.last
        growth = np.where(ahead > 0, 1 + ahead / drift.span, 0)
        return growth * drift.sizes * variances**drift.power * self.trust

    def in_order(self, batch: Batch, targets: np.ndarray) -> np.ndarray:
        """Rows of one time go by their hashes, and not by the order they came in."""
        if self.drift is None:
            return np.arange(len(batch))
        hashes = pair_keys(row_keys(batch.X), row_keys(targets))
        return np.lexsort([hashes, self.drift.times(batch)])

    def split_by(self, series: Segments) -> Self:
        """Follow these series from now on."""
        if series == self.series:
            return self
        trackers = [replace(tracker, series=Series()) for tracker in self.trackers]
        return replace(self, trackers=trackers, series=series)

    def advanced(self, batch: Batch) -> Self:
        """Move on to the outcomes of these rows."""
        if self.drift is None:
            return self
        n_later = np.sum(self.drift.times(batch) > self.drift.last)
        return replace(self, trust=1 / (1 / self.trust + n_later / _WORTH_OF_DRIFT))

    def tracking(
        self,
        batch: Batch,
        y: np.ndarray,
        expected: tuple[np.ndarray, np.ndarray],
        untracked: Distribution,
        tracked: Distribution,
    ) -> Self:
        """Follow outcomes, given their distributions without trackers and with them.

        ``expected`` holds the rows' centres and their own standard deviations.
        """
        centre, units = expected
        quantiles = untracked.ppf(np.linspace(0, 1, 65)[1::2, None, None])
        sizes = np.sqrt(np.abs(quantiles - centre)).mean(axis=0)
        ranks = np.array([tracked.cdf(y) - tracked.pmf(y), tracked.cdf(y)])
        times = np.arange(len(y)) if self.drift is None else self.drift.times(batch)
        turns = np.arange(1, len(y) + 1) - times.searchsorted(times)
        turns[np.isnan(times)] = 1
        keys, errors, trackers = self._keys(batch), y - centre, []
        for n, tracker in enumerate(self.trackers or [Tracker()] * y.shape[1]):
            new = Outcomes(errors[:, n], sizes[:, n], units[:, n], ranks[..., n], turns)
            trackers.append(tracker.updated(new, keys))
        return replace(self, trackers=trackers)

    def adjustment(self, batch: Batch, units: np.ndarray) -> np.ndarray:
        """Return ``(row, target)`` shifts and widths, for rows' standard deviations."""
        keys, pairs = self._keys(batch), zip(self.trackers, units.T, strict=True)
        return np.stack([tracker.adjustment(own, keys) for tracker, own in pairs], -1)

    def nudged(self, to_normal: Polyline) -> Polyline:
        """Extend each target's map to normal scores by its tracker's feedback."""
        lines = [
            to_normal.of_target(n).then(t.nudge.inverse)
            for n, t in enumerate(self.trackers)
        ]
        return Polyline.stack(lines) if lines else to_normal

    def _keys(self, batch: Batch) -> np.ndarray | None:
        return None if self.series is None else self.series.keys(batch)
