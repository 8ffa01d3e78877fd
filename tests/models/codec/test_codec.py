"""FaceCodec: its codes, its reconstruction error, its sub-estimators and its input checks."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import equations
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xorcube as xc
from xorcube.linear import rbf
from xorcube.models.codec import residuals
from xorcube.models.codec.encoders import _EncoderEvaluator
from xorcube.models.codec.linear import AffineMap


@pytest.fixture(scope="module")
def fields():
    return xc.datasets.make_two_sines(500, dim=6, random_state=0)


@pytest.fixture(scope="module")
def codec(fields):
    return xc.FaceCodec(4, random_state=0).fit(fields[:400])


def reconstruct_samples(model, X):
    return model.inverse_transform(model.transform(X))


def compute_mse(model, X):
    return np.square(reconstruct_samples(model, X) - X).mean()


def test_transform_matches_episode_equations(codec, fields):
    encoder = codec.encoder_
    states = equations.run_episodes(
        encoder.weights_, codec.scaler_(fields[:5]), encoder.leak_rate, encoder.n_steps, 1
    )
    np.testing.assert_allclose(codec.transform(fields[:5]), states[:, :16], atol=1e-6)


def test_default_outperforms_pca_on_nonlinear_manifold(codec, fields):
    pca = PCA(16).fit(fields[:400])
    assert compute_mse(codec, fields[400:]) < compute_mse(pca, fields[400:])


@pytest.mark.slow
def test_digits_error_close_to_pca():
    X = load_digits().data
    codec = xc.FaceCodec(3, random_state=0).fit(X[:500])
    assert codec.scaling_ == "common"
    assert compute_mse(codec, X[500:]) < 1.4 * compute_mse(PCA(8).fit(X[:500]), X[500:])


def test_fit_decoder_matches_codec_of_smaller_k(fields):
    large = xc.FaceCodec(3, random_state=1).fit(fields[:100])
    small = xc.FaceCodec(2, random_state=1).fit(fields[:100])
    codes = large.transform(fields)[:, :4]
    np.testing.assert_array_equal(codes, small.transform(fields))
    large.fit_decoder(fields[:100], 2)
    np.testing.assert_array_equal(large.inverse_transform(codes), small.inverse_transform(codes))


def test_error_decreases_with_code_size(codec, fields):
    codes = codec.transform(fields[400:])
    errors = [
        np.square(codec.inverse_transform(codes[:, :code_size]) - fields[400:]).mean()
        for code_size in (2, 4, 8, 16)
    ]
    assert errors == sorted(errors, reverse=True)


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(2, 40), st.integers(-20, 20), st.data())
def test_rank_one_data_reconstructed_at_any_scale(feature_count, sample_count, exponent, data):
    rng = np.random.default_rng(feature_count)
    direction = rng.uniform(1, 2, feature_count)
    offset = rng.normal(0, 1000, feature_count)
    X = (rng.normal(size=(sample_count + 6, 1)) * direction + offset) * 10.0**exponent
    k = data.draw(st.integers(1, max((feature_count - 1).bit_length() - 1, 1)))
    codec = xc.FaceCodec(k, decoder="linear").fit(X)
    assert codec.transform(X).shape == (len(X), 2**k)
    assert compute_mse(codec, X) < 1e-5 * X.var(axis=0).mean()


def test_score_invariant_to_feature_units(wine):
    def evaluate_codec(X):
        codec = xc.FaceCodec(3, decoder="linear", random_state=0).fit(X)
        return codec.scaling_, r2_score(X, reconstruct_samples(codec, X))

    X = wine[0]
    scaling, expected = evaluate_codec((X - X.mean(0)) / X.std(0))
    assert scaling == "common"
    for unscaled in X, X * np.logspace(-9, 9, 13):
        assert evaluate_codec(unscaled) == ("columns", pytest.approx(expected, abs=0.02))


def test_auto_scaling_detects_groups_of_units(fields):
    X = fields[:40] * np.repeat([1e4, 1], 32)
    assert xc.FaceCodec(decoder="linear").fit(X).scaling_ == "columns"


def test_auto_scaling_ignores_tails_of_peak(fields):
    X = np.exp(-np.square(np.arange(64) - 30 - fields[:40, :1]) / 8)
    assert xc.FaceCodec(decoder="linear").fit(X).scaling_ == "common"


def test_duplicated_samples_do_not_cause_overfitting(fields):
    noisy = fields + np.random.default_rng(0).normal(0, 0.2, fields.shape)
    assert xc.FaceCodec(3).fit(np.tile(noisy[:80], (5, 1))).score(noisy[400:]) > 0.3


@pytest.mark.parametrize("outlier", [-9999, 1e9])
def test_fit_robust_to_outlier(fields, outlier):
    X = fields[:200].copy()
    X[7, 5] = outlier
    with pytest.warns(UserWarning, match="Excluded 1 of 200 rows.* in column 5") as records:
        codec = xc.FaceCodec(5, decoder="linear").fit(X)
    assert records[0].filename == __file__
    assert codec.score(fields[400:]) > 0.999


def test_sparse_column_has_no_outliers(fields):
    indices = np.arange(200)
    X = np.c_[fields[:200, :3], np.where(indices % 40 == 1, 1e4 * indices, 0)]
    assert xc.FaceCodec(3, dim=4, decoder="linear").fit(X).score(X) > 0.999


def test_inverse_transform_preserves_image_shape(digits):
    images = digits[0][:100].astype(np.uint8)
    image_codec = xc.FaceCodec(decoder="linear", random_state=0).fit(images)
    flat_codec = xc.FaceCodec(decoder="linear", random_state=0).fit(images.reshape(100, 64))
    codes = image_codec.transform(images)
    np.testing.assert_array_equal(
        image_codec.inverse_transform(codes), flat_codec.inverse_transform(codes).reshape(100, 8, 8)
    )


def test_constant_column_restored_and_not_encoded(fields):
    X = np.c_[fields[:50, :20], np.full(50, 0.1)]
    last_axis = np.eye(21)[-1]
    codec = xc.FaceCodec(decoder="linear").fit(X)
    codes = codec.transform(X)
    np.testing.assert_array_equal(codec.inverse_transform(codes)[:, -1], 0.1)
    np.testing.assert_array_equal(codec.transform(X + last_axis * 1e6), codes)
    assert codec.score(X + np.outer(np.arange(50), last_axis)) < 0


def test_constant_data_reconstructed_exactly():
    assert compute_mse(xc.FaceCodec().fit(np.full((70, 5), 3.0)), np.full((2, 5), 3.0)) == 0


def test_extrapolation_on_windows_of_trending_series():
    t = np.arange(900)
    series = 300 + 0.03 * t + 3 * np.sin(t / 8) + np.random.default_rng(0).normal(0, 0.3, 900)
    windows = np.lib.stride_tricks.sliding_window_view(series, 32)
    codec = xc.FaceCodec(3).fit(windows[:300])
    pca = PCA(8).fit(windows[:300])
    assert compute_mse(codec, windows[400:]) < 3 * compute_mse(pca, windows[400:])


@pytest.mark.parametrize("decoder", ["lcn", xc.LCNRegressor(), Ridge(1e-3)], ids=str)
def test_regressor_decoder_on_unscaled_data(fields, decoder):
    X = 1000 + 100 * fields[:, ::2]
    codec = xc.FaceCodec(4, decoder=decoder, random_state=0).fit(X[:400])
    assert codec.encoder_.n_steps == 40
    assert codec.score(X[400:]) > 0.75


def test_scaling_none_matches_encoder_output(fields):
    encoder = xc.ReservoirEncoder(7, input_scaling=0.1, random_state=3)
    codec = xc.FaceCodec(6, encoder=encoder, decoder="linear", scaling=None).fit(fields)
    assert not hasattr(encoder, "dim_")
    np.testing.assert_array_equal(codec.transform(fields), encoder.fit_transform(fields)[:, :64])


def test_grid_search_over_encoder_params(fields):
    codec = xc.FaceCodec(5, encoder=xc.ReservoirEncoder(random_state=0), decoder="linear")
    search = GridSearchCV(codec, {"encoder__input_scaling": [0.01, 30]}, cv=2).fit(fields)
    assert search.best_params_ == {"encoder__input_scaling": 0.01}


def test_inverse_transform_thread_safety_and_pickle(codec, fields):
    unpickled = pickle.loads(pickle.dumps(codec))
    codes = codec.transform(fields)
    with ThreadPoolExecutor(4) as pool:
        for decoded in pool.map(codec.inverse_transform, [codes] * 4):
            np.testing.assert_array_equal(decoded, unpickled.inverse_transform(codes))


def test_fit_deterministic_across_n_jobs(fields):
    serial = xc.FaceCodec(2, random_state=0, n_jobs=1).fit(fields[:80])
    parallel = xc.FaceCodec(2, random_state=0, n_jobs=3).fit(fields[:80])
    assert compute_mse(serial, fields) == compute_mse(parallel, fields)


def test_execution_params_propagate_to_encoder_and_residual_lcn(fields, tmp_path):
    def list_execution_params(codec):
        _, lcn_residual = codec.decoders_[4].residual.residual.members[1]
        return [(child.n_jobs, child.device) for child in (codec.encoder_, lcn_residual.network)]

    with patch.multiple(residuals, _MIN_MEMBER_WEIGHT=0, _LCN_STEP_COUNT=1):
        codec = xc.FaceCodec(4, random_state=0, n_jobs=1, device="cpu").fit(fields[:400])
    assert list_execution_params(codec) == [(1, "cpu")] * 2
    xc.save(codec, tmp_path / "codec.xcube")
    loaded = xc.load(tmp_path / "codec.xcube")
    assert list_execution_params(codec.set_params(n_jobs=2, device=None)) == [(2, None)] * 2
    assert list_execution_params(loaded.set_params(n_jobs=3, device="cpu")) == [(3, "cpu")] * 2


def test_set_params_updates_pipeline_step_and_keeps_explicit_n_jobs(fields):
    decoder = make_pipeline(StandardScaler(), xc.LCNRegressor(depth=2, epochs=1))
    codec = xc.FaceCodec(2, encoder=xc.ReservoirEncoder(n_jobs=1), decoder=decoder)
    codec.fit(fields[:40]).set_params(n_jobs=2)
    assert codec.decoders_[2].regressor[-1].n_jobs == 2
    assert codec.encoder_.n_jobs == 1
    assert decoder[-1].n_jobs is None


def test_copy_with_single_decoder(codec, fields):
    copy = codec.copy_with_single_decoder().set_params(n_jobs=1)
    assert list(copy.decoders_) == [4]
    assert list(codec.decoders_) == [4, 3, 2, 1]
    assert codec.encoder_.n_jobs is None
    expected = reconstruct_samples(codec, fields)
    np.testing.assert_array_equal(reconstruct_samples(copy, fields), expected)
    with pytest.raises(ValueError, match=r"code_size in \[16\]"):
        copy.inverse_transform(np.zeros((3, 8)))


def test_residual_attenuated_outside_training_range(codec, fields):
    def compute_residual_power(X):
        decoder = codec.decoders_[4]
        codes = codec.transform(X)
        return np.square(decoder(codes) - decoder.linear(codes)).mean()

    assert compute_residual_power(fields[400:] + 10) < compute_residual_power(fields[400:]) / 1000


def test_no_residual_network_for_noise():
    codec = xc.FaceCodec(2).fit(np.random.default_rng(0).normal(size=(300, 16)))
    assert isinstance(codec.decoders_[2], AffineMap)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 6}, "k=6 must be below the hypercube's dimension, which is 6"),
        ({"k": 0}, "k must be an integer"),
        ({"decoder": "LCN"}, "decoder must be None, 'linear', 'lcn'"),
        ({"decoder": "closed form"}, "decoder must be"),
        ({"decoder": Ridge}, "decoder must be"),
        ({"encoder": PCA()}, "encoder must be a ReservoirEncoder"),
        ({"dim": 7, "encoder": xc.ReservoirEncoder(8)}, "dim=7 conflicts with encoder.dim=8"),
        ({"dim": 5}, "64 values do not fit"),
    ],
)
def test_invalid_params_raise(fields, params, message):
    with pytest.raises(ValueError, match=message):
        xc.FaceCodec(**params).fit(fields)


@pytest.mark.parametrize("shape", [(3, 12), (3, 32), (3, 1), (2, 16, 16)], ids=str)
def test_inverse_transform_invalid_shape_raises(codec, shape):
    with pytest.raises(ValueError, match=r"code_size in \[2, 4, 8, 16\]"):
        codec.inverse_transform(np.zeros(shape))


def test_inverse_transform_nan_raises(codec):
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        codec.inverse_transform([[0, np.nan]])


def test_encoder_evaluator_matches_least_squares(fields):
    evaluator = _EncoderEvaluator(fields[:200], 6)
    codes = np.random.default_rng(0).normal(size=(200, 32)) + fields[:200, :32]
    Y = evaluator.targets
    expected = [
        np.square(
            equations.predict_ridge(codes[50:, :size], Y[50:], 0, codes[:50, :size]) - Y[:50]
        ).sum()
        for size in evaluator.code_sizes
    ]
    np.testing.assert_allclose(evaluator.compute_errors(codes, np.arange(50)), expected, rtol=1e-6)


@pytest.mark.parametrize("center_count", [60, 25])
def test_rbf_network_solves_normal_equations(monkeypatch, center_count):
    def compute_kernel(points):
        return 1 / (1 + np.square(points[:, None] - network.centers).sum(axis=2))

    monkeypatch.setattr(rbf, "MAX_CENTER_COUNT", center_count)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    Y = rng.normal(size=(60, 2))
    network = rbf.RBFNetwork.fit(X, Y, 0.1, rng)
    kernel = compute_kernel(X)
    predictions = kernel @ network.coef
    penalty_gradient = 0.1 * compute_kernel(network.centers) @ network.coef
    np.testing.assert_allclose(network(X), predictions, atol=1e-10)
    np.testing.assert_allclose(kernel.T @ (Y - predictions), penalty_gradient, atol=1e-7)
