import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import xorcube as xc
from xorcube.backends.numba.trainer import NumbaTrainer
from xorcube.networks.training import DivergenceError

LAYERS = [xc.Conv(12, normalize=True), xc.Conv(16), xc.Pool()]


@pytest.fixture(params=[xc.CNNClassifier, xc.CNNRegressor], ids=lambda cls: cls.__name__)
def model(request):
    return request.param(LAYERS, random_state=0)


def test_repeated_calls_use_constant_rate_and_stable_scaling(model, flat_digits):
    X, y = flat_digits
    mean = model.partial_fit(X[:200], y[:200]).scaler_.mean
    for rows in np.array_split(np.tile(np.arange(500), 30), 100):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[:500], y[:500]) > 0.85
    assert [record["epoch"] for record in model.history_] == list(range(1, 102))
    assert len({record["learning_rate"] for record in model.history_}) == 1
    assert "validation_loss" not in model.history_[-1]
    assert (model.scaler_.mean == mean).mean() > 0.9


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_full_batch_calls_match_fit(model, flat_digits, optimizer):
    model.set_params(batch_size=600, learning_rate=1e-3, optimizer=optimizer, standardize=False)
    X, y = flat_digits
    X = X / 16
    reference = clone(model).set_params(epochs=5, rate_floor=1, validation_fraction=0)
    reference.fit(X, y)
    # `fit` draws a permutation for its split before it draws the initial weights.
    rng = np.random.default_rng(0)
    rng.permutation(600)
    model.set_params(random_state=rng)
    losses = [model.partial_fit(X, y).history_[-1]["loss"] for _ in range(5)]
    np.testing.assert_allclose(losses, [record["loss"] for record in reference.history_], rtol=1e-4)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_continues_after_pickle(model, flat_digits, optimizer):
    model.set_params(optimizer=optimizer).partial_fit(*flat_digits)
    unpickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_equal(
        unpickled.partial_fit(*flat_digits).weights_, model.partial_fit(*flat_digits).weights_
    )


def test_continues_after_fit_and_fit_resets(model, flat_digits):
    expected = model.set_params(epochs=8).fit(*flat_digits).weights_
    model.partial_fit(*flat_digits)
    assert model.history_[-1]["epoch"] == 9
    assert model.history_[-1]["loss"] < model.history_[0]["loss"] / 2
    np.testing.assert_equal(model.fit(*flat_digits).weights_, expected)


def test_failed_call_preserves_model(model, flat_digits):
    X, y = flat_digits
    reference = clone(model).partial_fit(X, y)
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate=100).partial_fit(X, y)
    assert not hasattr(model, "network_")
    model.set_params(learning_rate=None).partial_fit(X, y)
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate=100).partial_fit(X + 1, y)
    with pytest.raises(ValueError, match="NaN at row 0"):
        model.partial_fit(X, y * np.nan)
    model.set_params(learning_rate=None)
    np.testing.assert_equal(model.partial_fit(X, y).weights_, reference.partial_fit(X, y).weights_)
    assert model.history_ == reference.history_


