"""Taking one flagged neuron through a window exactly: input by input, and from crossing to crossing.

Within an instant the refractory time ends, then all inputs are added, then the threshold is tested. What happens up to
any time depends only on what came before it, to the last bit.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import larger, smaller
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import appended, reserve, view, widened
from eventsim.backends.event.arrivals import delayed
from eventsim.backends.event.dynamics import (
    Membrane,
    after,
    approach,
    first_crossing,
    may_cross,
    move_on,
    slope_of,
    stay,
)
from eventsim.backends.event.measuring import probe_until, raise_peak
from eventsim.backends.event.plasticity import on_arrival, on_spike
from eventsim.backends.event.queue import enqueue
from eventsim.backends.event.sorting import sort_events
from eventsim.backends.event.state import NEAR, read_state, watch, write_state
from eventsim.backends.event.tables import (
    BY_JUMP,
    CROSSED,
    DENSE,
    FIRE,
    FIRST_PLASTIC,
    FREE,
    HOLD,
    INHERITED,
    NO_TERM,
    PEAK,
    PROBE,
    RELEASED,
    SHUNT,
    OverBudgetError,
)


@helper
def replay_flagged(run: Any, stage: Any, links: Any, start: float, cut: float) -> None:
    for k in range(stage.flagged.length):
        j = widened(view(stage.flagged)[k])
        _line_up(run, stage, links, j)
        if stage.n_terms == stage.n_currents == 1:
            _replay(run, stage, j, start, cut, 1, 1)
        else:
            _replay(run, stage, j, start, cut, stage.n_currents, stage.n_terms)
    stage.flagged.length = stage.collected.length = 0


@inlined
def _line_up(run: Any, stage: Any, links: Any, j: int) -> None:
    """Put neuron j's own arrivals in the stage's `arrivals`, in order of time."""
    neuron, collected, stage.arrivals.length = view(stage.neurons)[j], view(stage.collected), 0
    count, place, in_order = widened(neuron.n_arrivals), widened(neuron.last_arrival), neuron.n_arrivals < 2
    arrivals = reserve(stage.arrivals, count)
    for k in range(count - 1, -1, -1):
        arrivals[k] = collected[place]
        place, arrivals[k].index = widened(collected[place].index), 0
    for k in range(stage.first_link, stage.last_link):
        link = links[k]
        column, n_rows = j - link.first_target, link.rows.length
        if link.kind == DENSE and n_rows and 0 <= column < link.row_length:
            stage.arrivals.length, in_order = count, count == 0
            arrivals = reserve(stage.arrivals, count + n_rows)
            rows, weights, term = view(link.rows), view(link.weights), link.term
            for r in range(n_rows):
                arrival, row = arrivals[count + r], rows[r]
                arrival.time, arrival.carry, arrival.index, arrival.term = row.time, row.carry, 0, term
                arrival.weight = weights[row.start + column] * row.amplitude
            count += n_rows
    stage.arrivals.length = count
    stage.replayed += max(count - 1, 0)
    if not in_order:
        sort_events(stage.arrivals, run)


@inlined
def _replay(run: Any, stage: Any, j: int, t: float, cut: float, n_currents: int, n_terms: int) -> None:
    neuron, arrivals, count = view(stage.neurons)[j], view(stage.arrivals), stage.arrivals.length
    membrane, u = read_state(stage, j, t, n_currents, n_terms)
    carry, release, n_fired = 0.0, neuron.release, stage.fired.length
    stage.next_probe, stage.new_misses, neuron.due = stage.probe, stage.new_misses + (neuron.due < np.inf), np.inf
    for k in range(count + 1):
        time = arrivals[k].time if k < count else np.inf
        if time > t * (1.0 + INSTANT) or neuron.release > FREE:
            u, t, carry = coast(run, stage, j, membrane, u, t, carry, time, cut)
        if k == count:
            break
        if time > t * (1.0 + INSTANT):
            u, t = after(membrane, u, time - t), time
            move_on(membrane)
        arrival = arrivals[k]
        if arrival.term <= FIRST_PLASTIC:
            weight, arrival.term = on_arrival(run, stage, FIRST_PLASTIC - arrival.term, time)
            arrival.weight *= weight
        carry, weight = arrival.carry + (time - t), arrival.weight if neuron.release < np.inf else 0.0
        if arrival.term == NO_TERM:
            u += weight
        else:
            term = membrane.terms[arrival.term]
            term.value = term.later = term.value + weight * term.gain
            u += weight * term.jump

    write_state(stage, j, t, membrane, u)
    view(stage.slack)[j] = np.inf
    if stage.purpose == PROBE:
        return
    if neuron.release != FREE:
        enqueue(stage, j, neuron.release)
    elif cut < stage.horizon * (1.0 - 2 * INSTANT):
        watch(stage, j, t, membrane, u, cut)
    else:  # the next window begins with a sweep
        view(stage.slack)[j] = NEAR
    stage.new_misses += (neuron.due == np.inf) & (release == neuron.release) & (n_fired == stage.fired.length)


@inlined
def coast(
    run: Any, stage: Any, j: int, membrane: Membrane, u: float, t: float, carry: float, next_input: float, cut: float
) -> tuple[float, float, float]:
    """Take neuron j through its spikes and releases from time t until its next input, or the end of the window.

    Returns its voltage after the last of them, and that one's time and carry.
    """
    neuron, cell = view(stage.neurons)[j], view(stage.cells)[j if stage.cells.length > 1 else 0]
    cause = BY_JUMP  # of a spike that comes without any wait
    while True:
        release, end, happens, u_later = neuron.release, smaller(next_input, cut), False, u
        if release != FREE:
            happens = release < cut if next_input == np.inf else release <= next_input * (1.0 + INSTANT)
            elapsed = larger(smaller(release, end) - t, 0.0)
        else:
            threshold, elapsed = view(stage.thresholds)[j] if stage.purpose == PEAK else cell.threshold, end - t
            stay(membrane)
            gap, slope, bend = approach(membrane, u, threshold)
            if may_cross(gap, slope, bend, elapsed):
                if stage.purpose != PEAK:
                    wait, u_later = first_crossing(membrane, u, threshold, elapsed)
                    happens = t + wait < cut and (t + wait) * (1.0 + INSTANT) < next_input
                    elapsed = wait if happens else elapsed
                elif t * (1.0 + INSTANT) < next_input:
                    raise_peak(stage, run.sample, j, membrane, u, t, elapsed)
        is_held = release != FREE and cell.reset_kind == HOLD
        if stage.purpose == PROBE:
            until = t + elapsed if happens else end
            probe_until(stage, run.sample, j, membrane, cell.reset if is_held else u, t, until, is_held)
        if not happens:
            return u, t, carry
        if elapsed > 0:
            u = u_later if release == FREE and stage.purpose != PROBE else after(membrane, u, elapsed)
            t, carry = t + elapsed if release == FREE else smaller(release, end), 0.0
            cause = CROSSED
            move_on(membrane)
        if release == FREE:
            u, neuron.release = _fire(run, stage, j, cell, membrane, u, t, carry, cause)
        else:  # a held voltage also drops the jumps that came meanwhile
            u, carry, neuron.release = cell.reset if is_held else u, neuron.release_carry + (release - t), FREE
        if stage.purpose == FIRE:
            view(stage.thresholds)[j], cause = cell.threshold if neuron.release == FREE else np.inf, INHERITED
            if run.traces and neuron.release == FREE and cell.reset_kind == HOLD:
                event = appended(stage.fired)
                event.time, event.index, event.term, event.weight = t + carry, j, RELEASED, slope_of(membrane, u)


@inlined
def _fire(
    run: Any, stage: Any, j: int, cell: Any, membrane: Membrane, u: float, t: float, carry: float, cause: int
) -> tuple[float, float]:
    """Log a spike. Returns the voltage after it, and the neuron's release."""
    time = t + carry
    carry -= time - t
    if stage.purpose == FIRE:
        if stage.fired.length > 2 * run.max_spikes * stage.spike_counts.length:
            run.culprit, run.culprit_neuron = stage.source, j
            raise OverBudgetError
        spike = appended(stage.fired)
        spike.time, spike.carry, spike.index, spike.term = time, carry, j, cause
        spike.weight = approach(membrane, u, cell.threshold)[1] if run.traces else 0.0
    if stage.fans.length:
        on_spike(run, stage, j, time)
    for r in range(membrane.n_terms):
        term = membrane.terms[r]
        term.value = term.later = term.value + view(stage.at_spike)[r * stage.width + j * stage.stride]
    if cell.reset_kind == SHUNT:
        return u, np.inf
    u = cell.reset if cell.reset_kind == HOLD else u - cell.reset
    if cell.refractory == 0:
        return u, FREE
    release, view(stage.neurons)[j].release_carry = delayed(time, carry, cell.refractory)
    return u, release
