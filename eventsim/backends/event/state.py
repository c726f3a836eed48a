"""A stage's neurons as they are stored, and the slack that says which of them need a close look.

Each neuron has a *slack*: how far a bound on its voltage, up to the stage's *horizon*, lies below its threshold. Every
input that could raise the voltage eats some of it. Only a neuron whose slack is gone can fire.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import (
    LANES,
    bits_of,
    brief_exp,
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
from eventsim._base.vectors import load, lowest_bit, prefetch, reserve, store, view, widened
from eventsim.backends.event.dynamics import (
    Membrane,
    after,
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

_SHORT_WAIT = 0.1  # ms
_EARLY = 1.0 - 2.0**-30  # keeps a safe wait early in spite of its own rounding
_NEGLIGIBLE = 1e-100  # smaller states are cleared before they become slow subnormal numbers


@inlined
def filled(vector: Any, length: int) -> Any:
    elements = reserve(vector, length)
    vector.length = length
    return elements


@helper
def restart(stage: Any) -> None:
    """Put a stage at the start of a sample."""
    state, first_state = filled(stage.state, stage.first_state.length), view(stage.first_state)
    thresholds, slack = filled(stage.thresholds, stage.size), filled(stage.slack, stage.size)
    neurons, counts = filled(stage.neurons, stage.size), filled(stage.spike_counts, stage.spike_counts.length)
    for j in range(stage.low, stage.high, LANES):
        for row in range(0, stage.first_state.length, stage.size):
            store(state, row + j, load(first_state, row + j))
        store(thresholds, j, load(view(stage.first_thresholds), j))
        store(slack, j, spread(np.inf))
    for j in range(stage.low, stage.high):
        neurons[j].release, neurons[j].due = FREE, np.inf
    for p in range(stage.spike_counts.length):
        counts[p] = 0
    reserve(stage.flagged, 2 * stage.size + LANES)  # flag_due lists a neuron again before it sees that it is flagged
    reserve(stage.terms, stage.n_terms)
    reserve(stage.slopes, stage.n_terms)
    reserve(stage.decays, 2 * LANES * stage.n_terms)
    stage.due_times.length = stage.due_neurons.length = stage.flagged.length = 0
    stage.misses = stage.new_misses = stage.probe = 0
    stage.origin, stage.horizon, stage.lookahead, stage.wake, stage.next_due = 0.0, 0.0, 1.0, 0.0, np.inf


@inlined
def flag(stage: Any, j: int) -> None:
    neuron = view(stage.neurons)[j]
    neuron.last_arrival, neuron.n_arrivals = -1, 0
    view(stage.slack)[j], view(stage.flagged)[stage.flagged.length] = FLAGGED, j
    stage.flagged.length += 1
    for row in range(0, stage.state.length, stage.size):
        prefetch(view(stage.state), row + j)
    prefetch(view(stage.thresholds), j)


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
        if view(stage.slack)[view(stage.flagged)[k]] != FLAGGED:
            flag(stage, view(stage.flagged)[k])


@inlined
def membrane_of(stage: Any, j: int, n_currents: int, n_terms: int) -> Membrane:
    """Neuron j's constants, in the stage's scratch terms."""
    terms, at = view(stage.terms), j * stage.stride
    for r in range(n_terms):
        term, place = terms[r], r * stage.width + at
        term.rate, term.mode_offset = view(stage.rates)[place], view(stage.mode_offsets)[place]
        term.gain, term.jump = view(stage.gains)[place], view(stage.jumps)[place]
    return Membrane(view(stage.leak_rates)[at], terms, n_currents, n_terms)


@inlined
def read_state(stage: Any, j: int, t: float, n_currents: int, n_terms: int) -> tuple[Membrane, float]:
    """Neuron j at time t, and its voltage."""
    membrane, state, s = membrane_of(stage, j, n_currents, n_terms), view(stage.state), t - stage.origin
    v_decay = exp(-membrane.leak_rate * s) if s else 1.0
    u = v_decay * state[j]
    for r in range(n_terms):
        term, y = membrane.terms[r], state[(r + 1) * stage.size + j]
        i_decay = exp(-term.rate * s) if s else 1.0
        term.value = term.later = i_decay * y
        if r < n_currents:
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
    """Two safe waits come close enough that the next look mostly finds the spike."""
    stay(membrane)
    threshold = view(stage.thresholds)[j]
    wait = safe_wait(*approach(membrane, u, threshold))
    if _SHORT_WAIT < wait < stage.horizon - t:
        wait += safe_wait(*approach(membrane, after(membrane, u, wait), threshold))
    if t + wait * _EARLY < stage.horizon:
        enqueue(stage, j, larger(t + wait * _EARLY, earliest))
    else:
        stage.new_misses += 1


@inlined
def room_within(stage: Any, j: int, u: Any, ahead: float, n_currents: int, n_terms: int) -> Any:
    """As in `watch`, for the lanes from neuron j on, at the origin."""
    at, lowest, push, rise = j * stage.stride, load(view(stage.thresholds), j), spread(0.0), spread(0.0)
    for r in range(n_terms):
        value, place = load(view(stage.state), (r + 1) * stage.size + j), r * stage.width + at
        if r < n_currents:
            push += most_within(value, load(view(stage.rates), place), ahead)
            rise += larger(value, 0.0) * smaller(load(view(stage.peaks), place), ahead)
        else:
            lowest -= most_within(0.0 - value, load(view(stage.rates), place), ahead)
    return lowest - highest_within(u, load(view(stage.leak_rates), at), push, rise, ahead)


@inlined
def fill_decays(stage: Any, table: Any, n_terms: int, at: int, s: float) -> Any:
    """Write the `i_decay` and `i_to_v` of each term in these lanes, over a time s. Returns `v_decay`."""
    leak_rate = load(view(stage.leak_rates), at)
    v_decay = brief_exp(leak_rate * -s)
    for r in range(n_terms):
        rate, offset = (
            load(view(stage.rates), r * stage.width + at),
            load(view(stage.mode_offsets), r * stage.width + at),
        )
        i_decay = brief_exp(rate * -s)
        store(table, 2 * LANES * r, i_decay)
        store(table, 2 * LANES * r + LANES, response(leak_rate, rate, offset, v_decay, i_decay, s))
    return v_decay


@helper
def sweep(stage: Any, t: float, horizon: float, is_one_window: bool) -> None:
    """Move the origin to t, and work out every neuron's slack up to a new horizon: the one pass over all neurons."""
    # With the numbers of terms known, the compiler makes the commonest cases twice as fast.
    if stage.n_terms == stage.n_currents == 1:
        near = _sweep_lanes(stage, t - stage.origin, horizon - t, 1, 1)
    else:
        near = _sweep_lanes(stage, t - stage.origin, horizon - t, stage.n_currents, stage.n_terms)
    stage.origin, stage.horizon = t, horizon
    for k in range(near):
        j = widened(view(stage.flagged)[k])
        if is_one_window:
            flag(stage, j)
        else:
            prefetch(view(stage.neurons), view(stage.flagged)[min(k + 8, near - 1)])
            membrane, u = read_state(stage, j, t, stage.n_currents, stage.n_terms)
            _enqueue_crossing(stage, j, t, membrane, u, t)


