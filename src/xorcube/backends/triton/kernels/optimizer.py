"""Adam, and SGD with momentum, both with decoupled weight decay, on one flat buffer."""

import triton
import triton.language as tl


@triton.jit
def update_parameters(
    parameters: tl.tensor,
    first_moments: tl.tensor,
    second_moments: tl.tensor,
    gradient: tl.tensor,
    decay_mask: tl.tensor,
    coefficients: tl.tensor,
    batch_index: tl.tensor,
    parameter_count: tl.tensor,
    first_moment_rate: tl.tensor,
    second_moment_rate: tl.tensor,
    IS_ADAM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Row `batch_index` of `coefficients` has the weight decay, the step size and epsilon.

    A moment's rate is 1 - beta, which is more accurate than beta in float32.
    """
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < parameter_count
    row = coefficients + 3 * tl.load(batch_index)
    gradients = tl.load(gradient + offsets, mask, other=0.0)
    first_moment = tl.load(first_moments + offsets, mask, other=0.0)
    first_moment = (1 - first_moment_rate) * first_moment + first_moment_rate * gradients
    tl.store(first_moments + offsets, first_moment, mask)
    update = tl.load(row + 1) * first_moment
    if IS_ADAM:
        second_moment = tl.load(second_moments + offsets, mask, other=0.0)
        second_moment *= 1 - second_moment_rate
        second_moment += second_moment_rate * gradients * gradients
        tl.store(second_moments + offsets, second_moment, mask)
        update = update / (tl.sqrt(second_moment) + tl.load(row + 2))
    values = tl.load(parameters + offsets, mask, other=0.0)
    decay = tl.load(row) * tl.load(decay_mask + offsets, mask, other=0.0)
    tl.store(parameters + offsets, values - decay * values - update, mask)
