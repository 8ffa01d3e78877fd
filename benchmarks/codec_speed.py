"""Times the LCN and the codec against hypercube-worldmodel.

Run: python benchmarks/codec_speed.py
"""

import hypercube_worldmodel
import numpy as np
from common import THREADS, measure_median_seconds, time_once
from recording import record_table
from sklearn.decomposition import PCA

import xorcube as xc

# (dim, k, depth, span, n_rows). The first is the published size.
SHAPES = [(8, 5, 24, 5, 1024), (6, 5, 18, 5, 1024), (11, 7, 33, 5, 64)]
PUBLISHED_SETTINGS = {
    "history_depth": 8,
    "spectral_radius": 0.999,
    "leak_rate": 0.25,
    "input_scaling": 0.8,
}
# More than the peer's one epoch, so that training steps dominate both times.
EPOCHS = 20
BATCH_SIZE = 32


def compare_calls(call, peer_call, n_samples, n_peer_samples=None):
    """Return a table cell with xorcube's microseconds per sample, and its speedup."""
    seconds, peer_seconds = measure_median_seconds(call, peer_call)
    seconds /= n_samples
    peer_seconds /= n_peer_samples or n_samples
    return f"{1e6 * seconds:,.1f} ({peer_seconds / seconds:.2g}x)"


def time_training(codes, fields, dim, k, depth, span):
    network = xc.LCNRegressor(
        depth=depth,
        span=span,
        epochs=EPOCHS,
        batch_size=BATCH_SIZE,
        learning_rate=0.005,
        bias=False,
        standardize=False,
        validation_fraction=0,
        n_jobs=THREADS,
    )
    peer = hypercube_worldmodel.Decoder(dim, k, z_max=depth, gather_span=span)
    return compare_calls(
        lambda: network.fit(codes, fields),
        lambda: peer.fit(codes, fields, epochs=1, batch_size=BATCH_SIZE),
        EPOCHS * len(codes),
        len(codes) // BATCH_SIZE * BATCH_SIZE,
    )


def time_codec(dim, k, depth, span, n_rows):
    fields = xc.datasets.make_two_sines(n_rows, dim=dim, random_state=0).astype(np.float32)
    network = xc.LCNRegressor(depth=depth, span=span, bias=False, epochs=1, standardize=False)
    codec = xc.recipe("published-codec", k=k, decoder=network, n_jobs=THREADS).fit(fields)
    codes = codec.transform(fields)
    encoder = hypercube_worldmodel.WorldModel(dim, k, passes=40, **PUBLISHED_SETTINGS)
    decoder = hypercube_worldmodel.Decoder(dim, k, z_max=depth, gather_span=span)
    return [
        f"{dim}, {k}, {depth}, {span}",
        f"{n_rows:,}",
        time_training(codes, fields, dim, k, depth, span),
        compare_calls(
            lambda: codec.inverse_transform(codes), lambda: decoder.decode(codes), n_rows
        ),
        compare_calls(lambda: codec.transform(fields), lambda: encoder.encode(fields), n_rows),
        compare_calls(
            lambda: codec.inverse_transform(codes[:1]), lambda: decoder.decode(codes[0]), 1
        ),
        compare_calls(lambda: codec.transform(fields[:1]), lambda: encoder.encode(fields[0]), 1),
    ]


def time_default_codecs():
    fields = xc.datasets.make_two_sines(1024, random_state=0)
    models = {
        "FaceCodec(4)": xc.FaceCodec(4, n_jobs=THREADS, random_state=0),
        'FaceCodec(4, decoder="linear")': xc.FaceCodec(4, decoder="linear", n_jobs=THREADS),
        "published-codec, k=4": xc.recipe("published-codec", k=4, n_jobs=THREADS),
        "PCA(16)": PCA(16),
    }
    return [time_round_trip(name, model, fields) for name, model in models.items()]


def time_round_trip(name, model, fields):
    model.fit(fields[:64])  # loads the kernels
    fit_seconds = time_once(lambda: model.fit(fields))
    codes = model.transform(fields)
    timings = measure_median_seconds(
        lambda: model.transform(fields), lambda: model.inverse_transform(codes)
    )
    cells = [f"{1e6 * seconds / len(fields):.1f}" for seconds in timings]
    return [name, f"{fit_seconds:.2f}", *cells]


def main():
    header = ["dim, k, depth, span", "Rows", "Train", "Decode", "Encode"]
    header += ["Decode one", "Encode one"]
    rows = [time_codec(*shape) for shape in SHAPES]
    record_table("codec", header, rows, packages=["hypercube-worldmodel"])
    header = ["1,024 fields of 256 values", "Fit, s", "Encode, µs", "Decode, µs"]
    record_table("default-codecs", header, time_default_codecs(), packages=["scikit-learn"])


if __name__ == "__main__":
    main()