@inlined
def _sweep_lanes(stage: Any, elapsed: float, ahead: float, n_currents: int, n_terms: int) -> int:
    """Returns how many neurons have no slack. They are listed in `flagged`."""
    state, slack, flagged, offsets = view(stage.state), view(stage.slack), view(stage.flagged), view(stage.mode_offsets)
    size, width, stride, table, near = stage.size, stage.width, stage.stride, view(stage.decays), 0
    v_decay = fill_decays(stage, table, n_terms, stage.low * stride, elapsed)
    for j in range(stage.low, stage.high, LANES):
        if stride and j > stage.low:
            v_decay = fill_decays(stage, table, n_terms, j, elapsed)
        u, x_less_u = load(state, j) * v_decay, spread(0.0)
        for r in range(n_terms):
            y, i_decay = load(state, (r + 1) * size + j), load(table, 2 * LANES * r)
            value = cleared(y * i_decay)
            store(state, (r + 1) * size + j, value)
            if r < n_currents:
                offset = load(offsets, r * width + j * stride)
                u += y * where(offset == 0.0, load(table, 2 * LANES * r + LANES), 0.0 - offset * i_decay)  # u_per_y
                x_less_u += value * offset
        store(state, j, cleared(u) + x_less_u)
        room = room_within(stage, j, u, ahead, n_currents, n_terms)
        store(slack, j, larger(room, NEAR))
        store(flagged, near, packed(counting_from(j), room <= 0.0))
        near += count_of(room <= 0.0)
    return near


@inlined
def cleared(values: Any) -> Any:
    return where(magnitude(values) > _NEGLIGIBLE, values, 0.0)
