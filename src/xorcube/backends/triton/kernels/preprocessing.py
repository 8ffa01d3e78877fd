"""Augmentation, packing and scaling. Each output value depends only on the contiguous inputs."""

import triton
import triton.language as tl


@triton.jit
def _compute_offsets(BLOCK_SIZE: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)


@triton.jit
def _compute_control_weight(grid_position: tl.tensor, control_index: tl.tensor) -> tl.tensor:
    """Return the smoothstep weight of one control point of an elastic warp."""
    linear = tl.maximum(1.0 - tl.abs(grid_position - control_index), 0.0)
    return linear * linear * (3.0 - 2.0 * linear)


@triton.jit
def _compute_source_coordinate(
    matrices: tl.tensor,
    displacements: tl.tensor,
    coordinate_index: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    mask: tl.tensor,
    GRID_SIZE: tl.constexpr,
) -> tl.tensor:
    """`coordinate_index` is `2 * image` for the source row, and `2 * image + 1` for the column."""
    coefficients = matrices + 3 * coordinate_index
    coordinate = tl.load(coefficients + 2, mask, 0.0)
    coordinate += tl.load(coefficients + 1, mask, 0.0) * column
    coordinate += tl.load(coefficients, mask, 0.0) * row
    if displacements is not None:
        grid = displacements + GRID_SIZE * GRID_SIZE * coordinate_index
        grid_row = row * (GRID_SIZE - 1) / tl.maximum(height - 1, 1)
        grid_column = column * (GRID_SIZE - 1) / tl.maximum(width - 1, 1)
        for i in tl.static_range(GRID_SIZE):
            row_weight = _compute_control_weight(grid_row, i)
            for j in tl.static_range(GRID_SIZE):
                weight = row_weight * _compute_control_weight(grid_column, j)
                coordinate += weight * tl.load(grid + i * GRID_SIZE + j, mask, 0.0)
    return coordinate


@triton.jit
def _load_pixel(
    plane: tl.tensor,
    background: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channel_count: tl.tensor,
    mask: tl.tensor,
) -> tl.tensor:
    """Return the pixel minus `background` in float32, or 0 outside the image."""
    is_inside = mask & (row >= 0) & (row < height) & (column >= 0) & (column < width)
    pixel = tl.load(plane + (row * width + column) * channel_count, is_inside, 0)
    return tl.where(is_inside, (pixel.to(background.dtype) - background).to(tl.float32), 0.0)


@triton.jit(do_not_specialize=["value_count", "height", "width", "channel_count"])
def augment_images(
    images: tl.tensor,
    backgrounds: tl.tensor,
    pixel_range: tl.tensor,
    matrices: tl.tensor,
    displacements: tl.tensor,
    noise: tl.tensor,
    out: tl.tensor,
    value_count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channel_count: tl.tensor,
    GRID_SIZE: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Resample `images`, (n, height, width, channels), bilinearly, and add float32 `noise`.

    `noise` has shape (n, channels, height, width). `matrices`, `displacements` and `noise` may be
    None. `backgrounds` and `pixel_range` have the dtype of `out`.
    """
    offsets = _compute_offsets(BLOCK_SIZE)
    mask = offsets < value_count
    channel = offsets % channel_count
    column = offsets // channel_count % width
    row = offsets // channel_count // width % height
    image = offsets // channel_count // width // height
    plane = images + image * height * width * channel_count + channel
    background = tl.load(backgrounds + channel)
    if matrices is None:
        value = _load_pixel(plane, background, row, column, height, width, channel_count, mask)
    else:
        target_y = row.to(tl.float32)
        target_x = column.to(tl.float32)
        y = _compute_source_coordinate(
            matrices, displacements, 2 * image, target_y, target_x, height, width, mask, GRID_SIZE
        )
        x = _compute_source_coordinate(
            matrices,
            displacements,
            2 * image + 1,
            target_y,
            target_x,
            height,
            width,
            mask,
            GRID_SIZE,
        )
        # Clipping to one pixel outside the image keeps the conversion to integers in range.
        y = tl.minimum(tl.maximum(y, -1.0), height.to(tl.float32))
        x = tl.minimum(tl.maximum(x, -1.0), width.to(tl.float32))
        top = tl.floor(y).to(tl.int64)
        left = tl.floor(x).to(tl.int64)
        value = tl.zeros([BLOCK_SIZE], tl.float32)
        for i in tl.static_range(2):
            first = _load_pixel(
                plane, background, top + i, left, height, width, channel_count, mask
            )
            second = _load_pixel(
                plane, background, top + i, left + 1, height, width, channel_count, mask
            )
            interpolated = first + (x - tl.floor(x)) * (second - first)
            if i == 0:
                value = interpolated
            else:
                value += (y - tl.floor(y)) * (interpolated - value)
    if noise is not None:
        noise_offsets = ((image * channel_count + channel) * height + row) * width + column
        value += tl.load(noise + noise_offsets, mask, 0.0)
    result = value.to(background.dtype) + background
    if noise is not None:
        result = tl.minimum(tl.maximum(result, tl.load(pixel_range)), tl.load(pixel_range + 1))
    tl.store(out + offsets, result, mask)


@triton.jit(do_not_specialize=["value_count", "pixel_count", "channel_count", "address_count"])
def pack_images(
    images: tl.tensor,
    addresses: tl.tensor,
    constants: tl.tensor,
    out: tl.tensor,
    value_count: tl.tensor,
    pixel_count: tl.tensor,
    channel_count: tl.tensor,
    address_count: tl.tensor,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Gather `images`, (n, pixels, channels), into `out`, (n, channels, addresses).

    `constants` holds the lowest pixel, half the range and the padding, in the dtype of the scaling.
    """
    offsets = _compute_offsets(BLOCK_SIZE)
    mask = offsets < value_count
    address = tl.load(addresses + offsets % address_count)
    channel = offsets // address_count % channel_count
    image = offsets // address_count // channel_count
    is_pixel = mask & (address >= 0) & (address < pixel_count)
    pixel = tl.load(images + (image * pixel_count + address) * channel_count + channel, is_pixel, 0)
    low = tl.load(constants)
    # Triton's float32 division is approximate. In float64 it rounds as NumPy's does.
    ratio = (pixel.to(low.dtype) - low).to(tl.float64) / tl.load(constants + 1).to(tl.float64)
    value = tl.where(is_pixel, ratio.to(low.dtype) - 1.0, tl.load(constants + 2))
    tl.store(out + offsets, value.to(tl.float32), mask)


@triton.jit(do_not_specialize=["value_count", "column_count"])
def scale_columns(
    samples: tl.tensor,
    means: tl.tensor,
    inverse_scales: tl.tensor,
    out: tl.tensor,
    value_count: tl.tensor,
    column_count: tl.tensor,
    LINEAR_LIMIT: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Apply a `ColumnScaler`, whose arrays are float64."""
    offsets = _compute_offsets(BLOCK_SIZE)
    mask = offsets < value_count
    column = offsets % column_count
    value = tl.load(samples + offsets, mask, 0).to(tl.float64)
    z_score = (value - tl.load(means + column)) * tl.load(inverse_scales + column)
    excess = tl.maximum(tl.abs(z_score) - LINEAR_LIMIT, 0.0)
    magnitude = LINEAR_LIMIT + tl.log(1.0 + excess)
    tail = tl.where(z_score < 0, -magnitude, magnitude)
    tl.store(out + offsets, tl.where(excess > 0, tail, z_score).to(tl.float32), mask)
