"""The event backend as the simulation sees it: batches in, activity out, on any number of threads."""

import warnings
from collections.abc import Iterator
from threading import Event
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import config
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError, SpikeBudgetError
from eventsim._base.parallel import on_threads
from eventsim.backends.event.driver import Engine
from eventsim.backends.event.peaks import Trains
from eventsim.backends.event.stream import Stream
from eventsim.backends.protocol import Activity, Request, Settings
from eventsim.data.log import Voltages
from eventsim.data.outofcore.lazy import LazySpikes
from eventsim.data.shaping.units import side_by_side
from eventsim.data.spikes import BATCH_EVENTS, Spikes, details_of
from eventsim.model.network import Network

_idle: WeakKeyDictionary[Network, list[Engine]] = WeakKeyDictionary()
"""Engines kept between calls, since laying out a small network takes longer than running it."""


_BATCH_EVENTS = 2**17
"""Input events in one batch: enough to hide Python's share, and still within the cache."""

_WORTH_A_THREAD = 200_000
"""Synaptic events, roughly, below which starting threads takes longer than the work."""


class EventBackend:
    smallest_shard = 1

    def __init__(self, network: Network, request: Request, settings: Settings) -> None:
        if settings.device not in (None, "cpu"):
            raise EventsimError("the event backend runs on the CPU; a `device` is for the clocked backend")
        if settings.dt is not None:
            warnings.warn("the event backend has no time step, so `dt` is not used", stacklevel=4)
        self.network, self.request = network, request
        self.facts: dict[str, Any] = {}
        self._threads = settings.threads or config.NUMBA_NUM_THREADS
        self._engines = _idle.setdefault(network, [])

    def run(self, spikes: Spikes) -> Iterator[Activity]:
        if len(spikes) <= 1:
            return map(self._run_batch, [spikes])
        neurons = sum(population.size for population in self.network.populations.values())
        threads = self._threads if (spikes.n_events + len(spikes)) * (neurons + 64) > _WORTH_A_THREAD else 1
        share = -(-len(spikes) // (8 * threads)) if threads > 1 else len(spikes)
        batches = (spikes[rows] for rows in spikes.batch_bounds(_BATCH_EVENTS, min(share, max(1, 2**20 // neurons))))
        return on_threads(self._run_batch, batches, threads) if threads > 1 else map(self._run_batch, batches)

    def _run_batch(self, spikes: Spikes, stop: Event | None = None) -> Activity:
        """Several threads may call this at once; ``stop`` interrupts them."""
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
        for piece in Stream(self.network, self.request.max_spikes).pieces_of(sample):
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
        arrivals = side_by_side([sources[c.source] for c in incoming], [c.delay for c in incoming])
        weights = np.concatenate([c.dense() for c in incoming]).T
        return population.cell.rest + Trains.of(arrivals, population.cell).peaks(weights)[1]
