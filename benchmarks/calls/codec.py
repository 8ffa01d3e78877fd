"""Cases for the codec, the LCN and the world model."""

from functools import partial

import hypercube_worldmodel
import numpy as np
from codec_speed import PUBLISHED_SETTINGS
from sklearn.base import clone

import xorcube as xc
from calls import Case, draw_integers, draw_row_counts, draw_uniform

PEER = "hypercube-worldmodel"
EPOCHS = 3
BATCH_SIZE = 32


def _make_network(depth, span):
    return xc.LCNRegressor(
        depth=depth,
        span=span,
        epochs=EPOCHS,
        batch_size=BATCH_SIZE,
        learning_rate=0.005,
        bias=False,
        standardize=False,
        validation_fraction=0,
    )


def generate_codec_cases(rng):
    dim, depth, span = draw_integers(rng, (6, 10), (6, 28), (2, 5))
    [k] = draw_integers(rng, (5, dim - 1))
    decode_cost = depth * span * dim << dim
    encode_cost = 40 * 9 * dim << dim
    network = _make_network(depth, span)
    row_counts = draw_row_counts(rng, decode_cost, 3e8)
    fields = xc.datasets.make_two_sines(row_counts["large"], dim=dim, random_state=rng)
    fields = fields.astype(np.float32)
    codec = xc.recipe("published-codec", k=k, decoder=network).fit(fields[:64])
    codes = codec.transform(fields)
    fitted_network = clone(network).fit(codes[:64], fields[:64])
    peer_encoder = hypercube_worldmodel.WorldModel(dim, k, passes=40, **PUBLISHED_SETTINGS)
    peer_decoder = hypercube_worldmodel.Decoder(dim, k, z_max=depth, gather_span=span)
    shape = f"dim {dim}, k {k}, depth {depth}, span {span}"
    for size, n_rows in row_counts.items():
        encode = partial(codec.transform, fields[:n_rows])
        peer_encode = partial(peer_encoder.encode, fields[:n_rows])
        cost = n_rows * encode_cost
        yield Case("FaceCodec.transform", size, n_rows, shape, encode, PEER, peer_encode, cost)

        decode = partial(codec.inverse_transform, codes[:n_rows])
        peer_decode = partial(peer_decoder.decode, codes[:n_rows])
        yield Case("FaceCodec.inverse_transform", size, n_rows, shape, decode, PEER, peer_decode)

        predict = partial(fitted_network.predict, codes[:n_rows])
        cost = n_rows * decode_cost
        yield Case("LCNRegressor.predict", size, n_rows, shape, predict, PEER, peer_decode, cost)

        if n_rows > 1:
            # The peer drops an incomplete batch.
            n_train = max(n_rows // BATCH_SIZE, 1) * BATCH_SIZE
            fit = partial(network.fit, codes[:n_train], fields[:n_train])
            peer_fit = partial(peer_decoder.fit, codes[:n_train], fields[:n_train], epochs=EPOCHS)
            cost = 3 * EPOCHS * n_train * decode_cost
            yield Case("LCNRegressor.fit", size, n_train, shape, fit, PEER, peer_fit, cost)


def generate_world_model_cases(rng):
    """The peer receives encoded actions, whereas xorcube's time includes encoding them."""
    k, depth, span, horizon = draw_integers(rng, (5, 7), (6, 21), (2, 5), (5, 30))
    observations = xc.datasets.make_two_sines(64, 2, random_state=rng)
    model = xc.recipe(
        "published-world", k=k, predictor=_make_network(depth, span), decoder="linear"
    )
    model.fit(observations, actions=rng.normal(size=(64, 1)))
    initial_codes = model.encode(observations[:, 0])
    peer = hypercube_worldmodel.WorldModel(
        8, k, passes=16, z_max=depth, gather_span=span, **PUBLISHED_SETTINGS
    )
    for size, n_rows in draw_row_counts(rng, horizon * depth * span * k << k + 1, 4e8).items():
        shape = f"k {k}, depth {depth}, span {span}"
        codes = initial_codes[np.arange(n_rows) % 64]
        actions = draw_uniform(rng, n_rows, horizon)
        action_codes = np.repeat(codes[:, None], horizon, 1)

        predict = partial(model.predict, codes, actions[:, :1])
        peer_predict = partial(peer.predict, codes, codes)
        yield Case("WorldModel.predict", size, n_rows, shape, predict, PEER, peer_predict)

        shape += f", {horizon} steps"
        rollout = partial(model.rollout, codes, actions)
        peer_rollout = partial(peer.rollout, codes, action_codes)
        yield Case("WorldModel.rollout", size, n_rows, shape, rollout, PEER, peer_rollout)
