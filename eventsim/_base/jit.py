"""How kernels are compiled: cached on disk, without the GIL, and without reference counting.

A kernel takes arrays and makes none. Indices are checked before it runs.
"""

import os
import re
import threading
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.cgutils import if_unlikely, unpack_tuple
from numba.extending import intrinsic
from xxhash import xxh3_64_hexdigest

from eventsim._base.linking import Helper, HelperCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (eventsim[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
    "no_cfunc_wrapper": True,
}
_HELPER = _OPTIONS | {"nopython": True, "_nrt": False, "no_cpython_wrapper": True}
_KERNEL = {"_nrt": False, "forceinline": False, "pipeline_class": KernelCompiler}

_routines: list[Any] = []  # their code lives as long as they do

_pool = threading.Lock()  # held by whoever is using numba's threads, and for ever in a forked child
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pool.acquire(blocking=False))


def source_files(module: str) -> set[Path]:
    """The file of a module of this package, and those of all that it imports from the package, however indirectly."""
    found, waiting = set(), [module]
    while waiting:
        path, _, imported = _source_of(waiting.pop())
        if path and path not in found:
            found.add(path)
            waiting += imported
    return found


@cache
def _source_of(module: str) -> tuple[Path | None, bytes, list[str]]:
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = [
        name
        for parent, names in _IMPORT.findall(source.decode())
        for name in (parent, *(f"{parent}.{name}" for name in re.findall(r"\b[a-z]\w+", names)))
    ]
    return path if source else None, source, imported


@cache
def _sources_digest(module: str) -> str:
    """numba's cache looks only at a kernel's own file, and would miss a change in a helper or a constant."""
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(source_files(module))))


def _cached(function: Any, variant: Any = None, **options: Any) -> Any:
    """`function` compiled under a name, and so in a cache file, that no other sources, variant or processor share."""
    target = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "CPU_NAME", "CPU_FEATURES")]
    twin = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    twin.__qualname__ += "_" + xxh3_64_hexdigest(
        f"{_sources_digest(function.__module__)} {variant} {get_host_cpu_name()} {target}".encode()
    )
    try:
        return numba.njit(cache=True, **options, **_OPTIONS)(twin)
    except RuntimeError:
        warnings.warn("no folder for compiled kernels can be written; set NUMBA_CACHE_DIR to keep them", stacklevel=1)
        return numba.njit(**options, **_OPTIONS)(twin)


def kernel(function: Function) -> Function:
    """A function that Python calls."""
    return _cached(function, **_KERNEL)


@cache
def _described(record: Any) -> tuple[Any, str]:
    """Its type in numba and its text, which take longer than loading a routine does."""
    return numba.from_dtype(record), repr(record)


@cache
def address_of(routine: Any, *records: Any) -> int:
    """Compile a function of records of these dtypes, which returns nothing, for kernels to `call` by its address.

    So a kernel need not know its routines, and each is compiled only if a network uses it.
    """
    types, names = zip(*map(_described, records), strict=True)
    compiled, signature = _cached(routine, names, no_cpython_wrapper=True, **_KERNEL), numba.void(*types)
    compiled.compile(signature)
    _routines.append(result := compiled.overloads[signature.args])
    return int(result.library.get_pointer_to_function(result.fndesc.mangled_name))


@intrinsic
def call(typing_context: Any, address: Any, *records: Any) -> Any:
    """Call a routine. It may take a record for one of a longer dtype that begins with the same fields."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = context.call_conv.get_function_type(numba.void, records)
        function, arguments = builder.inttoptr(values[0], prototype.as_pointer()), unpack_tuple(builder, values[1])
        status, _ = context.call_conv.call_function(builder, function, numba.void, records, arguments)
        with if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)

    return numba.void(numba.intp, numba.types.StarArgTuple(records)), generate


def parallel_kernel(function: Function) -> Function:
    """A function that Python calls, whose `prange` loops are spread over numba's threads while those are free.

    Entering them from two threads at once, or in a forked child, aborts the process. There a serial twin runs.
    """
    spread, serial = _cached(function, "parallel", parallel=True), _cached(function)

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
    return cast(Function, Helper(function, {}, _HELPER | {"forceinline": False}, HelperCompiler))


def inlined(function: Function) -> Function:
    """A small function that only kernels call, and that disappears into them."""
    return cast(Function, Helper(function, {}, _HELPER | {"forceinline": True}, HelperCompiler))


def by_record(usual: Function, **others: Any) -> Function:
    """An inlined function. Where its first argument has a field named in `others`, that function takes its place."""
    chosen, twins = inlined(usual), {field: inlined(other) for field, other in others.items()}

    def choose(kinds: Any) -> Any:
        return next((twin for field, twin in twins.items() if field in kinds[0].fields), chosen)

    either: Any = inlined(usual)
    either.get_call_template = lambda kinds, keywords: choose(kinds).get_call_template(kinds, keywords)
    either.get_overload = lambda kinds: choose(kinds).get_overload(kinds)
    return cast(Function, either)
