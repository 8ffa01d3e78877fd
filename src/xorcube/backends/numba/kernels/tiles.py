"""A register tile type for Numba, with its loads and stores.

A tile has a fixed number of rows, each a SIMD vector of LANES float32 values. Lanes are
consecutive vertices, and LANES of them form a block. Rows are the items that reuse one load:
samples in the reservoir and the head, output channels in a convolution. A tile with one row is
called a vector. A tile loaded from a float64 array is wide: it has LANES float64 lanes.

Loops over rows run while the IR is generated, so kernels are unrolled although their source is
not. `arithmetic` defines the operations on tiles.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model

from xorcube.backends.numba.kernels.codegen import (
    I32,
    Args,
    Overload,
    emit_call,
    emit_pointer,
    emit_row_pointers,
    emit_shuffle,
)
from xorcube.backends.numba.kernels.jit import CPU_FEATURES, Floats, subroutine
from xorcube.utils.typing import Array

LANE_BITS = 4
LANES = 1 << LANE_BITS

# The largest tile height that leaves registers free for the operands.
if "+avx512f" in CPU_FEATURES:
    ROWS = 8
elif CPU_FEATURES & {"+avx2", "+neon"}:
    ROWS = 4
else:
    ROWS = 2
WIDE_ROWS = 8 if ROWS == 8 else ROWS // 2

type Tile = Any  # a value of `TileType`, which exists only in compiled code

VECTOR = ir.VectorType(ir.FloatType(), LANES)
WIDE_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
INDEX_VECTOR = ir.VectorType(I32, LANES)
LANE_MASK = ir.VectorType(ir.IntType(1), LANES)

_CACHE_LINE_BYTES = 64


def aligned_zeros(*shape: int, dtype: type = np.float32) -> Array:
    """Allocate zeros aligned to a cache line, so that no vector load is split across two."""
    size = math.prod(shape)
    buffer: Array = np.zeros(size + LANES, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def allocate_workspace(size: int) -> Array:
    """Allocate `size` zeros after `find_aligned_start`, which is quicker than `aligned_zeros`."""
    return np.zeros(size + LANES, np.float32)


@subroutine
def find_aligned_start(workspace: Floats) -> int:
    return -int(np.int64(workspace.ctypes.data)) % _CACHE_LINE_BYTES // workspace.itemsize


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class TileType(types.Type):
    """The Numba type of a tile."""

    def __init__(self, n_rows: int, dtype: types.Float = types.float32) -> None:
        self.n_rows = n_rows
        self.dtype = dtype
        super().__init__(f"Tile{n_rows}_{dtype}")

    @property
    def row_type(self) -> ir.VectorType:
        return VECTOR if self.dtype == types.float32 else WIDE_VECTOR


@register_model(TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, tile: TileType) -> None:
        super().__init__(manager, tile, ir.ArrayType(tile.row_type, tile.n_rows))


def unpack_rows(builder: IRBuilder, tile: Value) -> list[Value]:
    return [builder.extract_value(tile, row) for row in range(tile.type.count)]


def pack_rows(builder: IRBuilder, rows: Sequence[Value]) -> Value:
    return cgutils.pack_array(builder, rows)


def emit_splat(builder: IRBuilder, scalar: Value) -> Value:
    """Return a vector with `scalar` in every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, I32(0))
    return emit_shuffle(builder, vector, vector, [0] * LANES)


def _infer_tile_type(array: types.Type, n_rows: int, writable: bool = False) -> TileType | None:
    """Return the type of a tile of `array`, or None unless it is a flat floating-point array."""
    if not (isinstance(array, types.Array) and array.ndim == 1 and array.layout == "C"):
        return None
    if array.dtype not in types.real_domain or (writable and not array.mutable):
        return None
    return TileType(n_rows, array.dtype)


