"""SciPy's LAPACK, called without the GIL.

The wrappers in `scipy.linalg.lapack` hold the GIL, which blocks Ctrl-C, and omit some routines.
"""

import ctypes
import functools
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, cython_lapack

from xorcube.utils.typing import Array

_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def call_lapack(name: str, *arguments: Array | int | str) -> int:
    """Call a routine with all arguments but its last, `info`, which is returned.

    Matrices must be in Fortran order, or be slices of such, and have the routine's dtype.
    """
    routine, integer_type = _load_routine(name)

    def get_pointer(argument: Array | int | str) -> object:
        if isinstance(argument, np.ndarray):
            assert argument.flags.f_contiguous or argument.strides[0] == argument.itemsize
            return ctypes.c_void_p(argument.ctypes.data)
        return (
            argument.encode() if isinstance(argument, str) else ctypes.byref(integer_type(argument))
        )

    info = integer_type()
    routine(*map(get_pointer, arguments), ctypes.byref(info))
    assert info.value >= 0, f"Argument {-info.value} of {name} is invalid."
    return info.value


@functools.cache
def _load_routine(name: str) -> tuple[Callable[..., None], type[ctypes.c_int | ctypes.c_int64]]:
    """Return the function, and the integer type in its C signature."""
    capsule = cython_lapack.__pyx_capi__[name]
    signature = _get_capsule_name(capsule)
    routine = ctypes.CFUNCTYPE(None)(_get_capsule_pointer(capsule, signature))
    return routine, ctypes.c_int if signature.endswith(b" int *)") else ctypes.c_int64


def multiply_matrices(left: Array, right: Array) -> Array:
    """Return `left @ right` from SciPy's BLAS, for use between calls of its LAPACK.

    NumPy and SciPy each have a thread pool whose idle threads spin, so alternating them is slow.
    """
    transpose_left = not left.flags.f_contiguous
    transpose_right = not right.flags.f_contiguous
    return blas.dgemm(
        1.0,
        left.T if transpose_left else left,
        right.T if transpose_right else right,
        trans_a=transpose_left,
        trans_b=transpose_right,
    )
