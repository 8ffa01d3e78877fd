"""Kernel compilation: on first use, for one signature, with an on-disk cache."""

import functools
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite.binding import get_process_triple
from numba import config, njit, types
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature
from numpy.typing import NDArray

from xorcube.backends.numba.kernels.pipelines import KernelCompiler, SubroutineCompiler
from xorcube.utils.threads import compilation_lock, run_interruptible

# Flat, contiguous arrays. The Const types accept both read-only and writable arrays, so a
# read-only memory map does not trigger a second compilation.
Floats = Annotated[NDArray[np.float32], types.float32[::1]]
Doubles = Annotated[NDArray[np.float64], types.float64[::1]]
Ints = Annotated[NDArray[np.int64], types.int64[::1]]
Bits = Annotated[NDArray[np.uint16], types.uint16[::1]]
Bytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
Words = Annotated[NDArray[np.uint64], types.uint64[::1]]
ConstFloats = Annotated[NDArray[np.float32], types.Array(types.float32, 1, "C", readonly=True)]
ConstDoubles = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
ConstInts = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "C", readonly=True)]
_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}

_FEATURE_LIST = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# LLVM does not always list the vector extension that every CPU of an architecture has.
_BASELINE_FEATURE = {"x86_64": "+sse2", "aarch64": "+neon", "arm64": "+neon"}.get(
    get_process_triple().partition("-")[0], ""
)
CPU_FEATURES: frozenset[str] = frozenset([*_FEATURE_LIST.split(","), _BASELINE_FEATURE])

# Kernels never allocate, so Numba's runtime (NRT) is disabled. That removes reference counting,
# whose atomic operations would cause contention between threads.
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SUBROUTINE_OPTIONS = {"no_cpython_wrapper": True, "pipeline_class": SubroutineCompiler}


def subroutine[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that only compiled code calls."""
    return njit(**_JIT_OPTIONS, **_SUBROUTINE_OPTIONS)(function)


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a subroutine that is always inlined, so that its tiles stay in registers."""
    return njit(**_JIT_OPTIONS, **_SUBROUTINE_OPTIONS, forceinline=True)(function)


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate an entry point that Python calls. Its annotations define its only signature."""
    dispatcher: Dispatcher = None

    def compile_once() -> None:
        nonlocal dispatcher
        with compilation_lock:
            if dispatcher is None:
                dispatcher = _compile_kernel(function)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        if dispatcher is None:
            # A KeyboardInterrupt inside an LLVM callback would corrupt the kernel.
            run_interruptible(compile_once)
        return dispatcher(*args, **kwargs)

    # Numba names cache files by `__qualname__`, and invalidates them only when the function's
    # source file changes, not when a callee's does.
    function.__qualname__ += f"_{_compute_cache_key()}"
    return wrapper


# A child forked during compilation would inherit Numba's locks in the acquired state.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compilation_lock.acquire,
        after_in_parent=compilation_lock.release,
        after_in_child=compilation_lock.release,
    )


class _FaultTolerantCache(FunctionCache):
    """Treats a corrupt file as a cache miss, and ignores a failed write, as on a full disk."""

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        try:
            # The base method first imports all of Numba's implementations, and SciPy's BLAS. Only
            # a compilation needs those, and it imports them itself.
            return self._load_overload(signature, context)
        except Exception:  # unpickling corrupt data can raise any exception
            with suppress(OSError):
                self.flush()  # `save_overload` reads the index too
            return None

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        with suppress(Exception):  # the index is still corrupt if `flush` failed
            super().save_overload(signature, result)


def _compile_kernel(function: Callable[..., object]) -> Dispatcher:
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(map(_to_numba_type, hints.values()))
    dispatcher = njit(**_JIT_OPTIONS, pipeline_class=KernelCompiler)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        dispatcher._cache = _FaultTolerantCache(function)  # the attribute that cache=True sets
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def _to_numba_type(hint: Any) -> types.Type:
    if get_origin(hint) is tuple:
        return types.Tuple([_to_numba_type(item) for item in get_args(hint)])
    return _SCALAR_TYPES.get(hint) or hint.__metadata__[0]


@functools.cache
def _compute_cache_key() -> str:
    """Hash everything that determines the machine code: all kernel sources and the target CPU."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    target = (sorted(CPU_FEATURES), config.CPU_NAME, config.BOUNDSCHECK)
    return hashlib.sha256(repr((sources, target)).encode()).hexdigest()[:12]
