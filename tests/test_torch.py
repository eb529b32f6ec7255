"""skorch members."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skunc import (
    EnsembleClassifier,
    EnsembleRegressor,
    MCDropoutClassifier,
    MCDropoutRegressor,
)

torch = pytest.importorskip("torch")
skorch = pytest.importorskip("skorch")
nn = torch.nn

SETTINGS = {
    "optimizer": torch.optim.Adam,
    "lr": 0.01,
    "train_split": None,
    "verbose": 0,
}


class Module(nn.Sequential):
    def __init__(self, n_inputs=3, n_outputs=1):
        super().__init__(
            nn.Linear(n_inputs, 64),
            nn.ReLU(),
            nn.Linear(64, 64),
            nn.ReLU(),
            nn.Linear(64, n_outputs),
        )


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def data(linear):
    return linear[0].astype("f4"), linear[1].astype("f4")[:, None]


def regressor(module=Module, **settings):
    return skorch.NeuralNetRegressor(
        module, **{"max_epochs": 2, **SETTINGS, **settings}
    )


def first_weights(net):
    return next(net.module_.parameters()).detach().numpy().copy()


@pytest.mark.parametrize(
    "holds", ["class", "instance", "fitted class", "fitted instance"]
)
def test_members_start_afresh_and_the_users_net_is_untouched(holds, data):
    net = regressor(Module() if "instance" in holds else Module, lr=0.0)
    if "fitted" in holds:
        net.fit(*data)
    before, state = pickle.dumps(net.get_params()["module"]), torch.get_rng_state()
    model = EnsembleRegressor(net, n_estimators=3, random_state=0).fit(*data)
    model.predict_uncertainty(data[0])
    assert len({first_weights(member).tobytes() for member in model.estimators_}) == 3
    assert torch.equal(torch.get_rng_state(), state)
    assert net.initialized_ == ("fitted" in holds)
    if "instance" in holds:
        assert all(
            map(torch.equal, net.module.parameters(), pickle.loads(before).parameters())
        )


@pytest.mark.parametrize("module", [Module, Module()], ids=["class", "instance"])
def test_pretrained_weights_stay_without_reset(module, data):
    net = regressor(module).fit(*data).set_params(lr=0.0)
    model = EnsembleRegressor(net, n_estimators=2, reset_params=False).fit(*data)
    assert_array_equal(first_weights(model.estimators_[1]), first_weights(net))


def test_frozen_layers_survive_a_reset(data):
    module = Module()
    module[0].requires_grad_(False)
    model = EnsembleRegressor(regressor(module), n_estimators=2).fit(*data)
    assert_array_equal(first_weights(model.estimators_[1]), module[0].weight)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_staged_training_keeps_the_optimiser_for_any_workers(backend, data):
    net = regressor(nn.Sequential(*Module()), warm_start=True)
    model = EnsembleRegressor(
        make_pipeline(StandardScaler(), net),
        n_estimators=3,
        warm_start=True,
        random_state=0,
    )
    at_once = (
        clone(model).set_params(estimator__neuralnetregressor__max_epochs=5).fit(*data)
    )
    state = torch.get_rng_state()
    with joblib.parallel_config(backend):
        model.set_params(n_jobs=2).fit(*data)
        model.set_params(estimator__neuralnetregressor__max_epochs=3).fit(*data)
    assert_allclose(
        model.predict_members(data[0]), at_once.predict_members(data[0]), atol=1e-5
    )
    assert torch.equal(torch.get_rng_state(), state)


def test_shuffling_and_dropout_repeat(data):
    net = regressor(
        nn.Sequential(nn.Linear(3, 9), nn.Dropout(), nn.Linear(9, 1)),
        iterator_train__shuffle=True,
    )
    alone, together = (
        EnsembleRegressor(net, n_estimators=3, n_jobs=n, random_state=0).fit(*data)
        for n in (1, 2)
    )
    assert_allclose(
        alone.predict_members(data[0]), together.predict_members(data[0]), atol=1e-6
    )


def test_nets_that_cannot_work_get_the_remedy(data):
    X, y = data
    bare = Module()
    bare.gain = nn.Parameter(torch.ones(1))
    with pytest.raises(ValueError, match=r"\['gain'\].*reset_parameters"):
        EnsembleRegressor(regressor(bare)).fit(X, y)
    logits = skorch.NeuralNetClassifier(
        Module(3, 2), criterion=nn.MultiMarginLoss, max_epochs=1, **SETTINGS
    )
    with pytest.raises(ValueError, match=r"logits.*CrossEntropyLoss"):
        EnsembleClassifier(logits).fit(X, y[:, 0] > 0)
    with pytest.raises(ValueError, match="takes no weights"):
        EnsembleRegressor(regressor()).fit(X, y, sample_weight=np.arange(300))
    with pytest.raises(ValueError, match=r"two nn\.Linear"):
        MCDropoutRegressor(regressor(nn.Linear(3, 1))).fit(X, y)


@pytest.mark.parametrize("module", [Module, Module()], ids=["class", "instance"])
def test_mc_dropout_on_a_module_without_dropout(module, data):
    X, y = data
    net, state = regressor(module, max_epochs=20), torch.get_rng_state()
    model = MCDropoutRegressor(net, n_estimators=10, random_state=0).fit(X, y)
    uncertainty = model.predict_uncertainty(X)
    assert uncertainty.epistemic.min() > 0
    assert 0.7 < uncertainty.total.mean() < 1.8
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_uncertainty(X), uncertainty
    )
    assert_allclose(model.predict(X[5:6]), model.predict(X)[5:6], rtol=1e-5)
    assert torch.equal(torch.get_rng_state(), state)


def test_mc_dropout_classifier_with_string_labels(labelled):
    X, y = labelled[0].astype("f4"), labelled[1]
    net = skorch.NeuralNetClassifier(
        Module, module__n_outputs=3, criterion=nn.CrossEntropyLoss, **SETTINGS
    )
    assert (
        MCDropoutClassifier(net, n_estimators=10, random_state=0).fit(X, y).score(X, y)
        > 0.7
    )


@pytest.fixture
def sine(random):
    X = np.linspace(-3, 3, 100, dtype="f4")[:, None]
    return X, (np.sin(X) + random.normal(0, 0.3, X.shape)).astype("f4")


def after_10_and_100_epochs(model, X, y, read):
    model.set_params(
        n_estimators=5,
        bootstrap=True,
        warm_start=True,
        estimator__warm_start=True,
        random_state=0,
    )
    return [read(model.set_params(estimator__max_epochs=n).fit(X, y)) for n in (10, 90)]


@pytest.mark.parametrize("calibration", [None, "oob"])
def test_workflow_staged_ordinal_classifier(calibration, sine):
    X, y = sine[0], np.digitize(sine[1][:, 0], [-0.75, -0.25, 0.25, 0.75])
    net = skorch.NeuralNetClassifier(
        Module(1, 5), criterion=nn.CrossEntropyLoss, **SETTINGS
    )
    model = EnsembleClassifier(net, calibration=calibration)
    early, late = after_10_and_100_epochs(
        model,
        X,
        y,
        lambda model: [
            model.predict_uncertainty(X, measure).total.mean()
            for measure in ("ordinal_variance", "ordinal_entropy")
        ],
    )
    assert np.less(late, early).all()
    assert len(model.estimators_[0].history) == 100
    expected_class = model.predict_proba(X) @ model.classes_
    assert np.corrcoef(expected_class, np.sin(X[:, 0]))[0, 1] > 0.9


def test_workflow_staged_regressor(sine):
    X, y = sine
    model = EnsembleRegressor(regressor(Module(1, 1)), calibration=None)
    early, late = after_10_and_100_epochs(
        model, X, y, lambda m: m.predict_uncertainty(X)
    )
    assert not early.aleatoric.any()
    assert not late.aleatoric.any()
    assert late.epistemic.mean() < early.epistemic.mean()
    model = clone(model).set_params(calibration="oob")
    _, late = after_10_and_100_epochs(model, X, y, lambda m: m.predict_uncertainty(X))
    assert late.aleatoric.mean() == pytest.approx(0.3**2, rel=0.4)


def test_a_net_at_any_depth_gets_distinct_and_repeatable_starts(data):
    base = TransformedTargetRegressor(regressor(Module(), lr=0.0))
    state = torch.get_rng_state()
    first, second = (
        [
            first_weights(member.regressor_).tobytes()
            for member in EnsembleRegressor(base, n_estimators=3, random_state=0)
            .fit(*data)
            .estimators_
        ]
        for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == 3
    assert torch.equal(torch.get_rng_state(), state)


def test_a_random_validation_split_repeats(data):
    net = regressor(train_split=skorch.dataset.ValidSplit(0.2))
    model = EnsembleRegressor(net, n_estimators=2, random_state=0)
    assert_array_equal(*(model.fit(*data).predict(data[0]) for _ in range(2)))
    assert net.train_split.random_state is None


def test_the_binary_classifier(data):
    X, y = data[0], np.where(data[1][:, 0] > 0, "yes", "no")
    net = skorch.NeuralNetBinaryClassifier(Module, **SETTINGS)
    assert EnsembleClassifier(net, n_estimators=3).fit(X, y).score(X, y) > 0.8


def test_mc_dropout_over_lazy_layers(data):
    net = regressor(nn.Sequential(nn.LazyLinear(9), nn.ReLU(), nn.LazyLinear(1)))
    model = MCDropoutRegressor(net, n_estimators=5, random_state=0).fit(*data)
    assert [mask.shape for mask in model.masks_] == [(5, 9)]
    assert model.predict_members(data[0]).std(axis=0).mean() > 0


def test_a_criterions_class_weights_are_kept(rare_class):
    X, y = rare_class[0].astype("f4"), rare_class[1]
    criterion = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 9.0]))
    net = skorch.NeuralNetClassifier(
        Module(2, 2), criterion=criterion, max_epochs=3, **SETTINGS
    )
    model = EnsembleClassifier(net, n_estimators=3, random_state=0).fit(X, y)
    assert model.predict(X[y]).mean() > 0.5


class Impatient(skorch.callbacks.Callback):
    def on_batch_end(self, net, **details):
        if len(net.history) == 2:
            raise KeyboardInterrupt


def test_ctrl_c_gets_past_a_net_but_its_early_stopping_is_no_interrupt(linear):
    X, y = linear[0].astype("f4"), linear[1].astype("f4")[:, None]
    net = skorch.NeuralNetRegressor(nn.Linear(3, 1), max_epochs=9, verbose=0)
    stop = skorch.callbacks.EarlyStopping(patience=1, threshold=0.99)
    model = EnsembleRegressor(net.set_params(callbacks=[stop]), n_estimators=2)
    assert len(model.fit(X, y).estimators_[0].history) == 2
    with pytest.raises(KeyboardInterrupt):
        model.set_params(estimator__callbacks=[Impatient()]).fit(X, y)
