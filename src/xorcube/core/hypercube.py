"""Addressing on the hypercube. Vertex `v` has the neighbor `v ^ 2**j` along axis `j`."""

import numpy as np

from xorcube.utils.exceptions import TooLargeError
from xorcube.utils.memory import format_byte_size
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array, Ints

MIN_DIM = 2
MAX_DIM = 20


def compute_min_dimension(value_count: int) -> int:
    """Return the dimension of the smallest hypercube with at least `value_count` vertices."""
    return (int(value_count) - 1).bit_length()


def check_dim(dim: object, value_count: int = 1, min_default_dim: int = MIN_DIM) -> int:
    """Return `dim` if `value_count` values fit on it, or for None the smallest that fits."""
    required_dim = compute_min_dimension(value_count)
    if dim is None:
        dim = max(required_dim, min_default_dim, MIN_DIM)
    dim = check_integer("dim", dim, MIN_DIM)
    if dim > MAX_DIM:
        size = format_byte_size(4 << dim) if dim < 60 else f"2**{dim + 2} bytes"
        raise TooLargeError(
            f"A cube of dim={dim} needs {size} of memory for each field. "
            f"The limit is dim={MAX_DIM}, with {1 << MAX_DIM:,} vertices."
        )
    if dim < required_dim:
        raise ValueError(
            f"{value_count} values do not fit on a cube of dim={dim}, which has {1 << dim} "
            f"vertices. Use dim={required_dim} or more, or dim=None."
        )
    return dim


def check_field_shape(shape: tuple[int, ...], dim: int, channels: int = 1) -> None:
    """Guard a kernel, which checks no bounds, against components that do not belong together."""
    if not 0 < shape[-1] <= 1 << dim or (shape[1:-1] or (1,)) != (channels,):
        raise ValueError(f"Fields of shape {shape} do not fit {channels} channel(s) at dim={dim}.")


def compute_gray_code(indices: Ints) -> Ints:
    """Return addresses such that consecutive indices are neighbors."""
    return indices ^ (indices >> 1)


def list_edges(dim: int) -> Ints:
    """Return each edge's two vertices, the lower first, with shape (dim, 2**(dim - 1), 2)."""
    vertices = np.arange(1 << dim)
    return np.stack(
        [vertices.reshape(-1, 2, 1 << axis).swapaxes(1, 2).reshape(-1, 2) for axis in range(dim)]
    )


def assign_columns_to_vertices(
    column_count: int, vertex_count: int, rng: np.random.Generator
) -> Ints:
    """Return a column for each vertex: all in order, and then shuffled repetitions.

    A vertex reads only its neighborhood, so each neighborhood needs its own mix of columns.
    """
    if vertex_count == column_count:
        return np.arange(column_count)
    repetitions = np.tile(np.arange(column_count), (-(-vertex_count // column_count), 1))
    repetitions[1:] = rng.permuted(repetitions[1:], axis=1)
    return repetitions.ravel()[:vertex_count]


def concatenate_channels(X: Array) -> Array:
    """Flatten (n, channels, width), with each channel padded to a face of its own."""
    if X.ndim == 2:
        return X
    if padding := (1 << compute_min_dimension(X.shape[2])) - X.shape[2]:
        X = np.pad(X, [(0, 0), (0, 0), (0, padding)])
    return X.reshape(len(X), -1)
