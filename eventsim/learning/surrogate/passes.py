"""One batch on a clock: forward by the backend itself, and back through its tapes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eventsim._base.timing import step_of, steps_in
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.backend import ClockedBackend
from eventsim.backends.clocked.chips.backend import CHIPS
from eventsim.backends.clocked.euler import model_of
from eventsim.backends.clocked.inputs import binned
from eventsim.backends.clocked.neuron import channels_of
from eventsim.backends.clocked.rounding import lags_of
from eventsim.backends.clocked.stepping import inside
from eventsim.backends.protocol import Activity
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.learning.outputs import Outputs
from eventsim.learning.surrogate.neurons import Taped, TapedEquations, TapedLinear
from eventsim.learning.surrogate.synapses import Retraced
from eventsim.model.connection import BIAS, INPUT
from eventsim.model.linear import Linear
from eventsim.model.network import Network
from eventsim.model.quantising import quantise
from eventsim.simulation.running import Simulation


class TapingBackend(ClockedBackend):
    """It runs all samples as one batch, and keeps in `taped` the neurons of each population and any copies of them."""

    learning: Collection[str] = ()
    given: Mapping[str, Any] = {}

    def run(self, spikes: Spikes, first: int = 0, weights: Any = None) -> Iterator[Activity]:
        yield self._run_batch(spikes, first, weights)

    def _prepare(self, n_samples: int, n_steps: int) -> None:
        super()._prepare(n_samples, n_steps)
        self._replay = lambda _, work: work()  # a graph would leave nothing on the tapes
        self.taped: dict[str, list[Taped]] = {}
        for name, layer in self._stepper.layers.items():
            model = self._models[name]
            kind = TapedLinear if isinstance(model, Linear) else TapedEquations
            layer.neurons = self.taped[name] = [kind(each, model, name in self.learning) for each in layer.neurons]
            layer.neurons[0].given = self.given.get(name, ())


class ClockedTape:
    """A run with the `settings` of `simulate`. The cells of the populations in `learning` get gradients too.

    A chip's integers have no gradient. So its tape is that of the nearest network in floats, which is made to follow
    the chip's spikes and voltages.

    Attributes:
        network: the one on the tape.
        taped: the backend's.
    """

    def __init__(self, network: Network, spikes: Spikes, learning: Collection[str], **settings: Any) -> None:
        self._dt, given = settings["dt"], dict[str, Any]()
        if chip := settings["chip"]:
            self.log, given = _on_chip(network, spikes, settings)
            network = quantise(_like_chip(network, CHIPS[chip], self._dt), settings["weight_bits"] or 8)
            spikes = spikes._with(durations=self.log.output.durations, open_ended=None)
            settings = {"dt": self._dt, "device": "cpu", "max_spikes": settings["max_spikes"]}
        simulation = Simulation(network, "clocked", TapingBackend, **settings)
        self._backend: Any = simulation.backend
        self.network = simulation.network
        self._backend.learning, self._backend.given, self._like = learning, given, self._backend._like
        log = simulation.run(spikes)
        self.log = self.log if chip else log
        self.taped: dict[str, list[Taped]] = self._backend.taped
        self._ends = steps_in(spikes.durations, self._dt)

    @devices.explaining_memory()
    @devices.full_precision()
    def backward(self, of: Outputs) -> list[Tensor]:
        """The gradient in each connection's weights. Those in the cells' constants are left in `taped`."""
        paths = [self._retraced(c) for c in self.network.connections]
        of_inputs = self._of_inputs(of, paths)
        dtype, sending = devices.dtype_name(self._like.dtype), {p.source for p in paths} & {*self.log}
        sent = self._backend.events | {name: binned(self.log[name], self._dt, dtype) for name in sending}
        return [p.of_weights(of_inputs[p.target][p.channel], sent[p.source]) for p in paths]

    @torch.inference_mode()
    def _of_inputs(self, of: Outputs, paths: list[Retraced]) -> dict[str, Tensor]:
        """By population, `[channel, step, sample, neuron]`."""
        network, taped, n_steps = self.network, self.taped, int(self._ends.max())
        of_spikes, seeds = self._of_spikes(of, n_steps), self._of_variables(of, n_steps)
        of_inputs = {
            name: self._like.new_zeros(
                len(channels_of(model_of(network, name))),
                n_steps + max((p.longest for p in paths if p.target == name), default=0), len(self._ends), each.size,
            )
            for name, each in network.populations.items()
        }  # fmt: skip
        for group in reversed(network.groups):
            for path in paths:
                if path.source in group and path.target not in group and path.source in of_spikes:
                    path.to_source(of_inputs[path.target][path.channel], of_spikes[path.source])
            window, outgoing = inside(group, paths, n_steps)
            rows = {name: [channel.unbind() for channel in of_inputs[name]] for name in group}
            for neurons in (each for name in group for each in taped[name]):
                neurons.turn_back()
            for start in reversed(range(0, n_steps, window)):
                for name in reversed(group):
                    own: Any = of_spikes[name][start : start + window] if name in of_spikes else None
                    for path in outgoing[name] if name in of_spikes else ():
                        path.to_source(of_inputs[path.target][path.channel, start:], own)
                    for k in reversed(range(start, min(start + window, n_steps))):
                        row = [channel[k] for channel in rows[name]]
                        for copy, neurons in enumerate(taped[name]):
                            given = seeds.get((name, copy, k), {})
                            neurons.retreat(k, None if own is None or copy else own[k - start], given, row)
        return of_inputs

    def _retraced(self, connection: Any) -> Retraced:
        model = model_of(self.network, connection.target)
        channel = channels_of(model).index(next(term for c, term in model.inputs if c is connection))
        return Retraced(connection, channel, lags_of(connection, self.network, self._dt, connection.delay), self._like)

    def _of_spikes(self, of: Outputs, n_steps: int) -> dict[str, Tensor]:
        """`[step, sample, neuron]`, for each population that fires.

        A spike comes sooner by a step for each spike that is added since the neuron's last one.
        """
        readout, steps = self.network.readout, torch.arange(n_steps, device=self._like.device)[:, None, None]
        alive, gradients = (steps < steps.new_tensor(self._ends)[:, None]).to(self._like), {}
        for name, population in self.network.populations.items():
            if not population.cell.fires:
                continue
            fired, of_counts = self.log[name], of.counts.get(name, np.zeros((len(self._ends), population.size)))
            is_read = name == readout.population and readout.needs_spikes and of.scores is not None
            of_neurons = readout.to_neurons(of.scores, population.size) if is_read else 0.0
            gradients[name] = alive * self._like.new_tensor(of_counts + of_neurons * (readout.rule != "first_spike"))
            if is_read and readout.rule == "first_spike":
                first = self._like.new_tensor(step_of(-readout.measure(fired), self._dt))
                gradients[name] += alive * (steps <= first) * self._like.new_tensor(of_neurons * self._dt)
            if name in of.times:
                gradients[name] += self._like.new_tensor(_since_last_spike(fired, of.times[name], self._dt, n_steps))
        return gradients

    def _of_variables(self, of: Outputs, n_steps: int) -> dict[tuple[str, int, int], dict[str, Tensor]]:
        """By population, copy of its neurons and step."""
        seeds: dict[tuple[str, int, int], dict[str, Tensor]] = {}
        for (name, variable), gradient in of.traces.items():
            trace, size = self.log.traces[name][variable], self.network.size_of(name)
            steps, places = np.unique(step_of(trace.times, self._dt).astype(np.int64), return_inverse=True)
            sums = np.zeros((len(steps), len(gradient), size))
            np.add.at(sums.transpose(0, 2, 1), (places[:, None], trace.neurons), gradient.transpose(1, 2, 0))
            for k, seed in zip(steps.tolist(), self._like.new_tensor(sums), strict=True):
                seeds.setdefault((name, 0, k), {})[variable] = seed
        name = (readout := self.network.readout).population
        if of.scores is not None and not readout.needs_spikes:
            of_neurons = self._like.new_tensor(readout.to_neurons(of.scores, self.network.size_of(name)))
            for k, seed in enumerate(self._shares_of_steps(n_steps) * of_neurons):
                own = seeds.setdefault((name, len(self.taped[name]) - 1, k), {})
                own["v"] = own["v"] + seed if "v" in own else seed
        return seeds

    def _shares_of_steps(self, n_steps: int) -> Tensor:
        """`[step, sample, neuron]`: how much each step's voltage counts in a readout."""
        readout, steps, ends = self.network.readout, np.arange(n_steps)[:, None, None], self._ends[:, None]
        if readout.rule == "peak":
            return (self._like.new_tensor(steps) == self._backend.recorder.peak_steps).to(self._like)
        shares = np.exp(-steps * self._dt / (readout.discount or np.inf)) * (steps < ends)
        return self._like.new_tensor(shares / shares.sum(axis=0) if readout.rule == "mean" else steps == ends - 1)


