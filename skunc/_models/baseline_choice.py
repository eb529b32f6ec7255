"""Let held-out rows say whether a regressor does better over a baseline."""

from typing import Any

import numpy as np
from sklearn.base import clone

from skunc._data.bags import HELD_OUT_SHARE, TRIAL_BAGS, BagPlan
from skunc._data.targets import NumericTarget
from skunc._data.training_set import TrainingSet
from skunc._maths.conformal import effective_size
from skunc._maths.robust import standard_error, winsorise
from skunc._maths.sampling import ROWS_FOR_A_MODEL, thin
from skunc._parallel.workers import Workers

from .baseline import Baseline
from .encoder import DateUse

_MAGNITUDE = 8  # With less between the deciles, a baseline is not worth a trial.


def choose_baseline(
    model: Any, data: TrainingSet, dates: dict[int, DateUse]
) -> Baseline | None:
    """Follow the model's ``baseline`` parameter, for one target that is an amount."""
    assert isinstance(data.target, NumericTarget)
    y, support, is_auto = data.targets, data.target.support, model.baseline == "auto"
    is_amount = y.shape[1] == 1 and support.low[0] >= 0 and y.max() > 0
    if not (model.baseline and is_amount and data.batch.is_table):
        return None
    # Many zeros have no size, unless they are the quiet days of a series.
    if is_auto and not (_spans_magnitudes(y) and (dates or np.quantile(y, 0.1) > 0)):
        return None
    cells = data.batch.cells(schema := data.batch.schema_for_models)
    baseline = Baseline.fit(schema, dates, cells, y[:, 0], support.limits)
    if baseline is None or not is_auto:
        return baseline
    if not _spans_magnitudes(sizes := baseline.apply(cells)[1]):
        return None
    return baseline if _is_better(model, data, sizes, _times(cells, dates)) else None


def _is_better(
    model: Any, data: TrainingSet, sizes: np.ndarray, days: np.ndarray | None
) -> bool:
    """Judge on the latest rows if there are dates, and otherwise on any."""
    if days is None:
        plan = BagPlan.of(len(data), data.groups, 1 - HELD_OUT_SHARE, False, 0)
        is_held = np.isin(np.arange(len(data)), plan.draw(0, data.groups).left_out)
    else:
        is_held = days > np.nanquantile(days, 1 - HELD_OUT_SHARE)
    rows = np.flatnonzero(is_held)[thin(is_held.sum(), ROWS_FOR_A_MODEL)]
    errors = np.hstack(
        [_trial(model, own, data, is_held, rows) for own in (False, True)]
    )
    # Small rows must count. For a series, they count as much as large ones.
    scales = np.sqrt(sizes[rows]) if days is None else sizes[rows]
    plain, relative = winsorise(((errors - data.targets[rows]) / scales) ** 2).T
    gains = data.weights_or_ones[rows] * (plain - relative)
    if days is None:
        return gains.mean() > 2 * standard_error(gains)
    times = np.unique(days[rows], return_inverse=True)[1]
    size = effective_size(gains, np.ones(len(rows)), times)
    # Sizes change over time, which only a baseline follows, so it wins a tie.
    return gains.mean() > -2 * gains.std() / np.sqrt(size)


def _spans_magnitudes(values: np.ndarray) -> bool:
    low, high = np.quantile(values, [0.1, 0.9])
    return high > _MAGNITUDE * low


def _times(cells: np.ndarray, dates: dict[int, DateUse]) -> np.ndarray | None:
    """Return the date column that is latest, if it has later rows to hold out."""
    if not dates:
        return None
    days = cells[:, max(dates, key=lambda column: np.nanmedian(cells[:, column]))]
    return days if np.nanmax(days) > np.nanquantile(days, 1 - HELD_OUT_SHARE) else None


def _trial(
    model: Any, baseline: bool, data: TrainingSet, is_held: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Predict some of the held rows, by a few models that have seen none of them."""
    rest = data.part(~is_held)
    groups = rest.groups if rest.groups is not None and rest.groups.any() else None
    plan = BagPlan.of(len(rest), groups, 1 - HELD_OUT_SHARE, False, 0)
    changes = model._trial_parameters | {"baseline": baseline}
    models = [clone(model).set_params(**changes) for _ in range(TRIAL_BAGS)]
    bags = [plan.draw(number, groups) for number in range(TRIAL_BAGS)]
    model._fit_group(models, rest, bags, Workers())
    return model._predict_group(models, data.batch[rows]).values.mean(axis=0)
