"""Calling the engine: feeding it, giving it room when it asks, and collecting its logs."""

from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import SpikeBudgetError
from eventsim.backends.event import tables
from eventsim.backends.event.delivery import SPIKE_SHIFT
from eventsim.backends.event.engine import run_samples
from eventsim.backends.event.layout import Layout
from eventsim.backends.protocol import Request
from eventsim.data.log import Voltages
from eventsim.data.spikes import Spikes
from eventsim.model.network import Network

_FUEL = 20_000_000  # about a tenth of a second between chances for Ctrl-C
_FIRST_LOG = 4096
_NOTHING = np.zeros(0)


class Engine(Layout):
    """The state of one network on one thread."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._staggered = np.flatnonzero(self.links["kind"] == tables.STAGGERED).tolist()
        self._shapes = {name: (population.size, population.shape) for name, population in network.populations.items()}
        self._records = False
        for source in range(len(self.sources)):
            self.set_events(source, np.empty(_FIRST_LOG), np.empty(_FIRST_LOG, np.uint32))

    def run(
        self, spikes: Spikes, bias_times: NDArray[np.float64], request: Request, stop: Event | None
    ) -> tuple[dict[str, Spikes], dict[str, Voltages]]:
        """The spikes of every population, and the recorded voltages."""
        ends = np.zeros((len(spikes) + 1, len(self.names)), np.int64)
        self.bind("runs", 0, offsets=spikes.offsets, durations=spikes.durations, log_offsets=ends)
        self.runs["sample"], self.runs["max_spikes"], self.sources["stop"] = 0, request.max_spikes, 0
        self.links["in_flight"]["count"] = 0
        self.set_events(tables.INPUT_SOURCE, spikes.times, spikes.units, spikes.amplitudes)
        if len(bias_times):
            self.set_events(tables.BIAS_SOURCE, bias_times, np.zeros(len(bias_times), np.uint32))
            self.sources[tables.BIAS_SOURCE]["stop"] = len(bias_times)
        voltages = self._set_probes(request, len(spikes))
        self.proceed(stop)
        logs = {}
        for p, name in enumerate(self.names):
            times, units = self.events(tables.FIRST_POPULATION + p)
            logs[name] = spikes.response(times.copy(), units.copy(), ends[:, p].copy(), *self._shapes[name])
        return logs, voltages

    def proceed(self, stop: Event | None = None) -> None:
        """Call the kernel until it is done."""
        while True:
            self.runs["fuel"] = _FUEL
            status = run_samples(self.runs, self.populations, self.links, self.sources)
            if status == tables.DONE:
                return
            p = int(self.runs[0]["culprit"])
            if status == tables.OVER_BUDGET:
                raise SpikeBudgetError.naming(self.names[p], self.runs[0]["max_spikes"])
            if status == tables.QUEUE_FULL:
                self.bind("populations", p, crossings=_enlarged(self.array("populations", p, "crossings")))
            elif status == tables.LOG_FULL:
                source = tables.FIRST_POPULATION + p
                times, units = self.events(source)
                self.set_events(source, _enlarged(times), _enlarged(units))
            if stop is not None and stop.is_set():
                raise KeyboardInterrupt

    def events(self, source: int) -> tuple[NDArray[np.float64], NDArray[np.uint32]]:
        stop = self.sources[source]["stop"]
        return self.array("sources", source, "times")[:stop], self.array("sources", source, "units")[:stop]

    def set_events(
        self, source: int, times: NDArray[np.float64], units: NDArray[np.uint32], amplitudes: Any = None
    ) -> None:
        self.bind(
            "sources", source, times=times, units=units, amplitudes=_NOTHING if amplitudes is None else amplitudes
        )
        for k in self._staggered:
            if self.links[k]["source"] == source:  # each spike has at most one entry in flight
                room = np.empty(len(times) + 1, tables.ENTRY)
                flights = self._flights(k)
                room[: len(flights)] = flights
                self.bind("links", k, in_flight=room)

    def forget_arrived(self, source: int) -> int:
        """Renumber a source's spikes from the first one that is still on its way. Returns how many come before it."""
        readers = np.flatnonzero(self.links["source"] == source).tolist()
        flights = [self._flights(k) for k in readers]
        needed = [*self.links["cursor"][readers], *(f["item"].min() >> SPIKE_SHIFT for f in flights if len(f))]
        gone = int(min([*needed, max(self.sources[source]["stop"] - 1, 0)]))
        self.links["cursor"][readers] -= gone
        for entries in flights:
            entries["item"] -= gone << SPIKE_SHIFT
        return gone

    @property
    def is_small(self) -> bool:
        """Whether it is worth keeping for the next call."""
        held = (array.nbytes for (_, _, field), array in self._arrays.items() if field not in ("weights", "targets"))
        return sum(held) < 2**25

    def _flights(self, k: int) -> NDArray[Any]:
        count = self.links[k]["in_flight"]["count"]
        return self.array("links", k, "in_flight")[:count] if count else np.zeros(0, tables.ENTRY)

    def _set_probes(self, request: Request, n_samples: int) -> dict[str, Voltages]:
        if self._records:
            self.populations["probe_times"]["length"] = 0
        self._records = bool(request.record)
        voltages, times = {}, request.record_times
        for name, neurons in request.record.items():
            values = np.full((n_samples, len(times), len(neurons)), np.nan)
            p = self.names.index(name)
            self.bind("populations", p, probe_times=times, probe_neurons=neurons, probe_values=values)
            voltages[name] = Voltages(times, neurons, values)
        return voltages


def _enlarged(array: NDArray[Any]) -> NDArray[Any]:
    larger = np.empty(4 * len(array), array.dtype)  # pages that are never written cost no memory
    larger[: len(array)] = array
    return larger
