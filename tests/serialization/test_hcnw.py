import numpy as np
import pytest
from hcnw_files import ACTIVATIONS, LAYERS, SIDECAR_KEYS, write_hcnw
from hypothesis import given
from hypothesis import strategies as st

import xorcube as xc

CONVOLUTIONS = st.tuples(
    st.integers(1, 20), st.sampled_from(list(ACTIVATIONS)), st.booleans(), st.booleans()
)


def make_fields(*shape):
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)


@given(
    layers=st.lists(CONVOLUTIONS | st.sampled_from(["max", "avg"]), min_size=1, max_size=3),
    dim=st.integers(4, 8),
    channels=st.integers(1, 3),
    sidecar_format=st.sampled_from(list(SIDECAR_KEYS)),
)
def test_imported_network_matches_reference(
    tmp_path_factory, layers, dim, channels, sidecar_format
):
    path, compute_scores = write_hcnw(
        tmp_path_factory.getbasetemp(), layers, dim, channels, 3, 1, sidecar_format
    )
    X = make_fields(5, channels, 1 << dim)
    actual = xc.load(path).predict(X if channels > 1 else X[:, 0])
    np.testing.assert_allclose(actual, compute_scores(X), atol=1e-5, rtol=1e-5)


def test_imported_classifier_pads_channels_after_save(tmp_path):
    path, compute_scores = write_hcnw(tmp_path, LAYERS)
    xc.save(xc.load(path), tmp_path / "model")
    model = xc.load(tmp_path / "model")
    short = make_fields(6, 2, 20)
    padded = np.pad(short, [(0, 0), (0, 0), (0, 12)])
    for X in short, padded, padded.reshape(6, -1):
        np.testing.assert_allclose(model.decision_function(X), compute_scores(padded), atol=1e-5)
    np.testing.assert_array_equal(model.predict(short), compute_scores(padded).argmax(axis=1))
    for X in short.reshape(6, -1), make_fields(6, 2, 33):
        with pytest.raises(ValueError, match=r"fitted on \(n, 2, 32\)"):
            model.predict(X)


def test_imported_network_partial_fit(tmp_path):
    X = make_fields(200, 32)
    path, _ = write_hcnw(tmp_path, [(4, "relu", True, True)], channels=1, n_outputs=1, task=1)
    model = xc.load(path)
    initial_score = model.score(X, X[:, 0])
    assert model.partial_fit(X, X[:, 0]).score(X, X[:, 0]) > initial_score


def test_rational_tanh_partial_fit_raises(tmp_path):
    path, _ = write_hcnw(tmp_path, LAYERS)
    with pytest.raises(ValueError, match="can only predict"):
        xc.load(path).partial_fit(make_fields(4, 2, 32), [0, 1, 2, 0])


def test_missing_sidecar_and_non_finite_weights_raise(tmp_path):
    path, _ = write_hcnw(tmp_path, LAYERS)
    path.with_suffix(".arch.json").unlink()
    with pytest.raises(xc.ModelFileError, match=r"needs net\.v1\.arch\.json"):
        xc.load(path)
    path.write_bytes(path.read_bytes()[:-4] + np.float32("nan").tobytes())
    with pytest.raises(xc.ModelFileError, match="not finite"):
        xc.load(path)
