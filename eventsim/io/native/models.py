"""Networks in eventsim's own HDF5 format, together with the state of the classifier that made them, if any."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError, FormatError
from eventsim._base.plain import to_json
from eventsim.io.damage import errors_naming, from_json
from eventsim.io.native import container
from eventsim.io.native.container import read_array, read_optional, write_arrays
from eventsim.model.connection import Connection
from eventsim.model.convolution import Convolution
from eventsim.model.custom import Neuron
from eventsim.model.declared import KINDS, Declared, Named, Parts, Since, marks_of
from eventsim.model.network import Network
from eventsim.model.population import Population
from eventsim.model.readout import Readout
from eventsim.model.training import Training

LEARNED = "learned_network"
"""Where the log of a plastic network keeps it."""

_USUAL_KINDS = {"adaptation": "adaptation", "background": "poisson", "stimulus": "steps", "plasticity": "stdp"}
"""Of the parts in each place, for files that do not state them."""


class ClassifierState(NamedTuple):
    """A fitted classifier as plain data: its class, its parameters, and what it learned apart from its network."""

    kind: str
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def write_model(
    path: PathLike, network: Network, state: ClassifierState | None = None, provenance: Mapping[str, Any] | None = None
) -> None:
    with container.create(path, provenance or {}, version_for(network)) as file:
        write_network(file.create_group("network"), network)
        if state is not None:
            group = file.create_group("classifier")
            group.attrs["kind"] = state.kind
            write_arrays(group, parameters=to_json(state.parameters), fitted=to_json(state.fitted))
            write_arrays(group.create_group("arrays"), **state.arrays)


def read_network(path: PathLike) -> Network:
    with container.opened(path) as file:
        if "network" in file:
            return network_in(file["network"], _training_in_0_2(file))
        if LEARNED in file:
            return network_in(file[LEARNED])
        raise FormatError(f"{path} holds spikes, not a model; give a file made by 'eventsim train' or save()")


def network_in(group: h5py.Group, training: Training | None = None) -> Network:
    readout, attributes = group["readout"], group["readout"].attrs
    return Network(
        group.attrs["n_inputs"],
        {name: _read_population(entry) for name, entry in container.members(group["populations"]).items()},
        [_read_connection(entry) for entry in container.members(group["connections"]).values()],
        Readout(
            attributes["population"], read_optional(readout, "classes"), attributes["rule"], attributes.get("discount")
        ),
        group.attrs.get("grid"),
        group.attrs.get("input_shape"),
        read_optional(group, "input_ids"),
        Training.from_plain(json.loads(group["training"][()])) if "training" in group else training,
    )


def read_classifier_state(path: PathLike) -> ClassifierState | None:
    with container.opened(path) as file:
        if "classifier" not in file:
            return None
        group = file["classifier"]
        parameters, fitted = (from_json(group[name][()]) for name in ("parameters", "fitted"))
        arrays = {name: np.asarray(read_array(group["arrays"], name)) for name in group["arrays"]}
        if odd := [name for name, each in arrays.items() if each.dtype.char not in "?bBhHiIlLqQefd"]:
            raise EventsimError(f"it is corrupted: the classifier's {odd[0]} holds no ordinary numbers")
        return ClassifierState(group.attrs["kind"], parameters, fitted, arrays)


def is_model(path: PathLike, group: str = "network") -> bool:
    """Whether `path` is an eventsim model file or, with the group `LEARNED`, a log that holds a network."""
    if not Path(path).is_file() or not h5py.is_hdf5(path):
        return False
    with container.open_hdf5(path) as file, errors_naming(path):
        return container.is_own(file) and group in file


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def version_for(network: Network) -> int:
    """Older releases pass over what they do not know, so a model that they would misread has a later version."""
    populations, readout = network.populations.values(), network.populations[network.readout.population]
    needed = max(part.needs_version() for part in network.parts)
    has_lists = any(len(p.stimuli) > 1 for p in populations) or any(len(c.rules) > 1 for c in network.connections)
    has_tail = network.training is not None and network.training.tail is not None
    if needed > 2 or has_lists or has_tail or any(c.tau_rise for c in network.connections):
        return max(needed, 3)
    is_new: list[Any] = [
        not network.n_inputs,
        network.readout.rule not in ("count", "number", "peak"),
        any(p.spikes_per_step > 1 or p.current_leads for p in populations),
        any(c.tau_s is not None or c.convolution for c in network.connections),
    ]
    if network.readout.rule == "peak":  # which version 1 knew only for the tempotron's kind of neuron
        cell, incoming = readout.cell, network.incoming(network.readout.population)
        is_new += [np.any(readout.v_start != cell.rest), np.ndim(cell.tau_m + cell.tau_s), np.any(cell.drive)]
        is_new += [np.ndim(connection.delay) for connection in incoming]
    return max(1 + any(is_new), needed)


def _write_part(group: h5py.Group, part: Declared) -> None:
    """Words are attributes, other values are data sets, and its parts or its numbers by name are groups."""
    group.attrs["kind"], unused = part.kind, marks_of(type(part), Since).keys() - part.stated().keys()
    for name in (field.name for field in fields(part) if field.name not in unused):  # type: ignore[arg-type]
        value = getattr(part, name)
        if name in marks_of(type(part), Parts):
            _write_parts(group, name, value)
        elif isinstance(value, Mapping):
            write_arrays(group.create_group(name, track_order=True), **value)
        elif isinstance(value, bool) or (isinstance(value, str) and part.version < 3):
            group.attrs[name] = value
        else:
            write_arrays(group, **{name: " ".join(value) if isinstance(value, tuple) else value})


def _write_parts(group: h5py.Group, name: str, parts: Sequence[Declared]) -> None:
    for number, part in enumerate(parts):
        _write_part(group.create_group(f"{name}/{number}"), part)


def _read_part(group: h5py.Group, usual_kind: str) -> Any:
    if (kind := group.attrs.get("kind", usual_kind)) not in KINDS:
        raise EventsimError(f"it holds a model of the unknown kind {kind!r}; upgrade eventsim")
    given = {field.name: group.attrs[field.name] for field in fields(KINDS[kind]) if field.name in group.attrs}  # type: ignore[arg-type]
    for name in (field.name for field in fields(KINDS[kind]) if field.name in group):  # type: ignore[arg-type]
        if name in marks_of(KINDS[kind], Named):
            given[name] = {key: read_array(group[name], key) for key in group[name]}
        else:
            given[name] = _read_parts(group, name) if name in _USUAL_KINDS else _read_value(group, name)
    return KINDS[kind](**given)


def _read_value(group: h5py.Group, name: str) -> Any:
    value = read_optional(group, name)
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value


def _read_parts(group: h5py.Group, name: str) -> list[Any]:
    return [_read_part(group[f"{name}/{number}"], _USUAL_KINDS[name]) for number in range(len(group.get(name, ())))]


def _one_or_all(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else parts or None


def write_network(group: h5py.Group, network: Network) -> None:
    network.check_plain()
    group.attrs.update(_given(n_inputs=network.n_inputs, grid=network.grid, input_shape=network.input_shape))
    write_arrays(group, input_ids=network.input_ids, training=network.training and to_json(vars(network.training)))
    populations, connections = (group.create_group(name, track_order=True) for name in ("populations", "connections"))
    for name, population in network.populations.items():
        entry, cell = populations.create_group(name), population.cell
        entry.attrs.update(_given(size=population.size, shape=population.shape))
        entry.attrs.update(spikes_per_step=population.spikes_per_step, current_leads=population.current_leads)
        if not isinstance(cell, Neuron):  # versions 1 and 2 have these for every cell
            entry.attrs.update(reset=cell.reset_kind, strict=cell.strict)
        _write_part(entry, cell)
        write_arrays(entry, v_init=population.v_init)
        _write_parts(entry, "background", population.backgrounds)
        _write_parts(entry, "stimulus", population.stimuli)
    for number, connection in enumerate(network.connections):
        entry = connections.create_group(str(number))
        entry.attrs.update(source=connection.source, target=connection.target, shape=connection.shape)
        write_arrays(entry, weights=connection.values, delay=connection.delay, tau_s=connection.tau_s)
        write_arrays(entry, tau_rise=connection.tau_rise or None, onto=connection.onto)
        write_arrays(entry, indices=connection.targets, indptr=connection.starts)
        _write_parts(entry, "plasticity", connection.rules)
        if (layout := connection.convolution) is not None:
            settings = {each.name: getattr(layout, each.name) for each in fields(layout) if each.name != "kernels"}
            write_arrays(entry.create_group("convolution"), **settings)
    readout = group.create_group("readout")
    readout.attrs.update(population=network.readout.population, rule=network.readout.rule)
    readout.attrs.update(_given(discount=network.readout.discount))
    write_arrays(readout, classes=network.readout.classes)


def _training_in_0_2(file: h5py.File) -> Training | None:
    """Release 0.2 stored none, but a classifier's own state says that it was trained, and in what precision."""
    if "classifier" in file and json.loads(file["classifier/fitted"][()]).get("history_"):
        return Training(dtype=json.loads(file["classifier/parameters"][()]).get("dtype"))
    return None


