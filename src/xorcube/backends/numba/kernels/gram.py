"""The float64 Gram matrix of states or features, which dominates a ridge fit.

BLAS would need separate passes to convert and center the states, and `n_jobs` does not control
its threads. Here both happen while a chunk of rows is packed into panels of LANES columns, with
the layout `[panel][row][lane]`.
"""

from xorcube.backends.numba.kernels.arithmetic import to_float64, zeros
from xorcube.backends.numba.kernels.jit import (
    ConstDoubles,
    ConstFloats,
    Doubles,
    Ints,
    inline,
    kernel,
    subroutine,
)
from xorcube.backends.numba.kernels.task_queue import acquire_task, finish_task
from xorcube.backends.numba.kernels.tiles import (
    LANES,
    WIDE_ROWS,
    broadcast,
    load_tile,
    load_vector,
    prefetch,
    store_tile,
)

# A panel is reread for each tile, so it must fit in the L1 cache unless tiles are tall.
CHUNK_ROWS = 384 if WIDE_ROWS == 8 else 128
# Values per panel. One row of padding maps consecutive panels to different cache sets.
PANEL_SIZE = (CHUNK_ROWS + 1) * LANES


@inline
def _get_panel_index(row: int, column: int) -> int:
    return column // LANES * PANEL_SIZE + row * LANES + column % LANES


@subroutine
def _pack_panels(
    states: ConstFloats | ConstDoubles,
    shift: ConstDoubles,
    panels: Doubles,
    start_row: int,
    stop_row: int,
) -> None:
    width = shift.size
    for row in range(start_row, stop_row):
        for column in range(0, width & -LANES, LANES):
            values = to_float64(load_vector(states, row * width + column))
            centered = values - load_vector(shift, column)
            store_tile(panels, _get_panel_index(row, column), 0, centered)
        for column in range(width & -LANES, width):
            panels[_get_panel_index(row, column)] = states[row * width + column] - shift[column]


@subroutine
def _multiply_panel(
    panels: Doubles, n_rows: int, start_column: int, n_columns: int, sums: Doubles, stride: int
) -> None:
    """Add the products of the panel at `start_column` with columns `start_column` and above."""
    panel_start = _get_panel_index(0, start_column)
    for column in range(start_column, n_columns, WIDE_ROWS):
        sum_start = column * stride + start_column
        column_start = _get_panel_index(0, column)
        for row in range(WIDE_ROWS):
            prefetch(sums, sum_start + row * stride)
            prefetch(sums, sum_start + row * stride + LANES // 2)
        total = to_float64(zeros(WIDE_ROWS))
        for i in range(0, n_rows * LANES, LANES):
            total += broadcast(panels, column_start + i) * load_vector(panels, panel_start + i)
        store_tile(sums, sum_start, stride, load_tile(sums, sum_start, stride, WIDE_ROWS) + total)


@inline
def _add_products(
    queue: Ints,
    states: ConstFloats | ConstDoubles,
    shift: ConstDoubles,
    extra_columns: ConstDoubles,
    panels: Doubles,
    sums: Doubles,
    stride: int,
) -> None:
    """Add `A[:, i] @ A[:, j]` to `sums[i * stride + j]`, for `A = [states - shift, extra_columns]`.

    `j` ranges over the columns of `states`, and `i >= j`. `panels` must be zero-initialized.
    """
    width = shift.size
    n_rows = states.size // width
    n_extra = extra_columns.size // n_rows
    n_panels = (width + LANES - 1) // LANES
    n_chunks = (n_rows + CHUNK_ROWS - 1) // CHUNK_ROWS
    # A chunk has two stages of `n_panels` tasks: packing by rows, then multiplying by panels.
    while True:
        task = acquire_task(queue, 2 * n_panels * n_chunks, n_panels)
        if task < 0:
            return
        chunk_start = task // (2 * n_panels) * CHUNK_ROWS
        part = task % n_panels
        chunk_size = min(CHUNK_ROWS, n_rows - chunk_start)
        if task // n_panels % 2 == 0:
            start_row = part * chunk_size // n_panels
            stop_row = (part + 1) * chunk_size // n_panels
            _pack_panels(states[chunk_start * width :], shift, panels, start_row, stop_row)
            for row in range(start_row, stop_row):
                for i in range(n_extra):
                    value = extra_columns[(chunk_start + row) * n_extra + i]
                    panels[_get_panel_index(row, width + i)] = value
        else:
            _multiply_panel(panels, chunk_size, part * LANES, width + n_extra, sums, stride)
        finish_task(queue)


@kernel
def add_float_products(
    queue: Ints,
    states: ConstFloats,
    shift: ConstDoubles,
    extra_columns: ConstDoubles,
    panels: Doubles,
    sums: Doubles,
    stride: int,
) -> None:
    """As `_add_products`, for float32 states."""
    _add_products(queue, states, shift, extra_columns, panels, sums, stride)


@kernel
def add_double_products(
    queue: Ints,
    states: ConstDoubles,
    shift: ConstDoubles,
    extra_columns: ConstDoubles,
    panels: Doubles,
    sums: Doubles,
    stride: int,
) -> None:
    """As `_add_products`, for float64 states."""
    _add_products(queue, states, shift, extra_columns, panels, sums, stride)


@kernel
def center_products(
    sums: ConstDoubles, stride: int, column_sums: ConstDoubles, means: ConstDoubles, out: Doubles
) -> None:
    """Write the full centered Gram matrix to `out`, from the lower triangle in `sums`."""
    size = means.size
    for start in range(0, size, LANES):  # blocked, so that the transposed writes stay in cache
        for j in range(min(start + LANES, size)):
            for i in range(max(start, j), min(start + LANES, size)):
                value = sums[i * stride + j] - column_sums[i] * means[j]
                out[i * size + j] = value
                out[j * size + i] = value
