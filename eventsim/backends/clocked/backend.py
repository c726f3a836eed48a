"""The clocked backend as the simulation sees it: batches in, activity out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_WAITING_INPUTS
from eventsim._base.timing import step_of, steps_in
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.background import BinnedBackground
from eventsim.backends.clocked.inputs import DeviceEvents, binned
from eventsim.backends.clocked.neuron import channels_of
from eventsim.backends.clocked.plasticity import COUNTED_INPUT, PlasticSynapses
from eventsim.backends.clocked.recorder import Recorder
from eventsim.backends.clocked.rounding import lags_of, roundings
from eventsim.backends.clocked.stepping import PopulationState, Stepper
from eventsim.backends.clocked.synapses import EventSynapses, RasterSynapses
from eventsim.backends.learned import Learned, in_order
from eventsim.backends.protocol import Activity, Request, Settings
from eventsim.data.spikes import Spikes
from eventsim.model.connection import INPUT
from eventsim.model.equations import Equations, outside_sources
from eventsim.model.network import Network

# Values in one step and in one chunk, over all samples and neurons. On the CPU these stay in the caches.
_STEP_VALUES = {False: 2**16, True: 2**21}
_CHUNK_VALUES = {False: 2**20, True: 2**26}
_LONGEST_CHUNK = {False: 1024, True: 64}
_MOST_ROWS = 2**23  # samples times steps in one batch


def step_for(network: Network, settings: Settings) -> float:
    if settings.dt is None and network.grid is None:
        raise EventsimError("the clocked backend needs a time step: give `dt` in ms")
    return checked_time("dt", network.grid if settings.dt is None else settings.dt)


class ClockedBackend:
    smallest_shard = 32

    @devices.explaining_memory()
    def __init__(self, network: Network, request: Request, settings: Settings) -> None:
        self.network, self.request = network, request
        self.dt = dt = step_for(network, settings)
        dtype = settings.dtype or (network.training and network.training.dtype) or "float64"
        device = devices.checked_device(settings.device)
        self._like = like = torch.zeros(0, dtype=devices.checked_dtype(dtype), device=device)
        self._dtype = devices.dtype_name(dtype)
        self.facts = {"dt": dt, "device": str(like.device), "dtype": self._dtype, "roundings": roundings(network, dt)}
        self._rasters = devices.uses_rasters(like.device)
        kind = RasterSynapses if self._rasters else EventSynapses
        self._equations = {name: Equations.of(network, name) for name in network.populations}
        self._synapses: list[Any] = []
        self._plastic: dict[int, PlasticSynapses] = {}
        for equations in self._equations.values():
            for c, term in equations.inputs:
                wiring = c, channels_of(equations).index(term), lags_of(c, network, dt), like
                self._synapses.append(PlasticSynapses(*wiring, dt) if c.plasticity else kind(*wiring))
                if c.plasticity:
                    number = next(k for k in network.plastic if network.connections[k] is c and k not in self._plastic)
                    self._plastic[number] = self._synapses[-1]
        self._width = sum(p.size for p in network.populations.values()) + self._rasters * network.n_inputs
        self._width += sum(2 * network.size_of(each.source) for each in self._plastic.values())
        self._shape = (0, 0)
        for synapses in self._synapses:
            if synapses.longest * network.size_of(synapses.target) > MAX_WAITING_INPUTS:
                raise EventsimError(
                    f"the delay of {synapses.source} -> {synapses.target} is {synapses.longest:,} steps, too many to "
                    "hold its inputs; use a larger step or the event backend"
                )

    def run(self, spikes: Spikes, first: int = 0, weights: Any = None) -> Iterator[Activity]:
        batches = spikes.batch_bounds(max_samples=self._batch_size(spikes.durations.max(initial=0))) or [slice(0, 0)]

        def run_rows(rows: slice, weights: Any) -> Activity:
            return self._run_batch(spikes[rows].load(), first + rows.start, weights)

        weights = self.network.plastic_weights if weights is None else weights
        return in_order(run_rows, batches, weights, self.request.carries_weights)

    def _batch_size(self, longest: float) -> int:
        """How many samples of up to `longest` ms to run side by side."""
        longest_lag = max((s.longest for s in self._synapses), default=0)
        by_delays = 16 * _CHUNK_VALUES[self._rasters] // (self._width * (longest_lag + 1))
        by_weights = 0 if self.request.carries_weights else _CHUNK_VALUES[self._rasters] // (self.request.n_plastic + 1)
        by_steps = _MOST_ROWS // (int(steps_in(longest, self.dt)) + 1)
        return max(1, min(max(_STEP_VALUES[self._rasters] // self._width, 16), by_delays, by_steps, by_weights))

    @devices.explaining_memory()
    @torch.inference_mode()
    def _run_batch(self, spikes: Spikes, first_sample: int, weights: Any) -> Activity:
        steps = steps_in(spikes.durations, self.dt)
        recorder = Recorder(self.network, self.request, spikes, steps, self.dt, self._like)
        if len(spikes):
            self._prepare(len(spikes), int(steps.max()))
            self._backgrounds = [
                (BinnedBackground(name, population, k, len(spikes), first_sample, self.request.seed), raster)
                for name, population in self.network.populations.items()
                for k, (raster, _) in enumerate(self._stepper.layers[name].backgrounds)
            ]
            chunks = self._raster_chunks if self._rasters else self._event_chunks
            sources, records = outside_sources(self.network, spikes), step_of(self.request.weight_times, self.dt)
            for k, synapses in self._plastic.items():
                synapses.start(weights[self.network.plastic[k]], steps, self._shape[0], records)
                if synapses.source == INPUT:
                    sources[COUNTED_INPUT] = spikes._with(amplitudes=None)
            for first, activity in chunks(sources, int(steps.max())):
                recorder.take(first, activity, self._stepper.layers)
        return recorder.activity()._replace(learned=self._learned(weights, len(spikes)) if self._plastic else None)

    def _learned(self, first: Any, n_samples: int) -> Learned:
        if not n_samples:
            return Learned.room(first, 0, len(self.request.weight_times))
        history = np.concatenate([self._plastic[k].history() for k in self.network.plastic], axis=2)
        return Learned(history[-1, -1].copy(), history[:, :-1])

    def _prepare(self, n_samples: int, n_steps: int) -> None:
        """Make the tensors for a batch of this size, unless those of the last batch serve."""
        most = min(_CHUNK_VALUES[self._rasters] // (n_samples * self._width), _LONGEST_CHUNK[self._rasters])
        chunk = min(max(most, 1), n_steps)
        if n_samples == self._shape[1] and 2 * self._shape[0] > chunk:
            return
        self._shape = (chunk, n_samples)
        layers = {}
        for name, equations in self._equations.items():
            longest_lag = max((s.longest for s in self._synapses if s.target == name), default=0)
            layers[name] = PopulationState(equations, self.dt, self._like, chunk, n_samples, longest_lag)
        for name, neurons in self.request.record.items():
            layers[name].probe(neurons)
        if not self.network.readout.needs_spikes:
            layers[self.network.readout.population].track_unreset()
        self._stepper = Stepper(self.network, layers, self._synapses, self._rasters)
        # A graph repeats the same operations, and plastic weights are recorded at some steps only.
        self._replay: Any = (lambda _, work: work()) if self._plastic else devices.Replay(self._like.device)
        self._source_rasters: dict[str, torch.Tensor] = {}

    def _draw_backgrounds(self, first_step: int) -> None:
        for background, raster in self._backgrounds:
            background.fill(raster, first_step, self.dt)

    def _event_chunks(self, sources: dict[str, Spikes], n_steps: int) -> Iterator[tuple[int, dict[str, Any]]]:
        events, chunk = {name: binned(spikes, self.dt, self._dtype) for name, spikes in sources.items()}, self._shape[0]
        for first in range(0, n_steps, chunk):
            self._draw_backgrounds(first)
            current = {name: source.during(first, first + chunk) for name, source in events.items()}
            yield first, self._stepper.run(current, min(chunk, n_steps - first), first == 0)

    def _raster_chunks(self, sources: dict[str, Spikes], n_steps: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """Every chunk runs whole, on the same tensors, so that one graph serves them all."""
        (chunk, n_samples), rasters, events = self._shape, self._source_rasters, {}
        for name, spikes in sources.items():
            events[name] = DeviceEvents(binned(spikes, self.dt, self._dtype), self._like.device)
            if name not in rasters:
                rasters[name] = self._like.new_empty((chunk, n_samples, spikes.n_units))
        for first in range(0, n_steps, chunk):
            for name, source in events.items():
                source.fill(rasters[name], np.arange(n_samples), first)
            self._draw_backgrounds(first)
            self._replay(first == 0, partial(self._stepper.run, rasters, chunk, first == 0))
            yield first, {name: layer.spikes for name, layer in self._stepper.layers.items()}
