"""The weighted sum over neighbors that episodes and the LCN share.

A field is a contiguous (vertex, sample) array, so a block of samples shares each weight. Indices
are int64, and so are all offsets computed from them.
"""

import triton
import triton.language as tl

BLOCK_SAMPLES = 32
_MAX_BLOCK_VERTICES = 16


def get_block_constants(dim: int) -> dict[str, int]:
    block_vertices = min(1 << dim, _MAX_BLOCK_VERTICES)
    return {"DIM": dim, "BLOCK_VERTICES": block_vertices, "BLOCK_SAMPLES": BLOCK_SAMPLES}


def count_vertex_blocks(dim: int) -> int:
    return max((1 << dim) // _MAX_BLOCK_VERTICES, 1)


def count_blocks(dim: int, sample_count: int) -> int:
    """Return the size of the first grid axis that `compute_block_indices` expects."""
    return count_vertex_blocks(dim) * triton.cdiv(sample_count, BLOCK_SAMPLES)


@triton.jit
def compute_block_indices(
    DIM: tl.constexpr, BLOCK_VERTICES: tl.constexpr, BLOCK_SAMPLES: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return this program's vertices as a column, and its samples as a row."""
    VERTEX_BLOCK_COUNT: tl.constexpr = (1 << DIM) // BLOCK_VERTICES
    block = tl.program_id(0).to(tl.int64)
    vertex = block % VERTEX_BLOCK_COUNT * BLOCK_VERTICES + tl.arange(0, BLOCK_VERTICES)
    sample = block // VERTEX_BLOCK_COUNT * BLOCK_SAMPLES + tl.arange(0, BLOCK_SAMPLES)
    return vertex[:, None], sample[None, :]


@triton.jit
def accumulate_neighbors(
    total: tl.tensor,
    field_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    axis_stride: tl.tensor,
    vertex: tl.tensor,
    center: tl.tensor,
    sample: tl.tensor,
    sample_count: tl.tensor,
    DIM: tl.constexpr,
    IS_TRANSPOSED: tl.constexpr,
) -> tl.tensor:
    """Add `sum_j weight[j, vertex] * field[center ^ 2**j, sample]` to `total`.

    With `IS_TRANSPOSED` each weight is the neighbor's, as the backward pass requires.
    """
    mask = sample < sample_count
    for axis in tl.static_range(DIM):
        neighbor = center ^ (1 << axis)
        weight = tl.load(weight_ptr + (neighbor if IS_TRANSPOSED else vertex))
        total += weight * tl.load(field_ptr + neighbor * sample_count + sample, mask, 0.0)
        weight_ptr += axis_stride
    return total
