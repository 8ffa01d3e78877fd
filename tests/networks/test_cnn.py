import equations
import numpy as np
import pytest
from scipy.special import softmax

import xorcube as xc
from xorcube import Conv, Pool
from xorcube.core.architecture import CNNArchitecture
from xorcube.networks.training import DivergenceError


def flatten_weights(model):
    return np.concatenate([array.ravel() for pair in model.weights_ for array in pair])


def test_summary_lists_layers_and_total():
    layers = [Conv(5, "tanh", self_tap=False), Pool("mean"), Conv(4, normalize=True)]
    model = xc.CNNClassifier(layers, epochs=1).fit(np.ones((6, 3, 1000)), [0, 1, 2] * 2)
    assert [line.split() for line in model.summary().splitlines()[1:]] == [
        ["input", "10", "3"],
        ["conv", "tanh", "10", "5", "10", "155"],
        ["mean", "pool", "9", "5", "0"],
        ["conv", "9", "4", "10", "204"],
        ["norm", "relu", "9", "4", "8"],
        ["head", "3", "6,147"],
        ["total", "6,514"],
    ]
    assert flatten_weights(model).size == model.n_weights_ == 6514


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("activation", list(equations.ACTIVATIONS)[1:])
def test_default_learning_rate_per_activation(digits, optimizer, activation):
    images, y = digits
    X = xc.ImagePacker().fit_transform(images)
    layers = [Conv(8, activation), Pool("mean"), Conv(8, activation)]
    model = xc.CNNClassifier(layers, optimizer=optimizer, epochs=60, random_state=0)
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85


@pytest.mark.parametrize("batch_size", [1, 2])
def test_sgd_default_learning_rate_small_batches(wine, batch_size):
    model = xc.CNNClassifier(optimizer="sgd", batch_size=batch_size, epochs=5, random_state=0)
    assert model.fit(*wine).score(*wine) > 0.95


def test_default_layers_distinguish_reversed_samples():
    X = np.random.default_rng(0).normal(size=(600, 8))
    y = X[:, 0] > X[:, 7]
    assert xc.CNNClassifier(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.93
    pooled = xc.CNNClassifier([Conv(4), Pool()], epochs=1, standardize=False).fit(X, y)
    np.testing.assert_allclose(pooled.predict_proba(X), pooled.predict_proba(X[:, ::-1]), atol=1e-5)


def test_label_smoothing_bounds_probabilities():
    X = np.tile(np.eye(4), (50, 1))
    y = np.tile(np.arange(4), 50)
    model = xc.CNNClassifier(label_smoothing=0.2, validation_fraction=0, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[:4]), 0.05 + 0.8 * np.eye(4), atol=0.01)


def test_xavier_and_he_initialization():
    architecture = CNNArchitecture((Conv(32), Conv(64), Conv(8, "tanh")), 7, 1, 10)
    weights = architecture.draw_weights(np.random.default_rng(0))
    fans = [8 + 32 * 8, 32 * 8, 64 * 8 + 8 * 8, 8 * 128 + 10]
    np.testing.assert_allclose(
        [abs(weight).max() for weight, _ in weights], np.sqrt(6 / np.array(fans)), rtol=0.03
    )


def test_padded_channels_match_reference():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3, 13))
    y = rng.integers(3, size=50)
    layers = [Conv(5, "tanh"), Pool("mean"), Conv(20), Pool()]
    model = xc.CNNClassifier(layers, epochs=3, standardize=False, random_state=0).fit(X, y)
    expected = softmax(equations.compute_cnn_scores(layers, model.weights_, X, 4), axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"\(50, 13, 3\).*\(n, 3, 13\)"):
        model.predict(X.swapaxes(1, 2))


@pytest.mark.parametrize("batch_size", [7, 64, 200])
def test_fit_deterministic_across_n_jobs(batch_size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 256))
    y = rng.integers(4, size=500)
    models = [
        xc.CNNClassifier(epochs=2, batch_size=batch_size, random_state=0, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2, 3, 8)
    ]
    for model in models[1:]:
        np.testing.assert_array_equal(flatten_weights(model), flatten_weights(models[0]))
        np.testing.assert_array_equal(model.predict_proba(X), models[0].predict_proba(X))
        assert model.history_ == models[0].history_


