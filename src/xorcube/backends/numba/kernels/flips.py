"""Hamming distances between a bit-packed trajectory and lagged copies of it."""

from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from xorcube.backends.numba.kernels.codegen import Args, Overload
from xorcube.backends.numba.kernels.jit import ConstInts, Ints, Words, kernel

# Words per chunk. Every offset rereads the chunk, so it must fit in the L1 cache.
_CHUNK_SIZE = 2048


@intrinsic
def _popcount(typing_context: Context, word: types.Integer) -> Overload:
    def codegen(context: BaseContext, builder: IRBuilder, sig: Signature, args: Args) -> Value:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), codegen


@kernel
def count_flips(
    words: Words,
    chain_bounds: ConstInts,
    offsets: ConstInts,
    start: int,
    stop: int,
    flip_counts: Ints,
) -> None:
    """Add `popcount(words[j] ^ words[j + offsets[i]])` to `flip_counts[i]`.

    The sum is over `start <= j < stop`, and skips pairs that cross one of `chain_bounds`.
    """
    chain = 0
    while start < stop:
        while chain_bounds[chain + 1] <= start:
            chain += 1
        end = min(start + _CHUNK_SIZE, stop, chain_bounds[chain + 1])
        current = words[start:end]
        for i in range(len(offsets)):
            lagged = words[start + offsets[i] : min(end + offsets[i], chain_bounds[chain + 1])]
            count = 0
            for word in range(len(lagged)):  # LLVM auto-vectorizes this loop
                count += _popcount(current[word] ^ lagged[word])
            flip_counts[i] += count
        start = end
