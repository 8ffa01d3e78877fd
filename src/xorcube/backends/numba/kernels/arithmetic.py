"""Arithmetic on tiles. A vector or scalar operand is broadcast to the rows of a taller tile."""

import itertools
import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, type_callable

from xorcube.backends.numba.kernels.codegen import (
    I32,
    Args,
    Codegen,
    Overload,
    emit_call,
    emit_row_pointers,
    emit_shuffle,
)
from xorcube.backends.numba.kernels.jit import ConstFloats, Floats, inline, subroutine
from xorcube.backends.numba.kernels.tiles import (
    INDEX_VECTOR,
    LANE_BITS,
    LANE_MASK,
    LANES,
    VECTOR,
    WIDE_VECTOR,
    Tile,
    TileType,
    emit_splat,
    load_vector,
    pack_rows,
    store_tile,
    unpack_rows,
)

# Only fused multiply-add is allowed, so NaN propagates and sums are not reassociated.
_FAST_MATH_FLAGS = ("contract",)
# tanh(x) = x * P(x**2) / Q(x**2) for magnitudes up to the limit. The highest power comes first.
_TANH_LIMIT = 8.0
_TANH_NUMERATOR = (1.52312832e-08, 2.18952899e-05, 0.00357163638, 0.134445304, 1.0)
_TANH_DENOMINATOR = (8.52280177e-07, 0.00034113546, 0.0261645891, 0.467778577, 1.0)


def _infer_result_type(*operands: types.Type) -> TileType | None:
    """Return the broadcast type of `operands`, or None if they are incompatible."""
    if not all(isinstance(operand, TileType | types.Number) for operand in operands):
        return None
    tiles = [operand for operand in operands if isinstance(operand, TileType)]
    heights = {tile.n_rows for tile in tiles}
    dtypes = {tile.dtype for tile in tiles}
    if len(dtypes) != 1 or len(heights - {1}) > 1:
        return None
    return TileType(max(heights), *dtypes)


