"""The product for a convolution that has been unrolled into sparse weights, on the CPU.

A source that reaches one channel of a feature map at some position reaches them all. With the channels side by side,
its synapses are a few short rows, which vector instructions add, and equal rows need only be stored once.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from numpy.typing import DTypeLike, NDArray

from eventsim._base.jit import inlined, parallel_kernel
from eventsim._base.memory import CACHE_LINE, aligned
from eventsim.backends.clocked.tiles import scatter_line

_PROBED_SOURCES = 61  # a prime, so that they do not line up with the rows of a feature map
_MOST_PADDING = 4  # stored values per synapse


def by_position(weights: Any, shape: tuple[int, ...], dtype: DTypeLike) -> list[NDArray[Any]] | None:
    """The arrays of :func:`add_channels` for CSR weights onto a feature map, or None if they have no such rows."""
    from scipy.sparse import csr_array

    n_positions, lanes = math.prod(shape[1:]), CACHE_LINE // np.dtype(dtype).itemsize
    width = -(-shape[0] // lanes) * lanes
    channels, positions = np.divmod(np.arange(weights.shape[1], dtype=np.int32), n_positions)

    def in_rows(part: Any) -> Any:
        columns = (positions * width + channels)[part.indices]
        wide = csr_array((part.data.astype(dtype), columns, part.indptr), (part.shape[0], n_positions * width))
        return wide.tobsr((1, width))

    probe = weights[np.linspace(0, weights.shape[0] - 1, _PROBED_SOURCES).astype(int)]
    if not 0 < in_rows(probe).nnz <= _MOST_PADDING * probe.nnz:
        return None
    blocks = in_rows(weights)
    rows, row_of = _distinct(blocks.data[:, 0])
    scratch = aligned((torch.get_num_threads(), n_positions, width), dtype)
    return [blocks.indptr.astype(np.int64), blocks.indices.astype(np.uint32), row_of, rows, scratch]


def _distinct(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.uint32]]:
    """Each row once, and the place of every row among those. Sorting a digest is far quicker than sorting rows."""
    words = rows.view(np.uint32)  # in whole 64-bit words, changes of sign would cancel
    digests = np.einsum("ij,j", words, np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64))
    _, firsts, places = np.unique(digests, return_index=True, return_inverse=True)
    if not np.array_equal(rows[firsts[places]], rows):
        firsts = places = np.arange(len(rows))
    distinct = aligned((len(firsts), rows.shape[1]), rows.dtype)
    return np.take(rows, firsts, axis=0, out=distinct), places.astype(np.uint32)


@parallel_kernel
def add_channels(
    bounds: Any, units: Any, values: Any, starts: Any, positions: Any, row_of: Any, rows: Any, scratch: Any, out: Any
) -> None:
    """``out[step, sample] += events @ weights``. ``scratch`` is [thread, position, channel]."""
    n_positions = scratch.shape[1]
    for thread in prange(len(scratch)):
        for sample in range(np.int64(thread), len(bounds), len(scratch)):
            for step in range(bounds.shape[1] - 1):
                start, stop = bounds[sample, step], bounds[sample, step + 1]
                events = units[start:stop], values[start:stop]
                if (stop - start) * starts[-1] > n_positions * len(starts):  # enough to pay for the change of layout
                    _add_side_by_side(*events, starts, positions, row_of, rows, scratch[thread], out[step, sample])
                else:
                    _add_in_place(*events, starts, positions, row_of, rows, n_positions, out[step, sample])


@inlined
def _add_side_by_side(
    units: Any, values: Any, starts: Any, positions: Any, row_of: Any, rows: Any, total: Any, out: Any
) -> None:
    n_positions, width = total.shape
    for position in range(n_positions):
        for channel in range(width):
            total[position, channel] = 0
    for e in range(len(units)):
        start, stop = starts[units[e]], starts[units[e] + 1]
        for first in range(0, width, CACHE_LINE // total.itemsize):
            scatter_line(values[e], rows, row_of[start:stop], total, positions[start:stop], first)
    for channel in range(len(out) // n_positions):
        plane = out[channel * n_positions :]
        for position in range(n_positions):
            plane[position] += total[position, channel]


@inlined
def _add_in_place(
    units: Any, values: Any, starts: Any, positions: Any, row_of: Any, rows: Any, n_positions: int, out: Any
) -> None:
    for e in range(len(units)):
        for k in range(np.uint64(starts[units[e]]), np.uint64(starts[units[e] + 1])):
            row, column = rows[row_of[k]], out[positions[k] :: n_positions]
            for channel in range(len(column)):
                column[channel] += values[e] * row[channel]
