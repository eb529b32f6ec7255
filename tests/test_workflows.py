"""Whole workflows with scikit-learn's MLPs and MC dropout. See also test_torch.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skunc import EnsembleRegressor, MCDropoutClassifier, MCDropoutRegressor
from skunc.metrics import interval_coverage, set_coverage

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_deep_ensemble_on_a_cubic_with_a_gap(random):
    x = random.uniform(1, 4, 100) * random.choice([-1, 1], 100)
    template = MLPRegressor(
        hidden_layer_sizes=(100, 100), max_iter=500, random_state=42
    )
    model = EnsembleRegressor(
        template, max_samples=1.0, calibration=None, random_state=0
    )
    grid = np.linspace(-6, 6, 61)[:, None]
    mean, std = model.fit(x[:, None], x**3 + random.normal(0, 3, 100)).predict(
        grid, return_std=True
    )
    members = np.array([member.predict(grid) for member in model.estimators_])
    assert std.min() > 0.01
    assert_allclose([mean, std], [members.mean(axis=0), members.std(axis=0)], rtol=1e-9)


def test_twenty_tanh_networks_on_a_sine(random):
    X = random.random((100, 1))
    clean = np.sin(2 * np.pi * X[:, 0])
    template = MLPRegressor(
        hidden_layer_sizes=(20,) * 4,
        activation="tanh",
        max_iter=2000,
        n_iter_no_change=200,
    )
    model = EnsembleRegressor(template, n_estimators=20, random_state=0).fit(
        X, clean + random.normal(0, 0.2, 100)
    )
    assert np.mean((model.predict(X) - clean) ** 2) < 0.02
    assert all(m.loss_curve_[-1] < m.loss_curve_[0] / 3 for m in model.estimators_)


@pytest.mark.parametrize(
    "base",
    [
        None,
        MLPRegressor(
            hidden_layer_sizes=(100, 100), learning_rate_init=0.003, n_iter_no_change=30
        ),
    ],
    ids=["default", "mlp"],
)
def test_mc_dropout_finds_a_noisy_patch_and_the_edges(base, random):
    x, grid = random.uniform(-4, 4, 1500), np.linspace(-6, 6, 241)
    std = 0.2 + 0.8 * np.exp(-((x - 1.5) ** 2) / 0.2)
    model = MCDropoutRegressor(base, random_state=0).fit(
        x[:, None], random.normal(x**3 / 10, std)
    )
    _, aleatoric, epistemic = model.predict_uncertainty(grid[:, None])
    assert (
        epistemic[np.abs(grid) > 5].mean()
        > 5 * epistemic[np.abs(grid + 0.5) < 1].mean()
    )
    assert grid[aleatoric.argmax()] == pytest.approx(1.5, abs=0.4)


def test_mc_dropout_members_are_the_masked_network(linear):
    X, y = linear
    base = make_pipeline(
        StandardScaler(), MLPRegressor(hidden_layer_sizes=(8, 6), max_iter=20)
    )
    model = MCDropoutRegressor(base, dropout=0.25, random_state=0).fit(X, y)
    values, mlp = model.estimator_[0].transform(X), model.estimator_[1]
    for weights, bias, masks in zip(
        mlp.coefs_, mlp.intercepts_, model.masks_, strict=False
    ):
        values = np.maximum(values @ weights + bias, 0) * masks[7]
    assert_allclose(
        model.predict_members(X)[7],
        (values @ mlp.coefs_[-1] + mlp.intercepts_[-1])[:, 0],
    )
    assert_array_equal(np.unique(model.masks_[0]), np.float32([0, 4 / 3]))
    assert np.isfinite(model.oob_prediction_).sum() == 60


def test_mc_dropout_intervals_and_sets_cover(random):
    X, X_new = random.normal(size=(2, 2000, 3))
    y, y_new = (x[:, 0] + random.normal(size=2000) for x in (X, X_new))
    interval = MCDropoutRegressor(random_state=0).fit(X, y).predict_interval(X_new)
    assert 0.86 < interval_coverage(y_new, *interval) < 0.95
    for base in (None, MLPClassifier()):
        sets = (
            MCDropoutClassifier(base, random_state=0).fit(X, y > 0).predict_set(X_new)
        )
        assert 0.86 < set_coverage(y_new > 0, sets) < 0.95


def test_mc_dropout_refuses_what_it_cannot_train(linear):
    with pytest.raises(TypeError, match="got Ridge"):
        MCDropoutRegressor(Ridge()).fit(*linear)
    with pytest.raises(ValueError, match='solver="adam"'):
        MCDropoutRegressor(MLPRegressor(solver="lbfgs")).fit(*linear)
