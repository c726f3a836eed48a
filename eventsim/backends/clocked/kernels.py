"""Compiled CPU kernels over lists of events. `bounds[sample, step]` is where a row of events starts."""

from typing import Any

import numpy as np
from numba import prange

from eventsim._base.jit import inlined, kernel, parallel_kernel
from eventsim._base.timing import step_of
from eventsim.backends.clocked.tiles import add_rows, add_tile

_step_of = inlined(step_of)


@parallel_kernel
def bin_events(
    times: Any, units: Any, amplitudes: Any, offsets: Any, steps: Any, dt: float,
    places: Any, bounds: Any, row_units: Any, row_values: Any,
) -> None:  # fmt: skip
    """Sum the events of each unit in each step. Each thread keeps in `places` where it last wrote each unit."""
    for thread in prange(len(places)):
        place = places[thread]
        for sample in range(np.int64(thread), len(steps), len(places)):
            count = e = offsets[sample]
            for step in range(bounds.shape[1]):
                bounds[sample, step] = row_start = count
                # The last step also takes what rounding would put at the very end.
                stop = (
                    offsets[sample + 1]
                    if step >= steps[sample] - 1
                    else _end_of_step(times, e, offsets[sample + 1], step, dt)
                )
                for k in range(np.uint64(e), np.uint64(stop)):
                    # Without branches, since whether a unit has been seen is a coin toss.
                    unit = units[k]
                    is_new = place[unit] < row_start
                    row_units[np.uint64(count)], row_values[np.uint64(count)] = unit, 0
                    place[unit] = slot = count if is_new else place[unit]
                    row_values[np.uint64(slot)] += amplitudes[k] if len(amplitudes) else 1
                    count += is_new
                e = stop


@inlined
def _end_of_step(times: Any, start: int, stop: int, step: int, dt: float) -> int:
    for stride in (16, 1):
        while start + stride <= stop and _step_of(times[np.uint64(start + stride - 1)], dt) <= step:
            start += stride
    return start


@parallel_kernel
def count_nonzero(raster: Any, counts: Any) -> None:
    n_steps, n_samples, _ = raster.shape
    for row in prange(n_steps * n_samples):
        step, sample = divmod(np.int64(row), n_samples)
        values, count = raster[step, sample], np.int32(0)
        for j in range(len(values)):
            count = np.int32(count + (values[j] != 0))
        counts[sample, step + 1] = count


@parallel_kernel
def list_nonzero(raster: Any, bounds: Any, units: Any, values: Any) -> None:
    n_steps, n_samples, _ = raster.shape
    for sample in prange(n_samples):
        for step in range(n_steps):
            row, slot, stop, j = (
                raster[step, sample],
                np.uint64(bounds[sample, step]),
                bounds[sample, step + 1],
                np.uint64(0),
            )
            while np.int64(slot) < stop:
                units[slot], values[slot] = j, row[j]
                slot += np.uint64(row[j] != 0)
                j += np.uint64(1)


@kernel
def transpose(bounds: Any, units: Any, values: Any, starts: Any, samples: Any, sorted_values: Any) -> None:
    """Regroup the events of one step by unit. `starts` is zeros, two longer than there are units."""
    for sample in range(len(bounds)):
        for unit in units[bounds[sample, 0] : bounds[sample, 1]]:
            starts[unit + np.uint32(2)] += 1
    for unit in range(2, len(starts)):
        starts[unit] += starts[unit - 1]
    for sample in range(len(bounds)):
        for e in range(bounds[sample, 0], bounds[sample, 1]):
            cursor = units[np.uint64(e)] + np.uint32(1)
            samples[np.uint64(starts[cursor])], sorted_values[np.uint64(starts[cursor])] = sample, values[np.uint64(e)]
            starts[cursor] += 1


@parallel_kernel
def add_dense(bounds: Any, units: Any, values: Any, weights: Any, out: Any) -> None:
    """`out[sample] += events @ weights`, for the events of one step."""
    for sample in prange(len(bounds)):
        start, stop = bounds[sample, 0], bounds[sample, 1]
        if start < stop:
            add_rows(units[start:stop], values[start:stop], weights, out[sample])


@parallel_kernel
def add_tiled(bounds: Any, units: Any, values: Any, tiles: Any, scratch: Any, out: Any) -> None:
    """`out[step, sample] += events @ weights`, with the weights in tiles. `scratch` is [job, tile's width]."""
    width, shares = tiles.shape[2], len(scratch) // len(tiles)
    for job in prange(len(scratch)):
        tile, share = divmod(np.int64(job), shares)
        total = scratch[job]
        for sample in range(share, len(bounds), shares):
            for step in range(bounds.shape[1] - 1):
                start, stop = bounds[sample, step], bounds[sample, step + 1]
                if start == stop:
                    continue
                row = out[step, sample, tile * width : (tile + 1) * width]
                if len(row) == width:
                    add_tile(units[start:stop], values[start:stop], tiles[tile], row, 0)
                    continue
                for j in range(len(row)):
                    total[j] = row[j]
                add_tile(units[start:stop], values[start:stop], tiles[tile], total, 0)
                for j in range(len(row)):
                    row[j] = total[j]


@parallel_kernel
def add_sparse(
    bounds: Any, units: Any, values: Any, row_starts: Any, targets: Any, weights: Any, lags: Any, out: Any
) -> None:
    """`out[step + lag, sample, target] += value * weight` for each synapse of each event. `lags` may be empty."""
    for sample in prange(len(bounds)):
        for step in range(bounds.shape[1] - 1):
            row = out[step, sample]
            for e in range(bounds[sample, step], bounds[sample, step + 1]):
                value, start, stop = values[e], np.uint64(row_starts[units[e]]), np.uint64(row_starts[units[e] + 1])
                if len(lags):
                    for k in range(start, stop):
                        out[step + lags[k], sample, targets[k]] += value * weights[k]
                else:
                    for k in range(start, stop):
                        row[targets[k]] += value * weights[k]
