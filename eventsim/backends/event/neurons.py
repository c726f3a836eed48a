"""What happens to the neurons of one population: being queued, firing, being released, being recorded.

The queue holds a time that is never late for every neuron that can fire before the population's horizon. An entry
that comes due is solved exactly, always from the population's last input or the neuron's own last spike. So spike
times do not depend, even in the last bit, on when the engine happened to look.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.timing import INSTANT
from eventsim.backends.event import heap
from eventsim.backends.event.dynamics import (
    Basis,
    basis_after,
    evolve,
    first_crossing,
    highest_within,
    reach_of,
    safe_wait,
    stored_change,
)
from eventsim.backends.event.tables import (
    FREE,
    HOLD,
    REFRACTORY,
    SHUNT,
    SHUNTED,
    cells_in,
    flags_in,
    floats,
    indices,
    integers,
    neurons_in,
)

_EARLY = 1.0 - 2.0**-30  # keeps a bound early in spite of its own rounding
_NEGLIGIBLE = 1e-100  # smaller states are cleared before they become slow subnormal numbers


@inlined
def cell_of(population: Any, j: int) -> Any:
    cells = cells_in(population.cells)
    return cells[j if len(cells) > 1 else 0]


@inlined
def basis_at(population: Any, cell: Any, t: float) -> Basis:
    if population.uniform and t == population.now:
        return Basis(population.basis_now[0], population.basis_now[1], population.basis_now[2])
    return basis_after(cell, t - population.origin)


@inlined
def state_of(population: Any, j: int, basis: Basis, t: float) -> tuple[float, float]:
    x, y = floats(population.x)[j], floats(population.y)[j]
    return basis.a * x + basis.b * y + cell_of(population, j).drift * (t - population.origin), basis.c * y


@helper
def restart(population: Any) -> None:
    """Put the population at the start of a sample."""
    x, y, bars, u_start = (
        floats(population.x),
        floats(population.y),
        floats(population.bars),
        floats(population.u_start),
    )
    neurons = neurons_in(population.neurons)
    for j in range(population.size):
        x[j], y[j], bars[j] = u_start[j], 0.0, cell_of(population, j).bar
        neurons[j].due, neurons[j].since, neurons[j].solved_at, neurons[j].phase = np.inf, 0.0, -1, FREE
    population.crossings.count = population.releases.count = population.deliveries = population.probe = 0
    population.origin = population.horizon = population.swept = 0.0
    open_instant(population, 0.0)


@helper
def open_instant(population: Any, t: float) -> None:
    """Make t the time from which crossings are solved, and move the origin there if it is far behind."""
    if t - population.origin > population.span:
        x, y = floats(population.x), floats(population.y)
        basis = basis_after(cell_of(population, 0), t - population.origin)
        for j in range(population.size):
            cell = cell_of(population, j)
            if not population.uniform:
                basis = basis_after(cell, t - population.origin)
            u, i = state_of(population, j, basis, t)
            u, i = u if abs(u) > _NEGLIGIBLE else 0.0, i if abs(i) > _NEGLIGIBLE else 0.0
            x[j], y[j] = u + cell.shear * i, i
        population.origin = t
    population.now = t
    population.instant += 1
    basis = basis_after(cell_of(population, 0), t - population.origin)
    population.basis_now[0], population.basis_now[1], population.basis_now[2] = basis


@inlined
def _queue(population: Any, j: int, time: float) -> None:
    neuron = neurons_in(population.neurons)[j]
    if time < neuron.due:  # a later entry stays in the heap, and is skipped when it comes up
        neuron.due, neuron.solved_at = time, -1
        heap.push(population.crossings, time, j)


@helper
def consider(population: Any, j: int, t: float, u: float, i: float) -> None:
    """Queue neuron j, which is in state (u, i) at time t, if it may fire before the horizon."""
    if floats(population.bars)[j] < np.inf:
        time = t + safe_wait(cell_of(population, j), u, i) * _EARLY
        if time <= population.horizon:
            # Nothing is earlier than t, so in a crowded queue each neuron takes only one more place in this instant.
            crowded = population.crossings.count + population.size >= population.crossings.entries.length
            _queue(population, j, t if crowded else time)


@helper
def sweep(population: Any, t: float, horizon: float) -> None:
    """Move the horizon, and queue every neuron that may fire before it."""
    population.swept, population.deliveries = t, 0
    if not population.uniform:
        population.horizon = np.inf
        for j in range(population.size):
            u, i = state_of(population, j, basis_at(population, cell_of(population, j), t), t)
            consider(population, j, t, u, i)
        return
    population.horizon = horizon
    x, y, bars = floats(population.x), floats(population.y), floats(population.bars)
    a, b, c = basis_at(population, cell_of(population, 0), t)
    reach = reach_of(cell_of(population, 0), horizon - t)
    flags = flags_in(population.flags)
    for j in range(len(x)):
        flags[j] = highest_within(reach, a * x[j] + b * y[j], c * y[j]) >= bars[j]
    eights = integers(population.flag_words)
    for word in range(len(eights)):
        if eights[word]:
            for j in range(8 * word, 8 * word + 8):
                if flags[j]:
                    consider(population, j, t, a * x[j] + b * y[j], c * y[j])


@helper
def examine(population: Any, log: Any, next_input: float) -> None:
    """Take the earliest entry of the queue: fire its neuron, or queue it again at a better time."""
    t = heap.earliest(population.crossings)
    j = heap.pop(population.crossings)
    neuron = neurons_in(population.neurons)[j]
    if neuron.due != t:
        return
    neuron.due = np.inf
    if neuron.solved_at == population.instant:
        _fire(population, log, j, t)
        return
    cell, start = cell_of(population, j), max(population.now, neuron.since)
    u, i = state_of(population, j, basis_at(population, cell, start), start)
    wait, exact = first_crossing(cell, u, i, max(next_input, population.horizon) - start)
    if exact and start + wait <= t:
        _fire(population, log, j, start + wait)
    elif exact and start + wait < next_input:
        _queue(population, j, start + wait)
        neuron.solved_at = population.instant
    elif exact:  # input comes first, and from there it will be solved again
        _queue(population, j, max(start + wait * _EARLY, next_input))


@inlined
def on_tick(t: float, tick: float) -> float:
    """The multiple of ``tick`` that is the same instant as t, or else t.

    Jumps pass a spike time on through sums of delays and refractory times. Left alone, the rounding of these sums
    would build up until spikes that belong together fell into different instants.
    """
    nearest = np.rint(t / tick) * tick
    return nearest if abs(nearest - t) <= 0.5 * INSTANT * t else t


@helper
def _fire(population: Any, log: Any, j: int, t: float) -> None:
    cell, neuron, times = cell_of(population, j), neurons_in(population.neurons)[j], floats(log.times)
    stamp = on_tick(t, population.tick) if cell.jump_gain and population.tick else t
    times[log.stop] = max(stamp, times[log.stop - 1]) if log.stop > log.start else stamp
    indices(log.units)[log.stop] = j
    log.stop += 1
    neuron.since = t
    if population.reset_kind == SHUNT:
        at_shunt = floats(population.at_shunt)
        at_shunt[2 * j], at_shunt[2 * j + 1] = state_of(population, j, basis_at(population, cell, t), t)
        neuron.phase, floats(population.bars)[j] = SHUNTED, np.inf
    elif cell.refractory == 0:
        _reset(population, j, t, True)
    else:
        neuron.phase, floats(population.bars)[j] = REFRACTORY, np.inf
        heap.push(population.releases, stamp + cell.refractory, j)
        if population.reset_kind != HOLD:  # a held voltage is set at its release, which also drops the jumps between
            _reset(population, j, t, True)


@helper
def release(population: Any, t: float) -> None:
    """End the earliest refractory time."""
    j = heap.pop(population.releases)
    neuron = neurons_in(population.neurons)[j]
    neuron.phase, neuron.since, floats(population.bars)[j] = FREE, t, cell_of(population, j).bar
    _reset(population, j, t, population.reset_kind == HOLD)


@helper
def _reset(population: Any, j: int, t: float, apply: bool) -> None:
    """Apply the reset, if asked to, and look ahead from the state that leaves."""
    if t - population.origin > population.span:
        open_instant(population, t)
    cell = cell_of(population, j)
    basis = basis_at(population, cell, t)
    u, i = state_of(population, j, basis, t)
    if apply:
        du = cell.reset - u if population.reset_kind == HOLD else -cell.reset
        floats(population.x)[j] += stored_change(basis, du, 0.0)[0]
        u += du
    consider(population, j, t, u, i)


@inlined
def next_probe(population: Any) -> float:
    times = floats(population.probe_times)
    return times[population.probe] if population.probe < len(times) else np.inf


@helper
def record(population: Any, sample: int) -> None:
    """Write down the voltages at the next probe time."""
    t, chosen = next_probe(population), integers(population.probe_neurons)
    row = (sample * population.probe_times.length + population.probe) * len(chosen)
    for column, j in enumerate(chosen):
        cell, neuron, at_shunt = cell_of(population, j), neurons_in(population.neurons)[j], floats(population.at_shunt)
        if neuron.phase == SHUNTED:
            u = evolve(cell, at_shunt[2 * j], at_shunt[2 * j + 1], t - neuron.since)[0]
        elif neuron.phase == REFRACTORY and population.reset_kind == HOLD:
            u = cell.reset
        else:
            u = state_of(population, j, basis_at(population, cell, t), t)[0]
        floats(population.probe_values)[row + column] = cell.base + u
    population.probe += 1
