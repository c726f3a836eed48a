"""The product for a convolution, on the CPU.

A pixel that reaches one channel of a feature map at some position reaches them all. With the channels side by side, its
synapses are a few short rows of the kernels, which vector instructions add.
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
from eventsim.data.spikes import offsets_of
from eventsim.model.convolution import Convolution


def by_position(convolution: Convolution, dtype: DTypeLike) -> list[NDArray[Any]]:
    """The arrays of `add_channels`."""
    (n_out, n_in, *window), (_, height, width) = convolution.kernels.shape, convolution.output_shape
    down, across = convolution.reached(0)[:, None, :, None], convolution.reached(1)[None, :, None, :]
    reaches = ((down >= 0) & (across >= 0)).reshape(-1, math.prod(window))
    positions = (down * width + across).reshape(reaches.shape)[reaches].astype(np.uint32)

    lanes, share = CACHE_LINE // np.dtype(dtype).itemsize, n_out // convolution.groups
    rows = aligned((convolution.input_shape[0], math.prod(window), -(-n_out // lanes) * lanes), dtype)
    rows[:] = 0
    for group, kernels in enumerate(convolution.weights.reshape(-1, share, n_in, math.prod(window))):
        rows[group * n_in :][:n_in, :, group * share : (group + 1) * share] = kernels.transpose(1, 2, 0)
    scratch = aligned((torch.get_num_threads(), height * width, rows.shape[2]), dtype)
    return [offsets_of(reaches.sum(axis=1)), positions, np.nonzero(reaches)[1].astype(np.uint32), rows, scratch]


@parallel_kernel
def add_channels(
    bounds: Any, units: Any, values: Any, starts: Any, positions: Any, taps: Any, rows: Any, scratch: Any, out: Any
) -> None:
    """`out[step, sample] += events @ weights`.

    From `starts[pixel]` on are the `positions` that a pixel reaches, and by which `taps`. `rows` is [source
    channel, tap, target channel], and `scratch` is [thread, position, target channel].
    """
    n_positions = scratch.shape[1]
    for thread in prange(len(scratch)):
        for sample in range(np.int64(thread), len(bounds), len(scratch)):
            for step in range(bounds.shape[1] - 1):
                start, stop = bounds[sample, step], bounds[sample, step + 1]
                events = units[start:stop], values[start:stop]
                if (stop - start) * starts[-1] > n_positions * len(starts):  # enough to pay for the change of layout
                    _add_side_by_side(*events, starts, positions, taps, rows, scratch[thread], out[step, sample])
                else:
                    _add_in_place(*events, starts, positions, taps, rows, n_positions, out[step, sample])


@inlined
def _add_side_by_side(
    units: Any, values: Any, starts: Any, positions: Any, taps: Any, rows: Any, total: Any, out: Any
) -> None:
    n_positions, width = total.shape
    for position in range(n_positions):
        for channel in range(width):
            total[position, channel] = 0
    for e in range(len(units)):
        source, pixel = divmod(units[e], np.uint32(len(starts) - 1))
        start, stop = starts[pixel], starts[pixel + 1]
        for first in range(0, width, CACHE_LINE // total.itemsize):
            scatter_line(values[e], rows[source], taps[start:stop], total, positions[start:stop], first)
    for channel in range(len(out) // n_positions):
        plane = out[channel * n_positions :]
        for position in range(n_positions):
            plane[position] += total[position, channel]


@inlined
def _add_in_place(
    units: Any, values: Any, starts: Any, positions: Any, taps: Any, rows: Any, n_positions: int, out: Any
) -> None:
    for e in range(len(units)):
        source, pixel = divmod(units[e], np.uint32(len(starts) - 1))
        for k in range(np.uint64(starts[pixel]), np.uint64(starts[pixel + 1])):
            row, column = rows[source, taps[k]], out[positions[k] :: n_positions]
            for channel in range(len(column)):
                column[channel] += values[e] * row[channel]
