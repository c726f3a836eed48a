"""A stage's neurons as they are stored, and the slack that says which of them need a close look.

Each neuron has a *slack*: how far a bound on its voltage, up to the stage's *horizon*, lies below its threshold. Every
input that could raise the voltage eats some of it. Only a neuron whose slack is gone can fire.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import (
    LANES,
    anywhere,
    bits_of,
    count_of,
    counting_from,
    exp,
    larger,
    magnitude,
    packed,
    smaller,
    spread,
    where,
)
from eventsim._base.vectors import load, lowest_bit, reserve, store, view
from eventsim.backends.event.dynamics import (
    Membrane,
    approach,
    highest_within,
    most_within,
    response,
    safe_wait,
    stay,
    stored_change,
    u_per_y,
)
from eventsim.backends.event.queue import enqueue, take_due
from eventsim.backends.event.tables import FREE

FLAGGED = 2.0**1000
"""The slack of a neuron that is to be replayed in the present window. No input is large enough to change it."""

NEAR = 1e-300
"""The slack of a neuron that is in the queue: any excitation flags it, and no inhibition does."""

_EARLY = 1.0 - 2.0**-30  # keeps a safe wait early in spite of its own rounding
_NEGLIGIBLE = 1e-100  # smaller states are cleared before they become slow subnormal numbers


@inlined
def _filled(vector: Any, length: int) -> Any:
    elements = reserve(vector, length)
    vector.length = length
    return elements


@helper
def restart(stage: Any) -> None:
    """Put a stage at the start of a sample."""
    state, first_state = _filled(stage.state, (1 + stage.is_dense) * stage.first_state.length), view(stage.first_state)
    thresholds, slack = _filled(stage.thresholds, stage.size), _filled(stage.slack, stage.size)
    neurons, counts = _filled(stage.neurons, stage.size), _filled(stage.spike_counts, stage.spike_counts.length)
    for j in range(stage.low, stage.high, LANES):
        for row in range(0, stage.first_state.length, stage.size):
            store(state, row + j, load(first_state, row + j))
        store(thresholds, j, load(view(stage.first_thresholds), j))
        store(slack, j, spread(np.inf))
    for j in range(stage.low, stage.high):
        neurons[j].release, neurons[j].due = FREE, np.inf
    for p in range(stage.spike_counts.length):
        counts[p] = 0
    reserve(stage.flagged, stage.size + LANES)
    reserve(stage.terms, stage.n_terms)
    reserve(stage.slopes, stage.n_terms)
    stage.due_times.length = stage.due_neurons.length = stage.flagged.length = 0
    stage.misses = stage.new_misses = stage.probe = stage.present = 0
    stage.origin, stage.horizon, stage.lookahead, stage.wake, stage.next_due = 0.0, 0.0, 1.0, 0.0, np.inf


@inlined
def flag(stage: Any, j: int) -> None:
    neuron = view(stage.neurons)[j]
    neuron.last_arrival, neuron.n_arrivals, neuron.due = -1, 0, np.inf
    view(stage.slack)[j], view(stage.flagged)[stage.flagged.length] = FLAGGED, j
    stage.flagged.length += 1


@inlined
def flag_lanes(stage: Any, first: int, chosen: Any) -> None:
    bits = bits_of(chosen)
    while bits:
        flag(stage, first + lowest_bit(bits))
        bits &= bits - 1


@inlined
def flag_due(stage: Any, cut: float) -> None:
    """Flag the neurons whose time in the queue has come."""
    first = stage.flagged.length
    take_due(stage, cut)
    last, stage.flagged.length = stage.flagged.length, first
    for k in range(first, last):
        flag(stage, view(stage.flagged)[k])


@inlined
def membrane_of(stage: Any, j: int) -> Membrane:
    """Neuron j's constants, in the stage's scratch terms."""
    terms, at = view(stage.terms), j * stage.stride
    for r in range(stage.n_terms):
        term, place = terms[r], r * stage.width + at
        term.rate, term.mode_offset = view(stage.rates)[place], view(stage.mode_offsets)[place]
        term.gain, term.jump = view(stage.gains)[place], view(stage.jumps)[place]
    return Membrane(view(stage.leak_rates)[at], terms, stage.n_currents, stage.n_terms)


@inlined
def read_state(stage: Any, j: int, t: float) -> tuple[Membrane, float]:
    """Neuron j at time t, and its voltage."""
    membrane, state, s = membrane_of(stage, j), view(stage.state), t - stage.origin
    v_decay = exp(-membrane.leak_rate * s) if s else 1.0
    u = v_decay * state[j]
    for r in range(stage.n_terms):
        term, y = membrane.terms[r], state[(r + 1) * stage.size + j]
        i_decay = exp(-term.rate * s) if s else 1.0
        term.value = term.later = i_decay * y
        if r < stage.n_currents:
            u += y * u_per_y(membrane.leak_rate, term.rate, term.mode_offset, v_decay, i_decay, s)
    return membrane, u


@inlined
def write_state(stage: Any, j: int, t: float, membrane: Membrane, u: float) -> None:
    state, s = view(stage.state), t - stage.origin
    x = u * exp(membrane.leak_rate * s)
    for r in range(membrane.n_terms):
        term = membrane.terms[r]
        dx, state[(r + 1) * stage.size + j] = stored_change(
            membrane.leak_rate, term.rate, term.mode_offset, 0.0, term.value, s
        )
        x += dx if r < membrane.n_currents else 0.0
    state[j] = x


@inlined
def watch(stage: Any, j: int, t: float, membrane: Membrane, u: float, earliest: float) -> None:
    """Give neuron j, in this state at time t, its slack. If it has none, queue it for when it could first fire."""
    threshold, ahead, push, rise = view(stage.thresholds)[j], stage.horizon - t, 0.0, 0.0
    lowest = threshold
    for r in range(membrane.n_terms):
        term = membrane.terms[r]
        if r < membrane.n_currents:
            push += most_within(term.value, term.rate, ahead)
            rise += larger(term.value, 0.0) * smaller(view(stage.peaks)[r * stage.width + j * stage.stride], ahead)
        else:
            lowest -= most_within(-term.value, term.rate, ahead)
    slack = lowest - highest_within(u, membrane.leak_rate, push, rise, ahead)
    view(stage.slack)[j] = larger(slack, NEAR)
    if slack <= 0:
        _enqueue_crossing(stage, j, t, membrane, u, earliest)


@inlined
def _enqueue_crossing(stage: Any, j: int, t: float, membrane: Membrane, u: float, earliest: float) -> None:
    stay(membrane)
    gap, slope, bend = approach(membrane, u, view(stage.thresholds)[j])
    time = t + safe_wait(gap, slope, bend) * _EARLY
    if time < stage.horizon:
        enqueue(stage, j, larger(time, earliest))
    else:
        stage.new_misses += 1


@inlined
def room_within(stage: Any, first: int, j: int, u: Any, ahead: float) -> Any:
    """As in :func:`watch`, for the lanes from neuron j on, whose terms follow the row ``first`` of the state."""
    at, lowest, push, rise = j * stage.stride, load(view(stage.thresholds), j), spread(0.0), spread(0.0)
    for r in range(stage.n_terms):
        value, place = load(view(stage.state), first + (r + 1) * stage.size + j), r * stage.width + at
        if r < stage.n_currents:
            push += most_within(value, load(view(stage.rates), place), ahead)
            rise += larger(value, 0.0) * smaller(load(view(stage.peaks), place), ahead)
        else:
            lowest -= most_within(0.0 - value, load(view(stage.rates), place), ahead)
    return lowest - highest_within(u, load(view(stage.leak_rates), at), push, rise, ahead)


@helper
def sweep(stage: Any, t: float, horizon: float, is_one_window: bool) -> None:
    """Work out every neuron's slack from time t up to a new horizon: the one pass over all neurons."""
    _move_origin(stage, t)
    state, slack, flagged, size, near = view(stage.state), view(stage.slack), view(stage.flagged), stage.size, 0
    stage.horizon = horizon
    for j in range(stage.low, stage.high, LANES):
        u = load(state, j)
        for r in range(stage.n_currents):
            u -= load(state, (r + 1) * size + j) * load(view(stage.mode_offsets), r * stage.width + j * stage.stride)
        room = room_within(stage, 0, j, u, horizon - t)
        store(slack, j, larger(room, NEAR))
        store(flagged, near, packed(counting_from(j), room <= 0.0))
        near += count_of(room <= 0.0)
    for k in range(near):
        j = np.int64(flagged[k])
        if is_one_window:
            flag(stage, j)
        else:
            membrane, u_now = read_state(stage, j, t)
            _enqueue_crossing(stage, j, t, membrane, u_now, t)