def _since_last_spike(fired: Spikes, of_times: Any, dt: float, n_steps: int) -> Any:
    """Each step has minus `dt` times the gradient in the time of the neuron's next spike."""
    shape, steps = (n_steps + 1, len(fired), fired.n_units), step_of(fired.times, dt).astype(np.int64)
    at_spikes, nexts = np.zeros(shape), np.full(shape, n_steps)
    np.add.at(at_spikes, (steps, fired.sample_indices, fired.units), -dt * of_times)
    nexts[steps, fired.sample_indices, fired.units] = steps
    return np.take_along_axis(at_spikes, np.minimum.accumulate(nexts[::-1])[::-1], axis=0)[:-1]


def _on_chip(network: Network, spikes: Spikes, settings: dict[str, Any]) -> tuple[Log, dict[str, Any]]:
    """The log, and by population the spikes and the voltages above rest at every step."""
    log, dt = Simulation(network, **settings).run(spikes), settings["dt"]
    firing = [name for name, population in network.populations.items() if population.cell.fires]
    settings = settings | {"record": firing, "record_times": np.arange(steps_in(log.output.durations, dt).max()) * dt}
    traced = Simulation(network, **settings).run(spikes) if firing else log
    voltages = {name: traced.voltages[name].values - network.populations[name].cell.rest for name in firing}
    return log, {
        name: (binned(log[name], dt, np.float64).raster(), torch.from_numpy(v).transpose(0, 1).nan_to_num())
        for name, v in voltages.items()
    }


def _like_chip(network: Network, chip: Any, dt: float) -> Network:
    """With the chip's reset and delays."""
    populations, connections = {}, []
    for name, population in network.populations.items():
        if (cell := population.cell).fires:
            level = cell.reset if cell.reset_kind == "hold" else cell.rest
            subtracts = chip.reset == "subtract" and np.all(cell.rest < cell.threshold)
            cell = replace(cell, reset="subtract" if subtracts else level, refractory=0.0)
        populations[name] = replace(population, cell=cell, current_leads=True)
    for c in network.connections:
        least = int(c.source not in (INPUT, BIAS))
        connections.append(c.with_values(c.values, np.clip(c.delay, least * dt, (least + chip.longest_delay) * dt)))
    return network.replace(populations=populations, connections=connections)
