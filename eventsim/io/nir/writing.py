"""From a network to a NIR graph."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from eventsim._base.atomic import PathLike, atomic
from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.extras import import_extra
from eventsim._base.plain import to_json
from eventsim.io.nir.exporters import given, named
from eventsim.io.nir.graph import Clock, Graph, Node
from eventsim.io.nir.neurons import step_of_drive, step_of_weight
from eventsim.io.nir.nodes import HINT, IMPORTERS, Importer, current_node, neuron_of
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.convolution import Shape
from eventsim.model.linear import JUMP, Linear
from eventsim.model.network import Network
from eventsim.model.neuron import LI, LIF, Cell

_USUAL_STEP = 0.1  # ms; what snnTorch assumes of every file
_MOST_WEIGHTS = 2**27  # of one connection, as NIR's dense matrices
_FEW_DELAYS = 8
_MOST_BRANCHES = 4096


def write_nir(path: PathLike, network: Network, step: float | None = None, importer: str | None = None) -> None:
    """Write `network` for a framework that steps by `step` ms. What NIR cannot express is refused."""
    nir = import_extra("nir", "nir", "writing a NIR graph")
    step = network.grid or _USUAL_STEP if step is None else checked_time("`step`", step)
    network.check_linear("NIR")
    written = _without_shunted_output(network)
    graph = graph_of(written, step, importer)
    nodes = {name: getattr(nir, node.pop("type"))(**node) for name, node in graph.nodes.items()}
    with atomic(path) as partial, partial.open("wb+") as raw:
        nir.write(raw, nir.NIRGraph(nodes, graph.edges, graph.metadata, type_check=False))
    if written is not network:
        warnings.warn(
            f"NIR has no shunting, so {network.readout.population!r} was written without it. Its decisions, which go "
            "by voltage, are the same; its spikes are not",
            stacklevel=3,
        )


def graph_of(network: Network, step: float, importer: str | None) -> Graph:
    needs = None if importer is None else named(IMPORTERS, importer, "importer")
    if not network.n_inputs:
        raise EventsimError("a NIR graph needs an input, and this network has none. Save it as .h5")
    graph = _Export(network, Clock((needs and needs.source_dt) or step / 1000, step), needs).graph
    if needs and needs.subtracts:
        graph.metadata["read_as"] = str(importer).lower()
    return graph


def _without_shunted_output(network: Network) -> Network:
    """A tempotron decides by its voltage without resets. A lone neuron keeps its threshold, which decides."""
    name = network.readout.population
    cell = (population := network.populations[name]).cell
    if cell.reset_kind != "shunt" or network.readout.needs_spikes or any(c.source == name for c in network.connections):
        return network
    if population.size > 1 or not isinstance(cell, LIF):
        plain: Cell = LI(cell.tau_m, cell.tau_s, cell.rest, cell.drive)
    else:
        plain = replace(cell, reset=cell.rest)
    return network.replace(populations={**network.populations, name: replace(population, cell=plain)})


class _Export:
    """Builds the graph, a population and its inputs at a time."""

    def __init__(self, network: Network, clock: Clock, importer: Importer | None) -> None:
        self.network, self.clock, self.importer = network, clock, importer
        self.shapes = self._shapes()
        self.graph = Graph({INPUT: {"type": "Input", "input_type": np.array(self.shapes[INPUT])}}, [], self._metadata())
        self.graph.nodes.update({name: {} for name in network.populations})  # no other node may take these names
        for group in network.groups:
            for name in group:
                try:
                    self._add_population(name, group)
                except EventsimError as error:
                    raise EventsimError(
                        f"cannot write the population {name!r} as NIR: {error}. Save it as .h5"
                    ) from None
        last = network.readout.population
        self._chain(last, [{"type": "Output", "output_type": np.array(self.shapes[last])}])

    def _metadata(self) -> dict[str, Any]:
        """What NIR has no place for."""
        network, populations = self.network, self.network.populations
        beside = {
            "step": self.clock.ms, "grid": network.grid, "for_importer": self.importer is not None,
            "readout": given(asdict(network.readout)),
            "input_shape": network.input_shape, "input_ids": network.input_ids,
            "training": network.training and vars(network.training),
            "shapes": {name: population.shape for name, population in populations.items()},
            "current_leads": [name for name, population in populations.items() if population.current_leads],
        }  # fmt: skip
        return {"source_dt": self.clock.source_dt, "eventsim": to_json(beside)}

    def _shapes(self) -> dict[str, Shape]:
        """A population is a feature map if a Conv2d node can be its one input. All else is flat."""
        network = self.network
        shapes: dict[str, Shape] = {name: (network.size_of(name),) for name in (INPUT, *network.populations)}
        for name in network.order:
            if len(incoming := network.incoming(name)) != 1 or (layout := incoming[0].convolution) is None:
                continue
            (connection,) = incoming
            cell, takes_input = network.populations[name].cell, connection.source == INPUT and len(shapes[INPUT]) == 1
            is_plain = layout.groups == 1 and layout.output_shape == replace(layout, size=None).output_shape
            is_plain &= layout.pooled_shape == replace(layout, keeps_edges=False).pooled_shape
            is_plain &= layout.pool == 1 or (self.importer or Importer()).reads_pooling
            is_one_node = not np.any(cell.with_synapse(connection.tau_s).tau_s) or (
                np.all(cell.leak_rate) and not np.any(cell.drive)
            )
            is_alike = not any(np.ndim(each) for each in (cell.tau_m, cell.tau_s, cell.drive))
            if (
                is_plain
                and is_one_node
                and is_alike
                and (takes_input or shapes.get(connection.source) == layout.input_shape)
            ):
                shapes |= {connection.source: layout.input_shape, name: layout.output_shape}
        return shapes

    def _add_population(self, name: str, group: Sequence[str]) -> None:
        linear, step = Linear.of(self.network, name), self.clock.ms
        neuron = neuron_of(linear, self.clock, self.importer, self.shapes[name])
        self.graph.nodes[name], cell = neuron.node, linear.cell
        entries = {JUMP: name, neuron.own_current: name}
        for term in linear.terms.keys() - entries.keys():
            if self.importer is not None:
                raise EventsimError("this `importer` reads no current beside a drive, another current or no leak")
            entries[term] = self._chain(None, [current_node(linear, term, self.clock)], name)

        biases = {name: step_of_drive(cell, step) * neuron.input_for_jump}
        feeds = []
        for connection, term in linear.inputs:
            if connection.plasticity is not None:
                raise EventsimError(f"NIR has no plasticity, which {connection} has")
            factors = step_of_weight(cell, connection.tau_s, step) * neuron.input_for_jump
            if connection.source != BIAS:
                feeds.append((connection, factors, entries[term]))
            elif term == JUMP or connection.max_delay or step != self.network.grid:
                raise EventsimError("its bias comes in pulses, which NIR has only into a current and in every step")
            else:
                biases[entries[term]] = biases.get(entries[term], 0.0) + connection.dense()[0] * factors
        # A bias needs weights to ride on, and a graph must be whole, so weights of 0 stand in where there are none.
        unfed = [entry for entry in dict.fromkeys(entries.values()) if entry not in [feed[2] for feed in feeds]]
        unfed = [entry for entry in unfed if entry != name or biases[name].any() or len(set(entries.values())) == 1]
        is_cut_off = all(c.source in (*group, BIAS) for c in self.network.connections if c.target in group)
        for entry in unfed or [name] * (is_cut_off and name == group[0]):
            nothing = Connection(INPUT, name, csr_array((self.network.n_inputs, linear.population.size)))
            feeds.append((nothing, neuron.input_for_jump, entry))
        for connection, factors, entry in feeds:
            for nodes in self._branches(connection, factors, biases.pop(entry, np.zeros(1))):
                self._chain(connection.source, nodes, entry)

    def _branches(self, connection: Connection, factors: NDArray[Any], bias: NDArray[Any]) -> Iterator[list[Node]]:
        """The parallel chains of nodes of a connection. A Delay comes first, so that it does not hold back the bias."""
        if connection.max_delay and self.importer is not None:
            raise EventsimError(f"{connection} has delays, which this `importer` does not read{HINT}")
        source_shape = self.shapes[connection.source]
        if len(self.shapes[connection.target]) > 1:
            yield [*self._delay(np.full(source_shape, connection.delay)), *_convolution(connection, factors, bias)]
            return
        flatten: Node = {"type": "Flatten", "input_type": np.array(source_shape), "start_dim": -3}
        for delays, *matrices in _by_delay(connection, factors):
            nodes = [dict(flatten)] * (len(source_shape) > 1) + self._delay(delays)
            nodes += [{"type": "Linear", "weight": matrix} for matrix in matrices]
            if bias.any() or (self.importer or Importer()).has_current is False:  # Sinabs reads no Linear
                nodes[-1], bias = (
                    nodes[-1] | {"type": "Affine", "bias": bias + np.zeros(connection.shape[1])},
                    np.zeros(1),
                )
            yield nodes

    def _delay(self, delays: NDArray[np.float64]) -> list[Node]:
        return [{"type": "Delay", "delay": delays / self.clock.ms * self.clock.source_dt}] if delays.any() else []

    def _chain(self, source: str | None, nodes: list[Node], target: str | None = None) -> str:
        """Add `nodes` in a row, from any `source` to any `target`, and return the name of the last."""
        names, graph = [] if source is None else [source], self.graph
        route = "" if target is None else f"{source}_to_{target}_" if source else f"{target}_"
        for node in nodes:
            name = stem = route + node["type"].lower()
            while name in graph.nodes:
                name = f"{stem}_{len(graph.nodes)}" if name == stem else f"{name}_"
            graph.nodes[name] = node
            names.append(name)
        graph.edges.extend(pairwise(names if target is None else [*names, target]))
        return names[-1]


def _convolution(connection: Connection, factors: NDArray[Any], bias: NDArray[Any]) -> Iterator[Node]:
    """The neurons of its target are all alike, so the first stands for all."""
    layout = connection.weights
    if layout.pool > 1:
        window = np.full(2, layout.pool)
        yield {"type": "AvgPool2d", "kernel_size": window, "stride": window, "padding": np.zeros(2, int)}
    settings = {name: getattr(layout, name) for name in ("stride", "padding", "dilation", "groups")}
    weights = {"weight": layout.kernels * factors[0], "bias": np.full(len(layout.kernels), bias[0])}
    yield {"type": "Conv2d", "input_shape": layout.pooled_shape[1:]} | weights | settings


def _by_delay(connection: Connection, factors: NDArray[Any]) -> Iterator[tuple[NDArray[np.float64], ...]]:
    """The delays of the source's units, and the `[target, source]` matrices that follow them, for each branch.

    NIR delays units and not synapses. So each of a few delays gets a branch, or else each target does.
    """
    (n_sources, n_targets), (starts, targets, weights, delays) = connection.shape, connection.synapses()
    distinct = np.unique(delays).tolist() or [1.0]
    by_target = len(distinct) > _FEW_DELAYS and n_targets <= _MOST_BRANCHES
    size = n_sources * n_targets * (1 if by_target else len(distinct))
    if size > _MOST_WEIGHTS or (len(distinct) > _MOST_BRANCHES and not by_target):
        raise EventsimError(f"{connection} is too large for NIR's dense matrices, of which it needs {size:,} entries")

    def matrix(values: Any) -> NDArray[np.float64]:
        return csr_array((values, targets, starts), connection.shape).toarray().T

    weights = weights * factors[targets]
    if not by_target:
        yield from ((np.full(n_sources, delay), matrix(weights * (delays == delay))) for delay in distinct)
    elif matrix(np.ones(len(targets))).max() > 1:
        raise EventsimError(f"{connection} has several synapses between one pair of neurons, and many delays")
    else:
        for target, (row, its_delays) in enumerate(zip(matrix(weights), matrix(delays), strict=True)):
            yield its_delays, row[None], np.eye(n_targets, 1, -target)
