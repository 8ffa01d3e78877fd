"""Read the CNN files of hypercube-cnn and hypercube-esn: NAME.hcnw and NAME.arch.json."""

import json
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xorcube.core.architecture import CNNArchitecture, Weights
from xorcube.core.layers import Conv, Pool
from xorcube.core.network import Network
from xorcube.networks.cnn_classifier import CNNClassifier
from xorcube.networks.cnn_regressor import CNNRegressor
from xorcube.serialization.validation import check_cnn_architecture
from xorcube.storage.container import wrap_decode_errors
from xorcube.utils.exceptions import ModelFileError
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_flag
from xorcube.utils.typing import Array

_MAGIC = b"HCNW"
_VERSION = 1
_HEADER = struct.Struct("<4sI7iQ")
_BATCH_NORM_EPSILON = 1e-5
# Each sidecar format's keys for a convolution's bias and batch normalization, and a pool's kind.
_KEYS_BY_FORMAT = {
    "hcnn_arch": ("use_bias", "use_bn", "pool_type"),
    "hypercube_esn_readout_arch": ("bias", "bn", "type"),
}
_POOL_KINDS = {"max": "max", "avg": "mean"}


class _Header(NamedTuple):
    magic: bytes
    version: int
    dim: int
    final_dim: int
    n_outputs: int
    channels: int
    is_regression: int
    n_convs: int
    n_pools: int
    n_weights: int


class _LayerFlags(NamedTuple):
    has_bias: bool
    has_batch_norm: bool

    @property
    def vector_count(self) -> int:
        """The number of per-channel vectors that are stored after the layer's kernel."""
        return (1 if self.has_bias else 0) + (4 if self.has_batch_norm else 0)


_HEAD_FLAGS = _LayerFlags(has_bias=True, has_batch_norm=False)


def is_hcnw(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read_hcnw(path: Path) -> CNNClassifier | CNNRegressor:
    with wrap_decode_errors(path):
        header, values = _read_weights(path)
        layers, conv_flags = _read_layers(path, header)
        architecture = _build_architecture(header, layers)
        weights = _split_weights(values, architecture, [*conv_flags, _HEAD_FLAGS])
        estimator_class = CNNRegressor if header.is_regression else CNNClassifier
        estimator = estimator_class(layers, dim=header.dim, standardize=False)
        estimator._load_pretrained_weights(Network(architecture, weights))
        return estimator


def _read_weights(path: Path) -> tuple[_Header, Array]:
    size = path.stat().st_size
    if size < _HEADER.size:
        raise ValueError(f"it has {size} bytes; expected a header of {_HEADER.size}")
    with path.open("rb") as file:
        header = _Header(*_HEADER.unpack(file.read(_HEADER.size)))
        if header.version != _VERSION:
            raise ModelFileError(f"{path} has .hcnw version {header.version}; expected {_VERSION}.")
        expected_size = _HEADER.size + 4 * header.n_weights
        if size != expected_size:
            raise ValueError(f"it has {size:,} bytes; its header specifies {expected_size:,}")
        if header.is_regression not in (0, 1):
            raise ValueError(f"its header has task code {header.is_regression}; expected 0 or 1")
        check_memory(8 * size, f"Reading {path}", "Use a machine with more memory.")
        values = np.frombuffer(file.read(), "<f4")
    if not np.isfinite(values).all():
        raise ValueError(f"weight {np.isfinite(values).argmin()} is not finite")
    return header, values.astype(np.float64)


def _read_layers(path: Path, header: _Header) -> tuple[tuple[Conv | Pool, ...], list[_LayerFlags]]:
    sidecar = path.with_suffix(".arch.json")
    if not sidecar.is_file():
        raise ModelFileError(f"{path} needs {sidecar.name}, its layer list, in the same directory.")
    with wrap_decode_errors(sidecar):
        description = json.loads(sidecar.read_text("utf-8-sig"))
        format_name = description["format"]
        version = description.get("version", 1)
        if format_name not in _KEYS_BY_FORMAT or version != _VERSION:
            raise ModelFileError(
                f"{sidecar} has format {format_name!r} and version {version!r}; expected one of "
                f"{list(_KEYS_BY_FORMAT)} and version {_VERSION}."
            )
        task = "regression" if header.is_regression else "classification"
        if description.get("task", task) != task:
            raise ValueError(f"its task is {description['task']!r}, but {path.name} has {task!r}")
        bias_key, norm_key, pool_key = _KEYS_BY_FORMAT[format_name]
        layers: list[Conv | Pool] = []
        conv_flags = []
        for layer in description["layers"]:
            if layer["kind"] == "pool":
                layers.append(Pool(_POOL_KINDS.get(layer[pool_key], layer[pool_key])))
            elif layer["kind"] == "conv":
                layers.append(Conv(layer["c_out"], layer["activation"]))
                has_bias = check_flag(bias_key, layer[bias_key])
                conv_flags.append(_LayerFlags(has_bias, check_flag(norm_key, layer[norm_key])))
            else:
                raise ValueError(f"a layer's kind is {layer['kind']!r}; expected 'conv' or 'pool'")
        return tuple(layers), conv_flags


def _build_architecture(header: _Header, layers: tuple[Conv | Pool, ...]) -> CNNArchitecture:
    architecture = CNNArchitecture(layers, header.dim, header.channels, header.n_outputs)
    check_cnn_architecture(architecture)
    convs = [layer for layer in layers if isinstance(layer, Conv)]
    if any(conv.activation == "tanh" for conv in convs):
        architecture = replace(architecture, has_rational_tanh=True)
    actual = (header.n_convs, header.n_pools, header.final_dim)
    expected = (len(convs), len(layers) - len(convs), architecture.stages[-1].dim)
    if actual != expected:
        raise ValueError(
            f"its (convolution count, pool count, final dim) is {actual}; its .arch.json specifies "
            f"{expected}"
        )
    return architecture


@np.errstate(all="raise", under="ignore")
def _split_weights(
    values: Array, architecture: CNNArchitecture, layer_flags: list[_LayerFlags]
) -> Weights:
    """Return each layer's kernel and bias, with its batch normalization folded into them."""
    shapes = [stage.weight_shape for stage in architecture.stages if stage.weight_shape]
    sizes = [
        math.prod(shape) + shape[0] * flags.vector_count
        for shape, flags in zip(shapes, layer_flags, strict=True)
    ]
    if sum(sizes) != len(values):
        raise ValueError(f"it has {len(values):,} weights; its .arch.json specifies {sum(sizes):,}")
    weights = []
    segments = np.split(values, np.cumsum(sizes)[:-1])
    for shape, flags, segment in zip(shapes, layer_flags, segments, strict=True):
        kernel = segment[: math.prod(shape)].reshape(shape)
        vectors = segment[kernel.size :].reshape(-1, len(kernel))
        bias = vectors[0] if flags.has_bias else np.zeros(len(kernel))
        if flags.has_batch_norm:
            gamma, beta, mean, variance = vectors[-4:]
            scale = gamma / np.sqrt(variance + _BATCH_NORM_EPSILON)
            kernel = kernel * scale[:, None, None]
            bias = (bias - mean) * scale + beta
        weights.append((kernel.astype(np.float32), bias.astype(np.float32)))
    return weights
