"""From a NIR graph to a network."""

import json
import math
import warnings
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import eye_array

from eventsim._base.atomic import PathLike
from eventsim._base.checks import checked_size
from eventsim._base.errors import EventsimError
from eventsim.io.damage import errors_naming
from eventsim.io.nir.graph import Graph, naming, read_graph
from eventsim.io.nir.neurons import NEURONS, Clock, Neurons, driven, neurons_of
from eventsim.io.nir.wiring import LINEAR, Paths, Stage, connections_of, scaled, stage_of, summed
from eventsim.model.connection import BIAS, INPUT
from eventsim.model.network import Network
from eventsim.model.readout import Readout
from eventsim.model.training import Training

_NOT_SECONDS = 0.1
"""No framework steps by a tenth of a second or more, so a file with such a step counts in ms, or in steps."""

_PAUSE = 0.4  # steps; under a half, so that the exporter's own clock does not see it


def read_nir(path: PathLike, source_dt: float | None = None) -> Network:
    """The network of a graph whose exporter stepped by ``source_dt``. What had to be assumed comes as warnings."""
    with errors_naming(path):
        graph = read_graph(path)
        _check_types(graph)
        notes: list[str] = []
        clock = _clock(graph, source_dt, notes)
        network = _Import(graph, clock, notes).network()
        if "eventsim" in graph.metadata:
            network = _as_saved(network, json.loads(graph.metadata["eventsim"]))
        else:
            network = _as_exported(network, clock, notes)
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=4)
    return network


class _Import:
    """Follows the edges from the input, and gathers what reaches each neuron node."""

    def __init__(self, graph: Graph, clock: Clock, notes: list[str]) -> None:
        self.graph, self.clock, self.notes = graph, clock, notes
        self.stages: dict[str, Stage] = {}
        self.neurons: dict[str, Neurons] = {}
        (self.input,) = graph.of_type("Input")
        self._lay_out()
        self.names = {name: self._population_name(name) for name in self.neurons}
        self.leaving = self._paths_leaving()

    def network(self) -> Network:
        arriving = {name: self._weighted_input(name) for name in self.neurons}
        self._delay_cycles(arriving)
        populations, connections = {}, []
        for name, neurons in self.neurons.items():
            node, paths, called = self.graph.nodes[name], arriving[name], self.names[name]
            # A bias that is delayed, or filtered by a current, sets in gradually as no constant drive does.
            bias = None if neurons.has_current else paths.pop((BIAS, 0.0), None)
            increment = np.zeros(1) if bias is None else np.ones(1) @ bias
            with naming(name, node):
                populations[called] = driven(node, neurons.population, increment, self.clock.ms)
                connections += connections_of(paths, called)
        cells = [population.cell for population in populations.values()]
        is_timed = any(np.any(cell.leak_rate) or np.any(cell.drive) for cell in cells) or any(
            np.any(c.delay) for c in connections
        )
        shape = self.stages[self.input].shape
        network = Network(
            math.prod(shape), populations, connections, Readout(self._output()), self.clock.ms if is_timed else None,
            shape if len(shape) > 1 else None, training=Training(knows_units=False),
        )  # fmt: skip
        return network.replace(populations={name: populations[name] for name in network.order})

    def _lay_out(self) -> None:
        """Give each node its shape, breadth first. Older files do not state them all."""
        with naming(self.input, node := self.graph.nodes[self.input]):
            shape = tuple(int(n) for n in np.atleast_1d(node["shape"]))
            checked_size("its size", math.prod(shape))
        self.stages[self.input] = Stage(shape[1:] if len(shape) == 4 and shape[0] == 1 else shape)
        taken, queue = {self.input: 0}, [self.input]
        for source in queue:
            shape = self.stages[source].shape
            for name in (target for start, target in self.graph.edges if start == source):
                with naming(name, node := self.graph.nodes[name]):
                    if taken.setdefault(name, math.prod(shape)) != math.prod(shape):
                        raise EventsimError(f"it takes {taken[name]} values, but {source!r} gives {math.prod(shape)}")
                    if name not in self.stages:
                        queue.append(name)
                        self.stages[name] = (
                            Stage(shape) if node["type"] in NEURONS else stage_of(node, shape, self.clock)
                        )
                        if node["type"] in NEURONS:
                            self.neurons[name] = neurons_of(node, shape, self.clock)
        if unreached := [name for name in self.graph.nodes if name not in self.stages]:
            raise EventsimError(f"no path leads from the input to the node {unreached[0]!r}; connect or remove it")

    def _population_name(self, name: str) -> str:
        called = name
        while called in (INPUT, BIAS) or (called != name and called in self.graph.nodes):
            called += "_"
        return called

    def _paths_leaving(self) -> dict[str, Paths]:
        sources = {self.input: INPUT} | self.names
        leaving = {
            name: {(called, 0.0): eye_array(math.prod(self.stages[name].shape), format="csr")}
            for name, called in sources.items()
        }
        linear = {name: self.graph.feeding(name) for name in self.stages if name not in sources}
        try:
            order = [name for name in TopologicalSorter(linear).static_order() if name in linear]
        except CycleError as error:
            raise EventsimError(f"the cycle {' -> '.join(map(repr, error.args[1]))} holds no neuron") from None
        for name in order:
            leaving[name] = self.stages[name].apply(summed([leaving[source] for source in linear[name]]))
        return leaving

    def _weighted_input(self, name: str) -> Paths:
        paths = summed([self.leaving[source] for source in self.graph.feeding(name)])
        return {key: scaled(matrix, self.neurons[name].gain) for key, matrix in paths.items() if abs(matrix).sum()}

    def _delay_cycles(self, arriving: dict[str, Paths]) -> None:
        """Give one step to the edge that closes each cycle without delay: the one that leads nearest to the input."""
        nodes = list(self.neurons)
        while True:
            instant = {name: [s for s in nodes if (self.names[s], 0.0) in arriving[name]] for name in nodes}
            try:
                TopologicalSorter(instant).prepare()
                return
            except CycleError as error:
                cycle = error.args[1]
            source, target = min(pairwise(cycle), key=lambda edge: nodes.index(edge[1]))
            delayed = {(self.names[source], self.clock.ms): arriving[target].pop((self.names[source], 0.0))}
            arriving[target] = summed([arriving[target], delayed])
            self.notes.append(
                f"the path from {source!r} to {target!r} closes a cycle without a Delay, "
                f"and was given one step of {self.clock.ms:g} ms"
            )

    def _output(self) -> str:
        """The population that the last Output node shows."""
        shown = list(self.names.values())
        for output in self.graph.of_type("Output"):
            name = output
            while name not in self.neurons:
                stage, feeding = self.stages[name], self.graph.feeding(name)
                if len(feeding) != 1 or stage.weights is not None or stage.delays is not None:
                    raise EventsimError(
                        f"the output {output!r} comes from the node {name!r}, but can only be the spikes of one neuron "
                        "node; end the graph in one"
                    )
                name = feeding[0]
            shown.append(self.names[name])
        if not shown:
            raise EventsimError("the graph holds no neuron")
        return shown[-1]