@pytest.mark.parametrize("layers", [None, [Conv(16, normalize=True), Pool()] * 2])
def test_predict_proba_independent_of_batch_and_matches_training_loss(flat_digits, layers):
    X, y = flat_digits
    model = xc.CNNClassifier(
        layers, epochs=6, rate_floor=0, validation_fraction=0, random_state=0
    ).fit(X, y)
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(
        np.vstack([model.predict_proba(row[None]) for row in X[:20]]), probabilities[:20]
    )
    loss = -np.log(probabilities[np.arange(600), y]).mean()
    assert loss == pytest.approx(model.history_[-1]["loss"], rel=0.05)
    assert model.best_epoch_ == 6
    assert "validation_loss" not in model.history_[0]


def test_early_stopping_restores_best_epoch():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 32))
    y = rng.integers(2, size=200)
    params = {"rate_floor": 1, "random_state": 0}
    model = xc.CNNClassifier(epochs=100, patience=4, **params).fit(X, y)
    assert len(model.history_) == model.best_epoch_ + 4
    truncated = xc.CNNClassifier(epochs=model.best_epoch_, **params).fit(X, y)
    np.testing.assert_array_equal(flatten_weights(model), flatten_weights(truncated))


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "expected"),
    [
        (None, None, 0.25),
        ("balanced", None, 0.5),
        ({True: 9}, None, 0.75),
        (None, np.repeat([9e-9, 1e-9], [100, 300]), 0.75),
    ],
)
def test_weights_set_class_probabilities(class_weight, sample_weight, expected):
    X = np.zeros((400, 4))
    y = np.arange(400) < 100
    model = xc.CNNClassifier([], learning_rate=0.05, class_weight=class_weight, random_state=0)
    model.fit(X, y, sample_weight)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(expected, abs=0.02)


def test_extreme_class_weight_does_not_diverge():
    X = np.zeros((400, 4))
    y = np.arange(400) < 2
    model = xc.CNNClassifier([], learning_rate=0.5, class_weight={True: 1e5}, random_state=0)
    assert model.fit(X, y).predict(X).all()


def test_zero_weight_samples_are_ignored(wine):
    X, y = wine
    model = xc.CNNClassifier(epochs=3, random_state=0)
    expected = flatten_weights(model.fit(X, y))
    model.fit(np.r_[X, 1e6 * X], np.r_[y, y[::-1]], np.repeat([1, 0], len(X)))
    np.testing.assert_array_equal(flatten_weights(model), expected)


def test_class_weight_unknown_class_raises(wine):
    with pytest.raises(ValueError, match=r"class_weight names \['0'\]"):
        xc.CNNClassifier(class_weight={"0": 2}).fit(*wine)


@pytest.mark.parametrize("layers", [None, [Conv(16, None), Pool()], [Conv(8, "tanh")]])
def test_divergence_raises_and_preserves_previous_fit(flat_digits, layers):
    X, y = flat_digits
    model = xc.CNNClassifier(layers, epochs=5, random_state=0).fit(X, y)
    expected = flatten_weights(model)
    with pytest.raises(DivergenceError, match="Lower learning_rate from 100"):
        model.set_params(learning_rate=100).fit(X, y)
    np.testing.assert_array_equal(flatten_weights(model), expected)


def test_divergence_in_single_step_raises(wine):
    with pytest.raises(DivergenceError):
        xc.CNNClassifier(epochs=1, batch_size=500, learning_rate=100, random_state=0).fit(*wine)


def test_dim_accounts_for_pooling():
    layers = [Pool()] * 4 + [Conv(2)]
    assert xc.CNNClassifier(layers, epochs=1).fit(np.eye(4), [0, 1, 0, 1]).dim_ == 5
    with pytest.raises(ValueError, match="pool too often for dim=4"):
        xc.CNNClassifier(layers, dim=4).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("make_layer", "name"),
    [
        (lambda: Conv(0), "channels"),
        (lambda: Conv(4, "gelu"), "activation"),
        (lambda: Conv(4, self_tap="no"), "self_tap"),
        (lambda: Conv(4, normalize="batch"), "normalize"),
        (lambda: Pool("min"), "kind"),
    ],
)
def test_invalid_layer_parameter_raises(make_layer, name):
    with pytest.raises(ValueError, match=name):
        make_layer()


def test_verbose_writes_progress_to_stderr(wine, capsys):
    xc.CNNClassifier(epochs=3).fit(*wine)
    assert capsys.readouterr() == ("", "")
    xc.CNNClassifier(epochs=3, verbose=True).fit(*wine)
    stdout, stderr = capsys.readouterr()
    assert not stdout
    assert "3/3" in stderr
    assert "held-out accuracy" in stderr
