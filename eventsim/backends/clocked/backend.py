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
from eventsim.backends.bias import outside_sources
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.drawn import DrawnInputs
from eventsim.backends.clocked.euler import model_of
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
from eventsim.model.network import Network

# Values in one step and in one chunk, over all samples and neurons. On the CPU these stay in the caches.
_STEP_VALUES = {False: 2**16, True: 2**21}
_CHUNK_VALUES = {False: 2**20, True: 2**26}
_LONGEST_CHUNK = {False: 1024, True: 64}
_CHUNKS_A_CHECK = 16  # since the host waits for a check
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
        self._models = {name: model_of(network, name) for name in network.populations}
        self._drawn = {name: DrawnInputs(name, model, dt, request.seed) for name, model in self._models.items()}
        self._synapses: list[Any] = []
        self._plastic: dict[int, PlasticSynapses] = {}
        for model in self._models.values():
            for c, term in model.inputs:
                wiring = c, channels_of(model).index(term), lags_of(c, network, dt), like
                if c.plasticity:
                    number = next(k for k in network.plastic if network.connections[k] is c and k not in self._plastic)
                    self._plastic[number] = PlasticSynapses(*wiring, dt, number)
                self._synapses.append(self._plastic[number] if c.plasticity else kind(*wiring))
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
        self.recorder = recorder = Recorder(self.network, self.request, spikes, steps, self.dt, self._like)
        if len(spikes):
            self._prepare(len(spikes), int(steps.max()))
            for drawn in self._drawn.values():
                drawn.start(first_sample, len(spikes))
            chunks = self._raster_chunks if self._rasters else self._event_chunks
            sources, records = outside_sources(self.network, spikes), step_of(self.request.weight_times, self.dt)
            for k, synapses in self._plastic.items():
                own = weights[self.network.plastic[k]]
                synapses.start(own, steps, self._shape[0], records, self.request.seed, first_sample)
                if synapses.source == INPUT:
                    sources[COUNTED_INPUT] = spikes._with(amplitudes=None)
            self.events = {name: binned(each, self.dt, self._dtype) for name, each in sources.items()}
            for count, (first, activity) in enumerate(chunks(int(steps.max())), 1):
                recorder.take(first, activity, self._stepper.layers)
                if count % _CHUNKS_A_CHECK == 0:
                    self._check(steps)
            self._check(steps)
        return recorder.activity()._replace(learned=self._learned(weights, len(spikes)) if self._plastic else None)

    def _check(self, steps: Any) -> None:
        for name, layer in self._stepper.layers.items():
            for neurons in layer.neurons:
                neurons.check(name, steps)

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
        for name, model in self._models.items():
            longest_lag = max((s.longest for s in self._synapses if s.target == name), default=0)
            layers[name] = PopulationState(model, self.dt, self._like, chunk, n_samples, longest_lag)
        for name, neurons in self.request.record.items():
            layers[name].probe(neurons, self.request.variables[name])
        if not self.network.readout.needs_spikes:
            layers[self.network.readout.population].track_unreset()
        self._stepper = Stepper(self.network, layers, self._synapses, self._rasters)
        # A graph repeats the same operations, and plastic synapses work only where they have events.
        self._replay: Any = (lambda _, work: work()) if self._plastic else devices.Replay(self._like.device)
        self._source_rasters: dict[str, torch.Tensor] = {}

    def _draw(self, first_step: int) -> None:
        for name, drawn in self._drawn.items():
            drawn.fill(self._stepper.layers[name].drawn, first_step)

    def _event_chunks(self, n_steps: int) -> Iterator[tuple[int, dict[str, Any]]]:
        events, chunk = self.events, self._shape[0]
        for first in range(0, n_steps, chunk):
            self._draw(first)
            current = {name: source.during(first, first + chunk) for name, source in events.items()}
            yield first, self._stepper.run(current, min(chunk, n_steps - first), first == 0)

    def _raster_chunks(self, n_steps: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """Every chunk runs whole, on the same tensors, so that one graph serves them all."""
        (chunk, n_samples), rasters, events = self._shape, self._source_rasters, {}
        for name, source in self.events.items():
            events[name] = DeviceEvents(source, self._like.device)
            if name not in rasters:
                rasters[name] = self._like.new_empty((chunk, n_samples, source.n_units))
        for first in range(0, n_steps, chunk):
            for name, on_device in events.items():
                on_device.fill(rasters[name], np.arange(n_samples), first)
            self._draw(first)
            self._replay(first == 0, partial(self._stepper.run, rasters, chunk, first == 0))
            yield first, {name: layer.spikes for name, layer in self._stepper.layers.items()}