def _map_rows(emit_row: Callable[..., Value]) -> Codegen:
    """Return a codegen that calls `emit_row(builder, *rows)` for each row of the result."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        operands = []
        for operand_type, value in zip(sig.args, args, strict=True):
            if isinstance(operand_type, TileType):
                rows = unpack_rows(builder, value)
            else:
                scalar = context.cast(builder, value, operand_type, sig.return_type.dtype)
                rows = [emit_splat(builder, scalar)]
            operands.append(rows * (sig.return_type.n_rows // len(rows)))
        return pack_rows(builder, [emit_row(builder, *row) for row in zip(*operands, strict=True)])

    return codegen


def _register_operator(function: Callable[..., object], instruction: Callable[..., Value]) -> None:
    codegen = _map_rows(lambda builder, a, b: instruction(builder, a, b, flags=_FAST_MATH_FLAGS))
    type_callable(function)(lambda context: lambda left, right: _infer_result_type(left, right))
    lower_builtin(function, TileType, TileType)(codegen)
    lower_builtin(function, TileType, types.Number)(codegen)
    lower_builtin(function, types.Number, TileType)(codegen)


_register_operator(operator.add, IRBuilder.fadd)
_register_operator(operator.iadd, IRBuilder.fadd)
_register_operator(operator.sub, IRBuilder.fsub)
_register_operator(operator.mul, IRBuilder.fmul)
_register_operator(operator.truediv, IRBuilder.fdiv)


@intrinsic(prefer_literal=True)
def zeros(typing_context: Context, n_rows: types.Integer) -> Overload:
    """Return a tile of zeros. `n_rows` must be a constant."""
    if not isinstance(n_rows, types.IntegerLiteral):
        return None
    tile = TileType(n_rows.literal_value)

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        return pack_rows(builder, [VECTOR(None)] * tile.n_rows)

    return tile(n_rows), codegen


@intrinsic
def to_float64(typing_context: Context, tile: TileType) -> Overload:
    """Convert a tile to float64. A float64 tile is returned unchanged."""
    result = TileType(tile.n_rows, types.float64)
    return result(tile), _map_rows(lambda builder, row: builder.fpext(row, WIDE_VECTOR))


@intrinsic
def select_greater(
    typing_context: Context,
    left: types.Type,
    right: types.Type,
    if_true: types.Type,
    if_false: types.Type,
) -> Overload:
    """Return `if_true if left > right else if_false` in each lane."""
    result = _infer_result_type(left, right, if_true, if_false)
    if result is None:
        return None

    def emit_row(builder: IRBuilder, a: Value, b: Value, x: Value, y: Value) -> Value:
        return builder.select(builder.fcmp_ordered(">", a, b), x, y)

    return result(left, right, if_true, if_false), _map_rows(emit_row)


@intrinsic
def truncate_fraction(typing_context: Context, tile: TileType) -> Overload:
    """Round toward zero. Magnitudes must be below 2**31."""

    def emit_row(builder: IRBuilder, row: Value) -> Value:
        return builder.sitofp(builder.fptosi(row, INDEX_VECTOR), VECTOR)

    return tile(tile), _map_rows(emit_row)


@intrinsic
def sqrt(typing_context: Context, tile: TileType) -> Overload:
    name = f"llvm.sqrt.v{LANES}f32"
    return tile(tile), _map_rows(lambda builder, row: emit_call(builder, name, VECTOR, row))


@intrinsic
def store_comparison_mask(
    typing_context: Context,
    masks: types.Array,
    start: types.Integer,
    stride: types.Integer,
    left: TileType,
    right: TileType,
) -> Overload:
    """Set bit i of `masks[start + r * stride]` to `left > right` in row r, lane i."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> None:
        mask_type = ir.IntType(LANES)
        pointers = emit_row_pointers(context, builder, sig, args, args[2], left.n_rows, mask_type)
        left_rows = unpack_rows(builder, args[3])
        right_rows = unpack_rows(builder, args[4])
        for pointer, a, b in zip(pointers, left_rows, right_rows, strict=True):
            builder.store(builder.bitcast(builder.fcmp_ordered(">", a, b), mask_type), pointer)

    return types.void(types.uint16[::1], types.intp, types.intp, left, left), codegen


@intrinsic
def mask_lanes(typing_context: Context, tile: TileType, mask: types.Integer) -> Overload:
    """Zero each lane whose bit in `mask` is clear."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        lane_mask = builder.bitcast(args[1], LANE_MASK)
        rows = unpack_rows(builder, args[0])
        return pack_rows(builder, [builder.select(lane_mask, row, VECTOR(None)) for row in rows])

    return tile(tile, types.uint16), codegen


@intrinsic(prefer_literal=True)
def xor_lanes(typing_context: Context, tile: TileType, mask: types.Integer) -> Overload:
    """Move lane `i ^ mask` to lane i, which selects a neighbor along the first LANE_BITS axes.

    A constant `mask` compiles to one shuffle, and a variable to a conditional shuffle per bit.
    """

    def shuffle_tile(builder: IRBuilder, value: Value, constant_mask: int) -> Value:
        lanes = [lane ^ constant_mask for lane in range(LANES)]
        rows = unpack_rows(builder, value)
        return pack_rows(builder, [emit_shuffle(builder, row, row, lanes) for row in rows])

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        if isinstance(mask, types.IntegerLiteral):
            return shuffle_tile(builder, args[0], mask.literal_value % LANES)
        result = cgutils.alloca_once_value(builder, args[0])
        for bit in range(LANE_BITS):
            is_set = cgutils.is_true(builder, builder.and_(args[1], args[1].type(1 << bit)))
            with builder.if_then(is_set):
                builder.store(shuffle_tile(builder, builder.load(result), 1 << bit), result)
        return builder.load(result)

    return tile(tile, mask), codegen


@intrinsic
def dot_rows(
    typing_context: Context, accumulator: TileType, left: TileType, right: TileType
) -> Overload:
    """Return the vector `accumulator` plus the sum over rows of `left * right`."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        [result] = unpack_rows(builder, args[0])
        for a, b in zip(unpack_rows(builder, args[1]), unpack_rows(builder, args[2]), strict=True):
            product = builder.fmul(a, b, flags=_FAST_MATH_FLAGS)
            result = builder.fadd(result, product, flags=_FAST_MATH_FLAGS)
        return pack_rows(builder, [result])

    return TileType(1)(TileType(1), left, left), codegen


