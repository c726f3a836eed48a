"""A neuron's adjoint: how it decays back in time, what the neuron's own events do to it, and what an input reads.

Backward, p decays with the leak and drives each q, as a current drives the voltage going forward. So the forward
pass's functions serve, with the two rates swapped.
"""

from typing import Any

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import LANES, exp, larger, spread, where
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import load, reserve, store, view, widened
from eventsim.backends.event.schedule.records import CROSSED, INHERITED, RELEASED
from eventsim.backends.event.solvers.linear.dynamics import decays, stored_change
from eventsim.backends.event.solvers.linear.integral import integral_of
from eventsim.learning.gradients.tables import FIRE, MEAN, PEAK, PROBED


@inlined
def constants_of(adjoint: Any, term: int, j: int) -> tuple[Any, Any, Any, Any, Any]:
    """The leak rate of neuron j, and the rate, mode offset, jump and gain of one of its terms."""
    leak_rate, at = view(adjoint.leak_rate)[j * adjoint.stride], term * adjoint.width + j * adjoint.stride
    if term < 0:
        return leak_rate, 0.0, 1.0, 1.0, 0.0
    return (
        leak_rate,
        view(adjoint.rate)[at],
        view(adjoint.mode_offset)[at],
        view(adjoint.jump)[at],
        view(adjoint.gain)[at],
    )


@inlined
def lane_constants(adjoint: Any, term: int, j: int) -> tuple[Any, Any, Any, Any, Any]:
    """Likewise of a vector of neurons from j on."""
    leak_rate, at = load(view(adjoint.leak_rate), j * adjoint.stride), term * adjoint.width + j * adjoint.stride
    if term < 0:
        return leak_rate, spread(0.0), spread(1.0), spread(1.0), spread(0.0)
    rate, mode_offset = load(view(adjoint.rate), at), load(view(adjoint.mode_offset), at)
    return leak_rate, rate, mode_offset, load(view(adjoint.jump), at), load(view(adjoint.gain), at)


@helper
def restart(adjoint: Any, sample: int, end: float) -> None:
    """Put the adjoint at the end of a sample. A readout's starts from the gradient of its scores."""
    size, rows = adjoint.size, 1 + adjoint.n_terms
    heads, since, pending = reserve(adjoint.heads, size), reserve(adjoint.since, size), reserve(adjoint.pending, size)
    present, stored = reserve(adjoint.present, rows * size), reserve(adjoint.stored, rows * size)
    for j in range(size):
        heads[j], since[j], pending[j] = -1, end, 0.0
    for j in range(0, rows * size, LANES):
        store(present, j, spread(0.0))
        store(stored, j, spread(0.0))
    adjoint.end = adjoint.origin = adjoint.earliest = end
    adjoint.segments.length = adjoint.history.length = 0
    for j in range(0 if adjoint.purpose == FIRE else size):
        present[j] = seed = view(adjoint.seeds)[sample * size + j]
        if seed and adjoint.purpose == PEAK:
            since[j] = view(adjoint.peaks)[(3 * sample + 1) * size + j]
            _begin_segment(adjoint, j, seed * view(adjoint.peaks)[(3 * sample + 2) * size + j])
        elif seed:
            _begin_segment(adjoint, j, 0.0)
            _store(adjoint, j)


@inlined
def _begin_segment(adjoint: Any, j: int, owed: float) -> None:
    """Add what is now `present` to the neuron's history."""
    count, first, rows = adjoint.segments.length, adjoint.history.length, 1 + adjoint.n_terms
    segment, adjoint.segments.length = reserve(adjoint.segments, count + 1)[count], count + 1
    segment.time, segment.owed, segment.later = view(adjoint.since)[j], owed, view(adjoint.heads)[j]
    history = reserve(adjoint.history, first + rows)
    for row in range(rows):
        history[first + row] = view(adjoint.present)[row * adjoint.size + j]
    view(adjoint.heads)[j], adjoint.history.length = count, first + rows


@inlined
def _go_back(adjoint: Any, j: int, time: float, into: Any) -> None:
    """Write neuron j's p and each q, as they are at an earlier time, `into` a table like `present`."""
    present, s = view(adjoint.present), larger(view(adjoint.since)[j] - time, 0.0)
    p = present[j]
    for r in range(adjoint.n_terms):
        leak_rate, rate, mode_offset, _, _ = constants_of(adjoint, r, j)
        _, i_to_v, i_decay = decays(leak_rate, rate, mode_offset, s)
        place = (r + 1) * adjoint.size + j
        into[place] = i_decay * present[place] + (i_to_v * p if r < adjoint.n_currents else 0.0)
    into[j] = p * exp(-view(adjoint.leak_rate)[j * adjoint.stride] * s)


@inlined
def _store(adjoint: Any, j: int) -> None:
    """Bring `stored` up to date for a neuron whose present segment starts at or before the origin."""
    present, stored, s = view(adjoint.present), view(adjoint.stored), adjoint.origin - view(adjoint.since)[j]
    if adjoint.stride or adjoint.purpose == MEAN:
        stored[j] = present[j]
        return
    stored[j] = present[j] * exp(view(adjoint.leak_rate)[0] * s)
    for r in range(adjoint.n_currents):
        (leak_rate, rate, mode_offset, _, _), place = constants_of(adjoint, r, 0), (r + 1) * adjoint.size + j
        stored[place] = stored_change(rate, leak_rate, -mode_offset, present[place], present[j], s)[0]