def _check_types(graph: Graph) -> None:
    for name, node in graph.nodes.items():
        if node["type"] not in ("Input", *NEURONS, *LINEAR):
            known = ", ".join((*NEURONS, *LINEAR[:-2]))
            raise EventsimError(f"the node {name!r} is a {node['type']}, which cannot be simulated; known are {known}")
    if len(inputs := graph.of_type("Input")) != 1:
        raise EventsimError(f"a network takes one recording, but the graph has the Input nodes {inputs}")


def _clock(graph: Graph, source_dt: float | None, notes: list[str]) -> Clock:
    if "eventsim" in graph.metadata:
        clock = Clock(float(graph.metadata["source_dt"]), float(json.loads(graph.metadata["eventsim"])["step"]))
        if source_dt is not None and not math.isclose(source_dt, clock.source_dt):
            notes.append(f"it records its step as {clock.source_dt:g} s, which is used in place of source_dt")
        return clock
    if not isinstance(source_dt, Real) or not 0 < source_dt < math.inf:
        raise EventsimError(
            "a NIR graph does not state its exporter's time step. Give it with `source_dt`, above 0 and "
            "in the file's time unit: 1e-4 for snnTorch, or 1 if the weights are voltage jumps as from Sinabs"
        )
    return Clock(float(source_dt), float(f"{source_dt * (1 if source_dt >= _NOT_SECONDS else 1000):.12g}"))


def _as_exported(network: Network, clock: Clock, notes: list[str]) -> Network:
    """With what the exporter's clock implies for continuous time, and a note on each thing that had to be assumed."""
    if network.grid and clock.source_dt >= _NOT_SECONDS:
        notes.append(f"with source_dt={clock.source_dt:g} the file cannot be in seconds, so its unit is taken as 1 ms")
    populations = dict(network.populations)
    with_current = [name for name, population in populations.items() if np.any(population.cell.tau_s)]
    if with_current:
        notes.append(
            f"the CubaLIF neurons of {', '.join(map(repr, with_current))} answer one step of {clock.ms:g} ms later "
            "than in an exporter whose voltage takes an input in the step of its arrival"
        )
    for name in (name for group in network.groups if network.is_recurrent(group) for name in group):
        if name in with_current:
            pause = _PAUSE * clock.ms
            populations[name] = replace(populations[name], cell=replace(populations[name].cell, refractory=pause))
            notes.append(
                f"{name!r} was given a refractory time of {pause:g} ms, which rounds to none at the exporter's step: "
                "without that step's limit of one spike, its feedback could fire without bound"
            )
    return network.replace(populations=populations)


def _as_saved(network: Network, saved: dict[str, Any]) -> Network:
    """With what :func:`write_nir` kept in the metadata, since NIR has no place for it."""
    shapes = saved["shapes"]
    populations = {
        name: replace(population, shape=shapes.get(name)) for name, population in network.populations.items()
    }
    return network.replace(
        populations={name: populations[name] for name in [*shapes, *populations] if name in populations},
        readout=Readout(**saved["readout"]), grid=saved["grid"], input_shape=saved["input_shape"],
    )  # fmt: skip
