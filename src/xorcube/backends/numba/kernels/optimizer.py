"""Adam, and SGD with momentum, both with decoupled weight decay."""

from xorcube.backends.numba.kernels.arithmetic import flush_to_zero, sqrt
from xorcube.backends.numba.kernels.jit import Floats, subroutine
from xorcube.backends.numba.kernels.tiles import LANES, load_vector, store_tile

OPTIMIZERS = ("adam", "sgd")
ADAM, SGD = range(len(OPTIMIZERS))
BETA2 = 0.999
EPSILON = 1e-8
# Keeps the second moment out of the subnormal range. It is negligible relative to EPSILON**2.
_SECOND_MOMENT_FLOOR = 1e-30

# (index in OPTIMIZERS, momentum, weight decay, number of leading parameters that are decayed)
UpdateRule = tuple[int, float, float, int]


@subroutine
def update_parameters(
    rule: UpdateRule,
    parameters: Floats,
    moments: Floats,
    gradient: Floats,
    start: int,
    stop: int,
    step_number: int,
    learning_rate: float,
) -> None:
    """Update `parameters[start:stop]` with their `gradient`.

    `moments` interleaves vectors of first and second moments. `step_number` starts at 1.
    """
    optimizer, momentum, weight_decay, n_decayed = rule
    bias_correction = (1 - BETA2 ** float(step_number)) ** 0.5
    step_size = learning_rate * bias_correction / (1 - momentum ** float(step_number))
    epsilon = EPSILON * bias_correction
    if optimizer == SGD:
        # SGD's velocity is a decayed sum of gradients, but the first moment is a decayed mean.
        step_size = learning_rate / (1 - momentum)
    for i in range(start, stop, LANES):
        slope = load_vector(gradient, i)
        first_moment = momentum * load_vector(moments, 2 * i) + (1 - momentum) * slope
        first_moment = flush_to_zero(first_moment)
        store_tile(moments, 2 * i, 0, first_moment)
        update = step_size * first_moment
        if optimizer == ADAM:
            second_moment = (1 - BETA2) * slope * slope + _SECOND_MOMENT_FLOOR
            second_moment += BETA2 * load_vector(moments, 2 * i + LANES)
            store_tile(moments, 2 * i + LANES, 0, second_moment)
            update = update / (sqrt(second_moment) + epsilon)
        values = load_vector(parameters, i)
        decayed = values * (1 - learning_rate * weight_decay if i < n_decayed else 1.0)
        store_tile(parameters, i, 0, decayed - update)
