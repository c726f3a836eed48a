"""A network as plain data, checked once so that either backend can trust it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from inspect import signature
from itertools import pairwise
from types import MappingProxyType
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import (
    checked_names,
    checked_population_name,
    checked_shape,
    checked_time,
    checked_whole,
    listed,
)
from eventsim._base.errors import EventsimError
from eventsim._base.immutable import Immutable
from eventsim._base.limits import MAX_DURATION, MAX_UNITS
from eventsim._base.summary import Summarised
from eventsim.data.spikes import DEFAULT_TICK, Spikes, offsets_of
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.custom import Neuron
from eventsim.model.declared import Declared, check_plain
from eventsim.model.inputs import Noise, Poisson, Sine, Steps
from eventsim.model.population import Population
from eventsim.model.readout import Readout
from eventsim.model.training import Training, check_labels, classes_as_numbered, unit_places


class Network(Immutable, Summarised):
    """Populations, the connections between them, and the rule that turns their activity into a decision.

    It cannot be changed; `replace` makes another. The arguments become attributes of the same names.

    Args:
        n_inputs: units of the recordings that it takes; 0 for a network with no input.
        populations: by name.
        connections: zero delays are allowed where they form no cycle.
        readout: by default, the spike counts of the last population, or its mean voltage if it never fires.
        grid: the time step in ms that it was trained on, if any. The source `"bias"` fires at each multiple.
        input_shape: the layout of the sensor that it takes.
        input_ids: `[input]`: the source's own names for the units that it takes.
        training: set by a classifier's `fit`: facts about its data, by which other data is matched or refused.

    Example:
        >>> link = es.Connection("input", "out", np.ones((3, 2)))
        >>> es.Network(3, {"out": es.Population(2)}, [link]).size_of("out")
        2
    """

    n_inputs: int
    connections: tuple[Connection, ...]
    readout: Readout
    grid: float | None
    input_shape: tuple[int, ...] | None
    input_ids: NDArray[Any] | None
    training: Training | None
    groups: tuple[tuple[str, ...], ...]
    """The populations in the order in which they act; those that share a cycle form one group."""
    _populations: dict[str, Population]

    def __init__(
        self,
        n_inputs: int,
        populations: Mapping[str, Population],
        connections: Iterable[Connection] = (),
        readout: Readout | None = None,
        grid: float | None = None,
        input_shape: Sequence[int] | None = None,
        input_ids: ArrayLike | None = None,
        training: Training | None = None,
    ) -> None:
        if not isinstance(populations, Mapping) or not all(isinstance(p, Population) for p in populations.values()):
            raise EventsimError("populations must be a dictionary such as {'out': Population(10, LIF())}")
        if not populations:
            raise EventsimError("a network needs at least one population")
        n_inputs = checked_whole("n_inputs", n_inputs, 0, MAX_UNITS)
        self._set(
            n_inputs=n_inputs,
            _populations={checked_population_name(name, (INPUT, BIAS)): each for name, each in populations.items()},
            connections=(connections,) if isinstance(connections, Connection) else tuple(connections),
            readout=readout or _usual_readout(*list(populations.items())[-1]),
            grid=None if grid is None else checked_time("grid", grid),
            input_shape=checked_shape(input_shape, n_inputs),
            input_ids=None if input_ids is None else checked_names("input_ids", input_ids, n_inputs, "input"),
            training=training,
        )
        for connection in self.connections:
            self._check_connection(connection)
        self._set(groups=tuple(self._grouped()))
        self._check_readout()

    @property
    def populations(self) -> Mapping[str, Population]:
        """The populations by name, read-only."""
        return MappingProxyType(self._populations)

    def replace(self, **changes: Any) -> Network:
        """Make a changed copy, which is checked like any new network.

        Args:
            **changes: arguments of `Network`.

        Returns:
            The new network.

        Example:
            >>> network = es.Network(0, {"out": es.Population(2)})
            >>> network.replace(readout=es.Readout("out", rule="mean")).readout.rule
            'mean'
        """
        return Network(**({name: getattr(self, name) for name in signature(Network).parameters} | changes))

    @property
    def order(self) -> list[str]:
        """The populations in the order in which they act within an instant."""
        return [name for group in self.groups for name in group]

    @cached_property
    def bias_period(self) -> float | None:
        """The ms between the spikes of the source `"bias"`, or None if no connection takes it."""
        return self.grid if any(c.source == BIAS for c in self.connections) else None

    @property
    def clock(self) -> float | None:
        """The step in ms at which it runs by default, or None if it runs exactly.

        This is the `grid`, except in a hand-built network that has a grid only to time its bias.
        """
        return self.grid if self.training is not None or self.bias_period is None else None

    def size_of(self, source: str) -> int:
        """The size of a source.

        Args:
            source: a population, `"input"` or `"bias"`.

        Returns:
            Its number of units.
        """
        return self.n_inputs if source == INPUT else 1 if source == BIAS else self.populations[source].size

    def incoming(self, name: str) -> list[Connection]:
        """The connections into a population.

        Args:
            name: of the population.

        Returns:
            Its connections, in the order in which they were given.
        """
        return self._incoming[name]

    @cached_property
    def _incoming(self) -> dict[str, list[Connection]]:
        incoming: dict[str, list[Connection]] = {name: [] for name in self.populations}
        for connection in self.connections:
            incoming[connection.target].append(connection)
        return incoming

    @cached_property
    def plastic(self) -> dict[int, slice]:
        """For the number of each plastic connection, where its weights lie in `plastic_weights`."""
        sizes = {k: c.values.size for k, c in enumerate(self.connections) if c.plasticity is not None}
        bounds = offsets_of(list(sizes.values())).tolist()
        return {k: slice(*pair) for k, pair in zip(sizes, pairwise(bounds), strict=True)}

    @property
    def plastic_weights(self) -> NDArray[np.float64]:
        """`[synapse]`: the weights of all plastic connections, one after the other."""
        return np.concatenate([np.zeros(0), *(self.connections[k].values.ravel() for k in self.plastic)])

    def with_plastic_weights(self, weights: NDArray[np.float64]) -> Network:
        """Make a copy that has learned.

        Args:
            weights: like `plastic_weights`.

        Returns:
            The new network, or this one if nothing in it is plastic.
        """
        connections = list(self.connections)
        for k, own in self.plastic.items():
            connections[k] = connections[k].with_values(weights[own].reshape(connections[k].values.shape))
        return self.replace(connections=connections) if self.plastic else self

    def is_recurrent(self, group: Sequence[str]) -> bool:
        """Whether some populations feed themselves or each other.

        Args:
            group: their names.

        Returns:
            True if a connection both starts and ends among them.
        """
        return any(c.source in group and c.target in group for c in self.connections)

    @cached_property
    def response_time(self) -> float:
        """The ms that the response to an input takes to pass through the network, going once round any cycle."""
        passed = {INPUT: 0.0}
        for group in self.groups:
            arriving = [c for c in self.connections if c.target in group and c.source != BIAS]
            entered = max((passed[c.source] + _travel(c) for c in arriving if c.source not in group), default=0.0)
            around = max((_travel(c) for c in arriving if c.source in group), default=0.0)
            inside = sum(self._response_time_of(name) + around for name in group)
            passed |= dict.fromkeys(group, entered + inside)
        return max(passed.values())

    def _response_time_of(self, name: str) -> float:
        slowest = max(((c.tau_s or 0) + c.tau_rise for c in self.incoming(name)), default=0)
        return self.populations[name].cell.response_time + 10 * slowest

    def accept(self, spikes: Spikes, duration: float | None = None) -> Spikes:
        """Fit data to this network, as `simulate` does first. Events on disk stay there.

        Args:
            spikes: the input.
            duration: in ms, if the run will replace the samples' own.

        Returns:
            The samples with their units and classes matched by name. Without `duration`, those that are open-ended
                go on for `response_time` past their last event and the network's last stimulus, or as in training.

        Raises:
            EventsimError: if the data has other units, another crop or, by all signs, another unit of time.
        """
        if duration is None:
            tail = self.response_time if self.training is None or self.training.tail is None else self.training.tail
            given, spikes = spikes, run_on(spikes, tail, self._last_stimulus)
        if not self.n_inputs and not spikes.n_events:
            return spikes
        if spikes.n_units != self.n_inputs:
            raise EventsimError(
                f"the data has {spikes.n_units} units but the model takes {self.n_inputs}; "
                "use data from the sensor or the units that the model was made for"
            )
        shapes = (spikes.unit_shape, self.input_shape)
        if all(shape and len(shape) == 3 for shape in shapes) and shapes[0] != shapes[1]:
            raise EventsimError(f"the data comes from a sensor of shape {shapes[0]} but the model takes {shapes[1]}")
        if self.training is not None:
            self.training.check_units(spikes)
            if duration is None:
                self.training.check_time_unit(given)
        # A network that was built by hand, or imported, takes any units.
        is_particular = self.input_ids is not None or (self.training is not None and self.training.knows_units)
        if is_particular and (places := unit_places(self.input_ids, spikes)) is not None:
            spikes = spikes._reordered(places)._with(unit_ids=self.input_ids)
        if numbered := self._classes_in(spikes):
            spikes = spikes._with(class_names=numbered[1])
        return spikes

    @cached_property
    def _last_stimulus(self) -> float:
        timed = [part.times for part in self.parts if isinstance(part, Steps | Poisson) and part.times is not None]
        switched = [(part.start, part.stop) for part in self.parts if isinstance(part, Noise | Sine)]
        return max((np.max(times, where=np.isfinite(times), initial=0.0) for times in timed + switched), default=0.0)

    @cached_property
    def is_random(self) -> bool:
        """Whether a run depends on its `seed`."""
        return any(isinstance(part, Poisson | Noise) or getattr(part, "release", 1) < 1 for part in self.parts)

    def readout_for(self, data: Any) -> Readout:
        """The readout for data that may number the classes otherwise than the training data did.

        Args:
            data: the input.

        Returns:
            The readout, whose classes are the labels that `data` has for them.
        """
        numbered = self._classes_in(data) if isinstance(data, Spikes) else None
        return replace(self.readout, classes=numbered[0]) if numbered else self.readout

    def check_labels(self, data: Any, labels: NDArray[Any] | None) -> None:
        """Refuse, or warn of, labels that cannot mean the readout's classes, such as labels shifted by one.

        Args:
            data: the input.
            labels: `[sample]`, or None.
        """
        readout = self.readout_for(data)
        if readout.rule != "number" and labels is not None:
            stated = readout.classes is not None
            check_labels(readout.classes if stated else np.arange(self.size_of(readout.population)), labels, stated)

    def _classes_in(self, spikes: Spikes) -> tuple[NDArray[Any], tuple[str, ...] | None] | None:
        names = self.training and self.training.class_names
        return classes_as_numbered(tuple(names), spikes) if names else None

    @property
    def parts(self) -> list[Declared]:
        """Its neurons, inputs and rules."""
        rules = [rule for c in self.connections for rule in c.rules]
        return [*(part for population in self.populations.values() for part in population.parts), *rules]

    def check_linear(self, user: str) -> None:
        """Refuse, by name, a population from equations or a synapse with a rise time.

        Args:
            user: what cannot take those, for the message.
        """
        for name, population in self.populations.items():
            if isinstance(population.cell, Neuron):
                raise EventsimError(f"{user} takes only LIF and LI neurons, but {name!r} is a Neuron from equations")
        for connection in self.connections:
            if connection.tau_rise:
                raise EventsimError(f"{user} takes no synapse with a `tau_rise`, which {connection} has")

    def check_plain(self) -> None:
        """Refuse a network that no file can hold, since a part of it is of a user's own subclass."""
        parts = [each for part in self.parts for each in part.with_its_parts()]
        weights = [c.convolution for c in self.connections if c.convolution]
        check_plain(self, self.readout, *self.populations.values(), *self.connections, *weights, *parts)

    def describe(self) -> dict[str, Any]:
        """The main facts, as `eventsim info --json` prints them.

        Returns:
            A dictionary of the sizes, connections, readout and grid.
        """
        return {
            "n_inputs": self.n_inputs,
            "populations": {name: population.size for name, population in self.populations.items()},
            "connections": [
                {"source": c.source, "target": c.target, "weights": c.values.size} for c in self.connections
            ],
            "readout": {
                "population": self.readout.population,
                "rule": self.readout.rule,
                "classes": self.readout.classes,
            },
            "grid_ms": self.grid,
        }

    def facts(self) -> dict[str, str]:
        """The main facts, as `print` shows them.

        Returns:
            A line of text under each heading.
        """
        facts = {"inputs": f"{self.n_inputs:,}"}
        facts |= {f"population {name}": f"{p.size:,} neurons, {p.cell}" for name, p in self.populations.items()}
        for number, c in enumerate(self.connections, 1):
            delay = "per synapse" if np.ndim(c.delay) else f"{c.delay:g} ms"
            kind = "convolutional" if c.convolution else "sparse" if c.is_sparse else "dense"
            more = [f", tau_s {c.tau_s:g} ms"] if c.tau_s is not None else []
            more += [f", tau_rise {c.tau_rise:g} ms"] * bool(c.tau_rise) + [f", onto {c.onto}"] * bool(c.onto)
            more += [*(f", {rule}" for rule in c.rules), f", recorded as weights[{number - 1}]" * bool(c.rules)]
            facts[f"connection {number}"] = f"{c}, {c.values.size:,} {kind} weights, delay {delay}{''.join(more)}"
        facts["readout"] = f"{self.readout.rule} of {self.readout.population}"
        if self.readout.classes is not None:
            facts["classes"] = listed(self.readout.classes, 100)
        if self.training and self.training.encoding:
            facts["encoding"] = self.training.encoding
        return facts | ({"grid": f"{self.grid:g} ms"} if self.grid else {})

    def _check_connection(self, c: Connection) -> None:
        if not isinstance(c, Connection):
            raise EventsimError("each connection must be a Connection(source, target, weights)")
        if c.target not in self.populations or c.source not in self._populations.keys() | {INPUT, BIAS}:
            raise EventsimError(f"the connection {c} names an unknown population; known are {list(self.populations)}")
        if c.source == BIAS and self.grid is None:
            raise EventsimError(f"the connection {c} needs the network's grid, the period of the bias in ms")
        expected = (self.size_of(c.source), self.size_of(c.target))
        if c.shape != expected:
            raise EventsimError(f"the weights of {c} have shape {c.shape}, but [source, target] is {expected}")
        self.populations[c.target].check_input(f"the connection {c}", c)

    def _check_readout(self) -> None:
        name = self.readout.population
        if name not in self.populations:
            raise EventsimError(f"the readout names an unknown population {name!r}")
        population = self.populations[name]
        self.readout.check_size(population.size)
        if self.readout.needs_spikes and not population.cell.fires:
            raise EventsimError(f"the neurons of {name!r} never fire; read them out by 'mean', 'last' or 'peak'")
        if not self.readout.needs_spikes and "v" not in population.cell.recordable:
            raise EventsimError(f"the readout by {self.readout.rule!r} needs a variable v, which {name!r} lacks")

    def _grouped(self) -> list[tuple[str, ...]]:
        inner = {name: [c for c in self.incoming(name) if c.source in self._populations] for name in self.populations}
        instant = {name: [c.source for c in inner[name] if c.min_delay == 0] for name in inner}
        try:
            within_instant = list(TopologicalSorter(instant).static_order())
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise EventsimError(f"the cycle {cycle} has zero delay; give one of its connections a delay") from None
        upstream = {name: {name} | {c.source for c in inner[name]} for name in self.populations}
        for via in self.populations:
            for sources in upstream.values():
                if via in sources:
                    sources |= upstream[via]
        # Populations on one cycle have the same upstream set, and the set grows strictly from group to group.
        groups: dict[frozenset[str], list[str]] = {}
        for name in within_instant:
            groups.setdefault(frozenset(upstream[name]), []).append(name)
        return [tuple(groups[sources]) for sources in sorted(groups, key=len)]


def _usual_readout(name: str, population: Population) -> Readout:
    return Readout(name, rule="count" if population.cell.fires else "mean")


def _travel(connection: Connection) -> float:
    """The longest delay in ms, plus a margin in case the clocked backend rounds it up."""
    return connection.max_delay + min(connection.max_delay, 5.0)


def run_on(spikes: Spikes, time: float, after: float = 0.0) -> Spikes:
    """With each open-ended sample going on for `time` ms past its end, and past the instant `after`."""
    if spikes.open_ended is None:
        return spikes
    longer = np.minimum(np.maximum(spikes.durations, after and after + DEFAULT_TICK) + time, MAX_DURATION)
    return spikes._with(durations=np.where(spikes.open_ended, longer, spikes.durations))


class Fitted(Protocol):
    """A classifier that has been trained."""

    network_: Network


Model: TypeAlias = Network | Fitted


def as_network(model: Model) -> Network:
    """A network as it is, or the network of a fitted classifier."""
    network = getattr(model, "network_", model)
    if not isinstance(network, Network):
        hint = "call its fit first" if hasattr(model, "fit") else "check the order of the arguments"
        raise EventsimError(f"expected a Network or a fitted classifier, not this {type(model).__name__}; {hint}")
    return network
