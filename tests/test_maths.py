"""Decompositions, conformal quantiles, tails and bags."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skunc import decompose_probabilities, decompose_variance
from skunc._data.bags import BagPlan
from skunc._maths.conformal import effective_size, fill_dips, residual_bounds
from skunc._maths.decomposition import MEASURES
from skunc._maths.tails import Tail

shapes = array_shapes(min_dims=3, max_dims=3, min_side=2)
probabilities = (
    arrays(float, shapes, elements=st.integers(0, 20))
    .map(lambda counts: counts + (counts.sum(axis=2, keepdims=True) == 0))
    .map(lambda counts: counts / counts.sum(axis=2, keepdims=True))
)


def by_definition(measure, p):
    cumulative = np.minimum(np.cumsum(p)[:-1], 1)
    return {
        "entropy": stats.entropy(p),
        "variance": stats.bernoulli(p).var().sum(),
        "labelwise_entropy": stats.bernoulli(p).entropy().sum(),
        "zero_one": 1 - max(p),
        "ordinal_entropy": stats.bernoulli(cumulative).entropy().sum(),
        "ordinal_variance": stats.bernoulli(cumulative).var().sum(),
        "rank_variance": stats.rv_discrete(values=(range(len(p)), p)).var(),
    }[measure]


@pytest.mark.parametrize("measure", MEASURES)
def test_measures_match_scipy(measure, random):
    members = random.dirichlet(np.ones(5), size=(4, 1))
    total, aleatoric, _ = decompose_probabilities(members, measure)
    assert_allclose(
        total, by_definition(measure, members[:, 0].mean(axis=0)), atol=1e-9
    )
    assert_allclose(
        aleatoric,
        np.mean([by_definition(measure, p) for p in members[:, 0]]),
        atol=1e-9,
    )


@given(probabilities, st.sampled_from(list(MEASURES)))
def test_parts_add_up_and_ignore_order(members, measure):
    result = decompose_probabilities(members, measure)
    assert np.min(result) >= 0
    assert_array_equal(result.total, result.aleatoric + result.epistemic)
    assert_allclose(
        decompose_probabilities(members[::-1, :, ::-1], measure), result, atol=1e-9
    )


@given(probabilities, st.sampled_from(list(MEASURES)))
def test_identical_float32_members_have_no_epistemic(members, measure):
    copies = np.repeat(members[:1].astype(np.float32), 7, axis=0)
    assert_allclose(decompose_probabilities(copies, measure).epistemic, 0, atol=1e-12)


def test_certain_members_that_disagree_are_wholly_epistemic():
    result = decompose_probabilities([[[1, 0]], [[0, 1]]])
    assert_allclose(np.ravel(result), [np.log(2), 0, np.log(2)])


@given(arrays(float, shapes, elements=st.floats(-100, 100)))
def test_total_variance_is_that_of_the_mixture(means):
    variances = np.abs(means[::-1])
    second_moment = (variances + means**2).mean(axis=0)
    total = decompose_variance(means, variances).total
    assert_allclose(total, second_moment - means.mean(axis=0) ** 2, atol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decompose_variance([1.0, 2.0]), "must have shape"),
        (lambda: decompose_variance([[1.0], [np.nan]]), "finite"),
        (lambda: decompose_variance([[1], [2]], [[1], [-1]]), "negative"),
        (lambda: decompose_variance([[1], [2]], [[1, 1]]), "shape of means"),
        (lambda: decompose_probabilities([[[2.0, -1.0]]]), "logits"),
        (lambda: decompose_probabilities([[[1, 0]]], "gini"), "one of.*'gini'"),
    ],
)
def test_bad_member_outputs(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_to_frame():
    flat = decompose_variance([[1, 2], [3, 2]]).to_frame(index=["a", "b"])
    assert flat.loc["a"].to_dict() == {"total": 1, "aleatoric": 0, "epistemic": 1}
    assert decompose_variance(np.ones((2, 4, 3))).to_frame()["total"].shape == (4, 3)


@given(
    st.lists(st.floats(-50, 50), min_size=21, max_size=60, unique=True),
    st.floats(0.05, 0.95),
)
def test_leaving_one_out_covers_at_least_the_stated_share(values, coverage):
    values = np.sort(values)
    bounds = [
        residual_bounds(np.delete(values, i), coverage) for i in range(len(values))
    ]
    covered = [
        low <= value <= high for value, (low, high) in zip(values, bounds, strict=True)
    ]
    assert np.mean(covered) >= coverage - 1e-9


@given(arrays(float, (3, 6), elements=st.floats(0, 1)), st.floats(0, 1))
def test_filled_dips_give_the_hull_of_any_threshold(values, threshold):
    for row, filled in zip(
        values >= threshold, fill_dips(values) >= threshold, strict=True
    ):
        picked = np.flatnonzero(row)
        hull = range(picked[0], picked[-1] + 1) if len(picked) else []
        assert np.flatnonzero(filled).tolist() == list(hull)


def test_copies_count_once_and_unrelated_rows_fully(random):
    groups, ones = np.repeat(np.arange(100), 20), np.ones(2000)
    assert effective_size(
        random.normal(size=100)[groups], ones, groups
    ) == pytest.approx(100)
    assert effective_size(random.normal(size=2000), ones, groups) > 1500


@given(st.floats(-2, 2), st.floats(0.8, 20))
def test_tails_keep_the_mean_and_variance(skew, lightness):
    tail, z = Tail(skew, lightness), np.linspace(-3, 3, 7)
    mean, std = tail.moments()
    dist = stats.johnsonsu(skew, lightness, 5 - 2 * mean / std, 2 / std)
    assert_allclose([dist.mean(), dist.var()], [5, 4], rtol=1e-6)
    constant = np.log(2) + np.log(2 * np.pi) / 2
    assert_allclose(tail.negative_log_density(z)[0] + constant, -dist.logpdf(5 + 2 * z))
    line = tail.polyline()
    assert_allclose(dist.cdf(5 + 2 * line.x), stats.norm.cdf(line.y), atol=1e-9)


@given(st.integers(12, 200), st.sampled_from([0.5, 2 / 3, 0.8]), st.integers(0, 99))
def test_bags_are_equal_distinct_and_leave_every_row_out_twice(n_rows, share, seed):
    bags = [
        BagPlan.of(n_rows, None, share, False, seed).draw(member)
        for member in range(10)
    ]
    assert {len(set(bag.seen)) for bag in bags} == {int(share * n_rows + 1e-9)}
    assert all(
        sorted([*bag.seen, *bag.left_out]) == list(range(n_rows)) for bag in bags
    )
    assert (
        np.bincount(
            np.concatenate([bag.left_out for bag in bags]), minlength=n_rows
        ).min()
        >= 2
    )


@given(st.booleans(), st.booleans(), st.integers(0, 99))
def test_every_class_is_in_every_bag(bootstrap, grouped, seed):
    labels = np.array([0] * 37 + [1, 2, 2])
    groups = np.arange(40) // 4 if grouped else None
    bags = BagPlan.of(40, groups, 0.3, bootstrap, seed)
    assert all(
        set(labels[bags.draw(member, groups, labels).seen]) == {0, 1, 2}
        for member in range(6)
    )
