"""Scatter matrices (centered Gram matrices) of bit or byte series, using exact integer products.

A SIMD vector holds 4 times as many bytes as float32 values, and 32 times as many bits.
"""

from collections.abc import Callable

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from xorcube.backends.numba.kernels.codegen import (
    I32,
    Args,
    Overload,
    emit_call,
    emit_pointer,
    emit_shuffle,
)
from xorcube.backends.numba.kernels.jit import (
    CPU_FEATURES,
    ConstDoubles,
    Floats,
    Ints,
    Words,
    inline,
    kernel,
)
from xorcube.backends.numba.kernels.tiles import ROWS

# The length of a row must be a multiple of this many words.
LINE_WORDS = 8
# The shape of one tile of the output matrix.
_TILE_ROWS = ROWS // 2
TILE_COLUMNS = 4
_VECTOR_WORDS = 8 if ROWS == 8 else 4
# Words per chunk of a row: a tile's operands must fit in the L1 cache, and its sums in int32.
_CHUNK_SIZE = 512

_I16 = ir.IntType(16)
_I64 = ir.IntType(64)
_WORD_VECTOR = ir.VectorType(_I64, _VECTOR_WORDS)
_ACCUMULATOR = ir.VectorType(I32, 2 * _VECTOR_WORDS)


def _emit_bit_products(builder: IRBuilder, sums: Value, left: Value, right: Value) -> Value:
    """Return `sums` plus `popcount(left & right)`."""
    name = f"llvm.ctpop.v{_VECTOR_WORDS}i64"
    counts = emit_call(builder, name, _WORD_VECTOR, builder.and_(left, right))
    return builder.add(sums, builder.bitcast(counts, _ACCUMULATOR))


def _emit_byte_products(builder: IRBuilder, sums: Value, left: Value, right: Value) -> Value:
    """Return `sums` plus the bytewise products `left * (right - 128)`."""
    right = builder.xor(right, _WORD_VECTOR([0x8080808080808080] * _VECTOR_WORDS))
    if "+avx512vnni" in CPU_FEATURES:
        operands = (builder.bitcast(left, _ACCUMULATOR), builder.bitcast(right, _ACCUMULATOR))
        return emit_call(builder, "llvm.x86.avx512.vpdpbusd.512", _ACCUMULATOR, sums, *operands)
    # LLVM recognizes this pattern of 16-bit products as a pairwise multiply-add (pmaddwd).
    int16_vector = ir.VectorType(_I16, 4 * _VECTOR_WORDS)
    int32_vector = ir.VectorType(I32, 4 * _VECTOR_WORDS)
    left = builder.bitcast(left, int16_vector)
    right = builder.bitcast(right, int16_vector)
    byte_shift = int16_vector([8] * int16_vector.count)
    low_bytes = (builder.shl(left, byte_shift), builder.shl(right, byte_shift))
    for a, b in low_bytes, (left, right):
        unsigned = builder.lshr(a, byte_shift)
        signed = builder.ashr(b, byte_shift)
        products = builder.mul(
            builder.sext(unsigned, int32_vector), builder.sext(signed, int32_vector)
        )
        even = emit_shuffle(builder, products, products, range(0, int32_vector.count, 2))
        odd = emit_shuffle(builder, products, products, range(1, int32_vector.count, 2))
        sums = builder.add(sums, builder.add(even, odd))
    return sums


