"""The event loop.

Each population runs ahead on its own, as far as the spikes of its sources are known. A feed-forward network is done
in one round over its populations; a cycle through several takes a round per shortest delay, and skips silence.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined, kernel
from eventsim._base.timing import INSTANT
from eventsim.backends.event import heap
from eventsim.backends.event.delivery import deliver, next_arrival
from eventsim.backends.event.neurons import examine, next_probe, open_instant, record, release, restart, sweep
from eventsim.backends.event.tables import (
    DENSE,
    DONE,
    INPUT_SOURCE,
    LOG_FULL,
    OVER_BUDGET,
    PAUSED,
    QUEUE_FULL,
    floats,
    integers,
)

_EVENT_COST = 64  # fuel, in synapses, that any event costs
_SHORTEST_LOOKAHEAD = 0.05


@kernel
def run_samples(runs: Any, populations: Any, links: Any, sources: Any) -> int:
    """Go on through the samples until they are done or the driver is needed. Call again to continue."""
    run = runs[0]
    durations = floats(run.durations)
    while run.sample < len(durations):
        if not run.started:
            _start_sample(run, populations, links, sources)
        status = _run_until(run, populations, links, sources, durations[run.sample])
        if status != DONE or run.continues:
            return status
        for p in range(len(populations)):
            integers(run.log_offsets)[(run.sample + 1) * len(populations) + p] = sources[populations[p].source].stop
        run.sample += 1
        run.started = False
    return DONE


@helper
def _start_sample(run: Any, populations: Any, links: Any, sources: Any) -> None:
    offsets = integers(run.offsets)
    sources[INPUT_SOURCE].start, sources[INPUT_SOURCE].stop = offsets[run.sample], offsets[run.sample + 1]
    for p in range(len(populations)):
        restart(populations[p])
        log = sources[populations[p].source]
        log.start, log.frontier = log.stop, 0.0
        run.fuel -= populations[p].size
    for k in range(len(links)):
        links[k].cursor, links[k].in_flight.count = sources[links[k].source].start, 0
    run.started = True


@inlined
def _end_of_instant(t: float) -> float:
    return t + INSTANT * t


@inlined
def _next_input(population: Any, links: Any, sources: Any) -> float:
    t = np.inf
    for k in range(population.first_link, population.last_link):
        t = min(t, next_arrival(links[k], sources[links[k].source]))
    return t


@inlined
def _next_event(population: Any, next_input: float) -> float:
    return min(next_input, heap.earliest(population.releases), population.horizon, heap.earliest(population.crossings))


@helper
def _run_until(run: Any, populations: Any, links: Any, sources: Any, end: float) -> int:
    while True:
        now = np.inf
        for p in range(len(populations)):
            population = populations[p]
            now = min(now, _next_event(population, _next_input(population, links, sources)), next_probe(population))
        if _end_of_instant(now) >= end:
            return DONE
        for p in range(len(populations)):
            population, known = populations[p], np.inf
            for k in range(population.first_link, population.last_link):
                if links[k].source != population.source:  # its own spikes it sees as it fires them
                    known = min(known, max(sources[links[k].source].frontier, now) + links[k].delay)
            # The earliest instant is always safe, since populations act in the order of their zero delays.
            until = min(end, max(known, now + 3 * INSTANT * now + 1e-300))
            status = _advance(run, population, links, sources, until)
            if status != DONE:
                run.culprit = p
                return status


@helper
def _advance(run: Any, population: Any, links: Any, sources: Any, until: float) -> int:
    """Work through one population's instants before ``until``: releases, then inputs, then the threshold."""
    log = sources[population.source]
    while True:
        next_input = _next_input(population, links, sources)
        t = _next_event(population, next_input)
        instant_end = _end_of_instant(t)
        if run.fuel < 0:
            return PAUSED
        run.fuel -= _EVENT_COST
        if _end_of_instant(next_probe(population)) < min(t, until):
            record(population, run.sample)
            run.fuel -= population.probe_neurons.length * _EVENT_COST
        elif instant_end >= until:
            log.frontier = min(t, until)
            return DONE
        elif population.crossings.count + 2 * population.size > population.crossings.entries.length:
            return QUEUE_FULL
        elif heap.earliest(population.releases) <= instant_end:
            release(population, next_input if next_input <= instant_end else heap.earliest(population.releases))
        elif next_input <= instant_end:
            run.fuel -= _receive(population, links, sources, next_input)
        elif population.horizon <= instant_end:
            t = max(population.horizon, population.now)
            sweep(population, t, t + _lookahead(population, t))
            run.fuel -= population.size
        elif log.stop == log.times.length:
            return LOG_FULL
        else:
            examine(population, log, min(next_input, until))
            if log.stop - log.start > run.max_spikes:
                return OVER_BUDGET


@inlined
def _receive(population: Any, links: Any, sources: Any, t: float) -> int:
    """Add all inputs of the instant t. Returns the work done."""
    open_instant(population, t)
    served, dense, next_dense = 0, False, np.inf
    for k in range(population.first_link, population.last_link):
        link, source = links[k], sources[links[k].source]
        count = deliver(population, link, source, _end_of_instant(t))
        served += count
        if link.kind == DENSE:
            dense |= count > 0
            next_dense = min(next_dense, next_arrival(link, source))
    if not population.uniform:
        return served * _EVENT_COST
    population.deliveries += served
    if dense and next_dense < np.inf:  # the next row touches every neuron anyway, so look no further
        sweep(population, t, next_dense)
    elif dense or population.deliveries > 2 * population.size:
        sweep(population, t, t + _lookahead(population, t))
    return served


@inlined
def _lookahead(population: Any, t: float) -> float:
    """How far to set the horizon, so that a sweep comes about once per delivery to each neuron.

    A near horizon keeps the queue short, and a far one makes sweeps rare. In silence it recedes geometrically.
    """
    growth = min(8.0, population.size / population.deliveries) if population.deliveries else 8.0
    return max((t - population.swept) * growth, _SHORTEST_LOOKAHEAD)
