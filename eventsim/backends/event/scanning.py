"""The path for a stage whose links are all dense matrices.

Every input then reaches every neuron, so all move together from one input to the next, as lanes. The same pass bounds
each voltage over that gap, and only a neuron that may reach its threshold there is taken through it by itself.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import LANES, anywhere, bits_of, count_of, larger
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import load, lowest_bit, prefetch, store, view
from eventsim.backends.event.delivery import lane_constants, own_lanes
from eventsim.backends.event.dynamics import after, move_on
from eventsim.backends.event.queue import enqueue, take_due
from eventsim.backends.event.replay import coast
from eventsim.backends.event.state import cleared, fill_decays, membrane_of, room_within
from eventsim.backends.event.tables import FREE, NO_TERM


@helper
def scan(run: Any, stage: Any, links: Any, cut: float) -> None:
    """Take the stage from its origin to ``cut``, through the rows that its links have listed.

    Its state holds the plain voltages and terms twice: a gap reads the half at ``present``, and writes the other.
    """
    t, carry, instant_end = stage.origin, 0.0, -1.0
    while True:
        k, time = _next_link(stage, links)
        if time > instant_end:
            _cross_gap(run, stage, t, carry, time, cut)
            if time == np.inf:
                break
            t, instant_end = time, time * (1.0 + INSTANT)
        link = links[k]
        row = view(link.rows)[link.rows_done]
        carry, link.rows_done = row.carry + (time - t), link.rows_done + 1
        _add_row(stage, link, row)
        run.fuel -= 64 + stage.size // 2
    stage.origin = cut
    _look_ahead(stage)


@inlined
def _next_link(stage: Any, links: Any) -> tuple[int, float]:
    first, earliest = stage.first_link, np.inf
    for k in range(stage.first_link, stage.last_link):
        link = links[k]
        if link.rows_done < link.rows.length and view(link.rows)[link.rows_done].time < earliest:
            first, earliest = k, view(link.rows)[link.rows_done].time
    return first, earliest


@inlined
def _add_row(stage: Any, link: Any, row: Any) -> None:
    state, weights, term, amplitude = view(stage.state), view(link.weights), link.term, row.amplitude
    u_row, term_row, start = stage.present, stage.present + (term + 1) * stage.size, row.start - link.first_target
    later = view(link.rows)[min(link.rows_done + 1, link.rows.length - 1)].start - link.first_target
    if stage.stride:
        for j in own_lanes(stage, link):
            weight, (_, _, _, jump, gain) = load(weights, start + j) * amplitude, lane_constants(stage, term, j)
            store(state, u_row + j, load(state, u_row + j) + weight * jump)
            store(state, term_row + j, load(state, term_row + j) + weight * gain)
        return
    amplitude *= 1.0 if term == NO_TERM else link.gain
    for j in own_lanes(stage, link):
        prefetch(weights, later + j)
        store(state, term_row + j, load(state, term_row + j) + load(weights, start + j) * amplitude)


@inlined
def _cross_gap(run: Any, stage: Any, t: float, carry: float, next_input: float, cut: float) -> None:
    end = min(next_input, cut)
    take_due(stage, end * (1.0 + INSTANT))
    # With the numbers of terms known, the compiler makes the commonest cases twice as fast.
    if stage.n_terms == stage.n_currents == 1 and not stage.stride:
        _move_all(stage, end - t, 1, 1, 0)
    elif stage.n_terms == 0 and not stage.stride:
        _move_all(stage, end - t, 0, 0, 0)
    else:
        _move_all(stage, end - t, stage.n_currents, stage.n_terms, stage.stride)
    if stage.flagged.length and stage.n_terms == stage.n_currents == 1:
        _move_flagged(run, stage, t, carry, next_input, cut, 1, 1)
    elif stage.flagged.length:
        _move_flagged(run, stage, t, carry, next_input, cut, stage.n_currents, stage.n_terms)
    stage.present = stage.first_state.length - stage.present


@inlined
def _move_all(stage: Any, gap: float, n_currents: int, n_terms: int, stride: int) -> None:
    state, thresholds, table = view(stage.state), view(stage.thresholds), view(stage.decays)
    size, old, new = stage.size, stage.present, stage.first_state.length - stage.present
    leak_rates, v_decay = view(stage.leak_rates), fill_decays(stage, table, n_terms, stage.low * stride, gap)
    for j in range(stage.low, stage.high, LANES):
        if stride and j > stage.low:
            v_decay = fill_decays(stage, table, n_terms, j, gap)
        u, lowest = load(state, old + j), load(thresholds, j)
        u_after, slope = u * v_decay, 0.0 - u * load(leak_rates, j * stride)
        for r in range(n_terms):
            value = load(state, old + (r + 1) * size + j)
            later = value * load(table, 2 * LANES * r)
            store(state, new + (r + 1) * size + j, later)
            if r < n_currents:
                u_after, slope = u_after + value * load(table, 2 * LANES * r + LANES), slope + larger(value, later)
            else:
                lowest -= larger(0.0 - value, 0.0 - later)
        store(state, new + j, u_after)
        if anywhere(u + larger(slope, 0.0) * gap >= lowest):  # the first of the bounds in highest_within
            _flag_lanes(stage, j, room_within(stage, old, j, u, gap, n_currents, n_terms) <= 0.0)


@inlined
def _flag_lanes(stage: Any, j: int, chosen: Any) -> None:
    near = bits_of(chosen)
    while near:
        view(stage.flagged)[stage.flagged.length] = j + lowest_bit(near)
        stage.flagged.length += 1
        near &= near - 1


@inlined
def _move_flagged(
    run: Any, stage: Any, start: float, carry: float, next_input: float, cut: float, n_currents: int, n_terms: int
) -> None:
    state, size, old, new = view(stage.state), stage.size, stage.present, stage.first_state.length - stage.present
    for k in range(stage.flagged.length):
        j = np.int64(view(stage.flagged)[k])
        membrane, neuron = membrane_of(stage, j, n_currents, n_terms), view(stage.neurons)[j]
        for r in range(membrane.n_terms):
            membrane.terms[r].value = membrane.terms[r].later = state[old + (r + 1) * size + j]
        u, t, _ = coast(run, stage, j, membrane, state[old + j], start, carry, next_input, cut)
        if t > start or u != state[old + j]:
            state[new + j] = after(membrane, u, min(next_input, cut) - t)
            move_on(membrane)
            for r in range(membrane.n_terms):
                state[new + (r + 1) * size + j] = membrane.terms[r].value
        if neuron.release != FREE:
            enqueue(stage, j, neuron.release)
    stage.flagged.length = 0


@inlined
def _look_ahead(stage: Any) -> None:
    """Set the horizon to a time before which no neuron fires by itself. In silence it recedes geometrically."""
    stage.lookahead, stage.misses = 1.0 if stage.misses else 4.0 * stage.lookahead, 0
    state, present = view(stage.state), stage.present
    for j in range(stage.low, stage.high, LANES):
        for row in range(present, present + stage.first_state.length, stage.size):
            store(state, row + j, cleared(load(state, row + j)))
        room = room_within(
            stage, present, j, load(state, present + j), stage.lookahead, stage.n_currents, stage.n_terms
        )
        stage.new_misses += count_of(room <= 0.0)
    stage.horizon = stage.origin + (0.0 if stage.new_misses else stage.lookahead)
