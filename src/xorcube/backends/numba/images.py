"""Augmentation and packing of image planes, (n, channels, height, width), on threads."""

from collections.abc import Callable

import numpy as np

from xorcube.backends.numba.kernels.scaling import scale_double_pixels, scale_float_pixels
from xorcube.backends.numba.lookup import take_columns, take_scaled
from xorcube.backends.numba.warps import warp_images
from xorcube.core.images import ImageAugmentation, ImagePacking
from xorcube.utils import threads
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Array, Floats

_TASK_VALUE_COUNT = 1 << 17
_MULTIPLY_ADDS_PER_AUGMENTED_PIXEL = 150
_MULTIPLY_ADDS_PER_PACKED_VALUE = 40


def augment_planes(planes: Array, out: Array, draw: ImageAugmentation, n_jobs: int | None) -> None:
    # Relative to the background, pixels with a large offset keep their precision in float32.
    background = draw.background.astype(out.dtype)[:, None, None]

    def augment_rows(rows: slice) -> None:
        pixels = np.subtract(planes[rows], background, order="C").astype(np.float32, copy=False)
        if draw.matrices is not None:
            displacements = None if draw.displacements is None else draw.displacements[rows]
            warp_images(pixels, draw.matrices[rows], displacements)
        if draw.noise:
            pixels += take_scaled(draw.noise.quantiles, draw.noise.indices[rows], draw.noise.std)
        augmented = np.add(pixels, background, out=out[rows])
        if draw.noise:
            augmented.clip(*draw.pixel_range, out=augmented)

    _run_on_rows(augment_rows, len(planes), planes.size, _MULTIPLY_ADDS_PER_AUGMENTED_PIXEL, n_jobs)


def pack_planes(planes: Array, packing: ImagePacking, n_jobs: int | None) -> Floats:
    fields = allocate_array((*planes.shape[:2], *packing.addresses.shape), np.float32)

    def pack_rows(rows: slice) -> None:
        take_columns(_compute_source_values(planes[rows], packing), packing.addresses, fields[rows])

    value_count = max(fields.size, planes.size)
    _run_on_rows(pack_rows, len(planes), value_count, _MULTIPLY_ADDS_PER_PACKED_VALUE, n_jobs)
    return fields


def _run_on_rows(
    task: Callable[[slice], None],
    row_count: int,
    value_count: int,
    work_per_value: int,
    n_jobs: int | None,
) -> None:
    if value_count <= _TASK_VALUE_COUNT:
        task(slice(None))
        return
    slices = iter_row_slices(row_count, value_count // row_count, _TASK_VALUE_COUNT)
    threads.run_tasks(task, slices, work_per_value * value_count, n_jobs)


def _compute_source_values(planes: Array, packing: ImagePacking) -> Floats:
    """Return what `packing.addresses` indexes in each plane, with the padding last."""
    image_count, channel_count, height, width = planes.shape
    low, high = packing.pixel_range
    pixels = np.ascontiguousarray(planes, np.promote_types(planes.dtype, np.float32))
    values = np.empty((image_count, channel_count, height * width + 1), np.float32)
    if pixels.itemsize == 4:
        scale_float_pixels(pixels.ravel(), height * width, low, (high - low) / 2, values.ravel())
    else:
        doubles = pixels.astype(np.float64, copy=False).ravel()
        scale_double_pixels(doubles, height * width, low, (high - low) / 2, values.ravel())
    values[..., -1] = packing.padding
    if packing.resize is None:
        return values
    parts = [*packing.resize(values[..., :-1].reshape(planes.shape)), values[..., -1]]
    return np.concatenate([part.reshape(image_count, channel_count, -1) for part in parts], axis=2)
