"""What a classifier's probabilities, uncertainty and sets promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skunc import EnsembleClassifier, decompose_probabilities
from skunc.metrics import set_coverage


def fit(base, X, y, **parameters):
    return EnsembleClassifier(base, random_state=0, **parameters).fit(X, y)


@pytest.mark.parametrize(
    "base", [None, DecisionTreeClassifier()], ids=["default", "tree"]
)
def test_coin_flips_are_aleatoric_and_exact_labels_certain(base, random):
    X, X_new = random.uniform(-1, 1, (2, 2000, 2))
    model = fit(base, X, np.where(X[:, 0] > 0, random.random(2000) < 0.5, X[:, 1] > 0))
    noisy = X_new[X_new[:, 0] > 0.2]
    exact = X_new[(X_new[:, 0] < -0.2) & (np.abs(X_new[:, 1]) > 0.2)]
    total, aleatoric, _ = model.predict_uncertainty(noisy)
    assert aleatoric.mean() > 0.85 * total.mean() > 0.55
    assert np.abs(model.predict_proba(noisy) - 0.5).mean() < 0.1
    assert model.predict_uncertainty(exact).total.mean() < 0.05


def test_trees_on_pure_noise_say_one_half(random):
    X, X_new = random.normal(size=(2, 1000, 4))
    model = fit(DecisionTreeClassifier(), X, random.integers(2, size=1000))
    assert np.abs(model.predict_proba(X_new) - 0.5).mean() < 0.05
    assert model.predict_uncertainty(X_new).epistemic.mean() < 0.02


def test_classes_confused_in_pairs_keep_their_probability_within_the_pair(random):
    X, X_new = random.uniform(0, 5, (2, 3000, 2))
    model = fit(
        DecisionTreeClassifier(),
        X,
        2 * X[:, 0].astype(int) + random.integers(2, size=3000),
    )
    total, aleatoric, _ = model.predict_uncertainty(X_new)
    assert_allclose([total.mean(), aleatoric.mean()], np.log(2), atol=0.12)


def test_a_few_sharp_rules_among_useless_columns(random):
    X, X_new = random.normal(size=(2, 1500, 15))
    y, y_new = ((x[:, 0] > 0.5) | (x[:, 1] < -0.8) for x in (X, X_new))
    assert log_loss(y_new, fit(None, X, y, n_estimators=5).predict_proba(X_new)) < 0.05


@pytest.mark.parametrize(
    "base",
    [LinearSVC(), VotingClassifier([("only", LogisticRegression())])],
    ids=["scores", "votes"],
)
def test_bases_without_probabilities_are_calibrated(base, random):
    X, X_new = random.normal(size=(2, 3000, 2))
    model = fit(base, X, random.random(3000) < expit(2 * X[:, 0]))
    assert (
        np.abs(model.predict_proba(X_new)[:, 1] - expit(2 * X_new[:, 0])).mean() < 0.06
    )


def test_probabilities_are_the_mean_of_the_calibrated_members(labelled):
    X, y = labelled
    model = fit(DecisionTreeClassifier(), X, y)
    members = model.predict_members(X)
    assert_allclose(model.predict_proba(X), members.mean(axis=0))
    assert_allclose(
        model.predict_uncertainty(X, "variance").total,
        decompose_probabilities(members, "variance").total,
        atol=1e-12,
    )
    assert_allclose(model.oob_decision_function_.sum(axis=1), 1)


def test_without_calibration_members_are_raw(labelled):
    X, y = labelled
    model = fit(LogisticRegression(), X, y, calibration=None)
    assert_allclose(
        model.predict_members(X), [m.predict_proba(X) for m in model.estimators_]
    )
    with pytest.raises(ValueError, match="conformalize"):
        model.predict_set(X)


def test_a_class_with_one_row(random):
    X, y = random.normal(size=(60, 2)), np.arange(60) == 17
    model = fit(make_pipeline(StandardScaler(), LogisticRegression()), X, y)
    assert model.predict_proba(X)[:, 0].min() > 0.5
    assert all(17 in rows for rows in model.estimators_samples_)


@pytest.mark.parametrize("labels", [("no", "yes"), (-1, 1), (False, True)])
def test_calibration_keeps_a_class_weight(labels, random):
    X = random.normal(size=(3000, 2))
    y = np.array(labels)[(random.random(3000) < expit(X[:, 0] - 3)).astype(int)]
    base = DecisionTreeClassifier(
        max_depth=2, class_weight={labels[0]: 1, labels[1]: 10}
    )
    calibrated, raw = (fit(base, X, y, calibration=c).predict(X) for c in ("oob", None))
    assert calibrated.dtype == y.dtype
    recalls = [
        recall_score(y, found, pos_label=labels[1]) for found in (calibrated, raw)
    ]
    # Unweighted, a class this rare would almost never be predicted.
    assert recalls[0] > max(0.3, recalls[1] - 0.05)


class Oversampling(LogisticRegression):
    """Balances the classes without a parameter that says so, as a sampler does."""

    def fit(self, X, y):
        rows = np.repeat(np.arange(len(y)), np.where(y, 9, 1))
        return super().fit(X[rows], y[rows])


PLAIN, BALANCED = LogisticRegression(), LogisticRegression(class_weight="balanced")


@pytest.mark.parametrize(
    ("base", "weight"),
    [
        (BALANCED, 1),
        (BALANCED, 9),
        (CalibratedClassifierCV(LinearSVC(class_weight="balanced")), 1),
        (Oversampling(), 1),
        (
            VotingClassifier(
                [("a", PLAIN), ("b", PLAIN), ("c", BALANCED)], voting="soft"
            ),
            1,
        ),
    ],
    ids=["balanced", "weighted too", "recalibrated", "resampled", "one voter"],
)
def test_a_rare_class_keeps_the_members_own_balance(base, weight, rare_class):
    X, y = rare_class
    calibrated, raw = (
        EnsembleClassifier(base, n_estimators=6, calibration=c, random_state=0)
        .fit(X, y, sample_weight=np.where(y, weight, 1))
        .predict_proba(X)[:, 1]
        for c in ("oob", None)
    )
    assert calibrated.mean() == pytest.approx(raw.mean(), abs=0.03)


@pytest.mark.parametrize(
    "base", [LinearSVC(), AdaBoostClassifier(n_estimators=10), GaussianNB()], ids=repr
)
def test_being_too_sure_or_unsure_is_not_taken_for_a_weight(base, rare_class):
    X, y = np.tile(rare_class[0], 10), rare_class[1]
    calibrated, raw = (
        fit(base, X, y, n_estimators=4, calibration=c).predict_proba(X)[:, 1].mean()
        for c in ("oob", None)
    )
    assert raw > 2 * y.mean()
    assert calibrated == pytest.approx(y.mean(), abs=0.04)


@pytest.mark.parametrize(
    "base", [None, LogisticRegression(), DecisionTreeClassifier()], ids=repr
)
@pytest.mark.parametrize(
    "dtype", ["Int64", "category", "object", "int64[pyarrow]", "float32"]
)
def test_label_dtypes(base, dtype, linear):
    X, y = linear[0][:60], np.digitize(linear[1][:60], [-1, 1]) - 1
    model = fit(base, X, pd.Series(y).astype(dtype), n_estimators=2)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert_allclose(
        model.predict_proba(X), fit(base, X, y, n_estimators=2).predict_proba(X)
    )


def test_class_order(labelled):
    X, y = labelled
    order = ["low", "mid", "high"]
    stated = fit(LogisticRegression(), X, y, class_order=order)
    assert stated.classes_.tolist() == sorted(order)
    expected = decompose_probabilities(
        stated.predict_members(X)[..., [1, 2, 0]], "ordinal_entropy"
    )
    uncertainty = stated.predict_uncertainty(X, "ordinal_entropy")
    assert_allclose(uncertainty.total, expected.total)
    categorical = fit(
        LogisticRegression(), X, pd.Series(pd.Categorical(y, order, ordered=True))
    )
    assert_allclose(categorical.predict_uncertainty(X, "ordinal_entropy"), uncertainty)
    with pytest.raises(ValueError, match="Set class_order"):
        fit(LogisticRegression(), X, y).predict_uncertainty(X, "rank_variance")
    with pytest.raises(ValueError, match="each of the classes"):
        fit(LogisticRegression(), X, y, class_order=["low", "high"])


def test_ordered_sets_are_contiguous_and_never_empty(random):
    X, y = (
        random.normal(size=(900, 2)),
        random.choice(["b", "c", "a"], 900, p=[0.48, 0.04, 0.48]),
    )
    assert not fit(LogisticRegression(), X, y).predict_set(X, 0.8)[:, 2].any()
    model = fit(LogisticRegression(), X, y, class_order=["b", "c", "a"])
    sets = model.predict_set(X, 0.8)
    assert_array_equal(sets[:, 2], sets[:, 0] & sets[:, 1])
    assert sets[:, 2].any()
    assert model.predict_set(X, 0.01).any(axis=1).all()


def imbalanced(random, n_rows):
    y = random.choice(3, n_rows, p=[0.84, 0.13, 0.03])
    return random.normal(y[:, None], 1.5, (n_rows, 2)), y


@pytest.mark.parametrize(
    "base",
    [None, DecisionTreeClassifier(), HistGradientBoostingClassifier(max_iter=20)],
    ids=repr,
)
def test_sets_cover_overall_and_per_class(base, random):
    model = fit(base, *imbalanced(random, 4000))
    X, y = imbalanced(random, 20_000)
    assert set_coverage(y, model.predict_set(X)) > 0.88
    sets = model.predict_set(X, per_class=True)
    assert min(sets[y == label, label].mean() for label in range(3)) > 0.85


def test_conformalize_gives_the_finite_sample_guarantee(labelled, random):
    model = fit(LogisticRegression(), *labelled, calibration=None)
    covered = []
    for _ in range(400):
        X, y = random.normal(size=(79, 3)), random.choice(model.classes_, 79)
        sets = model.conformalize(X[:29], y[:29]).predict_set(X[29:])
        covered.append(set_coverage(y[29:], sets, labels=model.classes_))
    assert np.mean(covered) == pytest.approx(27 / 30, abs=0.01)
    with pytest.raises(ValueError, match="rows of class 'high'"):
        model.predict_set(X, coverage=0.96, per_class=True)
    with pytest.raises(ValueError, match="'other' is not among"):
        model.conformalize(X[:2], ["low", "other"])
