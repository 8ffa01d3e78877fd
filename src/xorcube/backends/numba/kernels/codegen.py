"""Types and LLVM IR helpers for writing Numba intrinsics.

An intrinsic receives the Numba types of its arguments. It returns its signature and a `codegen`
function that emits the IR, or None if it does not accept those types.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import config
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

type Args = Sequence[Value]
type Codegen = Callable[[BaseContext, IRBuilder, Signature, Args], Value | None]
type Overload = tuple[Signature, Codegen] | None

I32 = ir.IntType(32)


def emit_shuffle(builder: IRBuilder, first: Value, second: Value, lanes: Sequence[int]) -> Value:
    """Select `lanes` from the concatenation of the vectors `first` and `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def emit_call(builder: IRBuilder, name: str, return_type: ir.Type, *operands: Value) -> Value:
    """Call the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, operands)


def emit_row_pointers(
    context: BaseContext,
    builder: IRBuilder,
    sig: Signature,
    args: Args,
    stride: Value,
    n_rows: int,
    row_type: ir.Type,
) -> list[Value]:
    """Return `n_rows` pointers into the array `args[0]`, `stride` apart, from index `args[1]`."""
    array = context.make_array(sig.args[0])(context, builder, args[0])
    starts = [builder.add(args[1], builder.mul(stride, stride.type(row))) for row in range(n_rows)]
    if config.BOUNDSCHECK:
        n_lanes = row_type.count if isinstance(row_type, ir.VectorType) else 1
        for start in starts:
            for index in start, builder.add(start, start.type(n_lanes - 1)):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
    pointer_type = row_type.as_pointer()
    return [builder.bitcast(builder.gep(array.data, [start]), pointer_type) for start in starts]


def emit_pointer(
    context: BaseContext, builder: IRBuilder, sig: Signature, args: Args, item_type: ir.Type
) -> Value:
    """Return a pointer to the `item_type` at index `args[1]` of the array `args[0]`."""
    [pointer] = emit_row_pointers(context, builder, sig, args, args[1].type(0), 1, item_type)
    return pointer
