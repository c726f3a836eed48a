"""What a forward pass leaves behind."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim.backends.event.layout import Layout
from eventsim.backends.event.tasks import readout_task
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.model.network import Network

Array = NDArray[np.float64]


class Part(NamedTuple):
    """What the forward pass left of some of a batch's samples."""

    rows: slice
    sources: list[dict[str, NDArray[Any]]]
    traces: dict[int, dict[str, NDArray[Any]]]
    results: list[Array]


class Tape:
    """One forward pass: its results, and all that its backward pass needs."""

    def __init__(self, network: Network, layout: Layout, spikes: Spikes, parts: list[Part]) -> None:
        self.network, self.layout, self.spikes, self.parts = network, layout, spikes, parts
        self.traces: Any = {}
        self._logs: dict[str, tuple[Any, Any, Any]] = {}

    def fired(self, name: str) -> Spikes:
        if name not in self._logs:
            logs = [part.sources[self.layout.places[name].source] for part in self.parts]
            times, units = (np.concatenate([log[column] for log in logs]) for column in ("times", "units"))
            offsets = offsets_of(np.concatenate([np.diff(log["offsets"]) for log in logs]))
            self._logs |= self.layout.solver_of(name).members.parted(times, units, offsets)
        population, (times, units, offsets) = self.network.populations[name], self._logs[name]
        return self.spikes.response(times, units, offsets, population.size, population.shape)

    def counts(self, name: str) -> NDArray[np.int64]:
        """The spikes of each neuron in all samples."""
        source, first, size = self.layout.places[name]
        logs = (part.sources[source]["units"] for part in self.parts)
        return sum(np.bincount(units, minlength=first + size)[first : first + size] for units in logs)  # type: ignore[return-value]

    @cached_property
    def scores(self) -> Array:
        readout, durations = self.network.readout, self.spikes.durations
        if readout.needs_spikes:
            activity = readout.measure(self.fired(readout.population))
        else:
            results = np.concatenate([part.results[0] for part in self.parts])
            activity = self.layout.solver_of(readout.population).measured(readout_task(readout), results, durations)
        return readout.scores(activity, self.network.populations[readout.population].cell.threshold, durations)

    @cached_property
    def log(self) -> Log:
        decisions = self.network.readout_for(self.spikes).decide(self.scores)
        populations = {name: self.fired(name) for name in self.network.populations}
        return Log(populations, self.scores, decisions, settings={"backend": "event"}, traces=self.traces)
