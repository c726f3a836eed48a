"""A network as plain data, checked once so that either backend can trust it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import agree, checked_names, checked_shape, checked_size, listed
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_WEIGHT
from eventsim._base.memory import aligned
from eventsim._base.summary import Summarised
from eventsim._base.timing import positive_time, steps_in
from eventsim.data.spikes import Spikes
from eventsim.model.neuron import LIF, PerNeuron, per_neuron
from eventsim.model.readout import Readout

INPUT = "input"
"""The source that carries the recording."""

BIAS = "bias"
"""A source of one unit that fires at every multiple of the network's ``grid``."""


@dataclass(frozen=True, eq=False)
class Population:
    """``size`` neurons of one kind. ``v_init`` is where V starts; ``shape`` is the layout of a feature map."""

    size: int
    cell: LIF = field(default_factory=LIF)
    v_init: PerNeuron | None = None
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cell, LIF):
            raise EventsimError(f"the cell of a population must be a neuron such as LIF(), not {self.cell!r}")
        object.__setattr__(self, "size", checked_size("the size of a population", self.size))
        object.__setattr__(self, "shape", checked_shape(self.shape, self.size))
        if self.v_init is not None:
            object.__setattr__(self, "v_init", per_neuron("v_init", self.v_init))
        for name, value in (self.cell.numbers() | {"v_init": self.v_start}).items():
            if np.ndim(value) and np.size(value) != self.size:
                raise EventsimError(f"{name} has {np.size(value)} values for a population of {self.size} neurons")

    @property
    def v_start(self) -> PerNeuron:
        return self.cell.v_start if self.v_init is None else self.v_init


@dataclass(frozen=True, eq=False)
class Connection:
    """Synapses from ``source`` (a population, ``"input"`` or ``"bias"``) to ``target``.

    ``weights`` is ``[source, target]``, NumPy or scipy.sparse. It is kept as a float64 array or CSR array. A float64
    CSR matrix is shared rather than copied, so that the largest networks fit in memory: do not change it afterwards.

    ``delay`` in ms is a number or one per weight: a matrix like ``weights``, or for CSR weights an array like their
    ``data``. It is kept as a float or as an array like :attr:`values`.
    """

    source: str
    target: str
    weights: Any
    delay: Any = 0.0

    def __post_init__(self) -> None:
        given = self.weights
        object.__setattr__(self, "weights", self._checked_weights())
        object.__setattr__(self, "delay", self._checked_delay(getattr(given, "format", None)))

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.weights, np.ndarray)

    @property
    def values(self) -> NDArray[np.float64]:
        """The stored weights: the matrix if dense, its ``data`` if sparse."""
        return self.weights.data if self.is_sparse else self.weights

    def dense(self) -> NDArray[np.float64]:
        return self.weights.toarray() if self.is_sparse else self.weights

    def synapses(self) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64], PerNeuron]:
        """Where each source's synapses start, and their targets, weights and delays. Dense zeros are no synapses."""
        if self.is_sparse:
            starts, targets = self.weights.indptr.astype(np.int64), self.weights.indices.astype(np.int32, copy=False)
            return starts, targets, self.weights.data, self.delay
        present = self.weights != 0
        starts = np.append(0, np.cumsum(present.sum(axis=1)))
        delays = self.delay[present] if np.ndim(self.delay) else self.delay
        return starts, np.nonzero(present)[1].astype(np.int32), self.weights[present], delays

    @cached_property
    def fan_out(self) -> NDArray[np.int64]:
        """The number of synapses of each source unit."""
        return np.diff(self.weights.indptr) if self.is_sparse else np.count_nonzero(self.weights, axis=1)

    @cached_property
    def min_delay(self) -> float:
        """The shortest delay of any synapse."""
        return float(np.min(self.delay[self.values != 0], initial=np.inf)) if np.ndim(self.delay) else self.delay

    def _checked_weights(self) -> Any:
        weights = self.weights.detach().cpu() if hasattr(self.weights, "detach") else self.weights  # a torch parameter
        weights = weights if hasattr(weights, "tocsr") else np.asarray(weights)
        if weights.ndim != 2 or weights.dtype.kind not in "biuf":
            raise EventsimError(f"the weights of {self} must be a matrix of numbers, [source, target]")
        if isinstance(weights, np.ndarray):
            values = aligned(weights.shape)
            values[:] = weights
            weights = values
            weights.flags.writeable = False
        else:
            from scipy.sparse import csr_array

            weights = csr_array(weights, dtype=np.float64)
            try:
                weights.check_format(full_check=True)
            except ValueError as error:
                raise EventsimError(f"the sparse weights of {self} are malformed: {error}") from None
            weights.indices = np.ascontiguousarray(weights.indices)
            weights.data = values = np.ascontiguousarray(weights.data)
        if not -MAX_WEIGHT <= values.min(initial=0) <= values.max(initial=0) <= MAX_WEIGHT:
            raise EventsimError(f"the weights of {self} hold NaN, infinity or a number past {MAX_WEIGHT:g}")
        return weights

    def _checked_delay(self, sparse_format: str | None) -> PerNeuron:
        delay = self.delay.tocsr() if hasattr(self.delay, "tocsr") else np.asarray(self.delay)
        if delay.dtype.kind not in "iuf":
            raise EventsimError(f"the delay of {self} must be a number of milliseconds, or one per weight")
        if delay.shape == self.weights.shape and self.is_sparse:
            sources = np.repeat(np.arange(delay.shape[0]), np.diff(self.weights.indptr))
            delay = np.asarray(delay[sources, self.weights.indices]).ravel() if len(sources) else np.zeros(0)
        elif delay.shape == self.weights.shape:
            delay = delay if isinstance(delay, np.ndarray) else delay.toarray()
        elif delay.ndim and not (sparse_format == "csr" and delay.shape == self.values.shape):
            raise EventsimError(
                f"the delay of {self} has shape {delay.shape}; give a number, a matrix of shape {self.weights.shape}, "
                "or for CSR weights one delay per stored weight"
            )
        if not (np.isfinite(delay) & (delay >= 0)).all():
            raise EventsimError(f"the delay of {self} must be finite and not negative")
        return np.array(delay, np.float64, order="C") if delay.ndim else float(delay)


