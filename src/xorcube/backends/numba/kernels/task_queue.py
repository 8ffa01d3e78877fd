"""A lock-free queue of numbered tasks, shared by the Python threads that run one kernel.

A task's result does not depend on the thread that runs it, so results are bitwise identical for
any thread count. A thread waits only for running tasks, so one that starts late or never cannot
block the others. No thread outlives the call, which makes forks and concurrent calls safe.
"""

import sys

from llvmlite.ir import IRBuilder, Value, VoidType
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from xorcube.backends.numba.kernels.codegen import Args, Overload, emit_call
from xorcube.backends.numba.kernels.jit import CPU_FEATURES, Ints, inline, subroutine
from xorcube.utils.threads import DONE_INDEX, NEXT_INDEX, STOP_INDEX

_MAX_SPINS_BEFORE_YIELD = 200
# Claims are one cache line apart.
CLAIM_STRIDE = 8

_yield_thread = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


def _emit_counter_pointer(
    context: BaseContext, builder: IRBuilder, sig: Signature, args: Args
) -> Value:
    data = context.make_array(sig.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@intrinsic
def _load_atomic(typing_context: Context, queue: types.Array, index: types.Integer) -> Overload:
    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        pointer = _emit_counter_pointer(context, builder, sig, args)
        return builder.load_atomic(pointer, "acquire", 8, typ=args[1].type)

    return types.int64(queue, types.int64), codegen


@intrinsic
def _fetch_and_increment(
    typing_context: Context, queue: types.Array, index: types.Integer
) -> Overload:
    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        pointer = _emit_counter_pointer(context, builder, sig, args)
        return builder.atomic_rmw("add", pointer, args[1].type(1), "acq_rel")

    return types.int64(queue, types.int64), codegen


@intrinsic
def _exchange_atomic(
    typing_context: Context, array: types.Array, index: types.Integer, value: types.Integer
) -> Overload:
    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        pointer = _emit_counter_pointer(context, builder, sig, args)
        return builder.atomic_rmw("xchg", pointer, args[2], "monotonic")

    return types.int64(array, types.int64, types.int64), codegen


@intrinsic
def _pause(typing_context: Context) -> Overload:
    """Leave the core's execution units to its other hardware thread for a moment."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> None:
        if "+sse2" in CPU_FEATURES:
            emit_call(builder, "llvm.x86.sse2.pause", VoidType())

    return types.void(), codegen


@inline
def is_stopped(queue: Ints) -> bool:
    """Return whether the caller has canceled the work. Long tasks poll this."""
    return _load_atomic(queue, STOP_INDEX) != 0


@subroutine
def _wait_for_stage(queue: Ints, task: int, stage_sizes: tuple[int, int]) -> bool:
    """Wait until all stages before that of `task` have finished. Return False if stopped."""
    first_size, second_size = stage_sizes
    position = task % (first_size + second_size)
    stage_start = task - (position if position < first_size else position - first_size)
    n_spins = 0
    while not is_stopped(queue):
        if _load_atomic(queue, DONE_INDEX) >= stage_start:
            return True
        n_spins += 1
        if n_spins > _MAX_SPINS_BEFORE_YIELD:
            _yield_thread()
        _pause()
    return False


@subroutine
def acquire_staged_task(queue: Ints, n_tasks: int, stage_sizes: tuple[int, int]) -> int:
    """Return the index of the next task, or -1 if none remains or the queue is stopped.

    Tasks form stages, whose sizes alternate between the two `stage_sizes`. A task starts only
    after all previous stages have finished.
    """
    # Waiting first keeps a descheduled thread from holding a task that others could run.
    task = _load_atomic(queue, NEXT_INDEX)
    if task < n_tasks and _wait_for_stage(queue, task, stage_sizes):
        task = _fetch_and_increment(queue, NEXT_INDEX)
        if task < n_tasks and _wait_for_stage(queue, task, stage_sizes):
            return task
    return -1


@subroutine
def acquire_task(queue: Ints, n_tasks: int, stage_size: int) -> int:
    """Return the next task, for stages of equal size."""
    return acquire_staged_task(queue, n_tasks, (stage_size, stage_size))


@subroutine
def finish_task(queue: Ints) -> None:
    """Increment the count of finished tasks. Only work with several stages must call this."""
    _fetch_and_increment(queue, DONE_INDEX)


@subroutine
def claim_item(claims: Ints, stage: int, first_item: int) -> int:
    """Return the next unclaimed item from `first_item`, cyclically. `stage` counts from 1.

    A stage needs one item for each task. A thread that always starts at the same item mostly gets
    those that are still in its cache.
    """
    item = first_item
    while _exchange_atomic(claims, item * CLAIM_STRIDE, stage) == stage:
        item = (item + 1) % (claims.size // CLAIM_STRIDE)
    return item
