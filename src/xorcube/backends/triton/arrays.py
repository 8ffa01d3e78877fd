"""Operations on samples in tensors, and row sources that keep or compute their rows on a device."""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xorcube.backends.interface import Backend, DeviceArray
from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.backends.numba.lookup import check_column_indices
from xorcube.backends.torch.devices import get_tensor_byte_limit, upload_array
from xorcube.backends.triton import preprocessing
from xorcube.core.hypercube import compute_min_dimension
from xorcube.core.images import GaussianNoise, ImageAugmentation, ImagePacking
from xorcube.core.scaling import ColumnScaler
from xorcube.utils.lazy_array import LazyArray
from xorcube.utils.out_of_core import BATCH_VALUE_COUNT, apply_in_batches
from xorcube.utils.typing import Array, Doubles, Ints

type TensorFunction = Callable[[DeviceArray], Tensor]


class TritonArrayOperations:
    """No operation writes to its input, which on the CPU may share the caller's memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def upload_samples(self, X: DeviceArray) -> Tensor:
        if isinstance(X, Tensor):
            return X.to(self._device)
        if X.dtype == np.uint8:
            return upload_array(X, self._device, np.uint8)
        is_single = np.result_type(X.dtype, np.float32) == np.float32
        return upload_array(X, self._device, np.float32 if is_single else np.float64)

    def download_samples(self, X: DeviceArray) -> Array:
        return _download_tensor(X) if isinstance(X, Tensor) else X

    def convert_result(self, result: Tensor, backend: Backend) -> Tensor:
        return result

    def cache_rows(self, X: Array) -> DeviceArray:
        return self.map_rows(self.upload_samples, X)

    def map_rows(self, function: TensorFunction, X: Array) -> DeviceArray:
        source = _get_device_source(X)
        lazy = _LazyTensor(function, source)
        if lazy.nbytes > get_tensor_byte_limit(self._device):
            return lazy
        return _apply_in_batches(function, source, lazy.max_row_size, BATCH_VALUE_COUNT)

    def view_on_host(self, X: DeviceArray) -> Array:
        return cast(Array, _HostView(X))

    def take_rows(self, X: Array, indices: Ints) -> Tensor:
        return self.upload_samples(_get_device_source(X)[indices])

    def apply_in_batches(
        self, function: TensorFunction, X: Tensor, row_size: int, values_per_batch: int
    ) -> Tensor:
        return _apply_in_batches(function, X, row_size, values_per_batch)

    def scale_columns(self, X: Tensor, scaler: ColumnScaler | None) -> Tensor:
        return preprocessing.scale_columns(X, scaler) if scaler else X.float().contiguous()

    def take_columns(self, X: Tensor, columns: Ints) -> Tensor:
        check_column_indices(columns, X.shape[-1])  # an index error on a GPU is not recoverable
        return X[..., upload_array(columns, X.device, np.int64)]

    def concatenate_channels(self, X: Tensor) -> Tensor:
        if X.ndim == 2:
            return X
        if padding := (1 << compute_min_dimension(X.shape[2])) - X.shape[2]:
            X = functional.pad(X, (0, padding))
        return X.flatten(1)

    def pack_images(self, images: Tensor, packing: ImagePacking, n_jobs: int | None) -> Tensor:
        if packing.resize is None:
            return preprocessing.pack_images(images, packing)
        # There is no kernel for resizing, so it is delegated to the CPU.
        fields = NUMBA_BACKEND.arrays.pack_images(_download_tensor(images), packing, n_jobs)
        return self.upload_samples(fields)

    def augment_images(
        self, images: Tensor, draws: Iterable[tuple[slice, ImageAugmentation]], n_jobs: int | None
    ) -> Tensor:
        return torch.cat([preprocessing.augment_images(images[rows], draw) for rows, draw in draws])

    def add_noise(self, X: Tensor, draws: Iterable[tuple[slice, GaussianNoise]]) -> Tensor:
        # The draws are sized for a CPU's cache, so they are joined into one transfer.
        batches = [noise for _, noise in draws]
        noise = batches[0]._replace(indices=np.concatenate([batch.indices for batch in batches]))
        return X + preprocessing.compute_noise(noise, X.device)

    def multiply_rows(self, X: Tensor, coef: Doubles) -> Doubles:
        return _download_tensor(X.double() @ upload_array(coef.T, X.device, np.float64))


class _LazyTensor(LazyArray):
    """A `LazyArray` whose function returns tensors."""

    def __init__(self, function: TensorFunction, source: DeviceArray) -> None:
        # The base class measures the first row, which it needs as a NumPy array.
        super().__init__(lambda rows: _download_tensor(function(rows)), source)
        self._function = function

    def __getitem__(self, rows: int | slice | Array) -> Tensor:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        return _apply_in_batches(self._compute_rows, rows, self.max_row_size, BATCH_VALUE_COUNT)


class _HostView(LazyArray):
    """Downloads the rows of a tensor or a `_LazyTensor` that are read."""

    def __init__(self, source: DeviceArray) -> None:
        super().__init__(_download_tensor, source)
        self.device_source = source


def _get_device_source(X: object) -> DeviceArray:
    return X.device_source if isinstance(X, _HostView) else X


def _download_tensor(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)


def _apply_in_batches(
    function: TensorFunction, X: DeviceArray, row_size: int, values_per_batch: int
) -> Tensor:
    return apply_in_batches(function, X, row_size, values_per_batch, Tensor.new_empty)
