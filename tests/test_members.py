"""Seeds, weights, groups, warm starts and failures."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import (
    BayesianRidge,
    Ridge,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skunc import EnsembleRegressor, NeuralRegressor
from skunc.metrics import interval_coverage

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NETWORK = NeuralRegressor((16,), max_iter=20)


def ensemble(base, **parameters):
    return EnsembleRegressor(base, random_state=0, **parameters)


@pytest.mark.parametrize("reset", [True, False])
def test_nested_seeds(reset, linear):
    mlp = make_pipeline(StandardScaler(), MLPRegressor(max_iter=1, random_state=42))
    template = GridSearchCV(mlp, {}, cv=KFold(2, shuffle=True, random_state=7))
    before = pickle.dumps(template)
    members = (
        ensemble(template, n_estimators=3, reset_params=reset).fit(*linear).estimators_
    )
    assert len({member.estimator[-1].random_state for member in members}) == (
        3 if reset else 1
    )
    assert len({member.cv.random_state for member in members}) == (3 if reset else 1)
    assert pickle.dumps(template) == before


@pytest.mark.parametrize(
    "model",
    [
        ensemble(Ridge(), max_samples=1.0),
        ensemble(Ridge(), max_samples=1.0, calibration=None),
        ensemble(NETWORK, max_samples=1.0, calibration=None, reset_params=False),
    ],
)
def test_identical_members_are_refused(model, linear):
    with pytest.raises(ValueError, match=r"identical.*epistemic"):
        model.fit(*linear)


def test_default_bags_do_not_leak_into_an_inner_search(random):
    search = GridSearchCV(
        KNeighborsRegressor(), {"n_neighbors": [1, 30]}, cv=KFold(shuffle=True)
    )
    model = ensemble(search).fit(random.normal(size=(300, 3)), random.normal(size=300))
    assert {member.best_params_["n_neighbors"] for member in model.estimators_} == {30}


@pytest.mark.parametrize(
    "base",
    [
        Ridge(30),
        DecisionTreeRegressor(max_depth=4),
        NETWORK,
        TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge())),
    ],
    ids=["ridge", "tree", "network", "nested"],
)
def test_weights_are_importance(base, linear, random):
    X, y = linear
    weights = random.uniform(0.5, 2, 300)

    def result(X_fit, y_fit, weights):
        model = ensemble(base).fit(X_fit, y_fit, sample_weight=weights)
        return np.array(
            [
                model.predict(X),
                *model.predict_uncertainty(X),
                *model.predict_interval(X),
            ]
        )

    usual = result(X, y, weights)
    assert_array_equal(result(X, y, 1000 * weights), usual)
    assert_array_equal(result(X, y, weights / weights.sum()), usual)
    assert_array_equal(
        result(np.r_[[[9, 9, 9]], X], np.r_[1e9, y], np.r_[0, weights]), usual
    )
    assert not np.allclose(result(X, y, None)[0], usual[0])


def test_weights_reach_the_calibration(random):
    X, noisy = random.normal(size=(2000, 1)), np.arange(2000) % 2 == 1
    y = random.normal(0, np.where(noisy, 3, 1))
    model = ensemble(Ridge()).fit(X, y, sample_weight=np.where(noisy, 1, 0.001))
    assert model.predict_uncertainty(X).total.mean() == pytest.approx(9, rel=0.15)


def test_dropped_rows_keep_their_places(linear):
    X, y = linear
    model = ensemble(KNeighborsRegressor()).fit(X, y, sample_weight=np.arange(300) % 2)
    assert_array_equal(np.isnan(model.oob_prediction_), np.arange(300) % 2 == 0)
    assert (np.array(model.estimators_samples_) % 2 == 1).all()


@pytest.mark.parametrize("routing", [False, True])
def test_weights_are_never_ignored(routing, linear):
    with (
        sklearn.config_context(enable_metadata_routing=routing),
        pytest.raises(ValueError, match=r"KNeighborsRegressor\.fit takes no weights"),
    ):
        ensemble(KNeighborsRegressor()).fit(*linear, sample_weight=np.arange(300))


@pytest.mark.parametrize(
    "base",
    [Ridge(), MLPRegressor(max_iter=3), NETWORK],
    ids=["ridge", "mlp", "network"],
)
def test_routing_changes_nothing(base, linear):
    X, y = linear
    extra = {"sample_weight": np.arange(300), "groups": np.arange(300) // 3}
    expected = ensemble(base).fit(X, y, **extra).predict(X, return_std=True)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(ensemble(clone(base).set_fit_request(sample_weight=True)))
        assert_array_equal(
            model.fit(X, y, **extra).predict(X, return_std=True), expected
        )


@pytest.mark.parametrize(
    "base", [DecisionTreeRegressor(), None], ids=["tree", "default"]
)
def test_intervals_cover_new_groups(base, random):
    def subjects(count, copies):
        groups = np.repeat(np.arange(count), copies)
        X = random.normal(size=(count, 3))[groups] + random.normal(
            0, 0.01, (len(groups), 3)
        )
        return (
            X,
            X[:, 0]
            + random.normal(size=count)[groups]
            + random.normal(0, 0.05, len(groups)),
            groups,
        )

    X_new, y_new, _ = subjects(2000, 1)
    coverages = []
    for _ in range(4):
        X, y, groups = subjects(30, 50)
        model = ensemble(base).fit(X, y, groups=[f"subject {g}" for g in groups])
        for rows in model.estimators_samples_:
            assert set(np.bincount(groups[rows])) == {0, 50}
        coverages.append(interval_coverage(y_new, *model.predict_interval(X_new)))
    assert np.mean(coverages) > 0.85


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_an_inner_search(routing, linear):
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e4]}, cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = ensemble(search, n_estimators=2).fit(
            *linear, groups=np.arange(300) // 10
        )
    assert model.estimators_[0].best_params_ == {"alpha": 1}


def test_warm_start_adds_the_members_of_a_fresh_fit(linear):
    X, y = linear
    model = ensemble(DecisionTreeRegressor(), n_estimators=4).fit(X, y)
    kept = list(model.estimators_)
    model.set_params(warm_start=True, n_estimators=7).fit(X.copy(), y.copy())
    assert model.estimators_[:4] == kept
    assert_array_equal(
        model.predict_uncertainty(X), clone(model).fit(X, y).predict_uncertainty(X)
    )


def test_warm_start_trains_each_member_on_with_its_own_bag(linear):
    X, y = linear
    model = ensemble(
        GradientBoostingRegressor(n_estimators=5, warm_start=True), warm_start=True
    )
    model.fit(X, y).set_params(estimator__n_estimators=20).fit(X, y)
    assert_allclose(model.predict_members(X), clone(model).fit(X, y).predict_members(X))


@pytest.mark.parametrize("base", [NeuralRegressor(), MLPRegressor()], ids=repr)
def test_networks_train_on_and_are_joined_by_more(base, linear):
    X, y = linear
    model = ensemble(
        clone(base).set_params(max_iter=2, warm_start=True),
        n_estimators=4,
        warm_start=True,
    )
    first = model.fit(X, y).score(X, y)
    model.set_params(estimator__max_iter=30, n_estimators=5).fit(X, y)
    assert [len(member.loss_curve_) for member in model.estimators_] == [32] * 4 + [30]
    assert model.score(X, y) > first


def test_warm_start_refuses_other_data_and_keeps_the_model(linear):
    X, y = linear
    model = ensemble(Ridge(), warm_start=True).fit(X, y)
    before = model.predict_uncertainty(X)
    for other in [(X[::-1], y[::-1]), (X[:, :2], y), (X, y + 1)]:
        with pytest.raises(ValueError, match="same X, y"):
            model.fit(*other)
    with pytest.raises(ValueError, match="at least 10; got 5"):
        model.set_params(n_estimators=5).fit(X, y)
    assert_array_equal(model.predict_uncertainty(X), before)


class Faulty(Ridge):
    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault

    def fit(self, X, y):
        if self.fault == "raises":
            raise ZeroDivisionError("the cause")
        return super().fit(X, y)

    def predict(self, X):
        return super().predict(X) * (np.nan if self.fault == "predicts NaN" else 1)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raises", ZeroDivisionError, r"Member 0 \(Faulty\) failed to fit: the cause"),
        ("predicts NaN", ValueError, r"Member 0 \(Faulty\) failed to predict.*NaN"),
    ],
)
def test_a_failure_leaves_nothing_half_fitted(fault, error, message, linear):
    model = ensemble(Faulty(fault))
    with pytest.raises(error, match=message):
        model.fit(*linear)
    with pytest.raises(NotFittedError):
        model.predict(linear[0])


@pytest.mark.filterwarnings("ignore")
def test_ctrl_c_gets_past_an_mlp_that_swallows_it(linear, monkeypatch):
    def press_ctrl_c(*line):
        raise KeyboardInterrupt

    monkeypatch.setattr("builtins.print", press_ctrl_c)
    base = MLPRegressor(verbose=True)
    assert clone(base).fit(*linear).n_iter_ == 1
    model = ensemble(base)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*linear)
    with pytest.raises(NotFittedError):
        model.predict(linear[0])


def test_a_search_may_pick_another_kind_of_base_for_each_member(linear):
    X, y = linear
    grid = {"base": [Ridge(3), BayesianRidge()]}
    search = GridSearchCV(Pipeline([("base", Ridge())]), grid, cv=2)
    firsts = set()
    for seed in range(8):
        model = EnsembleRegressor(search, n_estimators=6, random_state=seed).fit(X, y)
        kinds = [type(member.best_estimator_[-1]) for member in model.estimators_]
        firsts |= {kinds[0]} if len(set(kinds)) == 2 else set()
        near, far = (model.predict_uncertainty(rows) for rows in (X, 100 * X))
        assert near.total.mean() == pytest.approx(1, abs=0.2)
        assert far.epistemic.mean() > 10 * far.aleatoric.mean()
    assert firsts == {Ridge, BayesianRidge}


def test_warm_start_refuses_another_kind_of_base(linear):
    model = ensemble(Ridge(), warm_start=True).fit(*linear)
    model.set_params(
        estimator=make_pipeline(StandardScaler(), Ridge()), n_estimators=12
    )
    with pytest.raises(ValueError, match="the same kind of estimator"):
        model.fit(*linear)


def test_large_members_train_on_in_worker_processes(linear):
    base = MLPRegressor(hidden_layer_sizes=(400, 400), max_iter=1, warm_start=True)
    alone, together = (
        ensemble(base, n_estimators=2, warm_start=True, n_jobs=n)
        .fit(*linear)
        .fit(*linear)
        for n in (1, 2)
    )
    assert len(together.estimators_[0].loss_curve_) == 2
    assert_allclose(together.predict(linear[0]), alone.predict(linear[0]))


@pytest.mark.parametrize(
    "cv", [PredefinedSplit(np.arange(300) % 2), [np.split(np.arange(300), 2)]]
)
def test_splits_by_position_are_refused_with_the_remedy(cv, linear):
    base = make_pipeline(StandardScaler(), GridSearchCV(Ridge(), {}, cv=cv))
    with pytest.raises(ValueError, match=r"by position.*GroupKFold"):
        ensemble(base).fit(*linear)
