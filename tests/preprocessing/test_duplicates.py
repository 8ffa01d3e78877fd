"""Copies of a sample are detected, and stay on one side of every validation split."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.neighbors import KNeighborsClassifier

import xorcube as xc
from xorcube.preprocessing.duplicates import find_distinct_sequences, find_duplicate_groups
from xorcube.preprocessing.splitting import split_blocks, split_latest, split_stratified

X_ALL, Y_ALL = load_diabetes(return_X_y=True)
X_TRAIN, X_TEST = np.split(X_ALL, [300])
Y_TRAIN, Y_TEST = np.split(Y_ALL, [300])


def repeat_with_jitter(X, copy_count, jitter):
    copies = np.tile(X, (copy_count, 1))
    return copies + jitter * X.std(axis=0) * np.random.default_rng(0).normal(size=copies.shape)


def count_groups(X, y=None):
    return len(np.unique(find_duplicate_groups(X, y)))


@given(st.integers(0, 999), st.sampled_from([(3,), (40,), (5, 9)]), st.integers(40, 200))
def test_exact_copies_are_grouped(seed, shape, distinct_count):
    rng = np.random.default_rng(seed)
    sources = rng.integers(distinct_count, size=2 * distinct_count)
    groups = find_duplicate_groups(rng.normal(size=(distinct_count, *shape))[sources])
    np.testing.assert_array_equal(groups, (sources[:, None] == sources).argmax(axis=1))


def test_sparse_samples_are_compared_on_all_features():
    np.testing.assert_array_equal(
        find_duplicate_groups(np.eye(200)[[*range(200), 7]])[-2:], [199, 7]
    )


@pytest.mark.parametrize(("distinct_count", "width"), [(200, 3), (200, 500), (5000, 10)])
def test_near_copies_are_grouped(distinct_count, width):
    X = np.random.default_rng(1).normal(size=(distinct_count, width))
    assert count_groups(X) == distinct_count
    assert count_groups(repeat_with_jitter(X, 3, 0.003)) == pytest.approx(distinct_count, rel=0.03)


@pytest.mark.parametrize("kind", ["parity", "one-hot", "grid", "replicates", "clusters"])
def test_independent_observations_are_not_grouped(kind):
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=(1000, 3))
    bits = np.array(list(product([0, 1], repeat=7)) * 8)
    X, y = {
        "parity": (bits, bits.sum(axis=1) % 2),
        "one-hot": (np.eye(5)[codes].reshape(1000, -1), codes.sum(axis=1) % 2),
        "grid": (np.array(list(product(range(100), range(4)))), np.zeros(400)),
        "replicates": (np.tile(X_TRAIN[:100], (9, 1)), rng.normal(size=900)),
        "clusters": (repeat_with_jitter(X_TRAIN[:50], 3, 0.01), np.tile(np.arange(50), 3)),
    }[kind]
    assert count_groups(X, y) == len(X)


@given(st.lists(st.integers(0, 30), min_size=2, max_size=99), st.floats(0, 0.5))
def test_splits_partition_samples_and_keep_groups_together(groups, fraction):
    groups = np.array(groups)
    rng = np.random.default_rng(0)
    for train, test in (
        split_stratified(groups % 3, fraction, rng, groups),
        split_blocks(groups, fraction, rng),
        split_latest(rng.normal(size=len(groups)), fraction, groups),
    ):
        assert sorted([*train, *test]) == list(range(len(groups)))
        assert set(groups[train]).isdisjoint(groups[test])


@pytest.mark.parametrize("model", [xc.CubeRegressor(random_state=0), xc.RidgeReadout()], ids=repr)
def test_duplicated_samples_equal_sample_weights(model):
    expected = clone(model).fit(X_TRAIN, Y_TRAIN, np.full(300, 2)).predict(X_TEST)
    actual = clone(model).fit(np.tile(X_TRAIN, (2, 1)), np.tile(Y_TRAIN, 2)).predict(X_TEST)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("copy_count", "jitter"), [(2, 1e-6), (2, 0.2), (5, 0.2), (5, 0.05), (20, 0.01)]
)
def test_near_copies_do_not_weaken_penalty(copy_count, jitter):
    model = xc.CubeRegressor(reservoir=xc.ReservoirEncoder(9), random_state=0)
    model.fit(repeat_with_jitter(X_TRAIN, copy_count, jitter), np.tile(Y_TRAIN, copy_count))
    assert model.score(X_TEST, Y_TEST) > 0.45


def test_replicate_measurements_do_not_weaken_penalty():
    targets = np.tile(Y_TRAIN, 2) + np.random.default_rng(0).normal(scale=20, size=600)
    model = xc.CubeRegressor(random_state=0).fit(np.tile(X_TRAIN, (2, 1)), targets)
    assert model.score(X_TEST, Y_TEST) > 0.45


def test_copies_of_few_or_binary_samples_are_grouped():
    assert count_groups(np.tile(X_TRAIN[:30], (5, 1)), np.tile(Y_TRAIN[:30], 5)) == 30
    bits = np.random.default_rng(0).integers(2, size=(100, 8))
    assert count_groups(np.tile(bits, (3, 1))) == len(np.unique(bits, axis=0))


def test_duplicates_do_not_inflate_probabilities():
    labels = np.random.default_rng(0).integers(2, size=300)
    model = xc.CubeClassifier(random_state=0).fit(np.tile(X_TRAIN, (2, 1)), np.tile(labels, 2))
    assert model.predict_proba(X_TEST).max(axis=1).mean() < 0.65


def test_repeated_partial_fit_does_not_weaken_penalty():
    features = xc.ReservoirEncoder(8, random_state=0).fit_transform(X_ALL)
    model = xc.RidgeReadout()
    for _ in range(3):
        model.partial_fit(features[:300], Y_TRAIN)
    assert model.score(features[300:], Y_TEST) > 0.45


@pytest.mark.parametrize(
    "model",
    [xc.CNNRegressor(), xc.CNNRegressor(refit_head=True), xc.LCNRegressor()],
    ids=repr,
)
def test_network_validation_excludes_copies(model):
    targets = np.random.default_rng(0).normal(size=100)
    model.set_params(epochs=100, random_state=0)
    model.fit(np.tile(X_TRAIN[:100], (3, 1)), np.tile(targets, 3))
    assert model.history_[-1]["validation_loss"] > 2 * model.history_[-1]["loss"]
    assert np.square(model.predict(X_TEST)).mean() < 1


def test_study_split_excludes_copies():
    labels = np.random.default_rng(0).integers(2, size=300)
    arms = {"nearest neighbor": KNeighborsClassifier(1)}
    result = xc.sensitivity_study(np.tile(X_TRAIN, (3, 1)), np.tile(labels, 3), arms=arms, noise=0)
    assert result.rows[0]["accuracy"] < 0.7


def test_sequence_copies_are_dropped():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 50, 2))
    sequences = [first, second, first + 0.01 * second, first[:40], second]
    assert find_distinct_sequences(sequences).tolist() == [0, 1, 3]


def test_duplicated_sequences_do_not_weaken_regressor_penalty():
    rng = np.random.default_rng(0)
    inputs = list(rng.uniform(-1, 1, (24, 60)))
    targets = [np.roll(sequence, 1) + 0.3 * rng.normal(size=60) for sequence in inputs]
    model = xc.ESNRegressor(random_state=0)
    expected = model.fit(inputs[:4], targets[:4]).score(inputs[4:], targets[4:])
    model.partial_fit(inputs[:4], targets[:4])
    assert model.score(inputs[4:], targets[4:]) == pytest.approx(expected, abs=0.03)
    model.fit(inputs[:4] * 2, targets[:4] * 2)
    assert model.score(inputs[4:], targets[4:]) == pytest.approx(expected, abs=0.01)


def test_duplicated_series_do_not_change_forecast():
    series = list(lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(4, 60))))
    expected = xc.ESNForecaster(random_state=0).fit(series).forecast(5)
    actual = xc.ESNForecaster(random_state=0).fit(series * 2).forecast(5)
    np.testing.assert_allclose(actual, expected * 2, atol=1e-5)


def test_duplicated_trajectories_do_not_change_world_model():
    trajectories = list(np.random.default_rng(0).normal(size=(6, 20, 8)).cumsum(axis=1))
    model = xc.WorldModel(k=2, predictor="linear", decoder="linear", random_state=0)
    expected = model.fit(trajectories[:3]).score(trajectories[3:])
    actual = model.fit(trajectories[:3] * 3).score(trajectories[3:])
    assert actual == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("copy_count", [1, 2])
@pytest.mark.parametrize("model_class", [xc.ESNClassifier, xc.CubeClassifier])
def test_one_sample_per_class_is_learned(model_class, copy_count):
    sines = np.sin(np.outer(0.1 + 0.05 * np.arange(10), np.arange(100)))
    model = model_class(random_state=0)
    model.fit(np.tile(sines, (copy_count, 1)), np.tile(np.arange(10), copy_count))
    noisy_sines = sines + 0.02 * np.random.default_rng(0).normal(size=sines.shape)
    assert model.score(noisy_sines, np.arange(10)) == 1
    assert model.predict_proba(sines).diagonal().min() > 0.5


@pytest.mark.parametrize("extra_count", [1, 5, 20])
def test_singleton_classes_are_learned_with_larger_class(extra_count):
    sines = np.sin(np.outer(0.1 + 0.05 * np.arange(10), np.arange(100)))
    extra = sines[0] + 0.2 * np.random.default_rng(0).normal(size=(extra_count, 100))
    model = xc.ESNClassifier(random_state=0).fit([*sines, *extra], [*range(10), *[0] * extra_count])
    assert model.score(sines, np.arange(10)) == 1
