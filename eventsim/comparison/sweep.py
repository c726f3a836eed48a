"""Running one network on both backends, over a sweep of steps, and tallying where they part."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from eventsim._base.atomic import atomic
from eventsim._base.timing import steps_in
from eventsim.comparison.layers import Isolated
from eventsim.comparison.reference import tally_reference
from eventsim.comparison.tally import Tally, combined, tally_logs, tally_spikes
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.io.damage import errors_naming
from eventsim.model.equations import outside_sources
from eventsim.model.network import Network
from eventsim.simulation.running import Simulation
from eventsim.simulation.shards import Parts, Store, map_shards, threads_of

USUAL_WINDOW = 5.0
"""Milliseconds within which two spikes can be the same one, unless the step is longer."""

_BATCH_SPIKES = 2**21  # of input, and again of the network's own, held at once
_BATCH_SAMPLES = 64

_compiled: WeakKeyDictionary[Network, str] = WeakKeyDictionary()


def default_steps(network: Network, spikes: Spikes) -> list[float]:
    """Six steps of the series 5, 2, 1, 0.5, ..., from the largest that could serve, and the network's own grid."""
    fastest_leak = min(np.min(population.cell.tau_m) for population in network.populations.values())
    largest = min(5.0, fastest_leak, float(np.median(spikes.durations)) / 10)
    decade = math.floor(math.log10(largest))
    series = [float(f"{digit}e{exponent}") for exponent in range(decade, decade - 3, -1) for digit in (5, 2, 1)]
    steps = [step for step in series if step <= largest][:6]
    if network.grid:
        steps = [network.grid, *(step for step in steps if not math.isclose(step, network.grid))]
    return sorted(steps, reverse=True)


def window_at(dt: float | None, window: float | None) -> float:
    """The window that was asked for, or else one that no rounding of a time to its step can leave."""
    return window or max(USUAL_WINDOW, dt or 0)


@dataclass(frozen=True)
class Sweep:
    """All that decides a comparison, apart from the data."""

    network: Network
    steps: tuple[float, ...]
    window: float | None
    timescale: float
    isolate: bool
    device: str | None
    dtype: str
    max_spikes: int
    seed: int

    def tally(self, spikes: Spikes, client: Any = None, folder: Path | None = None) -> Tally:
        """Compare on every sample: on a Dask ``client`` if given, resuming from the shards in ``folder``."""
        store = None if folder is None else Store(folder, self, _save, _load)
        least = _BATCH_SAMPLES if client is None else 1  # a clock likes wide batches, and a cluster many shards
        work: Any = self._tally_shard
        if client is not None and len(spikes) < threads_of(client):  # fewer samples than workers: one task per step
            alone = [replace(self, steps=(dt,)) for dt in self.steps]
            work = Parts([partial(each._tally_shard, on_grid=each is alone[0]) for each in alone], _side_by_side)
        return reduce(combined, map_shards(work, spikes, "Comparing", client, store, least))

    def simulation(self, dt: float | None, network: Network | None = None, **recording: Any) -> Simulation:
        """The clocked backend at this step, or without one the exact backend."""
        backend: dict[str, Any] = {"backend": "clocked", "dt": dt, "device": self.device, "dtype": self.dtype}
        return Simulation(
            network or self.network,
            max_spikes=self.max_spikes,
            seed=self.seed,
            **(backend if dt else {"backend": "event"}),
            **recording,
        )

    def _tally_shard(self, shard: Spikes, first: int, on_grid: bool = True) -> Tally:
        self._compile(shard[0])
        bounds = shard.batch_bounds(_BATCH_SPIKES, self._batch_size(shard))
        return reduce(combined, (self._tally_batch(shard[rows].load(), first + rows.start, on_grid) for rows in bounds))

    def _compile(self, sample: Spikes) -> None:
        """Run a moment once in each process, so that wall times hold no compilation."""
        if _compiled.get(self.network) != (kernels := f"{self.device} {self.dtype} {self.steps}"):
            moment = sample.with_duration(min(3 * min(self.steps), sample.durations[0]))
            for simulation in map(self.simulation, (None, *self.steps)):
                simulation.run(moment)
                simulation.run(moment[[0, 0]])  # torch compiles one sample apart from several
            _compiled[self.network] = kernels

    def _batch_size(self, shard: Spikes) -> int:
        """A network may fire far more spikes than it is given, so ask it."""
        if len(shard) <= 2:
            return 1
        busiest = self.simulation(None).run(shard[shard.counts.argmax()])
        fired = sum(spikes.n_events for spikes in busiest.values())
        return min(max(_BATCH_SPIKES // (fired + 1), 1), _BATCH_SAMPLES)

    def _tally_batch(self, batch: Spikes, first: int, on_grid: bool) -> Tally:
        exact, cost = self._costed(None, batch, first)
        tally: Tally = {"n_samples": len(batch), "exact": cost, "steps": []}
        tally["reference"] = tally_reference(exact, self.network, self.network.readout_for(batch).classes)
        layers = [Isolated(self.network, group) for group in self.network.groups] if self.isolate else []
        inputs = [layer.input({**outside_sources(self.network, batch), **exact}) for layer in layers]
        for dt in self.steps:
            clocked, cost = self._costed(dt, batch, first)
            scales = (window_at(dt, self.window), self.timescale)
            alone: Tally = {}
            for layer, spikes in zip(layers, inputs, strict=True):
                log = self.simulation(dt, layer.network).run(spikes, first)
                alone |= {name: tally_spikes(exact[name], log[name], *scales) for name in log}
            tally["steps"].append(tally_logs(exact, clocked, *scales) | {"cost": cost, "isolated": alone})
        if on_grid and (grid := self.network.grid):
            snapped = batch.snapped(grid)
            exact, clocked = (self._ordered(self.simulation(dt).run(snapped, first)) for dt in (None, grid))
            tally["on_grid"] = tally_logs(exact, clocked, window_at(grid, self.window), self.timescale)
        return tally

    def _costed(self, dt: float | None, batch: Spikes, first: int) -> tuple[Log, Tally]:
        simulation, began = self.simulation(dt), time.perf_counter()
        log = simulation.run(batch, first)
        seconds = time.perf_counter() - began
        operations = _synaptic_operations(self.network, {**outside_sources(self.network, batch), **log})
        if dt is None:
            updates = operations + sum(spikes.n_events for spikes in log.values())
        else:
            updates = int(steps_in(batch.durations, dt).sum()) * sum(spikes.n_units for spikes in log.values())
        return self._ordered(log), {"synaptic_operations": operations, "neuron_updates": updates, "seconds": seconds}

    def _ordered(self, log: Log) -> Log:
        """Causes before their effects, so that the first divergence within an instant is the one that began it."""
        return log.replace(populations={name: log[name] for name in self.network.order})


def _side_by_side(*tallies: Tally) -> Tally:
    """The tally of the same samples over the steps of all."""
    return tallies[0] | {"steps": [step for tally in tallies for step in tally["steps"]]}


def _synaptic_operations(network: Network, activity: Mapping[str, Spikes]) -> int:
    return sum(int(c.fan_out[activity[c.source].units].sum()) for c in network.connections)


def _save(path: Path, tally: Tally) -> None:
    with atomic(path) as file:
        file.write_text(json.dumps(tally), encoding="utf-8")


def _load(path: Path) -> Tally:
    with errors_naming(path):
        return dict(json.loads(path.read_text(encoding="utf-8")))
