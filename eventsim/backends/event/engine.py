"""The event loop.

Circuits run one after the other, each in *windows* of time. A window opens at the earliest pending event, so silence is
skipped, and is no longer than the circuit's shortest delay, so all that arrives within it is known. Windows are no time
steps: every spike in them is solved exactly, and their length only decides how much work that takes.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import inlined, kernel
from eventsim._base.simd import larger, smaller
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import reserve, view
from eventsim.backends.background import draw, start_trains
from eventsim.backends.event.arrivals import arrival_after, list_arrivals, next_arrival
from eventsim.backends.event.delivery import deliver, eat_slack, measured
from eventsim.backends.event.measuring import comes_before
from eventsim.backends.event.plasticity import report_fans, restart_fans
from eventsim.backends.event.replay import replay_flagged
from eventsim.backends.event.scanning import scan
from eventsim.backends.event.sorting import sort_events
from eventsim.backends.event.state import flag, flag_due, read_state, restart, sweep
from eventsim.backends.event.tables import BACKGROUND, FIRE, INPUT_SOURCE, MEAN, PEAK, PROBE, RELEASED, OverBudgetError
from eventsim.backends.event.team import share

# Rough costs in ns. Their ratios set the length of a window and of a horizon, and never a spike time.
_WINDOW_COST, _SWEEP_COST, _NEURON_COST, _MISS_COST, _ARRIVAL_COST, _FLIGHT_COST = 300.0, 60.0, 0.5, 80.0, 15.0, 5.0
_FIRST_WINDOW, _SHORTEST_WINDOW = 1.0, 0.01  # ms


@kernel
def run_samples(runs: Any, circuits: Any, stages: Any, links: Any, sources: Any) -> bool:
    """Go on through the samples. Returns False if the fuel has run out first; call again to continue."""
    run = runs[0]
    while run.sample < run.durations.length:
        if not run.started:
            _start_sample(run, circuits, stages, links, sources)
        while run.circuit < len(circuits):
            if not _run_circuit(run, circuits[run.circuit], stages, links, sources):
                return False
            run.circuit += 1
        run.circuit = 0
        for stage in stages:
            if stage.fans.length and stage.purpose == FIRE:
                report_fans(run, stage)
        if run.continues:
            break
        for stage in stages:
            if run.traces:
                reserve(stage.trace_offsets, run.durations.length)[run.sample] = stage.trace.length
                stage.trace_offsets.length = run.sample + 1
            if stage.purpose >= MEAN:
                for j in range(stage.low, stage.high):
                    view(stage.results)[run.sample * stage.size + j] = view(stage.state)[j]
        run.sample += 1
        for s in range(len(sources)):
            view(run.log_offsets)[run.sample * len(sources) + s] = sources[s].stop
        run.started = False
    return True


@inlined
def _start_sample(run: Any, circuits: Any, stages: Any, links: Any, sources: Any) -> None:
    offsets = view(run.offsets)
    sources[INPUT_SOURCE].start, sources[INPUT_SOURCE].stop = offsets[run.sample], offsets[run.sample + 1]
    for circuit in circuits:
        circuit.reached, circuit.window = 0.0, smaller(_FIRST_WINDOW, circuit.longest_window)
    for stage in stages:
        restart(stage)
        if stage.first_fans.length and stage.purpose in (FIRE, PROBE):
            restart_fans(run, stage)
        stage.end = view(run.durations)[run.sample]
        run.fuel -= stage.size
        if stage.purpose == FIRE:
            sources[stage.source].start = sources[stage.source].stop
        elif stage.purpose >= MEAN:
            _measure_first_state(stage)
    for link in links:
        link.cursor, link.flights.length, link.next_flight = sources[link.source].start, 0, np.inf
        if link.kind == BACKGROUND:
            start_trains(link, run.seed, run.first_sample + run.sample)
    run.started = True


@inlined
def _measure_first_state(stage: Any) -> None:
    for j in range(stage.low, stage.high):
        membrane, u = read_state(stage, j, 0.0, stage.n_currents, stage.n_terms)
        total = measured(stage, membrane.leak_rate, 0.0, u, 0.0, 0.0) if u else 0.0
        for r in range(membrane.n_currents):
            term = membrane.terms[r]
            total += measured(stage, membrane.leak_rate, term.rate, 0.0, term.value, 0.0) if term.value else 0.0
        view(stage.state)[j] = total


@inlined
def _run_circuit(run: Any, circuit: Any, stages: Any, links: Any, sources: Any) -> bool:
    end, first, last = view(run.durations)[run.sample], stages[circuit.first_stage], stages[circuit.last_stage - 1]
    known = end  # the time up to which its input is known, if the sample is to go on
    for k in range(first.first_link, last.last_link if run.whole_windows else 0):
        if links[k].kind != BACKGROUND and not first.source <= links[k].source <= last.source:
            known = smaller(known, sources[links[k].source].frontier + links[k].delay)
    while run.fuel > 0:
        start, crowded = np.inf, np.inf
        for s in range(circuit.first_stage, circuit.last_stage):
            start = smaller(start, stages[s].wake)
        for k in range(first.first_link, last.last_link):
            link = links[k]
            if link.kind != BACKGROUND:
                start = smaller(start, next_arrival(link, sources[link.source]))
                crowded = smaller(crowded, arrival_after(link, sources[link.source], link.longest_burst))
        start = larger(start, circuit.reached)
        soonest = start * (1.0 + 4 * INSTANT) + 1e-300  # a window holds at least one instant
        planned = larger(start + circuit.window, soonest)
        stop = smaller(planned, larger(crowded, soonest))
        if start >= end * (1.0 - INSTANT) or (run.whole_windows and stop > known):
            for s in range(first.source, last.source + 1 if first.purpose == FIRE else 0):
                sources[s].frontier = smaller(start, known)
            return True
        # What lies within rounding of the window's end belongs to the next.
        cut, waste, overhead = smaller(stop, end) * (1.0 - INSTANT), 0.0, 0.0
        for s in range(circuit.first_stage, circuit.last_stage):
            stage_waste, stage_overhead = _run_window(run, stages[s], links, sources, start, planned, cut)
            waste, overhead = waste + stage_waste, overhead + stage_overhead
        # Long windows flag more neurons and replay more inputs. The best length spends as much on that as on overhead.
        factor = larger(1.25 - 0.25 * waste / overhead, 0.7)
        if stop == planned or factor < 1:
            circuit.window = smaller(larger(circuit.window * factor, _SHORTEST_WINDOW), circuit.longest_window)
        circuit.reached = cut
    return False


@inlined
def _run_window(
    run: Any, stage: Any, links: Any, sources: Any, start: float, planned: float, cut: float
) -> tuple[float, float]:
    """Returns the cost of its close looks, and the cost that any window has."""
    wake, stage.replayed, stage.new_misses = np.inf, 0, 0
    for k in range(stage.first_link, stage.last_link):
        link = links[k]
        link.rows.length = link.rows_done = link.times.length = 0
        if link.kind == BACKGROUND:
            wake = smaller(wake, draw(link, stage.low, stage.high, cut))
        elif next_arrival(link, sources[link.source]) < cut:
            list_arrivals(stage, link, sources[link.source], cut)
    if stage.is_dense:
        overhead = np.inf  # longer windows cost it nothing
        scan(run, stage, links, cut)
    else:
        overhead = _deliver_all(run, stage, links, start, planned, cut)

    if stage.purpose == PROBE:
        while comes_before(stage, stage.probe, cut):
            stage.probe += 1
        wake, stage.replayed = cut if stage.probe < stage.probe_times.length else np.inf, 0
    elif stage.purpose <= PEAK:
        wake = smaller(smaller(wake, stage.horizon), stage.next_due)
    stage.wake = wake
    if run.team_size > 1:
        share(run, stage)
    # A voltage at its highest yet, and a neuron with a plastic arrival, are looked at however short the window is.
    if stage.purpose == PEAK or stage.fans.length:
        overhead, stage.new_misses = overhead + _MISS_COST * stage.new_misses, 0
        stage.replayed *= stage.purpose == PEAK
    waste = _ARRIVAL_COST * stage.replayed + _MISS_COST * stage.new_misses * (stage.horizon == planned)
    waste += _MISS_COST * max(stage.fired.length - stage.size, 0)  # neurons that fire by themselves have no arrivals
    stage.misses += stage.new_misses
    run.fuel -= int(waste + _WINDOW_COST + _MISS_COST * stage.new_misses) + 200 * stage.fired.length
    if stage.fired.length:
        _log(run, stage, sources[stage.source])
    return waste, overhead


@inlined
def _deliver_all(run: Any, stage: Any, links: Any, start: float, planned: float, cut: float) -> float:
    """Returns the cost that any window has."""
    overhead = _WINDOW_COST
    if stage.purpose < MEAN and _look_ahead(stage, start, planned):
        overhead += _NEURON_COST * stage.size if stage.horizon == planned else 0.0
        run.fuel -= stage.size
    flag_due(stage, cut)
    if stage.purpose == PROBE:
        _flag_probed(stage)
    for k in range(stage.first_link, stage.last_link):
        link = links[k]
        overhead += _FLIGHT_COST * link.flights.length + _NEURON_COST * link.keys.length
        overhead += _NEURON_COST * link.row_length if link.rows.length else 0.0
        if (link.rows.length or link.times.length) and stage.purpose <= PEAK:
            eat_slack(stage, link)
    for k in range(stage.first_link, stage.last_link):
        link = links[k]
        if link.rows.length or link.times.length:
            deliver(stage, link)
            run.fuel -= 4 * link.times.length + link.rows.length * (64 + link.row_length // 4)
    if stage.flagged.length:
        replay_flagged(run, stage, links, start, cut)
    return overhead


@inlined
def _look_ahead(stage: Any, start: float, planned: float) -> bool:
    """Sweep if the window would pass the horizon, or the slack has gone stale. Returns whether it did.

    A near horizon flags few neurons in vain, and a far one makes sweeps rare. In silence it recedes geometrically.
    """
    worth = (_SWEEP_COST + _NEURON_COST * stage.size) / _MISS_COST  # the misses that cost as much as a sweep
    if planned <= smaller(stage.horizon, stage.origin + stage.lifetime) and stage.misses <= 4 * worth:
        return False
    factor = smaller(larger(np.sqrt(worth / (stage.misses + 1e-9)), 0.5), 4.0)
    stage.lookahead = larger(smaller(stage.lookahead, planned - stage.origin) * factor, 0.5 * (planned - start))
    is_one_window = stage.lookahead < 1.5 * (planned - start)
    stage.misses = 0
    sweep(stage, start, planned if is_one_window else start + stage.lookahead, is_one_window)
    return True


@inlined
def _flag_probed(stage: Any) -> None:
    for k in range(stage.probed.length):
        j = view(stage.probed)[k]
        if stage.low <= j < stage.high:
            flag(stage, j)


@inlined
def _log(run: Any, stage: Any, log: Any) -> None:
    """Move the window's spikes to the stage's log, in order."""
    if stage.fired.length > 1:
        sort_events(stage.fired, run)
    fired, counts, room = view(stage.fired), view(stage.spike_counts), log.stop + stage.fired.length
    times, units, carries = reserve(log.times, room), reserve(log.units, room), reserve(log.carries, room)
    latest = times[log.stop - 1] if log.stop > log.start else 0.0
    for k in range(stage.fired.length):
        event = fired[k]
        event.time = larger(event.time, latest)
        if run.traces:
            reserve(stage.trace, stage.trace.length + 1)[stage.trace.length] = event
            stage.trace.length += 1
            if event.term == RELEASED:
                continue
        times[log.stop], units[log.stop], carries[log.stop] = event.time, event.index, event.carry
        population = view(stage.population_of)[event.index] if stage.population_of.length else 0
        log.stop, counts[population] = log.stop + 1, counts[population] + 1
        if counts[population] > run.max_spikes:
            run.culprit, run.culprit_neuron = stage.source, event.index
            raise OverBudgetError
    log.times.length = log.units.length = log.carries.length = log.stop
    stage.fired.length = 0