@inlined
def _move_origin(stage: Any, t: float) -> None:
    """Each of x and y is one mode of the decay, and only shrinks. Only for close rates does y also feed x."""
    state, leak_rates, stride, elapsed = view(stage.state), view(stage.leak_rates), stage.stride, t - stage.origin
    for r in range(-1, stage.n_terms):
        rates, row, first = leak_rates if r < 0 else view(stage.rates), (r + 1) * stage.size, max(r, 0) * stage.width
        decay, feed = spread(0.0), spread(0.0)
        for j in range(stage.low, stage.high, LANES):
            if stride or j == stage.low:
                decay = exp(load(rates, first + j * stride) * -elapsed)
                feed = _feed(stage, r, j * stride, decay, elapsed)
            y = load(state, row + j)
            store(state, row + j, cleared(y * decay))
            if anywhere(feed > 0.0):
                store(state, j, load(state, j) + y * feed)
    stage.origin = t


@inlined
def _feed(stage: Any, r: int, at: int, i_decay: Any, elapsed: float) -> Any:
    if not 0 <= r < stage.n_currents:
        return spread(0.0)
    leak_rate, offset = load(view(stage.leak_rates), at), load(view(stage.mode_offsets), r * stage.width + at)
    if not anywhere(offset == 0.0):
        return spread(0.0)
    rate = load(view(stage.rates), r * stage.width + at)
    return where(offset == 0.0, response(leak_rate, rate, offset, exp(leak_rate * -elapsed), i_decay, elapsed), 0.0)


@inlined
def cleared(values: Any) -> Any:
    return where(magnitude(values) > _NEGLIGIBLE, values, 0.0)
