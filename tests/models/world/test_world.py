"""WorldModel: its predictions, its input formats, its sub-estimators and its input checks."""

import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import xorcube as xc
from xorcube.models.codec import residuals

SHIFTS = {"left": -2, "stay": 0, "right": 2}


def render_peaks(positions, cell_count):
    angles = 2 * np.pi * (np.arange(cell_count) - positions[..., None]) / cell_count
    return np.exp(2 * np.cos(angles))


def make_ring_trajectories(trajectory_count, step_count, seed):
    """Return a peak on a ring of 12 cells, and the categorical actions that shift it."""
    rng = np.random.default_rng(seed)
    actions = rng.choice(list(SHIFTS), (trajectory_count, step_count))
    starts = rng.uniform(0, 12, trajectory_count)
    positions = np.c_[starts, np.vectorize(SHIFTS.get)(actions)].cumsum(axis=1)
    return render_peaks(positions, 12), actions


def make_linear_trajectories(trajectory_count, step_count, seed=0):
    """Return a linear system's three features in different units, and its two action channels."""
    rng = np.random.default_rng(seed)
    actions = rng.normal(size=(trajectory_count, step_count, 2))
    states = [rng.normal(size=(trajectory_count, 3))]
    for step in range(step_count):
        states.append(0.9 * states[-1][:, [1, 2, 0]] + actions[:, step] @ np.eye(2, 3))
    return np.stack(states, 1) * [1e-3, 1, 1e4] + [0, 500, 0], 50 * actions + 7


@pytest.fixture(scope="module")
def linear_model():
    X, actions = make_linear_trajectories(10, 12)
    return xc.WorldModel(predictor="linear", decoder="linear").fit(X, actions=actions)


@pytest.fixture(scope="module")
def ring_model():
    X, actions = make_ring_trajectories(60, 8, 0)
    return xc.WorldModel(decoder="linear", random_state=0).fit(X, actions=actions)


def test_default_predictor_depends_on_actions(ring_model):
    X, actions = make_ring_trajectories(20, 8, 1)
    assert ring_model.score(X, actions=actions) > 0.99
    assert ring_model.score(X, actions=actions[::-1]) < 0.3
    predictions = ring_model.decode(ring_model.rollout(X[:, 0], actions))
    assert np.square(predictions - X[:, 1:]).mean() < 0.02 * X.var()


def test_published_predictor_depends_on_actions():
    X_train, train_actions = make_ring_trajectories(60, 8, 0)
    X_test, test_actions = make_ring_trajectories(20, 8, 1)
    model = xc.recipe("published-world", decoder="linear").fit(X_train, actions=train_actions)
    assert model.predictor_.regressor.dim_ == model.k_ + 1
    codes = model.encode(X_test)

    def compute_mse(actions):
        return np.square(model.predict(codes[:, :-1], actions.ravel()) - codes[:, 1:]).mean()

    assert compute_mse(test_actions) < compute_mse(test_actions[::-1]) / 10


def test_rollout_linear_system_in_mixed_units(linear_model):
    X, actions = make_linear_trajectories(4, 30, seed=1)
    predictions = linear_model.decode(linear_model.rollout(X[:, 0], actions))
    assert (np.abs(predictions - X[:, 1:]) / X.std(axis=(0, 1))).max() < 0.01


def test_rollout_equals_repeated_predict(ring_model):
    X, actions = make_ring_trajectories(1, 5, 2)
    trajectory = ring_model.rollout(X[0, 0], actions[0].tolist())
    code = ring_model.encode(X[0, 0])
    np.testing.assert_array_equal(ring_model.rollout(code, actions[0][:, None]), trajectory)
    for expected, action in zip(trajectory, actions[0], strict=True):
        code = ring_model.predict(code, action)
        np.testing.assert_array_equal(code, expected)


def test_starts_and_plans_broadcast(linear_model):
    X, actions = make_linear_trajectories(3, 4)
    start = X[0, 0]
    plan = actions[0]
    expected = linear_model.rollout(start, plan)
    assert expected.shape == (4, 4)
    for batch in linear_model.rollout(start, actions), linear_model.rollout(X[:, 0], plan):
        assert batch.shape == (3, 4, 4)
        np.testing.assert_allclose(batch[0], expected, atol=1e-7)
    assert linear_model.predict(start, plan).shape == (4, 4)
    assert linear_model.predict(X[:, 0], plan[0]).shape == (3, 4)
    assert linear_model.predict(X[:, :-1], actions).shape == (3, 4, 4)


