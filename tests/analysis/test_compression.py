import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import xorcube as xc
from xorcube.preprocessing.splitting import split_blocks

LINEAR_CODEC = xc.FaceCodec(decoder="linear")


def test_make_two_sines_windows_are_continuous():
    signals = xc.datasets.make_two_sines(400, 3, dim=7, random_state=0)
    np.testing.assert_array_equal(
        signals[:, 0], xc.datasets.make_two_sines(400, dim=7, random_state=0)
    )
    assert np.square(signals).mean() == pytest.approx((1 - 0.3**3) / 3 / 0.7, rel=0.05)
    # Two sines satisfy a linear recurrence of order 4, also across window boundaries.
    lagged = np.lib.stride_tricks.sliding_window_view(signals[0].ravel()[::4], 6)
    assert np.linalg.matrix_rank(lagged, 1e-9) == 4


def test_compression_curve_white_noise():
    rows = 5 + 3 * np.random.default_rng(0).normal(size=(4096, 4, 4))
    result = xc.compression_curve(rows, LINEAR_CODEC, random_state=0)
    assert result.settings["rows"] == [2048, 1024, 1024]
    for row, k in zip(json.loads(result.to_json())["rows"], (3, 2, 1), strict=True):
        assert (row["k"], row["ratio"]) == (k, 16 / 2**k)
        assert row["share"] == pytest.approx(1 - 2**k / 16, rel=0.04)
        for name in "train", "validation", "test", "pca":
            assert row[name] == pytest.approx(9 * row["share"], rel=0.06)


def test_compression_curve_standardizes_mixed_units(wine):
    result = xc.compression_curve(wine[0], LINEAR_CODEC, ks=[2], random_state=0)
    assert "standardized" in str(result)
    assert 0.1 < result.rows[0]["pca"] < 0.6


def test_compression_curve_ensemble_decoder(wine):
    codec = xc.FaceCodec(decoder=RandomForestRegressor(3))
    assert "RandomForest" in xc.compression_curve(wine[0], codec, ks=2).settings["decoder"]


def test_split_blocks_covers_all_rows():
    train_indices, test_indices = split_blocks(np.arange(6400), 0.25, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(np.r_[train_indices, test_indices]), np.arange(6400))
    assert np.bincount(test_indices // 800).tolist() == [200] * 8
    assert (np.diff(test_indices) > 1).sum() < 16