def _make_tile_intrinsic(emit_products: Callable[..., Value]) -> Callable[..., tuple[int, ...]]:
    @intrinsic
    def multiply_tile(
        typing_context: Context,
        words: types.Array,
        row_starts: types.UniTuple,
        column_starts: types.UniTuple,
        n_words: types.Integer,
    ) -> Overload:
        """Return the dot products over `n_words` words of each row with each column."""
        tile_size = _TILE_ROWS * TILE_COLUMNS

        def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
            def load_words(starts: Value, index: int, offset: Value) -> Value:
                start = builder.add(builder.extract_value(starts, index), offset)
                pointer = emit_pointer(context, builder, sig, (args[0], start), _WORD_VECTOR)
                return builder.load(pointer, align=8, typ=_WORD_VECTOR)

            zero = _ACCUMULATOR(None)
            accumulators = [cgutils.alloca_once_value(builder, zero) for _ in range(tile_size)]
            loop = cgutils.for_range_slice(builder, _I64(0), args[3], _I64(_VECTOR_WORDS))
            with loop as (offset, _):
                rows = [load_words(args[1], i, offset) for i in range(_TILE_ROWS)]
                columns = [load_words(args[2], i, offset) for i in range(TILE_COLUMNS)]
                for i, accumulator in enumerate(accumulators):
                    row, column = divmod(i, TILE_COLUMNS)
                    sums = builder.load(accumulator)
                    sums = emit_products(builder, sums, rows[row], columns[column])
                    builder.store(sums, accumulator)
            name = f"llvm.vector.reduce.add.v{_ACCUMULATOR.count}i32"
            totals = [
                emit_call(builder, name, I32, builder.load(accumulator))
                for accumulator in accumulators
            ]
            return cgutils.pack_array(builder, totals)

        result = types.UniTuple(types.int32, tile_size)
        return result(words, row_starts, column_starts, types.intp), codegen

    return multiply_tile


_multiply_bits = _make_tile_intrinsic(_emit_bit_products)
_multiply_bytes = _make_tile_intrinsic(_emit_byte_products)


@inline
def _get_row_starts(row: int, last_row: int, stride: int, word: int) -> tuple[int, int, int, int]:
    """Return the index of `word` in four consecutive rows, clamped to `last_row`."""
    second = min(row + 1, last_row)
    third = min(row + 2, last_row)
    fourth = min(row + 3, last_row)
    return (
        row * stride + word,
        second * stride + word,
        third * stride + word,
        fourth * stride + word,
    )


@kernel
def compute_scatter_rows(
    words: Words,
    row_sums: ConstDoubles,
    scales: ConstDoubles,
    n_steps: int,
    is_binary: bool,
    start: int,
    stop: int,
    scratch: Ints,
    out: Floats,
) -> None:
    """Write rows `start:stop` of a stack of scatter matrices to `out`, lower triangles only.

    `words` is `[matrix][row][word]`, `row_sums` is `[matrix][row]`, and `scales` is `[row]`.
    `scratch` must hold the requested rows of one matrix, padded by TILE_COLUMNS rows and columns.
    """
    n_rows = len(scales)
    stride = len(words) // len(row_sums)
    sum_offset = 0 if is_binary else 128 * n_steps
    scratch_stride = n_rows + TILE_COLUMNS
    while start < stop:
        matrix_start = start - start % n_rows
        end = min(stop, matrix_start + n_rows)
        for i in range((end - start + TILE_COLUMNS) * scratch_stride):
            scratch[i] = 0
        for word in range(0, stride, _CHUNK_SIZE):
            n_words = min(_CHUNK_SIZE, stride - word)
            for column in range(matrix_start, end, TILE_COLUMNS):
                column_starts = _get_row_starts(column, end - 1, stride, word)
                for row in range(max(start, column), end, _TILE_ROWS):
                    row_starts = _get_row_starts(row, end - 1, stride, word)
                    if is_binary:
                        tile = _multiply_bits(words, row_starts, column_starts, n_words)
                    else:
                        tile = _multiply_bytes(words, row_starts, column_starts, n_words)
                    products = scratch[(row - start) * scratch_stride + column - matrix_start :]
                    for i in range(_TILE_ROWS):
                        for j in range(TILE_COLUMNS):
                            products[i * scratch_stride + j] += tile[i * TILE_COLUMNS + j]
        for row in range(start, end):
            mean = row_sums[row] / n_steps
            scale = scales[row - matrix_start]
            products = scratch[(row - start) * scratch_stride :]
            out_row = out[row * n_rows :]
            column_sums = row_sums[matrix_start:]
            for column in range(row - matrix_start + 1):
                centered = products[column] - mean * (column_sums[column] - sum_offset)
                out_row[column] = centered * scale * scales[column]
        start = end
