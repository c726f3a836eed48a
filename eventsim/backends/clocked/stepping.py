"""The time loop, a chunk of steps at a time.

Within a chunk each group of populations runs to the end before the next starts, so that one product serves many
steps. Inside a cycle, products come once per shortest delay.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eventsim.backends.clocked.euler import EulerNeurons
from eventsim.backends.clocked.inputs import raster_to_events
from eventsim.backends.clocked.neuron import LinearNeurons, channels_of
from eventsim.backends.clocked.plasticity import PlasticSynapses
from eventsim.model.linear import DRIVE, Linear
from eventsim.model.network import Network


class PopulationState:
    """The tensors of one population, for a fixed number of samples and steps per chunk.

    Attributes:
        inputs: `[step, sample, neuron]` for each channel, with room past the chunk for the longest delay.
        drawn: `[step, sample, neuron]` for each channel that has backgrounds or stimuli. They are filled from outside.
    """

    def __init__(self, model: Any, dt: float, like: Tensor, chunk: int, n_samples: int, longest_lag: int) -> None:
        population, channels = model.population, channels_of(model)
        self.inputs = [like.new_empty((chunk + longest_lag, n_samples, population.size)) for _ in channels]
        self.spikes = like.new_zeros((chunk, n_samples, population.size))
        drawn = {DRIVE, *(name for _, name in model.backgrounds)}
        self.drawn = {k: torch.zeros_like(self.spikes) for k, name in enumerate(channels) if name in drawn}
        self._make: Any = partial(
            LinearNeurons if isinstance(model, Linear) else EulerNeurons, model, dt, self.spikes[0]
        )
        self.neurons: list[Any] = [self._make()]
        by_channel = [channel.unbind() for channel in self.inputs]
        self._fires = population.cell.fires
        self.unreset_trace: Tensor | None = None
        self._rows = [(tuple(rows[k] for rows in by_channel), spikes) for k, spikes in enumerate(self.spikes)]
        self.plastic: list[PlasticSynapses] = []
        self.traces: dict[str, Tensor] = {}

    def probe(self, neurons: np.ndarray, variables: Sequence[str]) -> None:
        """Keep these variables of `neurons` at each step of a chunk, in `traces`."""
        self._probed = torch.tensor(neurons, device=self.spikes.device)
        self.traces = {name: self.spikes.new_empty((*self.spikes.shape[:2], len(neurons))) for name in variables}

    def track_unreset(self) -> None:
        """Keep the voltage without resets at each step, in `unreset_trace`. Neurons that fire need copies for that."""
        self.neurons += [self._make(fires=False)] if self._fires else []
        self.unreset_trace = torch.empty_like(self.spikes)

    def begin_chunk(self, opens_sample: bool) -> None:
        """Start afresh, or bring the inputs that are still on their way to the front."""
        chunk = len(self.spikes)
        for inputs in self.inputs:
            waiting = 0 if opens_sample else len(inputs) - chunk
            inputs[:waiting] = inputs[chunk : chunk + waiting].clone()
            inputs[waiting:].zero_()
        for neurons in self.neurons if opens_sample else ():
            neurons.restart()
        for synapses in self.plastic:
            synapses.begin_chunk()
        for channel, drawn in self.drawn.items():
            self.inputs[channel][:chunk] += drawn

    def run(self, start: int, stop: int, opens_sample: bool) -> None:
        neurons, *unreset = self.neurons
        for k in range(start, stop):
            (inputs, spikes), decay = self._rows[k], k > 0 or not opens_sample
            for synapses in self.plastic:
                synapses.arrive(self.inputs[synapses.channel])
            neurons.advance(inputs, spikes if self._fires else None, decay)
            for synapses in self.plastic:
                synapses.pair(spikes)
            for variable, trace in self.traces.items():
                torch.index_select(neurons.read(variable), 1, self._probed, out=trace[k])
            for copies in unreset:
                copies.advance(inputs, None, decay)
            if self.unreset_trace is not None:
                self.unreset_trace[k] = self.neurons[-1].read("v")


def inside(group: Sequence[str], synapses: Sequence[Any], n_steps: int) -> tuple[int, dict[str, list[Any]]]:
    """For how many steps a group's populations can run one after the other, and the synapses of each into the group."""
    inner = [s for s in synapses if s.source in group and s.target in group]
    window = min((s.shortest for s in inner if group.index(s.target) <= group.index(s.source)), default=n_steps)
    return window, {name: [s for s in inner if s.source == name] for name in group}


class Stepper:
    """Runs the layers of a network through one chunk."""

    def __init__(
        self, network: Network, layers: dict[str, PopulationState], synapses: Sequence[Any], rasters: bool
    ) -> None:
        self.layers, self._synapses, self._groups = layers, synapses, network.groups
        self._activity = (lambda raster: raster) if rasters else raster_to_events
        for each in synapses:
            if isinstance(each, PlasticSynapses):
                layers[each.target].plastic.append(each)

    def run(self, sources: dict[str, Any], n_steps: int, opens_sample: bool) -> dict[str, Any]:
        """Take the chunk's outside sources, and return them together with the activity of every population."""
        activity = dict(sources)
        for layer in self.layers.values():
            layer.begin_chunk(opens_sample)
        for group in self._groups:
            for synapses in self._synapses:
                if synapses.target in group and synapses.source not in group:
                    self._send(synapses, activity, 0)
            self._run_group(group, n_steps, opens_sample)
            activity |= {name: self._activity(self.layers[name].spikes[:n_steps]) for name in group}
        return activity

    def _run_group(self, group: Sequence[str], n_steps: int, opens_sample: bool) -> None:
        window, outgoing = inside(group, self._synapses, n_steps)
        for start in range(0, n_steps, window):
            stop = min(start + window, n_steps)
            for name in group:
                self.layers[name].run(start, stop, opens_sample)
                if outgoing[name]:
                    activity = {name: self._activity(self.layers[name].spikes[start:stop])}
                    for synapses in outgoing[name]:
                        self._send(synapses, activity, start)

    def _send(self, synapses: Any, activity: dict[str, Any], start: int) -> None:
        """Pass on what the source did from step `start` of the chunk on."""
        if isinstance(synapses, PlasticSynapses):
            synapses.take(activity, start)
        else:
            synapses.deliver(activity[synapses.source], self.layers[synapses.target].inputs[synapses.channel][start:])
