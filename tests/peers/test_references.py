"""Comparisons with the reference packages."""

import hypercube_cnn
import hypercube_esn
import numpy as np
import pytest

import xorcube as xc


def make_fields(*shape):
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize("activation", ["NONE", "RELU", "LEAKY_RELU", "TANH"])
def test_outputs_match_hypercube_cnn(activation, tmp_path):
    network = hypercube_cnn.HCNN(8, num_outputs=4, input_channels=2)
    network.add_conv(16, getattr(hypercube_cnn.Activation, activation), use_bias=False, use_bn=True)
    network.add_pool()
    network.add_conv(24, getattr(hypercube_cnn.Activation, activation))
    network.add_pool(hypercube_cnn.PoolType.AVG)
    network.randomize_weights()
    X = make_fields(64, 2, 256)
    network.train_epoch(X, np.arange(64, dtype=np.int32) % 4, 8)
    network.set_training(False)
    network.save(tmp_path / "net.hcnw")
    actual = xc.load(tmp_path / "net.hcnw").decision_function(X)
    np.testing.assert_allclose(actual, network.forward_batch(X), atol=1e-5, rtol=0)


def test_outputs_match_a_readout_of_hypercube_esn(tmp_path):
    esn = hypercube_esn.ESN(6, readout_num_layers=2, readout_epochs=3)
    esn.fit(np.sin(np.arange(300, dtype=np.float32) / 5), warmup=20)
    esn.save_readout_hcnn_model(tmp_path / "readout")
    X = make_fields(8, 64)
    expected = [esn.predict_from_readout_input(row)[0] for row in X]
    np.testing.assert_allclose(xc.load(tmp_path / "readout.hcnw").predict(X), expected, atol=1e-5)


@pytest.mark.parametrize(("layout", "mode"), [("rows", "PadLow"), ("rows_center", "PadLowCenter")])
def test_image_layout_matches_hypercube_cnn(layout, mode):
    images = make_fields(3, 28, 28)
    images[0, 0, :2] = -1, 1
    embedder = hypercube_cnn.SpatialEmbedder(
        10, getattr(hypercube_cnn.SpatialEmbedMode, mode), pad_value=-1
    )
    actual = xc.ImagePacker(10, layout).fit_transform(images)
    np.testing.assert_allclose(actual, embedder.embed_batch(images), atol=1e-6)
