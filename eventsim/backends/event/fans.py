"""Laying out a stage's plastic synapses: by neuron, and within a neuron by connection."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim.backends.event import tables
from eventsim.backends.event.stages import Stage
from eventsim.data.spikes import offsets_of
from eventsim.model.connection import Connection
from eventsim.model.network import Network


class Fans:
    """The synapses of each plastic connection into each neuron of a stage.

    Attributes:
        arrays: the constant fields of the STAGE record.
        stand_ins: for the number of each connection, one whose targets are its synapses, with weights of 1.
    """

    def __init__(self, network: Network, stage: Stage) -> None:
        from scipy.sparse import csr_array

        plastic = list(_plastic_into(network, stage))
        neurons = np.concatenate([c.synapses()[1] + np.int64(stage.firsts[c.target]) for _, c, _ in plastic])
        owners = np.repeat(np.arange(len(plastic)), [c.values.size for _, c, _ in plastic])
        keys, fan_of, sizes = np.unique(neurons * len(plastic) + owners, return_inverse=True, return_counts=True)
        order, fans, bounds = np.argsort(fan_of, kind="stable"), np.zeros(len(keys), tables.FAN), offsets_of(sizes)
        fans["neuron"], fans["first"], fans["stop"] = keys // len(plastic), bounds[:-1], bounds[1:]
        rules = [vars(c.plasticity) | {"term": term} for _, c, term in plastic]
        for name in rules[0]:
            fans[name] = np.array([rule[name] for rule in rules])[keys % len(plastic)]
        places = np.concatenate([np.r_[network.plastic[k]] for k, _, _ in plastic]).astype(np.int64)
        self.arrays: dict[str, NDArray[Any]] = {
            "first_fans": fans,
            "fan_starts": np.searchsorted(fans["neuron"], np.arange(stage.size + 1)),
            "fan_of": fan_of[order].astype(np.int32),
            "weight_places": places[order],
        }
        self._bounds, self.stand_ins, numbers = bounds, {}, np.argsort(order)
        for owner, (k, c, _) in enumerate(plastic):
            starts, _, weights, delays = c.synapses()
            ones = csr_array((np.ones(len(weights)), numbers[owners == owner], starts), (c.shape[0], len(order)))
            self.stand_ins[k] = Connection(c.source, c.target, ones, delays)

    def first_synapse(self, neuron: int) -> int:
        return int(self._bounds[self.arrays["fan_starts"][neuron]])

    @classmethod
    def of(cls, network: Network, stage: Stage) -> "Fans | None":
        return cls(network, stage) if any(_plastic_into(network, stage)) else None


def _plastic_into(network: Network, stage: Stage) -> Iterator[tuple[int, Connection, int]]:
    """The number of each such connection, itself and its term."""
    for k in network.plastic:
        c = network.connections[k]
        if c.target in stage.equations and c.values.size:
            term = next(term for each, term in stage.equations[c.target].inputs if each is c)
            yield k, c, stage.term_of(term)
