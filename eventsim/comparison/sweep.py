"""Running one network in several ways, and tallying where each parts from the reference."""

import json
import math
import time
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from eventsim._base.atomic import atomic
from eventsim.comparison.costs import tally_costs
from eventsim.comparison.layers import Isolated
from eventsim.comparison.reference import tally_reference
from eventsim.comparison.tally import Tally, combined, tally_logs, tally_spikes
from eventsim.comparison.weights import final_weights, tally_weights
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


class Run(NamedTuple):
    """One way to run a network. Without a step, exactly."""

    dt: float | None
    weight_bits: int | None = None
    chip: str | None = None


EXACT = Run(None)


def default_steps(network: Network, spikes: Spikes, reference: float | None = None) -> list[float]:
    """Six steps of the series 5, 2, 1, 0.5, ... from the largest that could serve, and the network's own grid.

    If the reference is a clock, the series counts in its steps.
    """
    longest = float(np.median(spikes.durations)) / 10
    if reference:
        return [float(f"{reference * k:.12g}") for k in (5, 2, 1, 0.5, 0.2, 0.1) if k <= 1 or reference * k <= longest]
    fastest_leak = min(np.min(population.cell.tau_m) for population in network.populations.values())
    largest = min(5.0, max(fastest_leak, network.clock or 0), longest)
    decade = math.floor(math.log10(largest))
    series = [float(f"{digit}e{exponent}") for exponent in range(decade, decade - 3, -1) for digit in (5, 2, 1)]
    steps = [step for step in series if step <= largest][:6]
    if network.grid:
        steps = [network.grid, *(step for step in steps if not math.isclose(step, network.grid))]
    return sorted(steps, reverse=True)


def window_at(window: float | None, *steps: float | None) -> float:
    """The window that was asked for, or else one that no rounding of a time to one of these steps can leave."""
    return window or max(USUAL_WINDOW, *(dt or 0 for dt in steps))


def without_latency(log: Log) -> Log:
    """With the spikes of each population moved back by what a chip's passing them on has added."""
    latencies = {name: late for name, late in log.settings.get("latency_ms", {}).items() if name in log}
    moved = {name: log[name]._with(times=np.maximum(log[name].times - late, 0)) for name, late in latencies.items()}
    return log.replace(populations={**log, **moved})


@dataclass(frozen=True)
class Sweep:
    """All that decides a comparison, apart from the data."""

    network: Network
    reference: Run
    runs: tuple[Run, ...]
    window: float | None
    timescale: float
    isolate: bool
    device: str | None
    dtype: str
    max_spikes: int
    seed: int

    def tally(self, spikes: Spikes, client: Any = None, folder: Path | None = None) -> Tally:
        """Compare on every sample: on a Dask `client` if given, resuming from the shards in `folder`."""
        store = None if folder is None else Store(folder, self, _save, _load)
        least = _BATCH_SAMPLES if client is None else 1  # a clock likes wide batches, and a cluster many shards
        work: Any = self._tally_shard
        if client is not None and len(spikes) < threads_of(client):  # fewer samples than workers: one task per run
            alone = [replace(self, runs=(run,)) for run in self.runs]
            work = Parts([partial(each._tally_shard, on_grid=each is alone[0]) for each in alone], _side_by_side)
        return reduce(combined, map_shards(work, spikes, "Comparing", client, store, least))

    def simulation(self, run: Run, network: Network | None = None, **recording: Any) -> Simulation:
        floats = {"device": self.device, "dtype": self.dtype} if run.dt and run.chip is None else {}
        return Simulation(
            network or self.network, "clocked" if run.dt else "event", max_spikes=self.max_spikes, seed=self.seed,
            **run._asdict(), **floats, **recording,
        )  # fmt: skip

    def _tally_shard(self, shard: Spikes, first: int, on_grid: bool = True) -> Tally:
        self._compile(shard[0])
        bounds = shard.batch_bounds(_BATCH_SPIKES, self._batch_size(shard))
        return reduce(combined, (self._tally_batch(shard[rows].load(), first + rows.start, on_grid) for rows in bounds))

    def _compile(self, sample: Spikes) -> None:
        """Run a moment once in each process, so that wall times hold no compilation."""
        runs = (self.reference, *self.runs)
        if _compiled.get(self.network) != (kernels := f"{self.device} {self.dtype} {runs}"):
            moment = sample.with_duration(min(3 * min(run.dt or math.inf for run in runs), sample.durations[0]))
            for simulation in map(self.simulation, runs):
                simulation.run(moment)
                simulation.run(moment[[0, 0]])  # torch compiles one sample apart from several
            _compiled[self.network] = kernels

    def _batch_size(self, shard: Spikes) -> int:
        """A network may fire far more spikes than it is given, so ask it."""
        if len(shard) <= 2:
            return 1
        busiest = self.simulation(EXACT).run(shard[shard.counts.argmax()])
        fired = sum(spikes.n_events for spikes in busiest.values())
        return min(max(_BATCH_SPIKES // (fired + len(self.network.plastic_weights) + 1), 1), _BATCH_SAMPLES)

    def _tally_batch(self, batch: Spikes, first: int, on_grid: bool) -> Tally:
        reference, own_cost = self._costed(self.reference, batch, first)
        tally: Tally = {"n_samples": len(batch), "cost": own_cost, "runs": []}
        tally["reference"] = tally_reference(reference, self.network, self.network.readout_for(batch).classes)
        layers = [Isolated(self.network, group) for group in self.network.groups] if self.isolate else []
        inputs = [layer.input({**outside_sources(self.network, batch), **reference}) for layer in layers]
        for run in self.runs:
            log, cost = (reference, own_cost) if run == self.reference else self._costed(run, batch, first)
            scales = (window_at(self.window, run.dt, self.reference.dt), self.timescale)
            alone: Tally = {}
            for layer, spikes in zip(layers, inputs, strict=True):
                own = without_latency(self.simulation(run, layer.network).run(spikes, first))
                alone |= {name: tally_spikes(reference[name], own[name], *scales) for name in own}
            more = {"cost": cost, "isolated": alone, "weights": tally_weights(self.network, reference, log)}
            tally["runs"].append(tally_logs(reference, log, *scales) | more)
        if on_grid and (grid := self.network.grid):
            snapped = batch.snapped(grid)
            exact, clocked = (self._ordered(self.simulation(run).run(snapped, first)) for run in (EXACT, Run(grid)))
            tally["on_grid"] = tally_logs(exact, clocked, window_at(self.window, grid), self.timescale)
        return tally

    def _costed(self, run: Run, batch: Spikes, first: int) -> tuple[Log, Tally]:
        simulation, began = self.simulation(run, **final_weights(self.network)), time.perf_counter()
        log = simulation.run(batch, first)
        cost = tally_costs(simulation.network, batch, log, time.perf_counter() - began)
        return self._ordered(without_latency(log)), cost

    def _ordered(self, log: Log) -> Log:
        """Causes before their effects, so that the first divergence within an instant is the one that began it."""
        return log.replace(populations={name: log[name] for name in self.network.order})


def _side_by_side(*tallies: Tally) -> Tally:
    """The tally of the same samples over the runs of all."""
    return tallies[0] | {"runs": [run for tally in tallies for run in tally["runs"]]}


def _save(path: Path, tally: Tally) -> None:
    with atomic(path) as file:
        file.write_text(json.dumps(tally), encoding="utf-8")


def _load(path: Path) -> Tally:
    with errors_naming(path):
        return dict(json.loads(path.read_text(encoding="utf-8")))
