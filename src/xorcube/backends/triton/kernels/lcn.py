"""The LCN on (field, vertex, sample) arrays.

Field 0 is the input. Layer `i` writes field `i + 1`, and reads field `i - age` through the tap
`span - 1 - age` of its weights, which have the shape (axis, tap, vertex).
"""

import triton
import triton.language as tl

from xorcube.backends.triton.kernels.activations import compute_tanh
from xorcube.backends.triton.kernels.neighbors import accumulate_neighbors, compute_block_indices


@triton.jit(do_not_specialize=["slot_count", "span", "layer", "has_tanh"])
def run_layer(
    history_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    sample_count: tl.tensor,
    slot_count: tl.tensor,
    span: tl.tensor,
    layer: tl.tensor,
    has_tanh: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
) -> None:
    """Field `i` is in slot `i % slot_count`, and the output's slot must not hold an input."""
    vertex, sample = compute_block_indices(DIM, BLOCK_VERTICES, BLOCK_SAMPLES)
    vertex_count = tl.full((), 1 << DIM, tl.int64)
    field_size = vertex_count * sample_count
    total = tl.zeros((BLOCK_VERTICES, BLOCK_SAMPLES), tl.float32) + tl.load(bias_ptr + vertex)
    for age in range(tl.minimum(span, layer + 1)):
        field_ptr = history_ptr + (layer - age) % slot_count * field_size
        tap_ptr = weight_ptr + (span - 1 - age) * vertex_count
        total = accumulate_neighbors(
            total, field_ptr, tap_ptr, span * vertex_count, vertex, vertex, sample, sample_count,
            DIM, IS_TRANSPOSED=False,
        )  # fmt: skip
    if has_tanh != 0:
        total = compute_tanh(total)
    output_ptr = history_ptr + (layer + 1) % slot_count * field_size
    tl.store(output_ptr + vertex * sample_count + sample, total, sample < sample_count)


@triton.jit(do_not_specialize=["span", "layer"])
def backpropagate_layer(
    history_ptr: tl.tensor,
    deltas_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    sample_count: tl.tensor,
    span: tl.tensor,
    layer: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
) -> None:
    """Add the contribution of `layer` to the deltas of its inputs. Grid axis 1 is the age.

    A field's delta is the gradient with respect to the argument of its tanh. The layers run in
    reverse order, so age 0 is a field's last contribution, and applies the derivative of tanh.
    """
    vertex, sample = compute_block_indices(DIM, BLOCK_VERTICES, BLOCK_SAMPLES)
    age = tl.program_id(1)
    vertex_count = tl.full((), 1 << DIM, tl.int64)
    field_size = vertex_count * sample_count
    mask = sample < sample_count
    offset = (layer - age) * field_size + vertex * sample_count + sample
    output_delta_ptr = deltas_ptr + (layer + 1) * field_size
    tap_ptr = weight_ptr + (span - 1 - age) * vertex_count
    delta = tl.load(deltas_ptr + offset, mask, 0.0)
    delta = accumulate_neighbors(
        delta, output_delta_ptr, tap_ptr, span * vertex_count, vertex, vertex, sample, sample_count,
        DIM, IS_TRANSPOSED=True,
    )  # fmt: skip
    if (age == 0) & (layer > 0):
        field = tl.load(history_ptr + offset, mask, 0.0)
        delta *= 1 - field * field
    tl.store(deltas_ptr + offset, delta, mask)


@triton.jit(do_not_specialize=["span"])
def compute_weight_gradients(
    history_ptr: tl.tensor,
    deltas_ptr: tl.tensor,
    weight_gradient_ptr: tl.tensor,
    bias_gradient_ptr: tl.tensor,
    sample_count: tl.tensor,
    span: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
) -> None:
    """Sum over all samples in a fixed order. The grid is (vertex block, layer, age)."""
    vertex = tl.program_id(0).to(tl.int64) * BLOCK_VERTICES + tl.arange(0, BLOCK_VERTICES)
    layer = tl.program_id(1)
    age = tl.program_id(2)
    vertex_count = tl.full((), 1 << DIM, tl.int64)
    delta_ptr = deltas_ptr + ((layer + 1) * vertex_count + vertex[:, None]) * sample_count
    gradient_ptr = weight_gradient_ptr + (layer * DIM * span + span - 1 - age) * vertex_count
    for axis in range(DIM):
        total = tl.zeros((BLOCK_VERTICES, BLOCK_SAMPLES), tl.float32)
        if age <= layer:  # otherwise the tap precedes the input, and its gradient is zero
            neighbor = vertex[:, None] ^ (1 << axis)
            field_ptr = history_ptr + ((layer - age) * vertex_count + neighbor) * sample_count
            for start in range(0, sample_count, BLOCK_SAMPLES):
                sample = start + tl.arange(0, BLOCK_SAMPLES)[None, :]
                delta = tl.load(delta_ptr + sample, sample < sample_count, 0.0)
                total += delta * tl.load(field_ptr + sample, sample < sample_count, 0.0)
        tl.store(gradient_ptr + axis * span * vertex_count + vertex, tl.sum(total, 1))
    if age == 0:
        bias_total = tl.zeros((BLOCK_VERTICES, BLOCK_SAMPLES), tl.float32)
        for start in range(0, sample_count, BLOCK_SAMPLES):
            sample = start + tl.arange(0, BLOCK_SAMPLES)[None, :]
            bias_total += tl.load(delta_ptr + sample, sample < sample_count, 0.0)
        tl.store(bias_gradient_ptr + layer * vertex_count + vertex, tl.sum(bias_total, 1))