@helper
def keep_origin_near(adjoint: Any, time: float) -> None:
    if adjoint.origin - time <= adjoint.lifetime or adjoint.stride or adjoint.purpose == MEAN:
        return
    adjoint.origin, stored = time, view(adjoint.stored)
    for j in range(adjoint.size):
        _go_back(adjoint, j, time, stored)
        for r in range(adjoint.n_currents):
            stored[(r + 1) * adjoint.size + j] -= constants_of(adjoint, r, 0)[2] * stored[j]


@helper
def take_event(adjoint: Any, log: Any) -> None:
    """Go back through the latest spike, release or probe that is left."""
    adjoint.cursor -= 1
    event, size = view(adjoint.trace)[adjoint.cursor], adjoint.size
    present, pending = view(adjoint.present), view(adjoint.pending)
    j, owed = widened(event.neuron), 0.0
    keep_origin_near(adjoint, event.time)
    _go_back(adjoint, j, event.time, present)
    view(adjoint.since)[j] = adjoint.earliest = event.time
    if event.variable == PROBED:
        present[j] += event.amount
    elif event.variable == RELEASED:  # a later release starts the rise later; while V is held, nothing reaches it
        pending[j], present[j] = pending[j] - present[j] * event.amount, 0.0
    else:
        adjoint.spike -= 1
        in_time, pending[j] = view(log.gradients)[adjoint.spike] + pending[j] + _of_later_reset(adjoint, j), 0.0
        if event.variable == CROSSED:  # a higher voltage, or a lower threshold, crosses sooner
            per_voltage = in_time / larger(event.amount, adjoint.least_slope)
            present[j] += (view(adjoint.pulls)[j] if adjoint.pulls.length else 0.0) - per_voltage
            for r in range(adjoint.n_currents, adjoint.n_terms):
                present[(r + 1) * size + j] += per_voltage
        elif event.variable == INHERITED:
            pending[j] = in_time
        else:
            owed = in_time
    _begin_segment(adjoint, j, owed)
    _store(adjoint, j)


@inlined
def _of_later_reset(adjoint: Any, j: int) -> float:
    """The gradient in the time of a spike, through its reset and its adaptation."""
    present = view(adjoint.present)
    total = -present[j] * view(adjoint.leak_rate)[j * adjoint.stride] * view(adjoint.drop)[j * adjoint.stride]
    for r in range(adjoint.n_terms):
        at, driven = r * adjoint.width + j * adjoint.stride, present[j] if r < adjoint.n_currents else 0.0
        total += view(adjoint.at_spike)[at] * (view(adjoint.rate)[at] * present[(r + 1) * adjoint.size + j] - driven)
    return total


@inlined
def _effects(constants: Any, p: Any, q: Any, lost: Any) -> tuple[Any, Any]:
    """The gradients of an input of weight 1, in that weight and in its time, where it meets p and q."""
    leak_rate, rate, _, jump, gain = constants
    return jump * p + gain * q, jump * (leak_rate * p - lost) + gain * (rate * q - p)


@inlined
def effects_at(adjoint: Any, constants: Any, p: Any, q: Any, since: Any, time: Any) -> tuple[Any, Any]:
    """Those gradients at a time within the segment that has p and q at the time `since`."""
    leak_rate, rate, mode_offset, _, _ = constants
    if adjoint.purpose == MEAN:  # a later jump also misses a moment of the integral
        of_jump, of_current = integral_of(leak_rate, rate, adjoint.discount_rate, time, adjoint.end)
        return _effects(constants, p * of_jump, p * of_current, p * exp(time * -adjoint.discount_rate))
    v_decay, i_to_v, i_decay = decays(leak_rate, rate, mode_offset, larger(since - time, 0.0))
    return _effects(constants, v_decay * p, i_decay * q + i_to_v * p, p * 0.0)


@inlined
def stored_effects(adjoint: Any, term: int, time: float) -> tuple[float, float, float, float]:
    """With shared constants: those gradients per stored p, and per stored q."""
    leak_rate, rate, mode_offset, _, _ = constants = constants_of(adjoint, term, 0)
    if adjoint.purpose == MEAN:
        return (*effects_at(adjoint, constants, 1.0, 0.0, time, time), 0.0, 0.0)
    s = larger(adjoint.origin - time, 0.0)
    v_decay, i_to_v, i_decay = decays(leak_rate, rate, mode_offset, s)
    q_per_p = where(mode_offset == 0.0, i_to_v, mode_offset * v_decay)
    return (*_effects(constants, v_decay, q_per_p, 0.0), *_effects(constants, 0.0, i_decay, 0.0))


@helper
def looked_up(adjoint: Any, term: int, j: int, time: float, weight: float) -> tuple[float, float]:
    """The gradients of one input, from the neuron's history. The one in time includes the weight."""
    constants, k, owed = constants_of(adjoint, term, j), view(adjoint.heads)[j], 0.0
    is_cause = weight != 0 if adjoint.purpose == PEAK else weight * constants[3] > 0
    while k >= 0 and time < adjoint.end:
        segment, first = view(adjoint.segments)[k], k * (1 + adjoint.n_terms)
        if is_cause and abs(time - segment.time) <= 4 * INSTANT * time:
            owed, segment.owed = owed + segment.owed, 0.0
        if time <= segment.time * (1.0 + INSTANT):
            p, q = view(adjoint.history)[first], view(adjoint.history)[first + term + 1]
            in_weight, in_time = effects_at(adjoint, constants, p, q, segment.time, time)
            return in_weight, weight * in_time + owed
        k = segment.later
    return 0.0, owed
