"""The neuron of Xylo Audio 2, as the simulator xylosim computes it.

In a step a neuron takes its inputs into its currents, lets those decay, moves the voltage, and is tested. Every sum
saturates at 16 bits, so their order matters: inputs and then neurons, each in the order of their numbers.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from eventsim._base.jit import inlined, parallel_kernel
from eventsim.backends.clocked.chips.chip import CURRENT, OPERATIONS, SPIKES, VOLTAGE, Chip, State, Tables, clipped

_BITS = 16
_MOST_INPUT_SPIKES = 15
_LONGEST_SHIFT = 15


def _decay(leak: NDArray[np.float64], is_current: bool) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """A current that lost all of itself would never reach the voltage."""
    shift: NDArray[Any] = np.round(-np.log2(np.clip(leak, 2.0**-_LONGEST_SHIFT, 0.5 if is_current else 1.0)))
    return shift, 2.0**-shift


@inlined
def _loss(value: int, shift: int) -> int:
    """At least 1, unless the value is 0."""
    return max(value >> shift, 1) if value > 0 else value >> shift


@inlined
def _send(tables: Tables, source: int, count: int, currents: Any, counted: Any) -> None:
    for k in range(tables.starts[source], tables.starts[source + 1]):
        target = tables.targets[k]
        total = currents[target, tables.currents[k]] + count * tables.weights[k]
        currents[target, tables.currents[k]] = kept = clipped(total, _BITS)
        counted[target, CURRENT] += kept != total
        counted[target, OPERATIONS] += count


@inlined
def _moved(v: int, shift: int, current: int, bias: int) -> int:
    return clipped(v + clipped(clipped(current - _loss(v, shift), _BITS) + bias, _BITS), _BITS)


@parallel_kernel
def _run(
    tables: Tables, state: State, bounds: Any, units: Any, counts: Any, first_step: int, ends: Any,
    spikes: Any, voltages: Any, unreset: Any,
) -> None:  # fmt: skip
    n_inputs = len(tables.starts) - 1 - len(tables.thresholds)
    for sample in prange(len(ends)):
        given = np.zeros(n_inputs, np.int64)
        _run_sample(
            tables, state, np.int64(sample), given, bounds, units, counts, first_step, ends, spikes, voltages, unreset
        )  # fmt: skip


@inlined
def _run_sample(
    tables: Tables, state: State, sample: Any, given: Any, bounds: Any, units: Any, counts: Any, first_step: int,
    ends: Any, spikes: Any, voltages: Any, unreset: Any,
) -> None:  # fmt: skip
    """`given` is zeros, one for each input."""
    v, free, fired = state.v[sample], state.unreset[sample], state.fired[sample]
    currents, counted = state.currents[sample], state.counted[sample]
    for row in range(min(bounds.shape[1] - 1, ends[sample] - first_step)):
        for e in range(bounds[sample, row], bounds[sample, row + 1]):
            given[units[e]] = min(np.int64(counts[e]), _MOST_INPUT_SPIKES)
            counted[len(v), SPIKES] += np.int64(counts[e]) - given[units[e]]
        for unit in range(len(given)):
            if given[unit]:
                _send(tables, unit, given[unit], currents, counted)
                given[unit] = 0
        for j in range(len(v)):
            if fired[j]:
                _send(tables, len(given) + j, fired[j], currents, counted)
        for j in range(len(v)):
            current, shift, bias = 0, tables.voltage_decays[j], tables.biases[j]
            for k in range(currents.shape[1]):
                currents[j, k] -= _loss(currents[j, k], tables.current_decays[j, k])
                current += currents[j, k]
            free[j], moved = _moved(free[j], shift, current, bias), _moved(v[j], shift, current, bias)
            counted[j, VOLTAGE] += moved != v[j] - _loss(v[j], shift) + current + bias
            due = max(moved, 0) // tables.thresholds[j]
            fired[j] = min(due, tables.most_spikes[j])
            counted[j, SPIKES] += due > fired[j]
            v[j] = moved - fired[j] * tables.thresholds[j]
            spikes[row, sample, j], voltages[row, sample, j], unreset[row, sample, j] = fired[j], v[j], free[j]


XYLO = Chip(
    "Xylo", _run, _decay, decays_first=True, reset="subtract", strict=False, unit=1,
    usual_level=2**12, highest_level=2**13, never=2**15 - 1, currents=(2, 1), spikes_per_step=(31, 1),
    longest_delay=0, longest_pause=0, room=(16, 1000, 8),
)  # fmt: skip