@intrinsic(prefer_literal=True)
def load_tile(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    stride: types.Integer,
    n_rows: types.Integer,
) -> Overload:
    """Load row r from `array[start + r * stride:][:LANES]`. `n_rows` must be a constant."""
    if not isinstance(n_rows, types.IntegerLiteral):
        return None
    tile = _infer_tile_type(array, n_rows.literal_value)
    if tile is None:
        return None

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        row_type = tile.row_type
        pointers = emit_row_pointers(context, builder, sig, args, args[2], tile.n_rows, row_type)
        rows = [builder.load(pointer, align=4, typ=row_type) for pointer in pointers]
        return pack_rows(builder, rows)

    return tile(array, types.intp, types.intp, n_rows), codegen


@intrinsic
def load_vector(typing_context: Context, array: types.Array, start: types.Integer) -> Overload:
    """Load `array[start:][:LANES]`."""
    vector = _infer_tile_type(array, 1)
    if vector is None:
        return None

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        pointer = emit_pointer(context, builder, sig, args, vector.row_type)
        return pack_rows(builder, [builder.load(pointer, align=4, typ=vector.row_type)])

    return vector(array, types.intp), codegen


def _make_broadcast(array: types.Array, n_rows: int, *more_args: types.Type) -> Overload:
    tile = _infer_tile_type(array, n_rows)
    if tile is None:
        return None

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        element = tile.row_type.element
        pointers = emit_row_pointers(context, builder, sig, args, args[1].type(1), n_rows, element)
        rows = [emit_splat(builder, builder.load(pointer, typ=element)) for pointer in pointers]
        return pack_rows(builder, rows)

    return tile(array, types.intp, *more_args), codegen


@intrinsic
def broadcast(typing_context: Context, array: types.Array, start: types.Integer) -> Overload:
    """Fill row r with `array[start + r]`, for ROWS rows of float32 or WIDE_ROWS of float64."""
    return _make_broadcast(array, ROWS if array.dtype == types.float32 else WIDE_ROWS)


@intrinsic(prefer_literal=True)
def broadcast_rows(
    typing_context: Context, array: types.Array, start: types.Integer, n_rows: types.Integer
) -> Overload:
    """Fill row r with `array[start + r]`. `n_rows` must be a constant."""
    if not isinstance(n_rows, types.IntegerLiteral):
        return None
    return _make_broadcast(array, n_rows.literal_value, n_rows)


@intrinsic
def gather_pairs(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    stride: types.Integer,
    rows: TileType,
    columns: TileType,
) -> Overload:
    """Gather the vectors `array[i]` and `array[i + 1]`, for `i = start + rows * stride + columns`.

    `rows` and `columns` are float32 vectors with integer values.
    """
    vector = TileType(1)
    pair_type = ir.VectorType(VECTOR.element, 2)
    if not _infer_tile_type(array, 1) == rows == columns == vector:
        return None

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        row_indices = builder.fptosi(unpack_rows(builder, args[3])[0], INDEX_VECTOR)
        column_indices = builder.fptosi(unpack_rows(builder, args[4])[0], INDEX_VECTOR)
        strides = emit_splat(builder, builder.trunc(args[2], I32))
        offsets = builder.add(builder.mul(row_indices, strides), column_indices)
        # Spill the offsets to the stack: a scalar load is cheaper than extracting a lane.
        spilled = cgutils.alloca_once(builder, INDEX_VECTOR)
        builder.store(offsets, spilled)
        parts = []
        for lane in range(LANES):
            lane_pointer = builder.gep(builder.bitcast(spilled, I32.as_pointer()), [I32(lane)])
            offset = builder.load(lane_pointer, typ=I32)
            index = builder.add(args[1], builder.sext(offset, args[1].type))
            pointer = emit_pointer(context, builder, sig, (args[0], index), pair_type)
            parts.append(builder.load(pointer, align=4, typ=pair_type))
        # Concatenate the pairs into two vectors, then deinterleave those.
        while len(parts) > 2:
            lanes = range(2 * parts[0].type.count)
            parts = [
                emit_shuffle(builder, first, second, lanes)
                for first, second in zip(parts[::2], parts[1::2], strict=True)
            ]
        even = emit_shuffle(builder, parts[0], parts[1], range(0, 2 * LANES, 2))
        odd = emit_shuffle(builder, parts[0], parts[1], range(1, 2 * LANES, 2))
        return cgutils.pack_array(builder, [pack_rows(builder, [even]), pack_rows(builder, [odd])])

    return types.UniTuple(vector, 2)(array, types.intp, types.intp, vector, vector), codegen


