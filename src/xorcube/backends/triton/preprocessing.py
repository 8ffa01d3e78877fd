"""The launchers of augmentation, packing and scaling. Samples are uint8, float32 or float64."""

import math
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from triton import KernelInterface

from xorcube.backends.numba.lookup import check_column_indices
from xorcube.backends.numba.warps import ELASTIC_GRID_SIZE
from xorcube.backends.torch.devices import upload_array
from xorcube.backends.triton.kernels import preprocessing as kernels
from xorcube.core.images import GaussianNoise, ImageAugmentation, ImagePacking
from xorcube.core.scaling import LINEAR_LIMIT, ColumnScaler
from xorcube.utils.typing import Array

_BLOCK_SIZE = 256


def augment_images(images: Tensor, draw: ImageAugmentation) -> Tensor:
    """Augment `images` of shape (n, height, width, channels)."""
    background = _upload_constants(draw.background, images)
    out = background.new_empty(images.shape)
    inputs = [
        images.contiguous(),
        background,
        _upload_constants(np.array(draw.pixel_range), images),
        None if draw.matrices is None else upload_array(draw.matrices, images.device),
        None if draw.displacements is None else upload_array(draw.displacements, images.device),
        None if draw.noise is None else compute_noise(draw.noise, images.device),
    ]
    _launch_kernel(kernels.augment_images, inputs, out, *images.shape[1:], ELASTIC_GRID_SIZE)
    return out


def pack_images(images: Tensor, packing: ImagePacking) -> Tensor:
    """Return fields of shape (n, channels, *addresses.shape), for a `packing` without `resize`."""
    image_count, height, width, channel_count = images.shape
    addresses = packing.addresses
    check_column_indices(addresses, height * width + 1)
    low, high = packing.pixel_range
    inputs = [
        images.contiguous(),
        upload_array(addresses, images.device, np.int64),
        _upload_constants(np.array([low, (high - low) / 2, packing.padding]), images),
    ]
    out = images.new_empty((image_count, channel_count, *addresses.shape), dtype=torch.float32)
    _launch_kernel(kernels.pack_images, inputs, out, height * width, channel_count, addresses.size)
    return out


def scale_columns(samples: Tensor, scaler: ColumnScaler) -> Tensor:
    shape = samples.shape[1:]
    inputs = [samples.contiguous()]
    for array in scaler.mean, scaler.inverse_scale:
        # The kernel checks no bounds, and broadcasting rejects an array of another shape.
        inputs.append(upload_array(np.broadcast_to(array, shape), samples.device, np.float64))
    out = samples.new_empty(samples.shape, dtype=torch.float32)
    _launch_kernel(kernels.scale_columns, inputs, out, math.prod(shape), LINEAR_LIMIT)
    return out


def compute_noise(noise: GaussianNoise, device: torch.device) -> Tensor:
    # PyTorch has few operations on uint16.
    indices = upload_array(noise.indices.view(np.int16), device, np.int16).long() & 0xFFFF
    return (noise.std * upload_array(noise.quantiles, device))[indices]


def _upload_constants(values: Array, images: Tensor) -> Tensor:
    dtype = np.float64 if images.dtype == torch.float64 else np.float32
    return upload_array(values, images.device, dtype)


def _launch_kernel(
    kernel: KernelInterface, inputs: list[Tensor | None], out: Tensor, *scalars: float
) -> None:
    """Run an elementwise kernel over `out`."""
    if not out.numel():
        return
    grid = (-(-out.numel() // _BLOCK_SIZE),)
    with torch.cuda.device(out.device) if out.is_cuda else nullcontext():
        kernel[grid](
            *inputs, out, out.numel(), *scalars, BLOCK_SIZE=_BLOCK_SIZE, enable_fp_fusion=True
        )
