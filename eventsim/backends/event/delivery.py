"""The two passes over a window's arrivals. Inputs add linearly, so neither needs them in order of time.

The first pass eats slack, and flags the neurons that run out of it. The second adds each input to its target's stored
state, unless that is flagged: those get their inputs listed, to be replayed exactly.
"""

from typing import Any

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import LANES, exp, larger, magnitude, smaller, spread, where
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import appended, load, reserve, store, view, widened
from eventsim.backends.event.arrivals import ROWS_AHEAD, fetch_synapses
from eventsim.backends.event.dynamics import accumulated, response_integral, stored_change
from eventsim.backends.event.state import FLAGGED, flag, flag_lanes
from eventsim.backends.event.tables import DENSE, FIRE, FIRST_PLASTIC, LAST, MEAN, NO_TERM, RUNS


@inlined
def _rise(stage: Any, link: Any, time: float) -> float:
    """The most that a weight of 1 at this time can add to a voltage before the horizon."""
    return smaller(link.jump + link.gain * (stage.horizon - time), link.peak)


@inlined
def own_lanes(stage: Any, link: Any) -> range:
    return range(max(stage.low, link.first_target), min(stage.high, link.first_target + link.row_length), LANES)


@inlined
def _eat(stage: Any, slack: Any, j: int, amount: float) -> None:
    slack[j] = left = slack[j] - larger(amount, 0.0)
    if left <= 0:
        flag(stage, j)


@inlined
def _neuron_of(stage: Any, synapse: int) -> int:
    return view(stage.first_fans)[view(stage.fan_of)[synapse]].neuron


@helper
def eat_slack(stage: Any, link: Any) -> None:
    slack, weights, targets, rows = view(stage.slack), view(link.weights), view(link.targets), view(link.rows)
    n_rows = link.rows.length
    for r in range(n_rows):
        rows[r].rise = rows[r].amplitude * _rise(stage, link, rows[r].time)
    if link.is_plastic:
        for k in range(link.times.length if stage.purpose == FIRE else 0):
            j = _neuron_of(stage, view(link.neurons)[k])
            if slack[j] != FLAGGED:
                flag(stage, j)
    elif link.kind == DENSE:
        for j in own_lanes(stage, link):
            eaten, column = spread(0.0), j - link.first_target
            for r in range(n_rows):
                eaten += larger(load(weights, rows[r].start + column) * rows[r].rise, 0.0)
            left = load(slack, j) - eaten
            store(slack, j, left)
            flag_lanes(stage, j, left <= 0.0)
    elif link.kind == RUNS:
        for r in range(n_rows):
            if r + ROWS_AHEAD < n_rows:
                fetch_synapses(link, rows[r + ROWS_AHEAD].start, rows[r + ROWS_AHEAD].stop)
            rise, shift = rows[r].rise, rows[r].shift
            for k in range(rows[r].start, rows[r].stop):
                _eat(stage, slack, targets[k] + shift, weights[k] * rise)
    else:
        times, neurons, amounts = view(link.times), view(link.neurons), view(link.amounts)
        jump, gain, peak, horizon = link.jump, link.gain, link.peak, stage.horizon
        for k in range(link.times.length):
            _eat(stage, slack, neurons[k], amounts[k] * smaller(jump + gain * (horizon - times[k]), peak))


@inlined
def constants_of(stage: Any, term: int, j: int) -> tuple[float, float, float, float, float]:
    """Neuron j's leak rate, and the rate, mode offset, jump and gain of one of its terms."""
    leak_rate, at = view(stage.leak_rates)[j * stage.stride], term * stage.width + j * stage.stride
    if term == NO_TERM:
        return leak_rate, 0.0, 1.0, 1.0, 0.0
    return leak_rate, view(stage.rates)[at], view(stage.mode_offsets)[at], view(stage.jumps)[at], view(stage.gains)[at]


@inlined
def lane_constants(stage: Any, term: int, j: int) -> tuple[Any, Any, Any, Any, Any]:
    leak_rate, at = load(view(stage.leak_rates), j), term * stage.width + j
    if term == NO_TERM:
        return leak_rate, spread(0.0), spread(1.0), spread(1.0), spread(0.0)
    rate, offset = load(view(stage.rates), at), load(view(stage.mode_offsets), at)
    return leak_rate, rate, offset, load(view(stage.jumps), at), load(view(stage.gains), at)


@inlined
def _change(stage: Any, term: int, constants: Any, time: Any) -> tuple[Any, Any]:
    """What an input of weight 1 at this time adds to x and y."""
    leak_rate, rate, mode_offset, jump, gain = constants
    if stage.purpose >= MEAN:
        dx = measured(stage, leak_rate, rate, jump, gain, time)
        return dx, dx * 0.0
    if term == NO_TERM:
        dx = exp(leak_rate * (time - stage.origin))
        return dx, dx * 0.0
    return stored_change(leak_rate, rate, mode_offset, jump, gain, time - stage.origin)


