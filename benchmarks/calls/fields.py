"""Cases for tables and images."""

from functools import partial

import hypercube_cnn
import numpy as np
import speed
from cnn_speed import EPOCHS, draw_network_config
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import xorcube as xc
from calls import Case, draw_integers, draw_row_counts, draw_uniform

WTF = "hypercube-wtf"
CNN = "hypercube-cnn"


def _collect_episodes(peer, X):
    peer.clear_collected()
    peer.collect_episodes(X, np.zeros(len(X), np.int32))


def _predict_row_by_row(peer, X):
    return [peer.predict(row) for row in X]


def _fit_new_peer(make_peer, X, y):
    return make_peer().fit(X, y)


def _train_peer_epochs(peer, X, y, batch_size, n_epochs):
    for _ in range(n_epochs):
        parameters = hypercube_cnn.TrainParams(learning_rate=1e-4, shuffle_seed=1)
        peer.train_epoch(X, y, batch_size, parameters)


def generate_episode_cases(rng):
    dim, depth, n_steps = draw_integers(rng, (6, 13), (1, 12), (5, 40))
    shape = f"dim {dim}, history {depth}, {n_steps} steps"
    row_cost = n_steps * (depth + 1) * dim << dim
    encoder = speed.make_reservoir(depth, n_steps)
    peer = speed.make_peer(dim, depth, n_steps)

    fit = partial(encoder.fit, draw_uniform(rng, 1, 1 << dim))
    make_peer = partial(speed.make_peer, dim, depth)
    yield Case("ReservoirEncoder.fit", "small", 1, shape, fit, WTF, make_peer)

    for size, n_rows in draw_row_counts(rng, row_cost).items():
        X = draw_uniform(rng, n_rows, 1 << dim)
        transform = partial(encoder.transform, X)
        if n_rows == 1:
            peer_transform = partial(peer.run_episode, X[0])
        else:
            peer_transform = partial(_collect_episodes, peer, X)
        cost = n_rows * row_cost
        yield Case(
            "ReservoirEncoder.transform", size, n_rows, shape, transform, WTF, peer_transform, cost
        )


def generate_cube_cases(rng):
    """Use the study's reservoir and readout. A fit includes weight initialization."""
    yield from _generate_cube_cases(rng, xc.CubeClassifier, xc.CNNClassifier)
    yield from _generate_cube_cases(rng, xc.CubeRegressor, xc.CNNRegressor)


def _generate_cube_cases(rng, model_class, readout_class):
    dim, depth, n_steps = draw_integers(rng, (6, 12), (1, 8), (5, 30))
    published = speed.make_readout().get_params()
    shared_names = published.keys() & readout_class().get_params()
    model = model_class(
        packer="passthrough",
        reservoir=speed.make_reservoir(depth, n_steps),
        readout=readout_class(**{name: published[name] for name in shared_names}),
    )
    row_counts = draw_row_counts(rng, (n_steps * depth * dim + 3000) << dim)
    X = draw_uniform(rng, row_counts["large"], 1 << dim)
    make_peer = partial(speed.make_peer, dim, depth, n_steps)
    if model_class is xc.CubeClassifier:
        y = np.arange(len(X)) % speed.CLASS_COUNT
    else:
        y = X[:, 0].copy()
        make_peer = partial(make_peer, readout_task="regression", readout_num_outputs=1)
    fitted = clone(model).fit(X[:64], y[:64])
    peer = _fit_new_peer(make_peer, X[:64], y[:64])
    name = model_class.__name__
    shape = f"dim {dim}, history {depth}, {n_steps} steps"
    for size, n_rows in row_counts.items():
        if n_rows > 1:
            fit = partial(model.fit, X[:n_rows], y[:n_rows])
            peer_fit = partial(_fit_new_peer, make_peer, X[:n_rows], y[:n_rows])
            yield Case(f"{name}.fit", size, n_rows, shape, fit, WTF, peer_fit)
        predict = partial(fitted.predict, X[:n_rows])
        peer_predict = partial(_predict_row_by_row, peer, X[:n_rows])
        yield Case(f"{name}.predict", size, n_rows, shape, predict, WTF, peer_predict)


