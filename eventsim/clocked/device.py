"""Choosing a device, and all the code that only CUDA runs: fusing elementwise work and replaying graphs."""

from collections.abc import Callable, Hashable
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

import numba
import torch

from eventsim.errors import EventsimError

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_GRAPHS = 64


def checked_device(name: str | torch.device | None) -> torch.device:
    """The named device, or by default CUDA where there is one."""
    name = ("cuda" if torch.cuda.is_available() else "cpu") if name is None else str(name)
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdigit() or name == kind)):
        raise EventsimError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise EventsimError(f"device {name!r} was asked for, but torch finds no such CUDA GPU here; use device 'cpu'")
    return torch.device(name)


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy or torch type."""
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")


def checked_dtype(dtype: Any) -> torch.dtype:
    name = dtype_name(dtype)
    if name not in ("float32", "float64"):
        raise EventsimError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
    return getattr(torch, name)


def uses_rasters(device: torch.device) -> bool:
    """Whether activity travels as rasters on this device, and not as lists of events."""
    return device.type != "cpu"


def follow_torch_threads() -> None:
    """Let the compiled CPU kernels use as many threads as torch does, so that there is one setting."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # starting numba's pool resets the OpenMP runtime that they share
        torch.set_num_threads(threads)


def fused(function: Function, device: torch.device) -> Function:
    """``function`` with its elementwise operations fused into one kernel, on CUDA with Triton."""
    return _compiled(function) if device.type == "cuda" and _has_triton(device) else function


@cache
def _compiled(function: Any) -> Any:
    return torch.compile(function, dynamic=True)


@cache
def _has_triton(device: torch.device) -> bool:
    return find_spec("triton") is not None and torch.cuda.get_device_capability(device) >= (7, 0)


class Replay:
    """Calls work that touches only lasting tensors, in place. On CUDA, repeated calls replay a graph.

    A call runs as it is the first time its key comes, which also compiles it, and is captured the second time. The
    key must name all that the work depends on, other than the contents of those tensors.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}
        self._pool: Any = None

    def __call__(self, key: Hashable, work: Callable[[], object]) -> None:
        if self._device.type != "cuda":
            work()
            return
        with torch.cuda.device(self._device):
            if key not in self._graphs:
                if len(self._graphs) < _MOST_GRAPHS:
                    self._graphs[key] = None
                work()
                return
            graph = self._graphs[key]
            if graph is None:
                graph = self._graphs[key] = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool=self._pool):
                    work()
                self._pool = graph.pool()  # no graph leaves a result in its own memory, so they can share it
            graph.replay()