@helper
def measured(stage: Any, leak_rate: Any, rate: Any, du: Any, di: Any, time: Any) -> Any:
    """What a change of the voltage and of a current at this time adds to the last voltage, or to its integral."""
    left = larger(stage.end - time, 0.0)
    if stage.purpose == LAST:
        i_to_v = exp(smaller(leak_rate, rate) * (0.0 - left)) * accumulated(magnitude(rate - leak_rate), left)
        return du * exp(leak_rate * (0.0 - left)) + di * i_to_v
    leak_rate, rate = leak_rate + stage.discount_rate, rate + stage.discount_rate
    integral = du * accumulated(leak_rate, left) + di * response_integral(leak_rate, rate, left)
    return integral * exp(time * -stage.discount_rate)


@helper
def _collect(stage: Any, j: int, time: float, carry: float, weight: float, term: int) -> None:
    neuron = view(stage.neurons)[j]
    if neuron.n_arrivals:  # a synchronous volley becomes one arrival
        last = view(stage.collected)[neuron.last_arrival]
        if last.term == term > FIRST_PLASTIC and abs(last.time - time) <= 0.25 * INSTANT * time:
            last.weight += weight
            return
    arrival = appended(stage.collected)
    arrival.time, arrival.carry, arrival.weight = time, carry, weight
    arrival.index, arrival.term = neuron.last_arrival, term
    neuron.last_arrival = stage.collected.length - 1
    neuron.n_arrivals += 1


@helper
def deliver(stage: Any, link: Any) -> None:
    rows, term, shared = view(link.rows), link.term, constants_of(stage, link.term, 0)
    if not stage.stride:
        for r in range(link.rows.length):
            dx, dy = _change(stage, term, shared, rows[r].time)
            rows[r].dx, rows[r].dy = dx * rows[r].amplitude, dy * rows[r].amplitude
    y_row = (term + 1) * stage.size if stage.purpose < MEAN else 0  # 0 where only x changes
    if link.is_plastic:
        _collect_plastic(stage, link)
    elif link.kind == DENSE:
        _deliver_dense(stage, link, y_row)
    elif link.kind == RUNS:
        _deliver_runs(stage, link, y_row)
    else:
        _deliver_singles(stage, link, shared, y_row)


@inlined
def _collect_plastic(stage: Any, link: Any) -> None:
    """Their weights are known only in the replay. A readout by voltage has no plastic synapses, and wants none."""
    for k in range(link.times.length if stage.fans.length else 0):
        synapse = view(link.neurons)[k]
        j, time, amplitude = _neuron_of(stage, synapse), view(link.times)[k], view(link.amounts)[k]
        if view(stage.slack)[j] == FLAGGED:
            _collect(stage, j, time, view(link.carries)[k], amplitude, FIRST_PLASTIC - synapse)


@inlined
def _deliver_dense(stage: Any, link: Any, y_row: int) -> None:
    """The replay reads a flagged neuron's inputs from the rows themselves."""
    state, slack, weights = view(stage.state), view(stage.slack), view(link.weights)
    rows, n_rows = view(link.rows), link.rows.length
    for j in own_lanes(stage, link):
        x, y, column = spread(0.0), spread(0.0), j - link.first_target
        if stage.stride:
            constants = lane_constants(stage, link.term, j)
            for r in range(n_rows):
                weight = load(weights, rows[r].start + column) * rows[r].amplitude
                dx, dy = _change(stage, link.term, constants, rows[r].time)
                x, y = x + weight * dx, y + weight * dy
        else:
            for r in range(n_rows):
                weight = load(weights, rows[r].start + column)
                x, y = x + weight * rows[r].dx, y + weight * rows[r].dy
        is_flagged = load(slack, j) == FLAGGED
        store(state, j, load(state, j) + where(is_flagged, 0.0, x))
        if y_row:
            store(state, y_row + j, load(state, y_row + j) + where(is_flagged, 0.0, y))


@inlined
def _deliver_runs(stage: Any, link: Any, y_row: int) -> None:
    state, slack, weights, targets = view(stage.state), view(stage.slack), view(link.weights), view(link.targets)
    for r in range(link.rows.length):
        row = view(link.rows)[r]
        dx, dy, shift = row.dx, row.dy, row.shift
        for k in range(row.start, row.stop):
            j, weight = targets[k] + shift, weights[k]
            if slack[j] == FLAGGED:
                _collect(stage, j, row.time, row.carry, weight * row.amplitude, link.term)
                continue
            state[j] += weight * dx
            if y_row:
                state[y_row + j] += weight * dy


@inlined
def _deliver_singles(stage: Any, link: Any, shared: Any, y_row: int) -> None:
    count, term, state, slack = link.times.length, link.term, view(stage.state), view(stage.slack)
    times, neurons, amounts = view(link.times), view(link.neurons), view(link.amounts)
    dxs, dys = reserve(link.dx, count + LANES), reserve(link.dy, count + LANES)
    if stage.stride:
        for k in range(count):
            dxs[k], dys[k] = _change(stage, term, constants_of(stage, term, neurons[k]), times[k])
    else:
        for k in range(0, count, LANES):
            dx, dy = _change(stage, term, shared, load(times, k))
            store(dxs, k, dx)
            if y_row:
                store(dys, k, dy)
    for k in range(count):
        j = widened(neurons[k])
        if slack[j] == FLAGGED:
            _collect(stage, j, times[k], view(link.carries)[k] if link.carries.length else 0.0, amounts[k], term)
            continue
        state[j] += amounts[k] * dxs[k]
        if y_row:
            state[y_row + j] += amounts[k] * dys[k]