def test_fit_invariant_to_input_format():
    X, actions = make_linear_trajectories(6, 5)
    observations = X[:, :-1].reshape(-1, 3)
    next_observations = X[:, 1:].reshape(-1, 3)
    padded_actions = [np.vstack([plan, plan[:1]]) for plan in actions]
    model = xc.WorldModel(random_state=0).fit(X, actions=actions)
    expected = model.rollout(observations, actions[0])
    for equivalent in (
        clone(model).fit(list(X), actions=padded_actions),
        clone(model).fit(observations, next_observations, actions=actions.reshape(-1, 2).tolist()),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(equivalent.rollout(observations, actions[0]), expected)


def test_rollout_without_actions():
    windows = np.lib.stride_tricks.sliding_window_view(np.sin(0.3 * np.arange(300)), 5)
    model = xc.WorldModel().fit(windows[:200])
    predictions = model.decode(model.rollout(windows[200], steps=50))
    np.testing.assert_allclose(predictions, windows[201:251], atol=0.01)
    with pytest.raises(ValueError, match="without actions"):
        model.rollout(windows[0], [1, 2])
    with pytest.raises(ValueError, match="steps must be"):
        model.rollout(windows[0])


def test_rollout_overflow_raises():
    model = xc.WorldModel(predictor="linear").fit(1.2 ** np.arange(30))
    with pytest.raises(ValueError, match="overflow"):
        model.rollout([1.0], steps=5000)


def test_extra_feature_not_inferred_as_code(linear_model):
    X, _ = make_linear_trajectories(1, 5)
    with pytest.raises(ValueError, match="an observation has 3 features"):
        linear_model.predict(np.c_[X[0], np.ones(6)], [0, 0])


def test_integer_actions_categorical_and_final_action_ignored():
    actions = np.random.default_rng(0).integers(4, size=100)
    positions = np.r_[0, np.array([3, -5, 0, 2])[actions]].cumsum()
    model = xc.WorldModel(predictor="linear").fit(positions, actions=[*actions.tolist(), np.nan])
    np.testing.assert_allclose(model.decode(model.rollout(0, [0, 1, 3])).T, [[3, -2, 0]], atol=0.01)
    with pytest.raises(ValueError, match=r"1\.5, which is not among.*fit on floats"):
        model.predict(0, 1.5)


def test_fit_robust_to_outlier():
    X_train, train_actions = make_linear_trajectories(1, 200)
    X_test, test_actions = make_linear_trajectories(1, 50, seed=1)
    X_train[0, 50, 1] = -9999
    with pytest.warns(UserWarning, match="Excluded 2 of 200") as records:
        model = xc.WorldModel().fit(X_train, actions=train_actions)
    assert records[0].filename == __file__
    assert model.score(X_test, actions=test_actions) > 0.9999


def test_observation_repeated_with_different_actions_does_not_overfit_codec():
    rng = np.random.default_rng(0)

    def make_observations(positions):
        return render_peaks(positions, 48) + rng.normal(0, 0.7, (len(positions), 48))

    positions = rng.uniform(0, 48, 80)
    indices = rng.permutation(np.tile(np.arange(80), 5))
    actions = rng.normal(0, 3, 400)
    X = make_observations(positions)[indices]
    y = make_observations(positions[indices] + actions)
    model = xc.WorldModel(3, predictor="linear", random_state=0).fit(X, y, actions=actions)
    assert model.codec_.score(make_observations(rng.uniform(0, 48, 300))) > 0.85


def test_default_k_lossless_for_independent_features():
    noise = np.random.default_rng(0).normal(size=(300, 70))
    model = xc.WorldModel(predictor="linear", decoder="linear")
    model.fit(noise[:-1], noise[:-1] + noise[1:], actions=noise[1:])
    assert model.score(noise[:50], noise[:50] - noise[50:100], actions=-noise[50:100]) > 0.999


def test_equal_observation_and_code_size_requires_is_code():
    X = np.random.default_rng(0).normal(size=(30, 4))
    model = xc.WorldModel(2).fit(X)
    with pytest.raises(ValueError, match="is_code"):
        model.predict(X)
    np.testing.assert_array_equal(
        model.predict(X, is_code=False), model.predict(model.encode(X), is_code=True)
    )


def test_column_order_mismatch_raises():
    X, actions = (
        pd.DataFrame(array[0]).add_prefix("c") for array in make_linear_trajectories(1, 30)
    )
    model = xc.WorldModel().fit(X, actions=actions)
    assert model.predict(X.iloc[0], actions.iloc[0]).shape == (4,)
    assert model.predict(X[:-1], actions).shape == (30, 4)
    for reordered in X.iloc[:, ::-1], X.iloc[0, ::-1]:
        with pytest.raises(ValueError, match="same order"):
            model.predict(reordered, actions.iloc[0])
    for reordered in actions.iloc[:, ::-1], actions.iloc[0, ::-1]:
        with pytest.raises(ValueError, match="columns"):
            model.predict(X[:-1], reordered)


def test_execution_params_propagate_to_sub_estimators(tmp_path):
    def list_execution_params(model):
        children = [
            model.codec_,
            model.codec_.encoder_,
            model.codec_.decoders_[model.k_].regressor,
            model.predictor_.action_reservoir,
            model.predictor_.regressor,
        ]
        return [(child.n_jobs, child.device) for child in children]

    X, actions = make_linear_trajectories(3, 10)
    network = xc.LCNRegressor(depth=2, epochs=1)
    model = xc.WorldModel(predictor=network, decoder=network, n_jobs=1, device="cpu")
    assert list_execution_params(model.fit(X, actions=actions)) == [(1, "cpu")] * 5
    xc.save(model, tmp_path / "model.xcube")
    loaded = xc.load(tmp_path / "model.xcube")
    assert list_execution_params(model.set_params(n_jobs=2, device=None)) == [(2, None)] * 5
    assert list_execution_params(loaded.set_params(n_jobs=3, device="cpu")) == [(3, "cpu")] * 5
    assert network.n_jobs is None


def test_execution_params_propagate_to_residual_lcn():
    X, actions = make_ring_trajectories(20, 8, 0)
    model = xc.WorldModel(decoder="linear", random_state=0, n_jobs=1, device="cpu")
    with patch.multiple(residuals, _MIN_MEMBER_WEIGHT=0, _LCN_STEP_COUNT=1):
        model.fit(X, actions=actions)
    _, lcn_residual = model.predictor_.increment_model.residual.members[1]
    assert (lcn_residual.network.n_jobs, lcn_residual.network.device) == (1, "cpu")
    model.set_params(n_jobs=2, device=None)
    assert (lcn_residual.network.n_jobs, lcn_residual.network.device) == (2, None)


def test_fit_invalid_input_raises_and_preserves_model(linear_model):
    X, actions = make_linear_trajectories(3, 6)
    X_nan = X.copy()
    X_nan[1, 2, 0] = np.nan
    nan_actions = actions.copy()
    nan_actions[2, 3, 1] = np.nan
    expected_state = pickle.dumps(linear_model)
    for arguments, case_actions, message in [
        ([X_nan], actions, r"X contains NaN at row 1, position \(2, 0\)"),
        ([X], nan_actions, r"actions\[2\].*NaN at row 3, column 1"),
        ([X], actions[:2], "3 trajectories, but actions has 2"),
        ([X], actions[:, :4], r"actions\[0\] has shape \(4, 2\), but X\[0\] has 7 observations"),
        ([X[0]], ["a", None, "b", "a", "b", "a"], "actions has None at row 1"),
        ([X[0, :-1], actions[0]], None, "Pass actions by keyword"),
        ([X[0, :-1], X[0, 1:]], actions[0, :3], "6 rows, but actions has 3"),
        ([X[:, :1]], None, "at least 2 observations"),
    ]:
        with pytest.raises(ValueError, match=message):
            linear_model.fit(*arguments, actions=case_actions)
    assert pickle.dumps(linear_model) == expected_state


@pytest.mark.parametrize(
    ("X", "actions", "message"),
    [
        (np.ones(3), None, "actions is required"),
        (np.ones(7), [0, 0], r"\(1, 7\).*\(n, 3\)"),
        (np.ones((5, 3)), np.ones((2, 2)), "5 rows, but actions has 2"),
        (np.ones(3), [0, 0, 0], r"shape \(\.\.\., 2\) as in fit, not \(3,\)"),
        (np.ones(3), ["a", "b"], "must be numeric as in fit, but contains 'a'"),
    ],
)
def test_predict_invalid_input_raises(linear_model, X, actions, message):
    with pytest.raises(ValueError, match=message):
        linear_model.predict(X, actions)


@pytest.mark.parametrize(
    ("actions", "steps", "message"),
    [
        (np.ones((4, 3)), None, r"must have shape \(n_steps, 2\)"),
        ([], None, "must not be empty"),
        (np.ones((4, 2)), 9, "steps=9 conflicts"),
    ],
)
def test_rollout_invalid_plan_raises(linear_model, actions, steps, message):
    with pytest.raises(ValueError, match=message):
        linear_model.rollout(np.ones(3), actions, steps=steps)


def test_predict_unknown_category_raises(ring_model):
    with pytest.raises(ValueError, match=r"'up', which is not among.*left"):
        ring_model.predict(np.ones(12), "up")


def test_predict_unfitted_raises():
    with pytest.raises(NotFittedError):
        xc.WorldModel().predict(np.ones(3))