@intrinsic
def multiply_outer(typing_context: Context, left: TileType, right: TileType) -> Overload:
    """Return the product of each row of `left` with each row of `right`, for `store_outer`."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        pairs = itertools.product(unpack_rows(builder, args[0]), unpack_rows(builder, args[1]))
        return pack_rows(builder, [builder.fmul(*pair, flags=_FAST_MATH_FLAGS) for pair in pairs])

    return TileType(left.n_rows * right.n_rows)(left, right), codegen


@intrinsic
def sum_lanes(typing_context: Context, vector: TileType) -> Overload:
    """Sum the lanes of `vector` with a butterfly reduction."""

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        [row] = unpack_rows(builder, args[0])
        for bit in range(LANE_BITS):
            lanes = [lane ^ (1 << bit) for lane in range(LANES)]
            row = builder.fadd(row, emit_shuffle(builder, row, row, lanes))
        return builder.extract_element(row, I32(0))

    return vector.dtype(TileType(1, vector.dtype)), codegen


@inline
def clip(x: Tile, low: float, high: float) -> Tile:
    x = select_greater(x, high, high, x)
    return select_greater(low, x, low, x)


@intrinsic
def tanh(typing_context: Context, tile: TileType) -> Overload:
    """Evaluate a minimax rational approximation, accurate to float32 rounding.

    Rows are evaluated one after another, because a whole tile's temporaries exceed the registers.
    """

    def emit_polynomial(builder: IRBuilder, coefficients: Sequence[float], x: Value) -> Value:
        total = VECTOR(coefficients[0])
        for coefficient in coefficients[1:]:
            product = builder.fmul(total, x, flags=_FAST_MATH_FLAGS)
            total = builder.fadd(product, VECTOR(coefficient), flags=_FAST_MATH_FLAGS)
        return total

    def emit_row(builder: IRBuilder, x: Value) -> Value:
        for comparison, limit in (">", VECTOR(_TANH_LIMIT)), ("<", VECTOR(-_TANH_LIMIT)):
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
        square = builder.fmul(x, x)
        numerator = builder.fmul(x, emit_polynomial(builder, _TANH_NUMERATOR, square))
        return builder.fdiv(numerator, emit_polynomial(builder, _TANH_DENOMINATOR, square))

    return tile(tile), _map_rows(emit_row)


@inline
def flush_to_zero(x: Tile) -> Tile:
    """Round magnitudes below 1e-18 to zero, so that neither `x` nor its square is subnormal."""
    return (x + 3e-11) - 3e-11


@subroutine
def fill_zeros(array: Floats, start: int, stop: int) -> None:
    """Zero the vectors from `start` that begin before `stop`."""
    for i in range(start, stop, LANES):
        store_tile(array, i, 0, zeros(1))


@subroutine
def copy_vectors(
    source: ConstFloats,
    source_start: int,
    source_stride: int,
    target: Floats,
    target_start: int,
    target_stride: int,
    n_values: int,
) -> None:
    """Copy `n_values` values. Each stride is the distance between consecutive vectors."""
    for _ in range(n_values >> LANE_BITS):
        store_tile(target, target_start, 0, load_vector(source, source_start))
        source_start += source_stride
        target_start += target_stride
    # Slicing first removes Numba's negative-index check from the loop.
    source_tail = source[source_start:]
    target_tail = target[target_start:]
    for lane in range(n_values & (LANES - 1)):
        target_tail[lane] = source_tail[lane]
