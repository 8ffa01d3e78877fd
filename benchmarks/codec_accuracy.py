"""Compares the codec's test error with the published figures and PCA, and runs the noise meter.

Run: python benchmarks/codec_accuracy.py
"""

from functools import partial

import numpy as np
from common import format_mean_and_range
from recording import record_table
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from statsmodels.datasets import co2

import xorcube as xc

SEEDS = range(5)
PUBLISHED_MSE_BY_K = {7: 0.00434, 6: 0.00993, 5: 0.02395, 4: 0.05410, 3: None}


def compute_codec_errors(codec, k_values, train, test):
    """Fit the encoder once, and a decoder for each `k`."""
    codes = codec.set_params(k=max(k_values)).fit(train).transform(test)
    for k in set(k_values) - {max(k_values)}:
        codec.fit_decoder(train, k)
    return [np.square(codec.inverse_transform(codes[:, : 1 << k]) - test).mean() for k in k_values]


def compute_pca_errors(k_values, train, test):
    models = [PCA(1 << k, svd_solver="full").fit(train) for k in k_values]
    return [np.square(pca.inverse_transform(pca.transform(test)) - test).mean() for pca in models]


def compute_errors(codecs, k_values, make_split):
    """Return the test MSE, of shape (len(k_values), len(codecs) + 1, n_seeds), with PCA last."""
    errors = []
    for seed in SEEDS:
        train, test = make_split(seed)
        codec_errors = [
            compute_codec_errors(codec.set_params(random_state=seed), k_values, train, test)
            for codec in codecs
        ]
        errors.append([*codec_errors, compute_pca_errors(k_values, train, test)])
    return np.transpose(errors)


def split_two_sines(seed):
    fields = xc.datasets.make_two_sines(random_state=seed)
    return fields[:1024], fields[1536:]


def split_digits(seed):
    rows = np.random.default_rng(seed).permutation(load_digits().data)
    return rows[:1347], rows[1347:]


def split_co2_windows(width, seed):
    """Test on the last quarter, which mostly exceeds the training range. `seed` is unused."""
    series = co2.load_pandas().data["co2"].interpolate().to_numpy()
    segments = np.split(series, [3 * len(series) // 4])
    return [np.lib.stride_tricks.sliding_window_view(segment, width) for segment in segments]


def report_two_sines():
    codecs = [xc.recipe("published-codec"), xc.FaceCodec(decoder="linear"), xc.FaceCodec()]
    errors = compute_errors(codecs, list(PUBLISHED_MSE_BY_K), split_two_sines)
    rows = []
    for k, (*codec_errors, pca_errors) in zip(PUBLISHED_MSE_BY_K, errors, strict=True):
        cells = [format_mean_and_range(values, ".2g") for values in codec_errors]
        rows.append([k, PUBLISHED_MSE_BY_K[k] or "", *cells, f"{pca_errors.mean():.2g}"])
    header = ["k", "published figure", "published-codec", "linear", "default", "PCA"]
    record_table("codec-two-sines", header, rows, thread_count=None)


def report_real_data():
    codecs = [xc.FaceCodec(decoder="linear"), xc.FaceCodec()]
    k_values = (3, 4, 5)
    splits = {
        "digits": split_digits,
        "CO2, 64 weeks": partial(split_co2_windows, 64),
        "CO2, 256 weeks": partial(split_co2_windows, 256),
    }
    rows = []
    for name, make_split in splits.items():
        errors = compute_errors(codecs, k_values, make_split)
        for k, (*codec_errors, pca_errors) in zip(k_values, errors, strict=True):
            cells = [format_mean_and_range(values / pca_errors, ".2f") for values in codec_errors]
            rows.append([name, k, f"{pca_errors.mean():.3g}", *cells])
    header = ["rows", "k", "PCA's MSE", "linear over PCA", "default over PCA"]
    record_table("codec-real-data", header, rows, thread_count=None)


def report_noise_meter():
    encoders = {
        "published, 16 steps": xc.recipe("published-world").encoder,
        "with leak 1": xc.recipe("published-world", encoder__leak_rate=1).encoder,
        "searched": xc.FaceCodec(7, decoder="linear"),
    }
    rows = []
    for name, encoder in encoders.items():
        ratios = []
        for seed in SEEDS:
            train, test = split_two_sines(seed)
            encoder.set_params(random_state=seed).fit(train)
            ratios.append(
                [xc.noise_meter(encoder, test, 0.2, k=k, random_state=seed) for k in (7, 5)]
            )
        cells = [format_mean_and_range(values, ".2f") for values in np.transpose(ratios)]
        rows.append([name, *cells])
    record_table("noise-meter", ["encoder", "k=7", "k=5"], rows, thread_count=None)


if __name__ == "__main__":
    report_two_sines()
    report_real_data()
    report_noise_meter()
