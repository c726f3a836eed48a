"""How kernels are compiled: cached on disk, without the GIL, and without reference counting.

A kernel takes arrays, allocates nothing and reports through its return value. Indices are checked before it runs.
"""

import hashlib
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "nnan"}}
_HELPER = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@cache
def _sources_digest() -> str:
    """numba's cache looks only at a kernel's own file, and would miss a change in the helpers and constants that it uses.

    So the key covers every source file of the package, wherever it lies and whatever it says.
    """
    package = Path(import_module("eventsim").__path__[0])
    sources = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(sources + bytes([bool(numba.config.BOUNDSCHECK)])).hexdigest()[:12]


def _cached(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_sources_digest()}"  # which names the cache file
    try:
        return cast(Function, numba.njit(cache=True, **options, **_OPTIONS)(function))
    except RuntimeError:
        warnings.warn("no folder for compiled kernels can be written; set NUMBA_CACHE_DIR to keep them", stacklevel=1)
        return cast(Function, numba.njit(**options, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """A function that Python calls."""
    return _cached(function, _nrt=False)


def parallel_kernel(function: Function) -> Function:
    """A function that Python calls, whose ``prange`` loops are spread over threads."""
    return _cached(function, parallel=True)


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
