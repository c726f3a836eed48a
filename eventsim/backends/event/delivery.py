"""Carrying spikes across connections.

Spikes are queued, never synapses: a source's log is already sorted, so each connection just keeps a cursor into it.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined, prefetch
from eventsim.backends.event import heap
from eventsim.backends.event.dynamics import highest_within, reach_of, stored_change
from eventsim.backends.event.neurons import basis_at, cell_of, consider, state_of
from eventsim.backends.event.tables import DENSE, SPARSE, floats, indices, integers

SPIKE_SHIFT = 28
"""A spike in flight is ``spike << SPIKE_SHIFT | synapses of its row reached so far``."""


@inlined
def _next_spike(link: Any, source: Any) -> float:
    return floats(source.times)[link.cursor] + link.delay if link.cursor < source.stop else np.inf


@inlined
def next_arrival(link: Any, source: Any) -> float:
    return min(_next_spike(link, source), heap.earliest(link.in_flight))


@inlined
def _amplitude(source: Any, spike: int) -> float:
    return floats(source.amplitudes)[spike] if source.amplitudes.length else 1.0


@inlined
def deliver(population: Any, link: Any, source: Any, instant_end: float) -> int:
    """Deliver all that arrives by ``instant_end``, at the population's present instant. Returns the synapses served."""
    served = 0
    while _next_spike(link, source) <= instant_end:
        spike = link.cursor
        link.cursor += 1
        unit = np.int64(indices(source.units)[spike])
        if link.kind == DENSE:
            row = floats(link.weights)[unit * population.size : (unit + 1) * population.size]
            _deliver_row(population, row, _amplitude(source, spike))
            served += len(row)
            continue
        start, stop = integers(link.row_starts)[unit], integers(link.row_starts)[unit + 1]
        if link.kind == SPARSE:
            _prefetch_rows(link, source)
            _deliver_synapses(population, link, start, stop, _amplitude(source, spike))
            served += stop - start
        elif start < stop:
            heap.push(link.in_flight, floats(source.times)[spike] + floats(link.delays)[start], spike << SPIKE_SHIFT)
    while heap.earliest(link.in_flight) <= instant_end:
        served += _deliver_staggered(population, link, source)
    return served


@inlined
def _prefetch_rows(link: Any, source: Any) -> None:
    """The spikes in flight are known, so their synapses can be on their way from memory while these are served."""
    units, row_starts = indices(source.units), integers(link.row_starts)
    if link.cursor + 1 < source.stop:
        prefetch(row_starts, units[link.cursor + 1])
    if link.cursor < source.stop:
        start = row_starts[units[link.cursor]]
        for k in range(start, min(row_starts[units[link.cursor] + 1], start + 256), 8):
            prefetch(floats(link.weights), k)
            prefetch(indices(link.targets), k)


@inlined
def _deliver_row(population: Any, row: Any, amplitude: float) -> None:
    """One vector pass. The sweep that follows the instant finds who may fire."""
    if not population.uniform:
        for j in range(len(row)):
            _deliver_one(population, j, amplitude * row[j])
        return
    x, y, cell = floats(population.x), floats(population.y), cell_of(population, 0)
    basis = basis_at(population, cell, population.now)
    dx, dy = stored_change(basis, amplitude * cell.jump_gain, amplitude * cell.current_gain)
    if dy == 0:
        for j in range(len(row)):
            x[j] += row[j] * dx
    else:
        for j in range(len(row)):
            x[j] += row[j] * dx
            y[j] += row[j] * dy


@helper
def _deliver_synapses(population: Any, link: Any, start: int, stop: int, amplitude: float) -> None:
    targets, weights = indices(link.targets)[start:stop], floats(link.weights)[start:stop]
    if not population.uniform:
        for k in range(len(targets)):
            _deliver_one(population, int(targets[k]), amplitude * weights[k])
        return
    x, y, cell, t = floats(population.x), floats(population.y), cell_of(population, 0), population.now
    basis = basis_at(population, cell, t)
    dx, dy = stored_change(basis, amplitude * cell.jump_gain, amplitude * cell.current_gain)
    reach, lowest_bar = reach_of(cell, max(population.horizon - t, 0.0)), population.lowest_bar
    for k in range(len(targets)):
        j = targets[k]
        new_x, new_y = x[j] + weights[k] * dx, y[j] + weights[k] * dy
        x[j], y[j] = new_x, new_y
        u, i = basis.a * new_x + basis.b * new_y, basis.c * new_y
        if highest_within(reach, u, i) >= lowest_bar:
            consider(population, int(j), t, u, i)


@helper
def _deliver_one(population: Any, j: int, weight: float) -> None:
    """For a neuron with a basis of its own."""
    if weight == 0:
        return
    cell, t = cell_of(population, j), population.now
    basis = basis_at(population, cell, t)
    dx, dy = stored_change(basis, weight * cell.jump_gain, weight * cell.current_gain)
    floats(population.x)[j] += dx
    floats(population.y)[j] += dy
    u, i = state_of(population, j, basis, t)
    consider(population, j, t, u, i)


@helper
def _deliver_staggered(population: Any, link: Any, source: Any) -> int:
    """Serve the synapses of the earliest spike in flight that share the next delay, and send it on."""
    flight = heap.pop(link.in_flight)
    spike = flight >> SPIKE_SHIFT
    unit, delays = np.int64(indices(source.units)[spike]), floats(link.delays)
    row_end = integers(link.row_starts)[unit + 1]
    start = integers(link.row_starts)[unit] + flight - (spike << SPIKE_SHIFT)
    stop = start + 1
    while stop < row_end and delays[stop] == delays[start]:
        stop += 1
    _deliver_synapses(population, link, start, stop, _amplitude(source, spike))
    if stop < row_end:
        heap.push(link.in_flight, floats(source.times)[spike] + delays[stop], flight + stop - start)
    return stop - start
