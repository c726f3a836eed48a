"""A network as the engine runs it: circuits of stages, and the links into each. Engines share it."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from eventsim._base.simd import LANES
from eventsim.backends.event import tables
from eventsim.backends.event.fans import Fans
from eventsim.backends.event.links import Link, Piece, background_links, links_of, plastic_link
from eventsim.backends.event.stages import Stage, stages_of
from eventsim.model.connection import INPUT, Connection
from eventsim.model.equations import timed_sources
from eventsim.model.network import Network

_LONGEST_WINDOW = 1000.0  # ms
_MOST_BACKGROUND = 8.0  # events of one neuron in a window, on average
_WORTH_A_TEAM = 250_000  # synapses times the ms of a window, up to 1

_layouts: WeakKeyDictionary[Network, "Layout"] = WeakKeyDictionary()


class Place(NamedTuple):
    """Where a population lies: in which stage, and as which of its neurons."""

    stage: int
    first: int
    size: int


class Layout:
    """The stages and their links.

    Attributes:
        outside: the names of the sources that are no stage, the input first. The stages' logs are numbered after them.
        circuits: the numbers of the stages of each, in the order in which they run. Stages that never fire are in none.
    """

    def __init__(self, network: Network) -> None:
        self.outside = [INPUT, *timed_sources(network, 0.0)]
        self.stages: list[Stage] = []
        self.circuits: list[range] = []
        for group in network.groups:
            stages = stages_of(network, group)
            if any(stage.fires for stage in stages):
                self.circuits.append(range(len(self.stages), len(self.stages) + len(stages)))
            self.stages += stages
        self.places = {
            name: Place(s, first, network.populations[name].size)
            for s, stage in enumerate(self.stages)
            for name, first in stage.firsts.items()
        }
        self._numbers = {id(connection): k for k, connection in enumerate(network.connections)}
        self.plastic_weights = network.plastic_weights
        self.fans = [Fans.of(network, stage) for stage in self.stages]
        self._link(network.connections)
        self._shares: dict[tuple[int, int], list[int]] = {}

    def with_connections(self, connections: Sequence[Connection]) -> "Layout":
        """The same stages with other weights and delays. In a cycle, no delay may newly be 0."""
        changed = copy(self)
        changed._link(connections)
        return changed

    def _link(self, connections: Sequence[Connection]) -> None:
        self.connections = connections
        self.links = [self._links_into(*each) for each in zip(self.stages, self.fans, strict=True)]
        self.kinds = [[(link.numbers["kind"], *link.arrays) for link in links] for links in self.links]

    def inputs_of(self, stage: int) -> list[tuple[int, dict[str, int]]]:
        """The number of each connection into a stage, and where its source, its targets and its term lie."""
        return [
            (
                self._numbers[id(c)],
                {
                    "source": source,
                    "term": self.stages[stage].term_of(term),
                    "first_unit": unit,
                    "first_target": target,
                },
            )
            for source, term, (c, unit, target) in self._pieces(self.stages[stage])
            if id(c) in self._numbers
        ]

    @staticmethod
    def of(network: Network) -> "Layout":
        """It is kept as long as the network, since laying one out may take longer than running it."""
        if network not in _layouts:
            _layouts[network] = Layout(network)
        return _layouts[network]

    def source_of(self, stage: int) -> int:
        return len(self.outside) + stage

    def is_dense(self, stage: int) -> bool:
        return {link.numbers["kind"] for link in self.links[stage]} == {tables.DENSE}

    def longest_window(self, stages: range, is_observed: bool = False) -> float:
        """Of these stages together. Spikes that one sends to itself, or back, must arrive in a later window."""
        limits = [_LONGEST_WINDOW, *(self.stages[s].lifetime for s in stages)]
        for s in stages:
            for link in self.links[s]:
                if link.numbers["kind"] == tables.BACKGROUND:
                    limits.append(_MOST_BACKGROUND / max(np.mean(1 / link.arrays["intervals"]), 1e-9))
                elif not is_observed and self.source_of(s) <= link.numbers["source"] < self.source_of(stages.stop):
                    limits.append(link.numbers["delay"])
        return float(min(limits))

    @cached_property
    def is_worth_a_team(self) -> bool:
        """Whether its windows are likely to hold far more work than it takes threads to meet after each."""

        def work(stages: range) -> float:
            links = [link for s in stages for link in self.links[s]]
            hertz = sum(1000 * np.sum(1 / link.arrays["intervals"]) for link in links if "intervals" in link.arrays)
            return (
                (sum(link.n_synapses for link in links) + hertz / 5) * min(self.longest_window(stages), 1) / len(stages)
            )

        return max(map(work, self.circuits), default=0) >= _WORTH_A_TEAM

    def shares(self, stage: int, team_size: int) -> list[int]:
        """The bounds of each thread's neurons, so that all get about as many synapses."""
        if (stage, team_size) not in self._shares:
            self._shares[stage, team_size] = self._balanced(stage, team_size)
        return self._shares[stage, team_size]

    def _balanced(self, stage: int, team_size: int) -> list[int]:
        size = self.stages[stage].size
        if team_size == 1:
            return [0, size]
        load, fans = np.ones(size), self.fans[stage]
        if fans is not None:
            load += np.diff([fans.first_synapse(j) for j in range(size + 1)])
        for link in self.links[stage]:
            if link.numbers["kind"] == tables.DENSE:
                load[link.numbers["first_target"] :][: link.numbers["row_length"]] += link.numbers["n_units"] / LANES
            elif "targets" in link.arrays and "row_of" not in link.arrays and "is_plastic" not in link.numbers:
                every = 1 + 2 * (len(link.arrays["targets"]) >> 21)
                load += every * np.bincount(link.arrays["targets"][::every], minlength=size)
        inner = np.searchsorted(np.cumsum(load), load.sum() * np.arange(1, team_size) / team_size)
        return [0, *(np.rint(inner / LANES).astype(int) * LANES).tolist(), size]

    def _origin_of(self, name: str) -> tuple[int, int]:
        """The source that carries these spikes, and their first unit in it."""
        place = self.places.get(name)
        return (self.outside.index(name), 0) if place is None else (self.source_of(place.stage), place.first)

    def _pieces(self, stage: Stage) -> Iterator[tuple[int, Hashable, Piece]]:
        for name, equations in stage.equations.items():
            for connection, term in equations.inputs:
                source, first_unit = self._origin_of(connection.source)
                yield source, term, Piece(connection, first_unit, stage.firsts[name])

    def _links_into(self, stage: Stage, fans: Fans | None) -> list[Link]:
        bundles: dict[tuple[int, Hashable], list[Piece]] = {}
        for source, term, piece in self._pieces(stage):
            if (number := self._numbers.get(id(piece.connection))) is not None:  # and not a stimulus
                piece = piece._replace(connection=self.connections[number])
            if piece.connection.plasticity is None:
                bundles.setdefault((source, term), []).append(piece)
        links = [link for (source, term), pieces in bundles.items() for link in links_of(stage, source, term, pieces)]
        for stand_in in fans.stand_ins.values() if fans else ():
            links.append(plastic_link(stage, *self._origin_of(stand_in.source), stand_in))
        return [*links, *background_links(stage)]
