"""A stage's neurons as they are stored, and the slack that says which of them need a close look.

Each neuron has a *slack*: how far a bound on its voltage, up to the stage's *horizon*, lies below its threshold. Every
input that could raise the voltage eats some of it. Only a neuron whose slack is gone can fire.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import LANES, bits_of, exp, larger, magnitude, smaller, spread, where
from eventsim._base.vectors import load, lowest_bit, reserve, store, view
from eventsim.backends.event import heap
from eventsim.backends.event.dynamics import (
    Membrane,
    approach,
    highest_within,
    most_within,
    safe_wait,
    stay,
    stored_change,
    u_per_y,
)
from eventsim.backends.event.tables import FREE

FLAGGED = -np.inf
"""The slack of a neuron that is to be replayed in the present window."""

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
    state, first_state = _filled(stage.state, stage.first_state.length), view(stage.first_state)
    thresholds, slack = _filled(stage.thresholds, stage.size), _filled(stage.slack, stage.size)
    neurons, counts = _filled(stage.neurons, stage.size), _filled(stage.spike_counts, stage.spike_counts.length)
    for j in range(stage.low, stage.high, LANES):
        for row in range(0, stage.state.length, stage.size):
            store(state, row + j, load(first_state, row + j))
        store(thresholds, j, load(view(stage.first_thresholds), j))
        store(slack, j, spread(np.inf))
    for j in range(stage.low, stage.high):
        neurons[j].release, neurons[j].due = FREE, np.inf
    for p in range(stage.spike_counts.length):
        counts[p] = 0
    reserve(stage.flagged, stage.size)
    reserve(stage.terms, stage.n_terms)
    reserve(stage.slopes, stage.n_terms)
    reserve(stage.decays, (1 + 2 * stage.n_terms) * stage.width)
    stage.queue.length = stage.flagged.length = stage.misses = stage.new_misses = stage.probe = 0
    stage.origin, stage.horizon, stage.lookahead, stage.wake = 0.0, 0.0, 1.0, 0.0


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
    """Flag the neurons whose time in the queue has come. An entry that is no longer their time is passed over."""
    while heap.earliest(stage.queue) < cut:
        time = heap.earliest(stage.queue)
        j = heap.pop(stage.queue)
        if view(stage.neurons)[j].due == time:
            flag(stage, j)


@inlined
def enqueue(stage: Any, j: int, time: float) -> None:
    neuron = view(stage.neurons)[j]
    if time < neuron.due:
        neuron.due = time
        heap.push(stage.queue, time, j)


@inlined
def read_state(stage: Any, j: int, t: float) -> tuple[Membrane, float]:
    """Neuron j at time t, in the stage's scratch terms, and its voltage."""
    state, terms, at, s = view(stage.state), view(stage.terms), j * stage.stride, t - stage.origin
    leak_rate = view(stage.leak_rates)[at]
    v_decay = exp(-leak_rate * s) if s else 1.0
    u = v_decay * state[j]
    for r in range(stage.n_terms):
        term, place, y = terms[r], r * stage.width + at, state[(r + 1) * stage.size + j]
        term.rate, term.mode_offset = view(stage.rates)[place], view(stage.mode_offsets)[place]
        term.gain, term.jump = view(stage.gains)[place], view(stage.jumps)[place]
        i_decay = exp(-term.rate * s) if s else 1.0
        term.value = term.later = i_decay * y
        if r < stage.n_currents:
            u += y * u_per_y(leak_rate, term.rate, term.mode_offset, v_decay, i_decay, s)
    return Membrane(leak_rate, terms, stage.n_currents, stage.n_terms), u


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


@helper
def sweep(stage: Any, t: float, horizon: float, is_one_window: bool) -> None:
    """Move the origin to t, and work out every neuron's slack up to a new horizon: the one pass over all neurons."""
    state, slack, thresholds, decays = view(stage.state), view(stage.slack), view(stage.thresholds), view(stage.decays)
    leak_rates, rates, offsets, peaks = (
        view(stage.leak_rates),
        view(stage.rates),
        view(stage.mode_offsets),
        view(stage.peaks),
    )
    size, width, stride, n_currents, n_terms = stage.size, stage.width, stage.stride, stage.n_currents, stage.n_terms
    elapsed, ahead = t - stage.origin, horizon - t
    stage.origin, stage.horizon = t, horizon
    for at in range(stage.low * stride, stage.high if stride else LANES, LANES):
        leak_rate = load(leak_rates, at)
        v_decay = exp(leak_rate * -elapsed)
        store(decays, at, v_decay)
        for r in range(n_terms):
            rate, place = load(rates, r * width + at), (2 * r + 1) * width + at
            i_decay = exp(rate * -elapsed)
            store(decays, place, i_decay)
            store(
                decays,
                place + width,
                u_per_y(leak_rate, rate, load(offsets, r * width + at), v_decay, i_decay, elapsed),
            )

    for j in range(stage.low, stage.high, LANES):
        at, lowest = j * stride, load(thresholds, j)
        u, push, rise, offset = load(state, j) * load(decays, at), spread(0.0), spread(0.0), spread(0.0)
        for r in range(n_terms):
            y, place, rate = load(state, (r + 1) * size + j), (2 * r + 1) * width + at, load(rates, r * width + at)
            value = _cleared(y * load(decays, place))
            store(state, (r + 1) * size + j, value)
            if r < n_currents:
                u += y * load(decays, place + width)
                offset += value * load(offsets, r * width + at)
                push += most_within(value, rate, ahead)
                rise += larger(value, 0.0) * smaller(load(peaks, r * width + at), ahead)
            else:
                lowest -= most_within(0.0 - value, rate, ahead)
        u = _cleared(u)
        store(state, j, u + offset)
        room = lowest - highest_within(u, load(leak_rates, at), push, rise, ahead)
        store(slack, j, larger(room, NEAR))
        bits = bits_of(room <= 0.0)
        while bits:
            view(stage.flagged)[stage.flagged.length] = j + lowest_bit(bits)
            stage.flagged.length += 1
            bits &= bits - 1

    near, stage.flagged.length = stage.flagged.length, 0
    for k in range(near):
        j = np.int64(view(stage.flagged)[k])
        if is_one_window:
            flag(stage, j)
        else:
            membrane, u_now = read_state(stage, j, t)
            _enqueue_crossing(stage, j, t, membrane, u_now, t)


@inlined
def _cleared(values: Any) -> Any:
    return where(magnitude(values) > _NEGLIGIBLE, values, 0.0)
