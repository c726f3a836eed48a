"""How kernels are compiled: cached on disk, without the GIL, and without reference counting.

A kernel takes arrays, allocates nothing and reports through its return value. Indices are checked before it runs.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
_HELPER = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A function that Python calls."""
    return cast(Function, numba.njit(cache=True, _nrt=False, **_OPTIONS)(function))


def parallel_kernel(function: Function) -> Function:
    """A function that Python calls, whose ``prange`` loops are spread over threads."""
    return cast(Function, numba.njit(cache=True, parallel=True, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, numba.njit(**_HELPER)(function))


def inlined(function: Function) -> Function:
    """A small function that only kernels call, and that disappears into them."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER)(function))
