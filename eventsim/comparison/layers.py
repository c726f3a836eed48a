"""Where a network's errors come from: its cycles, and each layer cut loose from those before it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from eventsim.data.shaping.units import side_by_side
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.network import Network


def chaotic_populations(network: Network) -> list[str]:
    """The populations on a cycle or fed by one, where one moved spike can change all later ones."""
    found: list[str] = []
    for group in network.groups:
        if network.is_recurrent(group) or any(c.source in found and c.target in group for c in network.connections):
            found += group
    return found


class Isolated:
    """A group of populations as a network of its own, whose input is all that reaches the group from outside."""

    def __init__(self, network: Network, group: Sequence[str]) -> None:
        incoming = [c for c in network.connections if c.target in group]
        self.sources = list(dict.fromkeys(c.source for c in incoming if c.source not in (*group, BIAS))) or [INPUT]
        self._starts = offsets_of([max(network.size_of(source), 1) for source in self.sources])
        self.network = Network(
            self._starts[-1],
            {name: network.populations[name] for name in group},
            [self._rewired(c) if c.source in self.sources else c for c in incoming],
            grid=network.grid,
        )

    def input(self, activity: Mapping[str, Spikes]) -> Spikes:
        """The spikes of the sources, with their units numbered one after the other."""
        return side_by_side([activity[source] for source in self.sources])

    def _rewired(self, connection: Connection) -> Connection:
        place = self.sources.index(connection.source)
        margins = (self._starts[place], self._starts[-1] - self._starts[place + 1])
        if not any(margins):
            return replace(connection, source=INPUT)
        if connection.is_sparse or connection.convolution or connection.plasticity:  # whose zeros would be synapses
            starts, targets, weights, delay = connection.synapses()
            stored, shape = (weights, targets, np.pad(starts, margins, "edge")), (self._starts[-1], connection.shape[1])
            return replace(connection, source=INPUT, weights=csr_array(stored, shape), delay=delay)
        weights = connection.values
        delay = np.pad(connection.delay, (margins, (0, 0))) if np.ndim(connection.delay) else connection.delay
        return replace(connection, source=INPUT, weights=np.pad(weights, (margins, (0, 0))), delay=delay)
