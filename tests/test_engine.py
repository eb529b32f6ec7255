"""The stacked engine, and scikit-learn's MLPs on it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skunc import EnsembleClassifier, EnsembleRegressor
from skunc._ensemble.adapters import mlp
from skunc._models.engine.activations import ACTIVATIONS
from skunc._models.engine.losses import log_loss, size_loss, squared_error
from skunc._models.engine.stack import Stack, with_ones

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("loss", "n_outputs"),
    [(squared_error, 1), (log_loss, 1), (log_loss, 3), (size_loss, 2)],
)
@pytest.mark.parametrize("masked", [False, True])
def test_gradient_matches_finite_differences(
    activation, loss, n_outputs, masked, random
):
    shapes = [(4, 3), (3, 5), (n_outputs, 4)]
    networks = [[random.normal(0, 0.5, shape) for shape in shapes] for _ in range(2)]
    stack = Stack(networks, activation, np.float64)
    inputs = with_ones(random.normal(size=(6, 2)), np.float64)
    targets = np.eye(3)[:n_outputs, random.integers(3, size=6)][None]
    masks = (
        [2.0 * random.integers(2, size=(2, n, 6)) for n in (5, 4)] if masked else None
    )
    stack.backward(inputs, loss(stack.forward(inputs, masks), targets)[1], masks)

    direction = random.normal(size=stack.parameters.shape)
    totals = []
    for step in (1e-6, -2e-6):
        stack.parameters += step * direction
        totals.append(loss(stack.forward(inputs, masks), targets)[0].sum(axis=1))
    slope = (totals[0] - totals[1]) / 2e-6
    assert_allclose(np.vecdot(stack.gradient, direction), slope, rtol=1e-5)


@pytest.fixture
def stacked_runs(monkeypatch):
    """The number of members in each stack that the engine trains."""
    sizes, train = [], mlp.train_mlps
    monkeypatch.setattr(
        mlp,
        "train_mlps",
        lambda runs, *rest: (sizes.append(len(runs)), train(runs, *rest)),
    )
    return sizes


@pytest.mark.parametrize("task", ["one target", "two targets", "binary", "multiclass"])
@pytest.mark.parametrize(
    ("settings", "weighted"),
    [
        ({"max_iter": 15}, False),
        ({"max_iter": 8, "batch_size": 32, "activation": "tanh", "alpha": 0.5}, True),
        (
            {
                "max_iter": 5,
                "batch_size": 64,
                "shuffle": False,
                "activation": "logistic",
            },
            False,
        ),
        ({"tol": 0.01, "n_iter_no_change": 2, "learning_rate_init": 0.03}, False),
        ({"early_stopping": True, "batch_size": 50, "learning_rate_init": 0.02}, True),
    ],
)
def test_members_match_scikit_learns_own_fit(
    task, settings, weighted, linear, random, stacked_runs
):
    X, y = linear
    y = {
        "one target": y,
        "two targets": np.column_stack([y, X[:, 0] ** 2]),
        "binary": np.where(y > 0, "yes", "no"),
        "multiclass": np.digitize(y, [-1, 1]),
    }[task]
    if "target" in task:
        model = EnsembleRegressor(MLPRegressor(hidden_layer_sizes=(8, 5), **settings))
    else:
        model = EnsembleClassifier(MLPClassifier((8, 5), **settings))
    weights = random.permutation(np.tile([0.5, 1.5], 150)) if weighted else None
    model.set_params(n_estimators=3, calibration=None, random_state=0)
    model.fit(X, y, sample_weight=weights)
    assert stacked_runs == [3]

    outputs = model.predict_members(X)
    for member, rows, output in zip(
        model.estimators_, model.estimators_samples_, outputs, strict=True
    ):
        own = clone(member).fit(X[rows], y[rows], weights[rows] if weighted else None)
        for name in ("coefs_", "intercepts_"):
            for ours, theirs in zip(
                getattr(member, name), getattr(own, name), strict=True
            ):
                assert_allclose(ours, theirs, atol=1e-8)
        for name in (
            "loss_curve_",
            "loss_",
            "n_iter_",
            "t_",
            "best_loss_",
            "validation_scores_",
            "best_validation_score_",
        ):
            assert getattr(member, name) == pytest.approx(getattr(own, name))
        method = "predict_proba" if is_classifier(own) else "predict"
        assert_allclose(output, getattr(own, method)(X), atol=1e-8)
        assert_allclose(output, getattr(member, method)(X), atol=1e-8)


@pytest.mark.parametrize(
    "encoder",
    [StandardScaler(), OneHotEncoder(handle_unknown="ignore", sparse_output=False)],
)
def test_pipeline_members_match_their_own_fit(encoder, linear, stacked_runs):
    X, y = pd.DataFrame(linear[0].round(1), columns=list("abc")), linear[1]
    base = make_pipeline(encoder, MLPRegressor(max_iter=5))
    model = EnsembleRegressor(base, n_estimators=4, random_state=0).fit(X, y)
    assert sum(stacked_runs) == 4 + 2  # With the smaller ones of the learning curve.
    own = [
        clone(member).fit(X.iloc[rows], y[rows]).predict(X)
        for member, rows in zip(
            model.estimators_, model.estimators_samples_, strict=True
        )
    ]
    assert_allclose(model.predict_members(X), own, atol=1e-8)


class Subclass(MLPRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("base", "container"),
    [
        (MLPRegressor(solver="sgd", max_iter=3), np.array),
        (MLPRegressor(solver="lbfgs", max_iter=3), np.array),
        (MLPRegressor(loss="poisson", max_iter=3), np.array),
        (Subclass(max_iter=3), np.array),
        (MLPRegressor(max_iter=3), sparse.csr_array),
    ],
)
def test_other_settings_take_the_plain_path(base, container, linear, stacked_runs):
    X, y = container(linear[0]), np.abs(linear[1])
    model = EnsembleRegressor(base, n_estimators=2, random_state=0).fit(X, y)
    assert stacked_runs == []
    assert_allclose(model.predict_members(X)[1], model.estimators_[1].predict(X))


@pytest.mark.parametrize("settings", [{}, {"batch_size": 8}])
def test_awkward_batches_and_float32(settings, linear):
    X, y = (values[:201].astype(np.float32) for values in linear)
    model = EnsembleRegressor(MLPRegressor(max_iter=3, **settings), random_state=0).fit(
        X, y
    )
    assert model.estimators_[0].coefs_[0].dtype == np.float32
    assert_array_equal(np.isfinite(model.predict_uncertainty(X)), True)


@pytest.mark.parametrize(
    "name", ["max_iter", "alpha", "batch_size", "hidden_layer_sizes"]
)
def test_bad_settings_get_scikit_learns_error(name, linear):
    with pytest.raises(ValueError, match=name):
        EnsembleRegressor(MLPRegressor(**{name: -1})).fit(*linear)