def generate_cnn_cases(rng):
    for is_classifier in True, False:
        config = draw_network_config(rng)._replace(is_classifier=is_classifier)
        X, y = config.make_data()
        flat_X = X.reshape(len(X), -1)
        model = config.make_model()
        fitted = clone(model).fit(X, y)
        peer = config.make_peer()
        name = type(model).__name__
        row_cost = config.count_multiply_adds()
        shape = f"dim {config.dim}, {config.format_label()}"
        for size, requested_rows in draw_row_counts(rng, row_cost, 1e9).items():
            n_rows = min(requested_rows, len(X))
            predict = partial(fitted.predict, X[:n_rows])
            if n_rows == 1:
                peer_predict = partial(peer.forward, flat_X[0])
            else:
                peer_predict = partial(peer.forward_batch, flat_X[:n_rows])
            cost = n_rows * row_cost
            yield Case(f"{name}.predict", size, n_rows, shape, predict, CNN, peer_predict, cost)

            train = partial(
                _train_peer_epochs, peer, flat_X[:n_rows], y[:n_rows], config.batch_size
            )
            if size == "large":
                fit = partial(model.fit, X[:n_rows], y[:n_rows])
                yield Case(f"{name}.fit", size, n_rows, shape, fit, CNN, partial(train, EPOCHS))
            else:
                update = partial(fitted.partial_fit, X[:n_rows], y[:n_rows])
                yield Case(
                    f"{name}.partial_fit", size, n_rows, shape, update, CNN, partial(train, 1)
                )


def generate_image_cases(rng):
    height, width = draw_integers(rng, (12, 48), (12, 48))
    peer_augmenter = hypercube_cnn.SpatialAugmenter(
        rot_deg_max=12, scale_min=0.9, scale_max=1.1, shift_max=2, noise_sigma=0.03
    )
    shape = f"{height} by {width}"
    for size, n_rows in draw_row_counts(rng, height * width, 8e6).items():
        X = draw_uniform(rng, n_rows, height, width)

        packer = xc.ImagePacker(layout="rows_center").fit(X)
        peer_packer = hypercube_cnn.SpatialEmbedder(
            packer.dim_, hypercube_cnn.SpatialEmbedMode.PadLowCenter
        )
        pack = partial(packer.transform, X)
        peer_pack = partial(peer_packer.embed_batch, X)
        yield Case("ImagePacker.transform", size, n_rows, shape, pack, CNN, peer_pack)

        augmenter = xc.Augment(rotation=12, scale=0.1, shift=2, pixel_noise=0.03).fit(X)
        augment = partial(augmenter.transform, X)
        peer_augment = partial(peer_augmenter.apply_batch, X)
        yield Case("Augment.transform", size, n_rows, shape, augment, CNN, peer_augment)


def generate_table_cases(rng):
    [n_columns] = draw_integers(rng, (10, 600))
    row_counts = draw_row_counts(rng, n_columns, 8e6)
    X = rng.normal(size=(row_counts["large"], n_columns))
    y = X[:, 0] + rng.normal(size=len(X))
    comparisons = [
        (xc.TablePacker(), StandardScaler(), "transform"),
        (xc.RidgeReadout(1.0, standardize=False), Ridge(), "predict"),
    ]
    for model, peer, method in comparisons:
        name = type(model).__name__
        fitted = clone(model).fit(X, y)
        fitted_peer = clone(peer).fit(X, y)
        shape = f"{n_columns} columns"
        for size, n_rows in row_counts.items():
            if n_rows > 1:
                fit = partial(model.fit, X[:n_rows], y[:n_rows])
                peer_fit = partial(peer.fit, X[:n_rows], y[:n_rows])
                yield Case(f"{name}.fit", size, n_rows, shape, fit, "scikit-learn", peer_fit)
            call = partial(getattr(fitted, method), X[:n_rows])
            peer_call = partial(getattr(fitted_peer, method), X[:n_rows])
            yield Case(f"{name}.{method}", size, n_rows, shape, call, "scikit-learn", peer_call)
