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
from eventsim.backends.event import tables
from eventsim.backends.event.driver import Engine, Observer, proceed_together
from eventsim.backends.event.layout import Layout
from eventsim.backends.event.stream import Stream
from eventsim.backends.learned import Learned, in_order
from eventsim.backends.protocol import Activity, Request, Settings
from eventsim.data.log import Voltages
from eventsim.data.outofcore.lazy import LazySpikes
from eventsim.data.spikes import BATCH_EVENTS, Spikes, details_of
from eventsim.model.equations import timed_sources
from eventsim.model.network import Network
from eventsim.model.neuron import response

_BATCH_EVENTS = 2**17
"""Input events in one batch: enough to hide Python's share, and still within the cache."""

_WORTH_A_THREAD = 1_000_000
"""Synaptic events, roughly, below which starting threads takes longer than the work."""

_MOST_KEPT = 2**20  # neurons and spikes of engines that are kept
_MEASURES = {"peak": tables.PEAK, "mean": tables.MEAN, "last": tables.LAST}

_idle: WeakKeyDictionary[Network, dict[Any, list[list[Engine]]]] = WeakKeyDictionary()
"""Teams of engines kept between calls, since setting up a small one takes longer than running it."""


class EventBackend:
    smallest_shard = 1

    def __init__(self, network: Network, request: Request, settings: Settings) -> None:
        if settings.device not in (None, "cpu"):
            raise EventsimError("the event backend runs on the CPU; a `device` is for the clocked backend")
        if settings.dt is not None:
            warnings.warn("the event backend has no time step, so `dt` is not used", stacklevel=4)
        self.network, self.request, self.layout = network, request, Layout.of(network)
        self.facts: dict[str, Any] = {}
        self._threads = settings.threads or config.NUMBA_NUM_THREADS
        readout, places = network.readout, self.layout.places
        self._observers = [Observer(places[name].stage, tables.PROBE) for name in request.record]
        if not readout.needs_spikes:
            self._observers.append(readout_observer(network))
        self._logged = list(dict.fromkeys([*request.keep, *[readout.population] * readout.needs_spikes]))

    def run(self, spikes: Spikes, first: int = 0, weights: Any = None) -> Iterator[Activity]:
        """Samples are spread over the threads. If they are fewer, the threads share each sample of a large network."""
        weights, carries = self.layout.plastic_weights if weights is None else weights, self.request.carries_weights
        team_size = min(self._threads, config.NUMBA_DEFAULT_NUM_THREADS)  # members wait, so each needs a core
        team_size = team_size if (len(spikes) < team_size or carries) and self.layout.is_worth_a_team else 1
        if len(spikes) <= 1:
            return iter([self._run_batch(spikes, first, weights, team_size)])
        neurons = sum(stage.size for stage in self.layout.stages)
        work = (spikes.n_events + len(spikes)) * (neurons + 64) + spikes.durations.sum() * neurons
        threads = self._threads if work > _WORTH_A_THREAD and team_size == 1 and not carries else 1
        share = -(-len(spikes) // (8 * threads)) if threads > 1 else len(spikes)
        batches = spikes.batch_bounds(_BATCH_EVENTS, min(share, max(1, 2**20 // neurons)))

        def run_rows(rows: slice, weights: Any, stop: Event | None = None) -> Activity:
            return self._run_batch(spikes[rows], first + rows.start, weights, team_size, stop)

        if threads > 1:
            return on_threads(lambda rows, stop: run_rows(rows, weights, stop), batches, threads)
        return in_order(run_rows, batches, weights, carries)

    def _run_batch(
        self, spikes: Spikes, first: int, weights: Any, team_size: int, stop: Event | None = None
    ) -> Activity:
        """Several threads may call this at once; `stop` interrupts them."""
        is_long = isinstance(spikes, LazySpikes) and len(spikes) == 1 and spikes.n_events > BATCH_EVENTS
        results: list[Any] = []
        learned = Learned.room(weights, len(spikes), len(self.request.weight_times)) if self.network.plastic else None
        if is_long and not (self._observers or len(self.request.weight_times)):
            logs = self._streamed(spikes, first, learned, stop)
        else:
            logs, results = self._at_once(spikes := spikes.load(), first, learned, team_size, stop)
        voltages = {
            name: self._voltages(name, values) for name, values in zip(self.request.record, results, strict=False)
        }
        readout = self.network.readout
        if readout.needs_spikes:
            measured = readout.measure(logs[readout.population])
        else:
            measured = readout_voltages(self.network, results[-1], spikes.durations)
        return Activity({name: logs[name] for name in self.request.keep}, measured, voltages, learned=learned)

    def _at_once(
        self, spikes: Spikes, first: int, learned: Learned | None, team_size: int, stop: Event | None
    ) -> tuple[dict[str, Spikes], list[Any]]:
        idle = _idle.setdefault(self.network, {}).setdefault((*self._observers, team_size), [])
        try:
            team = idle.pop()
        except IndexError:
            team = [Engine(self.layout, self._observers, member, team_size) for member in range(team_size)]
        timed = timed_sources(self.network, spikes.durations.max(initial=0))
        outputs = [self._probe_arrays(name, len(spikes)) for name in self.request.record]
        if len(outputs) < len(self._observers):
            outputs.append(readout_arrays(self.network, len(spikes)))
        for engine in team:
            engine.start(spikes, timed, first, self.request.seed, self.request.max_spikes)
            if learned is not None:
                engine.learn(learned.last.copy(), learned, self.request.weight_times, self.request.carries_weights)
            for k, arrays in enumerate(outputs):
                engine.bind(engine.observed[k : k + 1], **arrays)
        proceed_together(team, stop)
        logs = {}
        for name, events in team[0].logs(self._logged).items():
            logs[name] = spikes.response(*events, self.network.size_of(name), self.network.populations[name].shape)
        if team[0].stages["size"].sum() + team[0].sources["stop"].sum() < _MOST_KEPT and not (
            self.request.record or learned
        ):
            idle.append(team)
        return logs, [arrays["results"] for arrays in outputs]

    def _streamed(self, sample: Spikes, index: int, learned: Learned | None, stop: Event | None) -> dict[str, Spikes]:
        network = self.network if learned is None else self.network.with_plastic_weights(learned.last)
        parts: dict[str, list[Spikes]] = {name: [] for name in self._logged}
        for piece in Stream(network, self.request.max_spikes, self.request.seed, index).pieces_of(sample):
            if stop is not None and stop.is_set():
                raise KeyboardInterrupt
            for name, pieces in parts.items():
                pieces.append(piece[name])
                if sum(each.n_events for each in pieces) > self.request.max_spikes:
                    raise SpikeBudgetError.naming(name, self.request.max_spikes)
        if learned is not None:
            learned.last[:] = piece.network.plastic_weights
        logs, described = {}, Spikes([], [], [0, 0], **details_of(sample))
        for name, pieces in parts.items():
            whole = Spikes.concatenate(pieces)
            logs[name] = described.response(
                whole.times, whole.units, whole.offsets[[0, -1]], whole.n_units, whole.unit_shape
            )
        return logs

    def _probe_arrays(self, name: str, n_samples: int) -> dict[str, NDArray[Any]]:
        probed, times = np.unique(self.request.record[name]) + self.layout.places[name].first, self.request.record_times
        return {
            "probed": probed,
            "probe_times": times,
            "results": np.full((n_samples, len(times), len(probed)), np.nan),
        }

    def _voltages(self, name: str, values: NDArray[np.float64]) -> Voltages:
        neurons, place = self.request.record[name], self.layout.places[name]
        stage = self.layout.stages[place.stage]
        base = np.broadcast_to(stage.base, stage.size)[neurons + place.first]
        return Voltages(
            self.request.record_times, neurons, values[:, :, np.unique(neurons, return_inverse=True)[1]] + base
        )


def readout_observer(network: Network) -> Observer:
    """For a readout by voltage."""
    readout = network.readout
    stage = Layout.of(network).places[readout.population].stage
    return Observer(stage, _MEASURES[readout.rule], 1 / readout.discount if readout.discount else 0.0)


def readout_arrays(network: Network, n_samples: int) -> dict[str, NDArray[Any]]:
    """Where that observer leaves its results. A peak starts out as the first voltage."""
    layout = Layout.of(network)
    u_start = layout.stages[layout.places[network.readout.population].stage].u_start
    results, times, slopes = np.zeros((3, n_samples, len(u_start)))
    return {"results": results + u_start, "peak_times": times, "peak_slopes": slopes}


def readout_voltages(
    network: Network, results: NDArray[np.float64], durations: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`[sample, neuron]` of the readout's population, from those results."""
    readout, layout = network.readout, Layout.of(network)
    stage, first, size = layout.places[readout.population]
    if readout.rule == "mean":
        results = results / response(0.0, 1 / (readout.discount or np.inf), durations[:, None])
    return (results + layout.stages[stage].base)[:, first : first + size]
