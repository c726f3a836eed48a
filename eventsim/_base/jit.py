"""How kernels are compiled: cached on disk, without the GIL, and without reference counting.

A kernel takes arrays and makes none. Indices are checked before it runs.
"""

import hashlib
import os
import re
import threading
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (eventsim[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
_HELPER = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_pool = threading.Lock()  # held by whoever is using numba's threads, and for ever in a forked child
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


def source_files(module: str) -> set[Path]:
    """The file of a module of this package, and those of all that it imports from the package, however indirectly."""
    root, found, waiting = Path(import_module("eventsim").__path__[0]).parent, set(), [module]
    while waiting:
        path = root.joinpath(*waiting.pop().split(".")).with_suffix(".py")
        if path not in found and path.is_file():
            found.add(path)
            for parent, names in _IMPORT.findall(path.read_text("utf-8")):
                waiting += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return found


@cache
def _sources_digest(module: str) -> str:
    """numba's cache looks only at a kernel's own file, and would miss a change in a helper or a constant."""
    sources = b"".join(path.read_bytes() for path in sorted(source_files(module)))
    return hashlib.sha256(sources + bytes([bool(numba.config.BOUNDSCHECK)])).hexdigest()[:12]


def _cached(function: Any, **options: Any) -> Any:
    """`function` compiled, under a name of its own for these sources and options, which names the cache file."""
    twin = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    twin.__qualname__ += f"_{_sources_digest(function.__module__)}{'_parallel' * options.get('parallel', False)}"
    try:
        return numba.njit(cache=True, **options, **_OPTIONS)(twin)
    except RuntimeError:
        warnings.warn("no folder for compiled kernels can be written; set NUMBA_CACHE_DIR to keep them", stacklevel=1)
        return numba.njit(**options, **_OPTIONS)(twin)


def kernel(function: Function) -> Function:
    """A function that Python calls."""
    return _cached(function, _nrt=False, forceinline=False)


def parallel_kernel(function: Function) -> Function:
    """A function that Python calls, whose `prange` loops are spread over numba's threads while those are free.

    Entering them from two threads at once, or in a forked child, aborts the process. There a serial twin runs.
    """
    spread, serial = _cached(function, parallel=True), _cached(function)

    def call(*arguments: Any) -> Any:
        if not _pool.acquire(blocking=False):
            return serial(*arguments)
        try:
            return spread(*arguments)
        finally:
            _pool.release()

    return cast(Function, call)


def set_threads(count: int) -> None:
    """Say how many threads the parallel kernels that this thread calls may use."""
    if not _pool.locked():
        numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def helper(function: Function) -> Function:
    """A function that only kernels call. It stays apart, so that its loops have the registers to themselves."""
    return cast(Function, numba.njit(forceinline=False, **_HELPER)(function))


def inlined(function: Function) -> Function:
    """A small function that only kernels call, and that disappears into them."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER)(function))