@intrinsic
def store_tile(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    stride: types.Integer,
    tile: TileType,
) -> Overload:
    """Store row r in `array[start + r * stride:][:LANES]`. A vector ignores `stride`."""
    if not isinstance(tile, TileType):
        return None
    if tile != _infer_tile_type(array, tile.n_rows, writable=True):
        return None

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> None:
        row_type = tile.row_type
        pointers = emit_row_pointers(context, builder, sig, args, args[2], tile.n_rows, row_type)
        for pointer, row in zip(pointers, unpack_rows(builder, args[3]), strict=True):
            builder.store(row, pointer, align=4)

    return types.void(array, types.intp, types.intp, tile), codegen


@intrinsic(prefer_literal=True)
def store_outer(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    left_stride: types.Integer,
    right_stride: types.Integer,
    n_right_rows: types.Integer,
    tile: TileType,
) -> Overload:
    """Store the rows (i, j) of an outer product at `start + i * left_stride + j * right_stride`."""
    if not isinstance(n_right_rows, types.IntegerLiteral):
        return None
    count = n_right_rows.literal_value

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> None:
        for i, rows in enumerate(itertools.batched(unpack_rows(builder, args[5]), count)):
            target = args[0], builder.add(args[1], builder.mul(args[2], args[2].type(i)))
            pointers = emit_row_pointers(context, builder, sig, target, args[3], count, VECTOR)
            for pointer, row in zip(pointers, rows, strict=True):
                builder.store(row, pointer, align=4)

    return types.void(array, types.intp, types.intp, types.intp, n_right_rows, tile), codegen


@intrinsic
def add_row_sums(
    typing_context: Context, array: types.Array, start: types.Integer, tile: TileType
) -> Overload:
    """Add the sum of row r to `array[start + r]`. Every row is reduced in the same order."""
    if not tile == _infer_tile_type(array, ROWS, writable=True) == TileType(ROWS):
        return None

    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> None:
        # Each iteration halves the lanes per row, and packs two vectors into one.
        vectors = unpack_rows(builder, args[2])
        width = LANES
        while width > 1:
            width //= 2
            lanes = range(sum(vector.type.count for vector in vectors[:2]))
            low_lanes = [lane for lane in lanes if not lane & width]
            high_lanes = [lane for lane in lanes if lane & width]
            vectors = [
                builder.fadd(
                    emit_shuffle(builder, first, second, low_lanes),
                    emit_shuffle(builder, first, second, high_lanes),
                )
                for first, second in zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            ]
        [sums] = vectors
        pointer = emit_pointer(context, builder, sig, args, sums.type)
        previous = builder.load(pointer, align=4, typ=sums.type)
        builder.store(builder.fadd(previous, sums), pointer, align=4)

    return types.void(array, types.intp, tile), codegen


def _make_prefetch(array: types.Array, n_lines: int, is_write: bool) -> Overload:
    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        hints = (I32(int(is_write)), I32(3), I32(1))  # access, maximum locality, data cache
        for line in range(n_lines):
            index = builder.add(args[1], args[1].type(line * LANES))
            address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
            emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(array, types.intp), codegen


@intrinsic
def prefetch(typing_context: Context, array: types.Array, index: types.Integer) -> Overload:
    """Prefetch the cache line of `array[index]`. `index` may be out of bounds."""
    return _make_prefetch(array, 1, is_write=False)


@intrinsic
def prefetch_tile(typing_context: Context, array: types.Array, start: types.Integer) -> Overload:
    """Prefetch ROWS consecutive vectors."""
    return _make_prefetch(array, ROWS, is_write=False)


@intrinsic
def prefetch_tile_for_write(
    typing_context: Context, array: types.Array, start: types.Integer
) -> Overload:
    """Prefetch ROWS consecutive vectors, and invalidate other cores' copies of them."""
    return _make_prefetch(array, ROWS, is_write=True)
