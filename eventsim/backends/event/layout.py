"""A network as the engine runs it: circuits of pools, and the links into each. Engines share it."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba import config

from eventsim.backends.event.inputs.poisson import background_links
from eventsim.backends.event.inputs.stimuli import stimulus_link
from eventsim.backends.event.schedule.link import Link
from eventsim.backends.event.schedule.queue import BLOCK
from eventsim.backends.event.schedule.records import DELAYED
from eventsim.backends.event.schedule.storage import Piece, Target, links_of
from eventsim.backends.event.solvers.base import Solver
from eventsim.backends.event.solvers.choice import pools_of
from eventsim.backends.event.synapses.links import plastic_links
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.inputs import Sine
from eventsim.model.network import Network

N_OUTSIDE = 2
"""The sources are the input, the bias, and then the log of each pool."""

_LONGEST_WINDOW = 1000.0  # ms
_WORTH_THREADS = 250_000  # synapses times the ms of a window, up to 1

_layouts: WeakKeyDictionary[Network, "Layout"] = WeakKeyDictionary()


class Place(NamedTuple):
    """Where the spikes of a population lie: in which source, and as which of its units."""

    source: int
    first: int
    size: int

    @property
    def pool(self) -> int:
        return self.source - N_OUTSIDE


def _suit_bins(connections: Sequence[Connection]) -> bool:
    """Few sources leave such long gaps that all are walked. And each walk searches all spikes that are in flight."""
    spread = sum(c.shape[0] * (c.max_delay - c.min_delay) for c in connections if c.min_delay < c.max_delay)
    return sum(c.shape[0] for c in connections) >= 10 and spread <= 10_000  # sources times ms


class Layout:
    """The pools and their links.

    Attributes:
        solvers: of each pool.
        circuits: in the order in which they run. Each is a list of levels, and a level a list of pools. Zero delays
            lead only from one level to a later one.
        variables: for each connection, the one that it adds to.
        idle: engines that are kept between calls, since making a small one takes longer than running it.
    """

    def __init__(self, network: Network) -> None:
        self.solvers: list[Solver] = []
        self.circuits: list[list[list[int]]] = []
        for group in network.groups:
            depths = dict.fromkeys(group, 0)
            for name in group:
                before = [depths[c.source] for c in network.incoming(name) if c.source in depths and not c.min_delay]
                depths[name] = max(before, default=-1) + 1
            self.circuits.append([])
            for depth in range(max(depths.values()) + 1):
                first = len(self.solvers)
                self.solvers += pools_of(network, [name for name in network.populations if depths.get(name) == depth])
                self.circuits[-1].append(list(range(first, len(self.solvers))))
        self.places = {INPUT: Place(0, 0, network.n_inputs), BIAS: Place(1, 0, 1)}
        for source, solver in enumerate(self.solvers, N_OUTSIDE):
            self.places |= {
                name: Place(source, first, network.size_of(name)) for name, first in solver.members.firsts.items()
            }
        self.variables = [self.solver_of(c.target).variable_of(c.target, c) for c in network.connections]
        self.bias_period, self.plastic = network.bias_period, network.plastic
        self.idle: dict[Any, list[Any]] = {}
        self._inputs = [self._inputs_of(solver) for solver in self.solvers]
        self._shares: dict[tuple[int, int], list[int]] = {}
        self._link(network.connections)

    @staticmethod
    def of(network: Network) -> "Layout":
        """It is kept as long as the network, since laying one out may take longer than running it."""
        if (layout := _layouts.get(network)) is None:
            layout = _layouts[network] = Layout(network)
        return layout

    def solver_of(self, name: str) -> Solver:
        return self.solvers[self.places[name].pool]

    def with_connections(self, connections: Sequence[Connection]) -> "Layout":
        """The same pools with other weights and delays. In a cycle, no delay may newly be 0."""
        changed = copy(self)
        changed._link(connections)
        return changed

    @staticmethod
    def _inputs_of(solver: Solver) -> list[Link]:
        backgrounds, links = {}, []
        for name, population in solver.populations.items():
            for k, background in enumerate(population.backgrounds):
                backgrounds[name, k] = background, solver.variable_of(name, background)
            for k, stimulus in enumerate(population.stimuli):
                if (held := stimulus.switch if isinstance(stimulus, Sine) else stimulus) is not None:
                    links.append(stimulus_link(solver.members, name, k, held, solver.variable_of(name, stimulus)))
        return [*links, *background_links(solver.members, backgrounds)]

    def _link(self, connections: Sequence[Connection]) -> None:
        self.connections, incoming = connections, [list[int]() for _ in self.solvers]
        for number, connection in enumerate(connections):
            incoming[self.places[connection.target].pool].append(number)
        self.links = [
            self._links_into(pool, numbers, _suit_bins([connections[k] for k in numbers]))
            for pool, numbers in enumerate(incoming)
        ]
        self.kinds = [[(link.form, *link.routines.values(), *link.fields) for link in links] for links in self.links]

    def _links_into(self, pool: int, numbers: Sequence[int], may_scan: bool) -> list[Link]:
        solver, links, bundles = self.solvers[pool], list(self._inputs[pool]), dict[Any, list[Piece]]()
        for number in numbers:
            connection = self.connections[number]
            source, target = self.places[connection.source], self.places[connection.target]
            piece = Piece(connection, source.first, target.first)
            onto = Target(self.variables[number], solver.size, not solver.takes_runs, may_scan and solver.can_scan)
            if connection.rule is None:
                bundles.setdefault((source.source, onto), []).append(piece)
            else:
                links += plastic_links(number, piece, onto)
        links += [link for (_, onto), pieces in bundles.items() for link in links_of(pieces, onto)]
        if any(link.form == DELAYED for link in links) and not all(link.covers(solver.size) for link in links):
            return self._links_into(pool, numbers, may_scan=False)
        return links

    def longest_window(self, circuit: Sequence[Sequence[int]]) -> float:
        """Spikes that a level sends to itself, or back, must arrive in a later window."""
        limits, end = [_LONGEST_WINDOW], circuit[-1][-1]
        for level, pool in ((each, pool) for each in circuit for pool in each):
            limits += [self.solvers[pool].longest_window, *(link.longest_window for link in self.links[pool])]
            sent = (link for link in self.links[pool] if link.source)
            limits += [link.fields["delay"] for link in sent if level[0] <= self.places[str(link.source)].pool <= end]
        return float(min(limits))

    @cached_property
    def longest_flight(self) -> float:
        """The ms for which a spike can still matter to a synapse: there and, if that is dendritic, back."""
        return 2.001 * max((c.max_delay for c in self.connections), default=0.0) + 0.001

    def threads_for(self, most: int) -> int:
        """How many should share one sample. They wait for each other, so each needs a core."""
        return min(most, config.NUMBA_DEFAULT_NUM_THREADS) if self._work >= _WORTH_THREADS else 1

    @cached_property
    def _work(self) -> float:
        """Roughly, between two meetings of the threads."""

        def work(circuit: list[list[int]]) -> float:
            synapses = sum(link.n_synapses for level in circuit for pool in level for link in self.links[pool])
            return synapses * min(self.longest_window(circuit), 1) / len(circuit)

        return max(map(work, self.circuits))

    def shares(self, pool: int, n_threads: int) -> list[int]:
        """The bounds of each thread's neurons, in whole blocks of the queue, so that all get about as many synapses."""
        if n_threads == 1:
            return [0, self.solvers[pool].size]
        if (pool, n_threads) not in self._shares:
            load = np.ones(self.solvers[pool].size)
            for link in self.links[pool]:
                link.add_load(load)
            inner = np.searchsorted(np.cumsum(load), load.sum() * np.arange(1, n_threads) / n_threads)
            inner = np.minimum(np.rint(inner / BLOCK), len(load) // BLOCK).astype(int) * BLOCK
            self._shares[pool, n_threads] = [0, *inner.tolist(), len(load)]
        return self._shares[pool, n_threads]