class Network(Summarised):
    """Populations, the connections between them, and the rule that turns their activity into a decision.

    Args:
        n_inputs: units of the recordings that it takes.
        populations: by name.
        connections: zero delays are allowed where they form no cycle.
        readout: by default, the spike counts of the last population.
        grid: the time step in ms that it was trained on, if any. The source ``"bias"`` fires at each multiple.
        input_shape: the layout of the sensor that it takes.
        input_ids: the source's own names for the units that it takes.
    """

    def __init__(
        self,
        n_inputs: int,
        populations: Mapping[str, Population],
        connections: Iterable[Connection] = (),
        readout: Readout | None = None,
        grid: float | None = None,
        input_shape: Sequence[int] | None = None,
        input_ids: ArrayLike | None = None,
    ) -> None:
        self.n_inputs = checked_size("n_inputs", n_inputs)
        self.input_shape = checked_shape(input_shape, self.n_inputs)
        self.input_ids = None if input_ids is None else checked_names("input_ids", input_ids, self.n_inputs, "input")
        if not isinstance(populations, Mapping) or not all(isinstance(p, Population) for p in populations.values()):
            raise EventsimError("populations must be a dictionary such as {'out': Population(10, LIF())}")
        self._populations = dict(populations)
        self._connections = (connections,) if isinstance(connections, Connection) else tuple(connections)
        if not all(isinstance(connection, Connection) for connection in self._connections):
            raise EventsimError("each connection must be a Connection(source, target, weights)")
        self.grid = None if grid is None else positive_time("grid", grid)
        self._check_names()
        for connection in self.connections:
            self._check_connection(connection)
        self.groups = self._grouped()
        """The populations in the order in which they act; those that share a cycle form one group."""
        self.readout = readout or Readout(list(self.populations)[-1])
        self._check_readout()

    @property
    def populations(self) -> Mapping[str, Population]:
        return MappingProxyType(self._populations)

    @property
    def connections(self) -> tuple[Connection, ...]:
        return self._connections

    @property
    def order(self) -> list[str]:
        """The populations in the order in which they act within an instant."""
        return [name for group in self.groups for name in group]

    @property
    def bias_period(self) -> float | None:
        """The grid, if a connection takes the bias."""
        return self.grid if any(c.source == BIAS for c in self.connections) else None

    def size_of(self, source: str) -> int:
        return self.n_inputs if source == INPUT else 1 if source == BIAS else self.populations[source].size

    def incoming(self, name: str) -> list[Connection]:
        return [connection for connection in self.connections if connection.target == name]

    def is_recurrent(self, group: Sequence[str]) -> bool:
        return any(c.source in group and c.target in group for c in self.connections)

    def bias_times(self, duration: float) -> NDArray[np.float64]:
        """When the bias fires within ``[0, duration)``: never, unless a connection takes it."""
        if self.bias_period is None:
            return np.zeros(0)
        return np.arange(int(steps_in(duration, self.bias_period)), dtype=np.float64) * self.bias_period

    def sources(self, spikes: Spikes) -> dict[str, Spikes]:
        """What comes from outside in these samples: the input, and the bias if a connection takes it."""
        if self.bias_period is None:
            return {INPUT: spikes}
        ticks = ((times, np.zeros(len(times), np.uint32)) for times in map(self.bias_times, spikes.durations))
        return {INPUT: spikes, BIAS: Spikes.from_samples(ticks, 1, spikes.durations)}

    def check_input(self, spikes: Spikes) -> None:
        """Refuse data that does not fit."""
        if spikes.n_units != self.n_inputs:
            raise EventsimError(
                f"the data has {spikes.n_units} units but the model takes {self.n_inputs}; "
                "use data from the sensor or the units that the model was made for"
            )
        if self.input_ids is not None and spikes.unit_ids is not None:
            differs = ~agree(self.input_ids, spikes.unit_ids)
            if differs.any():
                k = differs.argmax()
                raise EventsimError(
                    f"the data has the unit {spikes.unit_ids[k]} where the model was trained on {self.input_ids[k]}; "
                    "select the same units, in the same order"
                )
        shapes = (spikes.unit_shape, self.input_shape)
        if all(shape and len(shape) == 3 for shape in shapes) and shapes[0] != shapes[1]:
            raise EventsimError(f"the data comes from a sensor of shape {shapes[0]} but the model takes {shapes[1]}")

    def describe(self) -> dict[str, Any]:
        """The main facts as plain data."""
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
        facts = {"inputs": f"{self.n_inputs:,}"}
        facts |= {f"population {name}": f"{p.size:,} neurons, {p.cell}" for name, p in self.populations.items()}
        for number, c in enumerate(self.connections, 1):
            delay = "per synapse" if np.ndim(c.delay) else f"{c.delay:g} ms"
            kind = "sparse" if c.is_sparse else "dense"
            facts[f"connection {number}"] = f"{c}, {c.values.size:,} {kind} weights, delay {delay}"
        facts["readout"] = f"{self.readout.rule} of {self.readout.population}"
        if self.readout.classes is not None:
            facts["classes"] = listed(self.readout.classes, 100)
        return facts | ({"grid": f"{self.grid:g} ms"} if self.grid else {})

    def _check_names(self) -> None:
        if not self.populations:
            raise EventsimError("a network needs at least one population")
        for name in self.populations:
            if not isinstance(name, str) or name in ("", ".", INPUT, BIAS) or "/" in name or "\0" in name:
                raise EventsimError(f"{name!r} cannot name a population: use text without '/', not 'input' or 'bias'")

    def _check_connection(self, c: Connection) -> None:
        if c.target not in self.populations or c.source not in (INPUT, BIAS, *self.populations):
            raise EventsimError(f"the connection {c} names an unknown population; known are {list(self.populations)}")
        if c.source == BIAS and self.grid is None:
            raise EventsimError(f"the connection {c} needs the network's grid, the period of the bias in ms")
        expected = (self.size_of(c.source), self.size_of(c.target))
        if c.weights.shape != expected:
            raise EventsimError(f"the weights of {c} have shape {c.weights.shape}, but [source, target] is {expected}")

    def _check_readout(self) -> None:
        name = self.readout.population
        if name not in self.populations:
            raise EventsimError(f"the readout names an unknown population {name!r}")
        population = self.populations[name]
        self.readout.check_size(population.size)
        if self.readout.rule == "peak":
            cell = population.cell
            per_synapse = any(np.ndim(c.delay) for c in self.incoming(name))
            starts_elsewhere = np.any(population.v_start != cell.rest)
            if per_synapse or starts_elsewhere or np.ndim(cell.tau_m + cell.tau_s) or np.any(cell.drive):
                raise EventsimError(
                    "a peak readout needs neurons that start at rest, share their time constants and have no drive, "
                    "and one delay per connection"
                )

    def _grouped(self) -> list[tuple[str, ...]]:
        inner = [c for c in self.connections if c.source in self.populations]
        instant = {
            name: [c.source for c in inner if c.target == name and c.min_delay == 0] for name in self.populations
        }
        try:
            within_instant = list(TopologicalSorter(instant).static_order())
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise EventsimError(f"the cycle {cycle} has zero delay; give one of its connections a delay") from None
        upstream = {name: {name} | {c.source for c in inner if c.target == name} for name in self.populations}
        for via in self.populations:
            for sources in upstream.values():
                if via in sources:
                    sources |= upstream[via]
        # Populations on one cycle have the same upstream set, and the set grows strictly from group to group.
        groups: dict[frozenset[str], list[str]] = {}
        for name in within_instant:
            groups.setdefault(frozenset(upstream[name]), []).append(name)
        return [tuple(groups[sources]) for sources in sorted(groups, key=len)]


def as_network(model: Network | Any) -> Network:
    """A network as it is, or the network of a fitted classifier."""
    network = getattr(model, "network_", model)
    if not isinstance(network, Network):
        hint = "call its fit first" if hasattr(model, "fit") else "check the order of the arguments"
        raise EventsimError(f"expected a Network or a fitted classifier, not this {type(model).__name__}; {hint}")
    return network
