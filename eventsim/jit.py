"""How kernels are compiled: cached on disk, without the GIL, and without reference counting.

A kernel takes arrays, allocates nothing and reports through its return value. Indices are checked before it runs.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "nnan"}}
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


@intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into every cache, as data

    return numba.void(array, numba.int64), generate


prefetch: Callable[[Any, int], None] = _prefetch
"""In a kernel, start fetching ``array[index]`` from memory. It never faults, whatever the index."""
