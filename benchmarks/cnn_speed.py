"""Times the CNN against hypercube-cnn, and the cost of augmenting each epoch.

Run: python benchmarks/cnn_speed.py [SEED]. The seed draws the last network.
"""

import sys
import warnings
from typing import NamedTuple

import hypercube_cnn
import numpy as np
from common import THREADS, measure_median_seconds
from recording import record_table
from sklearn.exceptions import ConvergenceWarning

import xorcube as xc

EPOCHS = 2


class NetworkConfig(NamedTuple):
    layers: str  # channel counts and "pool", joined by hyphens
    dim: int = 10
    n_channels: int = 1
    n_outputs: int = 10
    batch_size: int = 64
    is_classifier: bool = True

    def format_label(self):
        items = [self.layers]
        if self.n_channels != 1:
            items.append(f"{self.n_channels} input channels")
        if self.n_outputs not in (1, 10):
            items.append(f"{self.n_outputs} outputs")
        if self.batch_size != 64:
            items.append(f"batch {self.batch_size}")
        if not self.is_classifier:
            items.append("regression")
        return ", ".join(items)

    def make_model(self):
        model_class = xc.CNNClassifier if self.is_classifier else xc.CNNRegressor
        return model_class(
            [
                xc.Pool() if layer == "pool" else xc.Conv(int(layer))
                for layer in self.layers.split("-")
            ],
            epochs=EPOCHS,
            batch_size=self.batch_size,
            learning_rate=1e-4,
            validation_fraction=0,
            standardize=False,
            n_jobs=THREADS,
        )

    def make_peer(self):
        tasks = hypercube_cnn.TaskType
        task = tasks.Classification if self.is_classifier else tasks.Regression
        peer = hypercube_cnn.HCNN(
            self.dim, self.n_outputs, self.n_channels, task, num_threads=THREADS
        )
        for layer in self.layers.split("-"):
            if layer == "pool":
                peer.add_pool(hypercube_cnn.PoolType.MAX)
            else:
                peer.add_conv(int(layer), hypercube_cnn.Activation.RELU)
        peer.randomize_weights()
        return peer

    def count_multiply_adds(self):
        """Return the cost of one sample's forward pass."""
        dim = self.dim
        n_channels = self.n_channels
        cost = 0
        for layer in self.layers.split("-"):
            if layer == "pool":
                dim -= 1
            else:
                cost += n_channels * int(layer) * (dim + 1) << dim
                n_channels = int(layer)
        return cost + (self.n_outputs * n_channels << dim)

    def make_data(self):
        """Return enough random rows for about 0.1 s of xorcube's training."""
        n_batches = int(1.5e9 / self.count_multiply_adds()) // self.batch_size
        n_rows = max(n_batches * self.batch_size, 256)
        rng = np.random.default_rng(0)
        X = rng.uniform(-1, 1, (n_rows, self.n_channels, 1 << self.dim)).astype(np.float32)
        if self.is_classifier:
            return X, np.arange(n_rows, dtype=np.int32) % self.n_outputs
        return X, rng.standard_normal((n_rows, self.n_outputs), np.float32)


NETWORK_CONFIGS = [
    NetworkConfig("16-pool-16"),
    NetworkConfig("32-pool-64-pool"),
    NetworkConfig("16-16-16", dim=11),
    NetworkConfig("5-pool-5"),
    NetworkConfig("16-pool-16", n_channels=3, n_outputs=100),
    NetworkConfig("16-pool-16", batch_size=8),
    NetworkConfig("16-pool-16", dim=6),
    NetworkConfig("16-pool-16", dim=13, n_outputs=1, is_classifier=False),
]


def draw_network_config(rng):
    first, second, dim, n_channels, n_outputs, batch_size = rng.integers(
        (3, 3, 7, 1, 2, 10), (40, 40, 13, 5, 30, 130)
    ).tolist()
    layers = str(rng.choice([f"{first}-{second}", f"{first}-pool-{second}", f"{first}-pool"]))
    return NetworkConfig(layers, dim, n_channels, n_outputs, batch_size)


def time_network(config):
    X, y = config.make_data()
    flat_X = X.reshape(len(X), -1)
    model = config.make_model()
    peer = config.make_peer()
    parameters = hypercube_cnn.TrainParams(learning_rate=1e-4, shuffle_seed=1)
    peer_epoch_seconds, fit_seconds = measure_median_seconds(
        lambda: peer.train_epoch(flat_X, y, config.batch_size, parameters),
        lambda: model.fit(X, y),
    )
    epoch_seconds = fit_seconds / EPOCHS
    peer_batch_seconds, batch_seconds = measure_median_seconds(
        lambda: peer.forward_batch(flat_X), lambda: model.predict(X)
    )
    peer_latency, latency = measure_median_seconds(
        lambda: peer.forward(flat_X[0]), lambda: model.predict(X[:1])
    )
    return [
        config.format_label(),
        config.dim,
        f"{len(X):,}",
        f"{len(X) / epoch_seconds:,.0f}",
        f"{peer_epoch_seconds / epoch_seconds:.1f}x",
        f"{len(X) / batch_seconds:,.0f}",
        f"{peer_batch_seconds / batch_seconds:.1f}x",
        f"{latency * 1e6:,.0f}",
        f"{peer_latency / latency:.1f}x",
    ]


def time_augmentation(layout, **settings):
    """Compare the microseconds to augment and pack one image with those to train on it."""
    images = np.tile(np.uint8(255 * xc.datasets.load_digits().X), (9, 1, 1))
    labels = np.arange(len(images)) % 10
    augment = xc.Augment(rotation=12, scale=0.1, shift=2, shear=0.15, n_jobs=THREADS, **settings)
    augment.fit(images)
    packer = xc.ImagePacker(10, layout, n_jobs=THREADS).fit(images)
    fields = packer.transform(images)
    network = xc.recipe("published-two-layer").readout
    network.set_params(epochs=1, validation_fraction=0, n_jobs=THREADS)
    rng = np.random.default_rng(0)

    def augment_epoch():
        for indices in np.array_split(rng.permutation(len(images)), 4):
            packer.transform(augment.transform(images[indices]))

    augment_seconds, fit_seconds = measure_median_seconds(
        augment_epoch, lambda: network.fit(fields, labels)
    )
    return [
        ", ".join(["affine", *(name.replace("_", " ") for name in settings)]),
        layout,
        f"{len(images):,} of {images.shape[1]} by {images.shape[2]}",
        f"{augment_seconds / len(images) * 1e6:.1f}",
        f"{fit_seconds / len(images) * 1e6:.1f}",
        f"{augment_seconds / fit_seconds:.0%}",
    ]


def main(seed=0):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the targets are random
    rng = np.random.default_rng(int(seed))
    configs = [*NETWORK_CONFIGS, draw_network_config(rng)]
    header = ["Network", "dim", "Rows", "Training, rows/s", "Ratio", "Prediction, rows/s", "Ratio"]
    header += ["One, µs", "Ratio"]
    record_table("cnn", header, map(time_network, configs), packages=["hypercube-cnn"])
    rows = [
        time_augmentation("gray"),
        time_augmentation("rows_center", pixel_noise=0.03),
        time_augmentation("resize", elastic=1.5, pixel_noise=0.03),
    ]
    header = ["Augmentation", "Layout", "Images", "Augmenting and packing, µs", "Training, µs"]
    record_table("augmentation", [*header, "Ratio"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