def _read_population(entry: h5py.Group) -> Population:
    return Population(
        entry.attrs["size"], _read_part(entry, "li" if entry.attrs.get("reset") == "none" else "lif"),
        read_optional(entry, "v_init"), entry.attrs.get("shape"),
        _one_or_all(_read_parts(entry, "background")), _one_or_all(_read_parts(entry, "stimulus")),
        entry.attrs.get("spikes_per_step", 1), entry.attrs.get("current_leads", False),
    )  # fmt: skip


def _read_connection(entry: h5py.Group) -> Connection:
    weights: Any = read_array(entry, "weights")
    if "indices" in entry:
        from scipy.sparse import csr_array

        weights = csr_array(
            (weights, read_array(entry, "indices"), read_array(entry, "indptr")), tuple(entry.attrs["shape"])
        )
    if "convolution" in entry:
        settings: dict[str, Any] = {name: read_array(entry["convolution"], name) for name in entry["convolution"]}
        weights = Convolution(weights, **settings)
    delay, tau_s = read_array(entry, "delay"), read_optional(entry, "tau_s")
    plasticity = _one_or_all(_read_parts(entry, "plasticity"))
    newer = (_read_value(entry, name) for name in ("tau_rise", "onto"))
    return Connection(entry.attrs["source"], entry.attrs["target"], weights, delay, tau_s, plasticity, *newer)
