"""Compiled CPU kernels over lists of events. ``bounds[sample, step]`` is where a row of events starts."""

from typing import Any

import numpy as np
from numba import prange

from eventsim.jit import inlined, kernel, parallel_kernel
from eventsim.timing import step_of

_step_of = inlined(step_of)


@kernel
def bin_events(
    times: Any, units: Any, amplitudes: Any, offsets: Any, steps: Any, dt: float,
    place: Any, bounds: Any, row_units: Any, row_values: Any,
) -> None:  # fmt: skip
    """Sum the events of each unit in each step. ``place`` is scratch: where each unit was last written."""
    place[:] = -1
    count = 0
    for sample in range(len(steps)):
        e, stop = offsets[sample], offsets[sample + 1]
        for step in range(bounds.shape[1]):
            bounds[sample, step] = row_start = count
            last = step >= steps[sample] - 1  # it also takes what rounding would put at the very end
            while e < stop and (last or _step_of(times[np.uint64(e)], dt) <= step):
                unit = units[np.uint64(e)]
                # Without branches, since whether a unit has been seen is a coin toss.
                is_new = place[unit] < row_start
                row_units[np.uint64(count)], row_values[np.uint64(count)] = unit, 0
                place[unit] = slot = count if is_new else place[unit]
                row_values[np.uint64(slot)] += amplitudes[np.uint64(e)] if len(amplitudes) else 1
                count += is_new
                e += 1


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
    """Regroup the events of one step by unit. ``starts`` is zeros, two longer than there are units."""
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


@inlined
def add_rows(units: Any, values: Any, matrix: Any, total: Any) -> None:
    """``total += values @ matrix[units]``, four rows to a pass so that ``total`` is loaded and stored less."""
    whole = len(units) - len(units) % 4
    for e in range(0, whole, 4):
        a, b, c, d = matrix[units[e]], matrix[units[e + 1]], matrix[units[e + 2]], matrix[units[e + 3]]
        p, q, r, s = values[e], values[e + 1], values[e + 2], values[e + 3]
        for j in range(len(total)):
            total[j] = total[j] + p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for e in range(whole, len(units)):
        a, p = matrix[units[e]], values[e]
        for j in range(len(total)):
            total[j] += p * a[j]


@parallel_kernel
def add_dense(bounds: Any, units: Any, values: Any, weights: Any, out: Any) -> None:
    """``out[step, sample] += events @ weights``."""
    for sample in prange(len(bounds)):
        for step in range(bounds.shape[1] - 1):
            start, stop = bounds[sample, step], bounds[sample, step + 1]
            if start < stop:
                add_rows(units[start:stop], values[start:stop], weights, out[step, sample])


@parallel_kernel
def add_sparse(
    bounds: Any, units: Any, values: Any, row_starts: Any, targets: Any, weights: Any, lags: Any, out: Any
) -> None:
    """``out[step + lag, sample, target] += value * weight`` for each synapse of each event. ``lags`` may be empty."""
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
