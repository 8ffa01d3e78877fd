"""Operations on samples in NumPy arrays."""

__lazy_modules__ = [
    "xorcube.backends.numba.images",
    "xorcube.backends.numba.lookup",
    "xorcube.backends.numba.products",
    "xorcube.backends.numba.scaling",
]

from collections.abc import Iterable

import numpy as np

from xorcube.backends.interface import Backend, DeviceArray
from xorcube.backends.numba.images import augment_planes, pack_planes
from xorcube.backends.numba.lookup import take_columns, take_scaled
from xorcube.backends.numba.products import multiply_rows
from xorcube.backends.numba.scaling import scale_columns
from xorcube.core.hypercube import concatenate_channels
from xorcube.core.images import GaussianNoise, ImageAugmentation, ImagePacking
from xorcube.core.scaling import ColumnScaler
from xorcube.utils.lazy_array import materialize_if_small
from xorcube.utils.out_of_core import RowFunction, allocate_array, apply_in_batches
from xorcube.utils.typing import Array, Doubles, Floats, Ints


class NumbaArrayOperations:
    """The device is the host, so no transfer copies anything."""

    def upload_samples(self, X: Array) -> Array:
        return X

    def download_samples(self, X: Array) -> Array:
        return X

    def convert_result(self, result: DeviceArray, backend: Backend) -> Array:
        return backend.to_numpy(result)

    def cache_rows(self, X: Array) -> Array:
        return X

    def map_rows(self, function: RowFunction, X: Array) -> Array:
        return materialize_if_small(function, X)

    def view_on_host(self, X: Array) -> Array:
        return X

    def take_rows(self, X: Array, indices: Ints) -> Array:
        return X[indices]

    def apply_in_batches(
        self, function: RowFunction, X: Array, row_size: int, values_per_batch: int
    ) -> Array:
        return apply_in_batches(function, X, row_size, values_per_batch)

    def scale_columns(self, X: Array, scaler: ColumnScaler | None) -> Floats:
        return scale_columns(X, scaler) if scaler else np.ascontiguousarray(X, np.float32)

    def take_columns(self, X: Floats, columns: Ints) -> Floats:
        return take_columns(X, columns)

    def concatenate_channels(self, X: Array) -> Array:
        return concatenate_channels(X)

    def pack_images(self, images: Array, packing: ImagePacking, n_jobs: int | None) -> Floats:
        return pack_planes(images.transpose(0, 3, 1, 2), packing, n_jobs)

    def augment_images(
        self, images: Array, draws: Iterable[tuple[slice, ImageAugmentation]], n_jobs: int | None
    ) -> Array:
        augmented = allocate_array(images.shape, np.result_type(images, np.float32))
        for rows, draw in draws:
            planes = images[rows].transpose(0, 3, 1, 2)
            augment_planes(planes, augmented[rows].transpose(0, 3, 1, 2), draw, n_jobs)
        return augmented

    def add_noise(self, X: Array, draws: Iterable[tuple[slice, GaussianNoise]]) -> Array:
        X = X.astype(np.result_type(X, np.float32), copy=False)
        for rows, noise in draws:
            batch = X[rows]
            batch += take_scaled(*noise)
        return X

    def multiply_rows(self, X: Array, coef: Doubles) -> Doubles:
        return multiply_rows(X, coef)
