"""The event backend as the simulation sees it: batches in, activity out, on any number of threads."""

from threading import Event
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import SpikeBudgetError
from eventsim._base.timing import INSTANT
from eventsim.backends.event.driver import Engine
from eventsim.backends.event.peaks import Trains
from eventsim.backends.event.stream import Stream
from eventsim.backends.protocol import Activity, Request
from eventsim.data.log import Voltages
from eventsim.data.outofcore.lazy import LazySpikes, details_of
from eventsim.data.spikes import BATCH_EVENTS, Spikes, offsets_of
from eventsim.model.network import Network

_idle: WeakKeyDictionary[Network, list[Engine]] = WeakKeyDictionary()
"""Engines kept between calls, since laying out a small network takes longer than running it."""


class EventBackend:
    def __init__(self, network: Network, request: Request) -> None:
        self.network, self.request = network, request
        self._engines = _idle.setdefault(network, [])

    def run(self, spikes: Spikes, stop: Event | None = None) -> Activity:
        """Simulate one batch. Several threads may call this at once; ``stop`` interrupts them."""
        voltages: dict[str, Voltages] = {}
        if self._can_stream(spikes):
            logs = self._streamed(spikes, stop)
        else:
            spikes = spikes.load()
            logs, voltages = self._at_once(spikes, stop)
        readout = self.network.readout
        activity = self._peaks(spikes, logs) if readout.rule == "peak" else logs[readout.population].unit_counts()
        return Activity({name: logs[name] for name in self.request.keep}, activity, voltages)

    def _at_once(self, spikes: Spikes, stop: Event | None) -> tuple[dict[str, Spikes], dict[str, Voltages]]:
        try:
            engine = self._engines.pop()
        except IndexError:
            engine = Engine(self.network)
        answer = engine.run(spikes, self.network.bias_times(spikes.durations.max(initial=0)), self.request, stop)
        if engine.is_small:
            self._engines.append(engine)
        return answer

    def _can_stream(self, spikes: Spikes) -> bool:
        """Whether this is one long sample on disk, and nothing asked for needs all of it at once."""
        is_long = isinstance(spikes, LazySpikes) and len(spikes) == 1 and spikes.n_events > BATCH_EVENTS
        return is_long and not self.request.record and self.network.readout.rule != "peak"

    def _streamed(self, sample: Spikes, stop: Event | None) -> dict[str, Spikes]:
        parts: dict[str, list[Spikes]] = {name: [] for name in {*self.request.keep, self.network.readout.population}}
        for piece in Stream(self.network, self.request.max_spikes).play(sample):
            if stop is not None and stop.is_set():
                raise KeyboardInterrupt
            for name, pieces in parts.items():
                pieces.append(piece[name])
                if sum(each.n_events for each in pieces) > self.request.max_spikes:
                    raise SpikeBudgetError.naming(name, self.request.max_spikes)
        logs, described = {}, Spikes([], [], [0, 0], **details_of(sample))
        for name, pieces in parts.items():
            whole = Spikes.concatenate(pieces)
            logs[name] = described.response(
                whole.times, whole.units, whole.offsets[[0, -1]], whole.n_units, whole.unit_shape
            )
        return logs

    def _peaks(self, spikes: Spikes, logs: dict[str, Spikes]) -> NDArray[np.float64]:
        network, name = self.network, self.network.readout.population
        population, incoming = network.populations[name], network.incoming(name)
        if not incoming:
            return np.full((len(spikes), population.size), population.cell.rest)
        sources = logs | network.sources(spikes)
        arrivals = _merged([(sources[c.source], c.delay) for c in incoming])
        weights = np.concatenate([c.dense() for c in incoming]).T
        return population.cell.rest + Trains.of(arrivals, population.cell).peaks(weights)[1]


def _merged(delayed: list[tuple[Spikes, float]]) -> Spikes:
    """What arrives from several sources, whose units are numbered one after the other."""
    first, delay = delayed[0]
    if len(delayed) == 1 and delay == 0:
        return first
    shifts = offsets_of([source.n_units for source, _ in delayed])
    samples = np.concatenate([source.sample_indices for source, _ in delayed])
    times = np.concatenate([source.times + delay for source, delay in delayed])
    units = np.concatenate([source.units + shift for (source, _), shift in zip(delayed, shifts, strict=False)])
    amplitudes = np.concatenate([np.ones(s.n_events) if s.amplitudes is None else s.amplitudes for s, _ in delayed])
    order = np.lexsort((times, samples))
    order = order[(times * (1.0 + INSTANT) < first.durations[samples])[order]]
    offsets = offsets_of(np.bincount(samples[order], minlength=len(first)))
    return Spikes(
        times[order], units[order], offsets, n_units=shifts[-1], durations=first.durations, amplitudes=amplitudes[order]
    )
