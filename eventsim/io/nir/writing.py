"""From a network to a NIR graph, in seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from eventsim._base.atomic import PathLike, atomic
from eventsim._base.errors import EventsimError
from eventsim._base.extras import import_extra
from eventsim._base.plain import to_json
from eventsim.io.nir.graph import Graph, Node
from eventsim.io.nir.neurons import Clock, node_of
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.network import Network

_USUAL_STEP = 0.1  # ms; what snnTorch assumes of every file
_MOST_WEIGHTS = 2**27  # of one connection, as NIR's dense matrices
_MOST_DELAYS = 256


def write_nir(path: PathLike, network: Network) -> None:
    """Write ``network`` for exporters' steps of its grid, or else of 0.1 ms. What NIR cannot express is refused."""
    nir = import_extra("nir", "nir", "writing a NIR graph")
    graph = _graph_of(network)
    nodes = {name: getattr(nir, node.pop("type"))(**node) for name, node in graph.nodes.items()}
    with atomic(path) as partial, partial.open("wb+") as raw:
        nir.write(raw, nir.NIRGraph(nodes, graph.edges, graph.metadata, type_check=False))


def _graph_of(network: Network) -> Graph:
    step = network.grid or _USUAL_STEP
    clock = Clock(step / 1000, step)
    beside = {
        "step": step, "grid": network.grid, "readout": asdict(network.readout), "input_shape": network.input_shape,
        "shapes": {name: population.shape for name, population in network.populations.items()},
    }  # fmt: skip
    graph = Graph(
        {INPUT: {"type": "Input", "input_type": np.array([network.n_inputs])}},
        [],
        {"source_dt": clock.source_dt, "eventsim": to_json(beside)},
    )
    biases = {}
    for name, population in network.populations.items():
        try:
            graph.nodes[name], drive = node_of(population, clock)
            biases[name] = drive + _pulsed_bias(network, name)
        except EventsimError as error:
            raise EventsimError(f"cannot write the population {name!r} as NIR: {error}. Save it as .h5") from None
    for group in network.groups:
        for name in group:
            for connection in _feeding(network, name, group):
                for delay, weights in _by_delay(connection):
                    bias = biases.pop(name, np.zeros(1))  # the first path carries it
                    _chain(graph, connection.source, list(_path(weights, delay, bias)), name)
    last = network.readout.population
    _chain(graph, last, [{"type": "Output", "output_type": np.array([network.size_of(last)])}])
    return graph


def _pulsed_bias(network: Network, name: str) -> NDArray[np.float64]:
    """The weights from the source ``"bias"``, which NIR's bias equals only where a current smooths it."""
    connections = [c for c in network.incoming(name) if c.source == BIAS]
    if connections and (not np.any(network.populations[name].cell.tau_s) or any(np.any(c.delay) for c in connections)):
        raise EventsimError("its bias comes in pulses, while NIR's is a constant drive")
    return sum((c.dense()[0] for c in connections), np.zeros(1))


def _feeding(network: Network, name: str, group: Sequence[str]) -> list[Connection]:
    """The connections into a population. One that nothing reaches gets weights of 0, since a graph must be whole."""
    connections = [c for c in network.incoming(name) if c.source != BIAS]
    if name == group[0] and all(c.source in (*group, BIAS) for c in network.connections if c.target in group):
        connections.append(Connection(INPUT, name, csr_array((network.n_inputs, network.size_of(name)))))
    return connections


def _by_delay(connection: Connection) -> Iterator[tuple[float, NDArray[np.float64]]]:
    """A ``[target, source]`` matrix for each delay, since NIR delays elements and not synapses."""
    starts, targets, weights, delays = connection.synapses()
    distinct, shape = np.unique(delays).tolist() or [1.0], connection.weights.shape
    if len(distinct) > _MOST_DELAYS or len(distinct) * shape[0] * shape[1] > _MOST_WEIGHTS:
        raise EventsimError(
            f"cannot write the connection {connection} as NIR: it needs a dense {shape[0]:,} x {shape[1]:,} matrix for "
            f"each distinct delay, of which it has {len(distinct):,}. Save it as .h5"
        )
    for delay in distinct:
        yield delay, csr_array((weights * (delays == delay), targets, starts), shape).toarray().T


def _path(weights: NDArray[np.float64], delay: float, bias: NDArray[np.float64]) -> Iterator[Node]:
    """The delay comes first, so that it does not hold back the bias."""
    if delay:
        yield {"type": "Delay", "delay": np.full(weights.shape[1], delay / 1000)}
    yield {"type": "Affine", "weight": weights, "bias": bias} if bias.any() else {"type": "Linear", "weight": weights}


def _chain(graph: Graph, source: str, nodes: list[Node], target: str | None = None) -> None:
    """Add ``nodes`` one after the other, from ``source`` to any ``target``, under names that are free."""
    names = [source]
    for node in nodes:
        name = stem = node["type"].lower() if target is None else f"{source}_to_{target}_{node['type'].lower()}"
        while name in graph.nodes:
            name = f"{stem}_{len(graph.nodes)}" if name == stem else f"{name}_"
        graph.nodes[name] = node
        names.append(name)
    graph.edges.extend(pairwise(names if target is None else [*names, target]))
