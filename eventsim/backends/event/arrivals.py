"""Listing what a link brings within one window.

Spikes are queued, never synapses. A source's log is sorted, so a link keeps a cursor into it. With several delays, each
row is sorted by delay, and a spike in flight keeps its place in its row.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import LANES, count_of, counting_from, packed, smaller, spread
from eventsim._base.vectors import appended, load, prefetch, reserve, store, view, widened
from eventsim.backends.event.tables import DENSE, RUNS, SINGLES

_AHEAD = 16  # spikes
ROWS_AHEAD = 4
"""Rows whose synapses are on their way from memory while one is delivered."""


@inlined
def delayed(time: float, carry: float, delay: Any) -> tuple[Any, Any]:
    """`time + delay`, and its carry: all that rounding has left out of it so far (Knuth's two-sum).

    A jump passes a spike time on through sums of delays and refractory times. Without the carry, their rounding would
    build up round a cycle, until spikes that belong together fell into different instants.
    """
    total = time + delay
    part = total - time
    return total, (time - (total - part)) + (delay - part) + carry


@inlined
def arrival_after(link: Any, source: Any, spikes: int) -> float:
    """When the spike after so many more begins to arrive."""
    return view(source.times)[link.cursor + spikes] + link.delay if link.cursor + spikes < source.stop else np.inf


@inlined
def next_arrival(link: Any, source: Any) -> float:
    return smaller(arrival_after(link, source, 0), link.next_flight)


@helper
def list_arrivals(stage: Any, link: Any, source: Any, cut: float) -> None:
    """Fill the link's rows, or its single events, with all that reaches this thread's neurons before `cut`."""
    if link.kind == SINGLES and not (link.delays.length or link.row_of.length):
        _list_short_rows(link, source, cut)
        return
    times, units, row_starts = view(source.times), view(source.units), view(link.row_starts)
    spike, count = link.cursor, 0
    while spike < source.stop and times[spike] + link.delay < cut:
        time, row, shift = times[spike], units[spike] - link.first_unit, 0
        carry = view(source.carries)[spike] if source.carries.length else 0.0
        amplitude = view(source.amplitudes)[spike] if source.amplitudes.length else 1.0
        spike += 1
        if spike + _AHEAD < source.stop:
            _fetch_rows(link, units[spike + _AHEAD], units[spike + _AHEAD // 2])
        if not 0 <= row < link.n_units:
            continue
        if link.row_of.length:
            row, shift = widened(view(link.row_of)[row]), widened(view(link.shifts)[row])
        if link.delays.length:
            flight = appended(link.flights)
            flight.next, flight.time, flight.carry, flight.amplitude = time, time, carry, amplitude
            flight.position, flight.stop = row_starts[row], row_starts[row + 1]
            if link.kind != RUNS:
                prefetch(view(link.delays), flight.position)
                fetch_synapses(link, flight.position, flight.position + 1)
            continue
        time, carry = delayed(time, carry, link.delay)
        if link.kind == DENSE:
            _add_row(link, time, carry, amplitude, row * link.row_length, 0, 0)
        elif link.kind == RUNS:
            _add_run(stage, link, time, carry, amplitude, row, shift)
        else:
            count = _add_singles(
                stage, link, count, time, carry, amplitude, row_starts[row], row_starts[row + 1], shift
            )
    link.cursor = spike
    if link.flights.length:
        count = _fly(stage, link, cut)
    _set_count(link, count)


@inlined
def _list_short_rows(link: Any, source: Any, cut: float) -> None:
    """The same for rows of a few synapses, where reading the link's fields anew for each spike would take longest."""
    sent, units, row_starts = view(source.times), view(source.units), view(link.row_starts)
    sent_carries, amplitudes = view(source.carries), view(source.amplitudes)
    targets, weights, low, high = view(link.targets), view(link.weights), link.low, link.high
    delay, first_unit, n_units, last = link.delay, link.first_unit, link.n_units, source.stop
    has_carries, is_graded, spike, count = source.carries.length > 0, source.amplitudes.length > 0, link.cursor, 0
    (times, neurons, amounts, carries), room = _room_for(link, 0, 0), link.carries.capacity - LANES
    while spike < last and sent[spike] + delay < cut:
        if spike + 2 * _AHEAD < last:
            prefetch(row_starts, units[spike + 2 * _AHEAD] - first_unit)
            if 0 <= units[spike + _AHEAD] - first_unit < n_units:
                start = row_starts[units[spike + _AHEAD] - first_unit]
                prefetch(targets, start)
                prefetch(weights, start)
        row = units[spike] - first_unit
        if 0 <= row < n_units:
            start, stop = row_starts[row], row_starts[row + 1]
            if count + stop - start > room:
                times, neurons, amounts, carries = _room_for(link, count, stop - start)
                room = link.carries.capacity - LANES
            time, carry = delayed(sent[spike], sent_carries[spike] if has_carries else 0.0, delay)
            amplitude = amplitudes[spike] if is_graded else 1.0
            while start < stop:
                j, amount = targets[start], amplitude * weights[start]
                times[count], neurons[count], amounts[count], carries[count] = time, j, amount, carry
                start, count = start + 1, count + ((low <= j) & (j < high))
        spike += 1
    link.cursor = spike
    _set_count(link, count)


@inlined
def _fetch_rows(link: Any, later_unit: int, unit: int) -> None:
    """Start loading where a later spike's row is, and the row of an earlier one."""
    if link.kind != DENSE and not (link.row_of.length or link.delays.length):
        prefetch(view(link.row_starts), later_unit - link.first_unit)
        if 0 <= unit - link.first_unit < link.n_units:
            start = view(link.row_starts)[unit - link.first_unit]
            prefetch(view(link.targets), start)
            prefetch(view(link.weights), start)


@inlined
def _add_row(link: Any, time: float, carry: float, amplitude: float, start: int, stop: int, shift: int) -> None:
    row = appended(link.rows)
    row.time, row.carry, row.amplitude, row.start, row.stop, row.shift = time, carry, amplitude, start, stop, shift


@inlined
def _add_run(stage: Any, link: Any, time: float, carry: float, amplitude: float, run: int, shift: int) -> None:
    start, stop = view(link.run_starts)[run], view(link.run_stops)[run]
    if link.row_of.length and stage.high - stage.low < stage.size:  # where a shared row parts depends on its shift
        start = first_from(view(link.targets), start, stop, stage.low - shift)
        stop = first_from(view(link.targets), start, stop, stage.high - shift)
    if start < stop:
        _add_row(link, time, carry, amplitude, start, stop, shift)
        if link.rows.length <= ROWS_AHEAD:
            fetch_synapses(link, start, stop)


@inlined
def fetch_synapses(link: Any, start: int, stop: int) -> None:
    """Start loading them. Past the first few, the processor sees the pattern by itself."""
    for k in range(start, min(stop, start + 128), 2 * LANES):
        prefetch(view(link.targets), k)
        prefetch(view(link.weights), k)
        prefetch(view(link.weights), k + LANES)


@inlined
def first_from(targets: Any, start: int, stop: int, lowest: int) -> int:
    """The place of the first of some ascending targets that is at least `lowest`."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if targets[middle] < lowest else (start, middle)
    return start


@inlined
def _set_count(link: Any, count: int) -> None:
    link.times.length = link.neurons.length = link.amounts.length = link.carries.length = count


@inlined
def _room_for(link: Any, count: int, more: int) -> tuple[Any, Any, Any, Any]:
    if count + more + LANES > link.carries.capacity:
        _set_count(link, count)
        room = 2 * (count + more + LANES)
        return (
            reserve(link.times, room),
            reserve(link.neurons, room),
            reserve(link.amounts, room),
            reserve(link.carries, room),
        )
    return view(link.times), view(link.neurons), view(link.amounts), view(link.carries)


@inlined
def _add_singles(
    stage: Any, link: Any, count: int, time: float, carry: float, amplitude: float, start: int, stop: int, shift: int
) -> int:
    times, neurons, amounts, carries = _room_for(link, count, stop - start)
    targets, weights, low, high = view(link.targets), view(link.weights), link.low, link.high
    is_alone = stage.high - stage.low == stage.size
    for k in range(start, stop):
        j = targets[k] + shift
        times[count], neurons[count], amounts[count], carries[count] = time, j, amplitude * weights[k], carry
        count += 1 if is_alone else (low <= j) & (j < high)
    return count


@inlined
def _fly(stage: Any, link: Any, cut: float) -> int:
    """Take each spike in flight as far along its row as the window goes. Returns the number of single events."""
    flights, delays, count, flying, earliest = view(link.flights), view(link.delays), 0, 0, np.inf
    for f in range(link.flights.length):
        flights[flying] = flights[f]
        flight = flights[flying]
        if flight.next < cut:
            k = flight.position
            if link.kind == RUNS:
                while k < flight.stop and flight.time + delays[k] < cut:
                    time, carry = delayed(flight.time, flight.carry, delays[k])
                    _add_run(stage, link, time, carry, flight.amplitude, k, 0)
                    k += 1
            else:
                k, count = _fly_singly(stage, link, flight, count, cut)
            if k == flight.stop:
                continue
            flight.position, flight.next = k, flight.time + delays[k]
        earliest = smaller(earliest, flight.next)
        flying += 1
    link.flights.length, link.next_flight = flying, earliest
    return count


@inlined
def _fly_singly(stage: Any, link: Any, flight: Any, count: int, cut: float) -> tuple[int, int]:
    k, stop, arrived = flight.position, flight.stop, LANES
    times, neurons, amounts, carries = _room_for(link, count, stop - k)
    delays, targets, weights = view(link.delays), view(link.targets), view(link.weights)
    while arrived == LANES:
        time, carry = delayed(flight.time, flight.carry, load(delays, k))
        due, j = (time < cut) & (counting_from(k) < stop), load(targets, k)
        own = due & (j >= link.low) & (j < link.high)
        store(times, count, packed(time, own))
        store(neurons, count, packed(j, own))
        store(amounts, count, packed(load(weights, k) * flight.amplitude, own))
        store(carries, count, packed(carry, own) if link.jump else spread(0.0))
        arrived = count_of(due)
        k, count = k + arrived, count + count_of(own)
    for ahead in (LANES, 2 * LANES):
        prefetch(delays, k + ahead)
        prefetch(weights, k + ahead)
    prefetch(targets, k + 2 * LANES)
    return k, count
