"""Projections: a table with a row for each synapse, which becomes connections between whole populations."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from pyNN import common, errors
from pyNN.space import Space
from scipy.sparse import csr_array

import eventsim as es
from eventsim.pynn import simulator
from eventsim.pynn.cells import Lowered
from eventsim.pynn.models import shared
from eventsim.pynn.simulator import state
from eventsim.pynn.synapses import StaticSynapse, STDPMechanism, TsodyksMarkramSynapse

_PRE, _POST = "presynaptic_index", "postsynaptic_index"
_MOST_RULES = 1024


class Connection(common.Connection):
    """One synapse, whose parameters are its attributes."""

    def __init__(self, projection: "Projection", row: int) -> None:
        self.__dict__.update(_projection=projection, _row=row)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._projection.columns:
            raise AttributeError(name)
        return self._projection.column(name)[self._row].item()

    def __setattr__(self, name: str, value: float) -> None:
        values = self._projection.column(name).copy()
        values[self._row] = value
        self._projection.replace(name, values)

    def as_tuple(self, *names: str) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in names)


class _Block(NamedTuple):
    """The `rows` of the table that join two populations, in the order of their sources."""

    source: Any
    target: Any
    rows: Any
    sources: Any
    targets: Any


class Projection(common.Projection):
    __doc__ = common.Projection.__doc__
    _simulator, _static_synapse_class = simulator, StaticSynapse

    def __init__(
        self, presynaptic_neurons: Any, postsynaptic_neurons: Any, connector: Any, synapse_type: Any = None,
        source: Any = None, receptor_type: str | None = None, space: Any = None, label: str | None = None,
    ) -> None:  # fmt: skip
        state.check_unstarted("add a Projection")
        ends = presynaptic_neurons, postsynaptic_neurons
        super().__init__(*ends, connector, synapse_type, source, receptor_type, space or Space(), label)
        if not hasattr(self.synapse_type, "rule"):
            raise errors.NoModelAvailableError(f"eventsim has no synapse type {type(self.synapse_type).__name__}")
        self.learns, self._added = isinstance(self.synapse_type, STDPMechanism), list[dict[str, Any]]()
        _mended(connector, self.pre.size).connect(self)
        self.columns = self._gathered(self.__dict__.pop("_added"))
        self._blocks = list(self._parted())
        self.targets = [block.target for block in self._blocks]
        self.restart()
        state.projections.append(self)

    def __len__(self) -> int:
        return len(self.columns[_PRE])

    def __getitem__(self, row: int) -> Connection:
        return Connection(self, range(len(self))[row])

    @property
    def connections(self) -> Iterator[Connection]:
        return iter(self)

    def restart(self) -> None:
        self._learned: Any = None

    def column(self, name: str) -> Any:
        if name not in self.columns:
            raise errors.NonExistentParameterError(name, type(self.synapse_type).__name__, list(self.columns))
        return self._learned if name == "weight" and self._learned is not None else self.columns[name]

    def replace(self, name: str, values: Any) -> None:
        if name == "delay" and not np.array_equal(values, self.column(name)):
            state.check_unstarted("change a delay")
        self.columns[name], self._learned, state.is_stale = values, None if name == "weight" else self._learned, True

    def lowered(self, cells: Mapping[Any, Lowered], n_inputs: int, learned: bool) -> Iterator[es.Connection]:
        """One connection for each pair of populations, and for each set of a rule's parameters."""
        weights, self._rows = self.column("weight") if learned else self.columns["weight"], []
        for block in self._blocks:
            scale, options = cells[block.target].inputs[self.receptor_type]
            source, n_sources, first = block.source.name, block.source.size, 0
            if block.source.is_source:
                source, n_sources, first = "input", n_inputs, block.source.first_input
            for parameters, own in self._alike(self._parameters_of(block)):
                rows, targets = block.rows[own], block.targets[own]
                if self.learns and np.ndim(scale):
                    state.check_unstarted("give the targets of an STDPMechanism different membranes")
                rule = self.synapse_type.rule(**parameters, **{"scale": scale} if self.learns else {})
                values = weights[rows] * (1.0 if self.learns else scale[targets] if np.ndim(scale) else scale)
                starts = block.sources[own].searchsorted(np.arange(-first, n_sources + 1 - first, dtype=np.int32))
                matrix = csr_array((values, targets, starts.astype(np.int32)), (n_sources, block.target.size))
                self._rows.append(rows)
                yield es.Connection(
                    source, block.target.name, matrix, shared(self.columns["delay"][rows]), plasticity=rule, **options
                )

    def take_weights(self, connections: Iterator[es.Connection]) -> None:
        """From the next of a network's connections, as many as it has made."""
        self._learned = np.empty(len(self)) if self.learns else None
        for rows, connection in zip(self._rows, connections, strict=False):
            if self.learns:
                self._learned[rows] = connection.values

    def _parameters_of(self, block: _Block) -> dict[str, Any]:
        """Of its rule, each as one number or one for each row."""
        numbers = {x: each[block.rows] for x, each in self.columns.items() if x not in (_PRE, _POST, "weight", "delay")}
        if isinstance(self.synapse_type, TsodyksMarkramSynapse):
            tau = block.target.celltype.receptors(block.target.parameters)[self.receptor_type].tau
            numbers["tau_syn"] = np.zeros(1) if tau is None else tau[block.targets]
        return {name: shared(values) for name, values in numbers.items()}

    def _alike(self, numbers: dict[str, Any]) -> Iterator[tuple[dict[str, float], Any]]:
        """Each distinct set of these parameters, and which of the rows have it."""
        if not (varied := [name for name in numbers if np.ndim(numbers[name])]):
            yield numbers, slice(None)
            return
        sets, which = np.unique(np.column_stack([numbers[name] for name in varied]), axis=0, return_inverse=True)
        if len(sets) > _MOST_RULES:
            raise NotImplementedError(
                f"the synapses of {self.label} have {len(sets):,} different values of {', '.join(varied)}, and "
                f"eventsim takes at most {_MOST_RULES:,}; round them"
            )
        for k, values in enumerate(sets.tolist()):
            yield numbers | dict(zip(varied, values, strict=True)), which.ravel() == k

    def _convergent_connect(self, sources: Any, target: int, location_selector: Any = None, **parameters: Any) -> None:
        if location_selector is not None:
            raise NotImplementedError("eventsim has only point neurons, and so no location_selector")
        self._added.append({_PRE: np.atleast_1d(sources), _POST: target, **parameters})

    def _gathered(self, added: list[dict[str, Any]]) -> dict[str, Any]:
        """A column that has one value throughout takes no memory."""
        counts, columns = [len(each[_PRE]) for each in added], {}
        for name in (_PRE, _POST, *self.synapse_type.get_parameter_names()):
            parts, dtype = [each[name] for each in added], np.int32 if name in (_PRE, _POST) else float
            if any(map(np.ndim, parts)):
                parts = [np.broadcast_to(part, count) for part, count in zip(parts, counts, strict=True)]
                columns[name] = np.concatenate(parts).astype(dtype)
            else:
                values = shared(np.array(parts, dtype))
                columns[name] = (
                    values.repeat(counts) if np.ndim(values) else np.broadcast_to(dtype(values), sum(counts))
                )
        for name, size in ((_PRE, self.pre.size), (_POST, self.post.size)):
            if not 0 <= columns[name].min(initial=0) <= columns[name].max(initial=0) < size:
                raise errors.ConnectionError(f"a {name} is out of range")
        order = columns[_PRE].astype(np.min_scalar_type(self.pre.size)).argsort(kind="stable")
        return {name: column[order] if any(column.strides) else column for name, column in columns.items()}

    def _parted(self) -> Iterator[_Block]:
        pre, post = (
            each.all_cells.astype(np.int32)[self.columns[x]] for each, x in ((self.pre, _PRE), (self.post, _POST))
        )
        for source, target in ((a, b) for a in _populations_of(self.pre) for b in _populations_of(self.post)):
            sources, targets = pre - np.int32(source.first_id), post - np.int32(target.first_id)
            rows = np.flatnonzero((sources >= 0) & (sources < source.size) & (targets >= 0) & (targets < target.size))
            if len(rows := rows[sources[rows].argsort(kind="stable")]):
                yield _Block(source, target, rows, sources[rows], targets[rows])

    def _set_attributes(self, parameter_space: Any) -> None:
        for name, values in parameter_space.items():
            found = values.evaluate(simplify=True)
            self.replace(
                name, np.broadcast_to(found, self.shape)[self.columns[_PRE], self.columns[_POST]].astype(float)
            )

    def _value_list_to_array(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """PyNN makes a dense matrix even where it needs none."""
        has_lists = any(isinstance(each, list) or getattr(each, "ndim", 0) == 1 for each in attributes.values())
        return super()._value_list_to_array(attributes) if has_lists else attributes

    def _get_attributes_as_list(self, names: list[str]) -> list[tuple[Any, ...]]:
        return list(zip(*(self.column(name).tolist() for name in names), strict=True))

    def _get_attributes_as_arrays(self, names: list[str], multiple_synapses: str = "sum") -> list[Any]:
        places, arrays = (self.columns[_PRE], self.columns[_POST]), [np.full(self.shape, np.nan) for _ in names]
        for array, values in zip(arrays, map(self.column, names), strict=True):
            order = slice(None, None, -1 if multiple_synapses == "first" else 1)
            array[places[0][order], places[1][order]] = 0.0 if multiple_synapses == "sum" else values[order]
            if merge := {"sum": np.add, "min": np.minimum, "max": np.maximum}.get(multiple_synapses):
                merge.at(array, places, values)
        return arrays


def _populations_of(cells: Any) -> list[Any]:
    return list(dict.fromkeys(each._whole for each in getattr(cells, "populations", [cells])))


def _mended(connector: Any, n_sources: int) -> Any:
    """From a single cell PyNN 0.13 makes each column of a connection map a NumPy scalar, on which it then fails."""
    if n_sources > 1 or not hasattr(connector, "_standard_connect"):
        return connector

    def connect(projection: Any, columns: Any, *more: Any) -> None:
        def as_arrays(*mask: Any) -> Iterator[Any]:
            return map(np.atleast_1d, columns(*mask))

        connector._standard_connect(projection, as_arrays, *more)

    (mended := copy(connector))._standard_connect = connect
    return mended
