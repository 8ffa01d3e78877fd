"""Small .hcnw files, each with a float64 reference implementation of its network."""

import json
import struct
from functools import partial

import numpy as np

# A convolution is (channels, activation, has_bias, has_norm), and a pool is "avg" or "max".
LAYERS = [
    (4, "leaky_relu", False, True),
    "avg",
    (9, "tanh", True, True),
    "max",
    (2, "none", True, False),
]
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "tanh": lambda x: np.clip(x * (27 + x**2) / (27 + 9 * x**2), -1, 1),
}
# The JSON keys for the bias, the normalization and the pool type in each sidecar format.
SIDECAR_KEYS = {
    "hcnn_arch": ("use_bias", "use_bn", "pool_type"),
    "hypercube_esn_readout_arch": ("bias", "bn", "type"),
}
# The ranges of batch normalization's gain, offset, mean and variance.
_NORM_RANGES = [(-2, 2), (-1, 1), (-1, 1), (0.5, 2)]
_POOL_FUNCTIONS = {"max": np.max, "avg": np.mean}


def write_hcnw(
    directory, layers, dim=5, channels=2, n_outputs=3, task=0, sidecar_format="hcnn_arch"
):
    """Return the file's path, and a function from (n, channels, vertices) to the outputs."""
    rng = np.random.default_rng(0)
    bias_key, norm_key, pool_key = SIDECAR_KEYS[sidecar_format]
    arrays = []
    operations = []
    descriptions = []

    def draw_array(low, high, *shape):
        arrays.append(rng.uniform(low, high, shape).astype("<f4"))
        return arrays[-1].astype(float)

    current_dim = dim
    input_channels = channels
    for layer in layers:
        if isinstance(layer, str):
            operations.append(partial(_apply_pool, _POOL_FUNCTIONS[layer]))
            descriptions.append({"kind": "pool", pool_key: layer})
            current_dim -= 1
            continue
        output_channels, activation, has_bias, has_norm = layer
        limit = 2 / np.sqrt(input_channels * current_dim)
        kernel = draw_array(-limit, limit, output_channels, input_channels, current_dim + 1)
        bias = draw_array(-1, 1, output_channels, 1) if has_bias else 0
        operations.append(partial(_apply_convolution, kernel, bias))
        if has_norm:
            norm = [draw_array(low, high, output_channels, 1) for low, high in _NORM_RANGES]
            operations.append(partial(_apply_batch_norm, *norm))
        operations.append(ACTIVATIONS[activation])
        descriptions.append(
            {
                "kind": "conv",
                "c_out": output_channels,
                "activation": activation,
                bias_key: has_bias,
                norm_key: has_norm,
            }
        )
        input_channels = output_channels
    feature_count = input_channels << current_dim
    limit = 1 / np.sqrt(feature_count)
    head_weight = draw_array(-limit, limit, n_outputs, feature_count)
    head_bias = draw_array(-1, 1, n_outputs)

    def compute_scores(x):
        for operation in operations:
            x = operation(x)
        return x.reshape(len(x), -1) @ head_weight.T + head_bias

    payload = b"".join(array.tobytes() for array in arrays)
    pool_count = dim - current_dim
    sizes = dim, current_dim, n_outputs, channels, task, len(layers) - pool_count, pool_count
    path = directory / "net.v1.hcnw"
    path.write_bytes(struct.pack("<4sI7iQ", b"HCNW", 1, *sizes, len(payload) // 4) + payload)
    sidecar = {
        "format": sidecar_format,
        "version": 1,
        "task": ["classification", "regression"][task],
        "layers": descriptions,
    }
    path.with_suffix(".arch.json").write_text(json.dumps(sidecar))
    return path, compute_scores


def _apply_convolution(kernel, bias, x):
    vertices = np.arange(x.shape[2])
    neighbors = [x[..., vertices ^ (1 << axis)] for axis in range(kernel.shape[2] - 1)]
    return np.einsum("oit,nitv->nov", kernel, np.stack([*neighbors, x], 2)) + bias


def _apply_batch_norm(gain, offset, mean, variance, x):
    return gain * (x - mean) / np.sqrt(variance + 1e-5) + offset


def _apply_pool(reduce, x):
    return reduce([x, x[..., ::-1]], axis=0)[..., : x.shape[2] // 2]
