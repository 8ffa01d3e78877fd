"""Range checks in one pass. NumPy needs two, and takes longer to start each."""

from xorcube.backends.numba.kernels.jit import ConstDoubles, ConstFloats, inline, kernel


@inline
def are_within(values: ConstFloats | ConstDoubles, limit: float) -> bool:
    invalid_count = 0
    for i in range(values.size):
        invalid_count += not abs(values[i]) <= limit
    return invalid_count == 0


@kernel
def are_floats_within(values: ConstFloats, limit: float) -> bool:
    return are_within(values, limit)


@kernel
def are_doubles_within(values: ConstDoubles, limit: float) -> bool:
    return are_within(values, limit)