@pytest.mark.parametrize("exception_class", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("previous_method", ["fit", "partial_fit"])
@pytest.mark.parametrize("model_class", [xc.CNNClassifier, xc.CNNRegressor, xc.LCNRegressor])
@pytest.mark.parametrize("scale", [1, 50], ids=["same scale", "new scale"])
def test_interrupted_call_preserves_model(
    model_class, previous_method, exception_class, scale, wine, monkeypatch
):
    X, y = wine
    model = model_class(epochs=2, random_state=0)
    getattr(model, previous_method)(X, y)
    reference = getattr(clone(model), previous_method)(X, y)
    train_chunk = NumbaTrainer.train_chunk

    def train_and_raise(trainer, chunk, learning_rates):
        train_chunk(trainer, chunk, learning_rates)
        raise exception_class

    with monkeypatch.context() as patcher:
        patcher.setattr(NumbaTrainer, "train_chunk", train_and_raise)
        with pytest.raises(exception_class):
            model.partial_fit(scale * X, y if is_classifier(model) else scale * y)

    np.testing.assert_equal(model.weights_, reference.weights_)
    np.testing.assert_array_equal(model.predict(X), reference.predict(X))
    np.testing.assert_equal(model.partial_fit(X, y).weights_, reference.partial_fit(X, y).weights_)
    assert model.history_ == reference.history_


def test_training_leaves_deep_copy_unchanged(model, flat_digits):
    reference = clone(model).partial_fit(*flat_digits)
    copied = copy.deepcopy(model.partial_fit(*flat_digits))
    model.partial_fit(*flat_digits)
    assert copied.history_ == reference.history_
    np.testing.assert_equal(
        copied.partial_fit(*flat_digits).weights_, reference.partial_fit(*flat_digits).weights_
    )


def test_initially_constant_columns_are_learned():
    X = np.random.default_rng(0).normal(500, 30, (2000, 4))
    y = 7 * X[:, 0]
    model = xc.CNNRegressor(random_state=0).partial_fit(X[:1], y[:1])
    for _ in range(30):
        model.partial_fit(X, y)
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize("batch_size", [8, 200])
@pytest.mark.parametrize(
    "model",
    [xc.CNNRegressor(), xc.LCNRegressor(), xc.LCNRegressor(tanh_last=True), xc.CNNClassifier()],
    ids=repr,
)
def test_scaling_recovers_from_nearly_constant_first_batch(model, batch_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    X[:32] = X[0] + 1e-3 * X[:32]
    y = 3 * X[:, 0] + X[:, 1] * X[:, 2]
    options = {"classes": [False, True]} if is_classifier(model) else {}
    if is_classifier(model):
        y = y > 0
    model = clone(model).set_params(random_state=0).partial_fit(X[:32], y[:32], **options)
    for _ in range(2 if batch_size == 8 else 20):
        for rows in rng.permutation(len(X)).reshape(-1, batch_size):
            model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("model_class", [xc.CNNRegressor, xc.LCNRegressor])
def test_target_rescaling_preserves_predictions(model_class):
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = model_class(epochs=5, random_state=0).fit(X, X[:, :2])
    expected = model.predict(X)
    previous_std = model.target_scaler_.scale
    model.set_params(learning_rate=1e-12).partial_fit(X, X[:, :2] * [50, 1] + [100, 0])
    np.testing.assert_array_equal(model.target_scaler_.scale > previous_std, [True, False])
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)


def test_single_rows_recover_from_nearly_constant_first_batch():
    X = np.random.default_rng(0).normal(size=(640, 3))
    y = X @ [2, 1, -1]
    model = xc.CNNRegressor(random_state=0).partial_fit(X[:32] / 1000, y[:32] / 1000)
    for index in range(len(X)):
        model.partial_fit(X[index : index + 1], y[index : index + 1])
    assert model.score(X, y) > 0.9


def test_outliers_do_not_change_scaling():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    model = xc.CNNRegressor(random_state=0).partial_fit(X[:200], X[:200, 1])
    expected = model.scaler_.inverse_scale
    X[::50, 0] = 9999
    X[2000:2040, 2] = -999  # exactly one batch
    for batch in np.split(X, 100):
        model.partial_fit(batch, batch[:, 1])
    np.testing.assert_array_equal(model.scaler_.inverse_scale, expected)


def test_optimizer_change_resets_moments(model, flat_digits):
    model.set_params(optimizer="sgd").partial_fit(*flat_digits)
    reference = pickle.loads(pickle.dumps(model))
    reference.optimizer_state_ = None
    model.set_params(optimizer="adam").partial_fit(*flat_digits)
    reference.set_params(optimizer="adam").partial_fit(*flat_digits)
    np.testing.assert_equal(model.weights_, reference.weights_)


def test_sample_weight_scale_persists_across_calls():
    model = xc.CNNClassifier([], optimizer="sgd", learning_rate=0.01, random_state=0)
    X = np.zeros((8, 4))
    for _ in range(300):
        model.partial_fit(X, ["a"] * 8, {"a", "b"}, np.full(8, 30))
        model.partial_fit(X, ["b"] * 8, sample_weight=np.full(8, 10))
    assert model.predict_proba(X)[0, 0] == pytest.approx(0.75, abs=0.02)


def test_first_call_fixes_classes(wine):
    X, y = wine
    with pytest.raises(ValueError, match="Give all classes in the first call"):
        xc.CNNClassifier().partial_fit(X[:20], y[:20])
    model = xc.CNNClassifier().partial_fit(X[:99], y[:99])
    with pytest.raises(ValueError, match=r"new classes \[2\]"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match=r"classes is \[0, 1, 2\], but was \[0, 1\]"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="class_weight as a dict"):
        xc.CNNClassifier(class_weight="balanced").partial_fit(X, y)


def test_first_call_fixes_target_count(wine):
    model = xc.CNNRegressor().partial_fit(*wine)
    assert model.partial_fit(wine[0], wine[1][:, None]).predict(wine[0]).shape == (178,)
    with pytest.raises(ValueError, match="y has 2 targets, but had 1"):
        model.partial_fit(wine[0], wine[0][:, :2])
