"""How to treat any estimator with scikit-learn's interface."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from inspect import Parameter, signature
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skunc._data.tables.batch import Batch
from skunc._data.training_set import TrainingSet
from skunc._ensemble.member import Member
from skunc._maths.decomposition import Outputs
from skunc._models.engine.stack import Layers
from skunc._parallel.workers import Workers
from skunc._types import Estimator, Table

SEED_PARAMETERS = ("random_state", "random_seed", "seed")

Encode = Callable[[ArrayLike], np.ndarray]
# A posterior's variance is noise plus the model's own doubt.
StatedVariance = Literal["noise", "posterior"] | None


class Adapter:
    """A family of bases overrides what differs for it.

    A ``model`` is a whole member, and ``base`` the estimator inside its Pipelines and
    searches. A ``part`` is an estimator at any depth, even in a vote or a grid.
    """

    package: ClassVar[str] = "builtins"  # That of ``object``, so all classes match.
    clones_as_it_is: ClassVar[bool] = True  # If not, see ``make_cloneable``.
    hidden_seeds: ClassVar[tuple[str, ...]] = ()  # Not in ``get_params`` while unset.
    thread_parameter: ClassVar[str | None] = None  # If OpenMP's limit is ignored.
    bag_share: ClassVar[float] = 2 / 3
    differs_by_bags: ClassVar[bool] = True  # More than by its random start.

    def handles(self, cls: type) -> bool:
        # By name, so that no optional library is imported.
        return any(c.__module__.partition(".")[0] == self.package for c in cls.__mro__)

    # Cloning

    def make_cloneable(self, part: Estimator, reset: bool) -> None:
        """Change a private copy of the template, so that ``clone`` does right by it."""

    def seed(self, part: Estimator, seed: int, reset: bool) -> None:
        """Seed a fresh clone. Without ``reset``, fill in only what is unset."""
        if not hasattr(part, "get_params"):  # A splitter.
            shuffles = getattr(part, "shuffle", hasattr(part, "random_state"))
            if shuffles and (reset or part.random_state is None):
                part.random_state = seed
            return
        parameters = part.get_params(deep=False)
        names = [name for name in SEED_PARAMETERS if name in parameters]
        for name in names or self.hidden_seeds:
            if (old := parameters.get(name)) is None or reset:
                is_state = isinstance(old, np.random.RandomState)
                part.set_params(**{name: type(old)(seed) if is_state else seed})

    def own_generator(self, seed: int) -> AbstractContextManager:
        """Seed the library's global generator for the length of a block."""
        return nullcontext()

    # Fitting

    def takes_weights(self, base: Estimator) -> bool:
        accepted = signature(base.fit).parameters
        takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in accepted.values())
        return takes_any or "sample_weight" in accepted

    def label_dtype(self, base: Estimator) -> type | None:
        """Return a dtype if the base takes only the labels 0, 1, 2 and so on."""
        return None

    def encode_parameter(self, name: str, value: object, encode: Encode) -> object:
        """Turn the labels in a fit parameter into those codes too."""
        return value

    def join(self, model: Estimator, fitted: Estimator) -> None:
        """Give a new member whatever it must share with those that are fitted."""

    def abridged(self, template: Estimator, fitted: Estimator) -> Estimator:
        """Return a template for extra, rough fits. A fitted member may save it work."""
        return template

    def fit_together(
        self, members: Sequence[Member], data: TrainingSet, workers: Workers
    ) -> list[Estimator] | None:
        """Fit all members faster than one by one, or return None."""
        return None

    def was_interrupted(self, base: Estimator) -> bool:
        """Tell whether ``fit`` swallowed Ctrl-C, and returned half trained."""
        return False

    # Querying

    def predict_together(
        self, models: Sequence[Estimator], batch: Batch
    ) -> Outputs | None:
        """Give the members' own outputs faster than one by one, or return None."""
        return None

    def stated_variance(self, base: Estimator) -> StatedVariance:
        return "posterior" if _takes_return_std(base.__class__) else None

    def mean_and_variance(self, base: Estimator, X: Table, variances: bool) -> Outputs:
        """Query a regressor with a ``stated_variance``. Variances may be unwanted."""
        if not variances:
            return Outputs(base.predict(X))
        mean, std = base.predict(X, return_std=True)
        return Outputs(mean, np.square(std))

    def learns_label_noise(self, model: Estimator) -> bool:
        """Tell whether a classifier's probabilities already suit out-of-bag rows."""
        return False

    # A model that is already fitted

    def own_members(self, base: Estimator) -> list[Estimator]:
        """List the estimators whose plain mean a fitted base predicts, if any."""
        return []

    def predict_own_members(self, base: Estimator, X: Table) -> np.ndarray:
        """Return their ``(member, row, column)`` means or probabilities."""
        raise NotImplementedError

    # MC dropout

    def add_dropout(self, member: Member, data: TrainingSet) -> None:
        """Get ready to fit with dropout, or say why that cannot be."""
        raise TypeError(
            "MC dropout needs the built-in network alone, or else a scikit-learn MLP "
            f"or a skorch net, which may end a Pipeline; got {member.estimator!r}. Put "
            "other steps before the MC dropout estimator, or use an ensemble."
        )

    def dropout_widths(self, base: Estimator) -> list[int]:
        return np.atleast_1d(base.hidden_layer_sizes).tolist()

    def predict_masked(
        self, base: Estimator, batch: Batch, masks: Layers, query: Callable[[], Outputs]
    ) -> Outputs:
        """Give a member's outputs for each mask. ``query`` asks the base itself."""
        raise NotImplementedError


@cache
def _takes_return_std(cls: Estimator) -> bool:
    return "return_std" in signature(cls.predict).parameters


def as_floats(
    X: Table, base: Estimator, dtype: type | None, **options: object
) -> np.ndarray:
    """Check ``X`` once for all members, which costs more than their arithmetic."""
    return check_array(X, dtype=dtype, estimator=base, input_name="X", **options)
