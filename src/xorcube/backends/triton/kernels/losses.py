"""The weighted losses of a batch, and their gradients with respect to the scores.

`scores` and `gradient` hold one batch. `targets`, `sample_weight` and `losses` hold consecutive
batches, of which `batch_index` selects one. Each program computes ROWS whole samples.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["batch_size"])
def compute_cross_entropy(
    scores: tl.tensor,
    targets: tl.tensor,
    sample_weight: tl.tensor,
    batch_index: tl.tensor,
    losses: tl.tensor,
    gradient: tl.tensor,
    batch_size: tl.tensor,
    output_count: tl.tensor,
    gradient_scale: tl.tensor,
    label_smoothing: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    row_mask = rows < batch_size
    samples = tl.load(batch_index) * batch_size + rows
    labels = tl.load(targets + samples, row_mask, other=0)[:, None]
    weights = tl.load(sample_weight + samples, row_mask, other=0.0)
    row_offsets = rows[:, None] * output_count
    uniform_target = label_smoothing / output_count

    max_scores = tl.full((ROWS,), float("-inf"), tl.float32)
    for start in range(0, output_count, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        column_mask = columns < output_count
        values = tl.load(scores + row_offsets + columns, row_mask[:, None] & column_mask, other=0.0)
        values = tl.where(column_mask, values, float("-inf"))
        max_scores = tl.maximum(max_scores, tl.max(values, 1))

    totals = tl.zeros((ROWS,), tl.float32)
    target_scores = tl.zeros((ROWS,), tl.float32)
    for start in range(0, output_count, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        column_mask = columns < output_count
        values = tl.load(scores + row_offsets + columns, row_mask[:, None] & column_mask, other=0.0)
        values = tl.where(column_mask, values - max_scores[:, None], 0.0)
        expected = uniform_target + tl.where(columns == labels, 1 - label_smoothing, 0.0)
        totals += tl.sum(tl.where(column_mask, tl.exp(values), 0.0), 1)
        target_scores += tl.sum(expected * values, 1)
    tl.store(losses + samples, weights * (tl.log(totals) - target_scores), row_mask)

    for start in range(0, output_count, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        column_mask = columns < output_count
        mask = row_mask[:, None] & column_mask
        values = tl.load(scores + row_offsets + columns, mask, other=0.0)
        values = tl.where(column_mask, values - max_scores[:, None], 0.0)
        expected = uniform_target + tl.where(columns == labels, 1 - label_smoothing, 0.0)
        errors = tl.exp(values) / totals[:, None] - expected
        tl.store(gradient + row_offsets + columns, gradient_scale * weights[:, None] * errors, mask)


@triton.jit(do_not_specialize=["batch_size"])
def compute_squared_error(
    scores: tl.tensor,
    targets: tl.tensor,
    sample_weight: tl.tensor,
    batch_index: tl.tensor,
    losses: tl.tensor,
    gradient: tl.tensor,
    batch_size: tl.tensor,
    output_count: tl.tensor,
    gradient_scale: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    row_mask = rows < batch_size
    samples = tl.load(batch_index) * batch_size + rows
    weights = tl.load(sample_weight + samples, row_mask, other=0.0) / output_count
    totals = tl.zeros((ROWS,), tl.float32)
    for start in range(0, output_count, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        mask = row_mask[:, None] & (columns < output_count)
        offsets = rows[:, None] * output_count + columns
        expected = tl.load(targets + samples[:, None] * output_count + columns, mask, other=0.0)
        errors = tl.load(scores + offsets, mask, other=0.0) - expected
        totals += tl.sum(errors * errors, 1)
        tl.store(gradient + offsets, 2 * gradient_scale * weights[:, None] * errors, mask)
    tl.store(losses + samples, weights * totals, row_mask)
