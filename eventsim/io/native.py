"""Recordings and logs in eventsim's own HDF5 format, written and read batch by batch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from eventsim.errors import EventsimError, FormatError
from eventsim.io import container
from eventsim.io.atomic import PathLike
from eventsim.io.container import blaming, present, read_array, read_optional, storable
from eventsim.limits import MAX_EVENTS_PER_SAMPLE
from eventsim.log import Log, Voltages
from eventsim.network import INPUT
from eventsim.spikes import Spikes, checked_offsets, contiguous_runs

_CHUNK_BYTES = 2**19


def write_batches(path: PathLike, batches: Iterable[Spikes | Log], provenance: Mapping[str, Any] | None = None) -> None:
    """Write consecutive batches of one recording or log, holding one at a time."""
    described: dict[str, Any] = {}
    with container.create(path, described) as file:
        for batch in batches:
            log = batch if isinstance(batch, Log) else Log({INPUT: batch})
            if "spikes" not in file:
                described |= log.settings | dict(provenance or {})
                _describe(file, log)
            _append_log(file, log)


def open_native(path: PathLike) -> Spikes | Log:
    """The recording or log at ``path``, with its events left on disk."""
    with container.open_own(path) as file, blaming(path):
        if "spikes" not in file:
            raise FormatError(f"{path} holds a model, not spikes; give a recording or a log here")
        populations: dict[str, Spikes] = {name: StoredSpikes(path, file, name) for name in file["spikes"]}
        if list(populations) == [INPUT] and "readout" not in file:
            return populations[INPUT]
        voltages = {
            name: Voltages(*(read_array(group, column) for column in ("times", "neurons", "values")))
            for name, group in file.get("voltages", {}).items()
        }
        scores, decisions = read_optional(file, "readout/scores"), read_optional(file, "readout/decisions")
        return Log(populations, scores, decisions, voltages, container.provenance_of(file))


class StoredSpikes(Spikes):
    """Spikes whose events stay in their file until :meth:`load`, or until ``times`` or ``units`` is asked for.

    Indexing reads nothing. They can be sent to other processes, which open the file for themselves.
    """

    def __init__(self, path: PathLike, file: h5py.File, population: str) -> None:
        group, samples = file["spikes"][population], file["samples"]
        ids, shape = read_optional(group, "unit_ids"), group.attrs.get("unit_shape")
        self._set_units(group.attrs["n_units"], shape, ids, group.attrs.get("resolution"))
        self.offsets = checked_offsets(read_array(group, "offsets"), len(present(group["times"])))
        if self.counts.max(initial=0) > MAX_EVENTS_PER_SAMPLE:
            raise EventsimError(f"a sample has more than the limit of {MAX_EVENTS_PER_SAMPLE:,} events")
        if (unit := np.asarray(group["times"].attrs.get("units", "ms")).astype(str)) != "ms":
            raise EventsimError(f"its times are in {unit}, but the format keeps them in ms")
        optional = (read_optional(samples, name) for name in ("labels", "class_names", "origin"))
        self._set_samples(read_array(samples, "duration"), *optional)
        self._events = _EventColumns(path, group)
        self._starts = self.offsets[:-1]

    def __getitem__(self, key: Any) -> Spikes:
        rows = self._rows(key)
        return self._with_samples(rows)._with(_starts=self._starts[rows])

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave loaded events behind."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def load(self) -> Spikes:
        if "_loaded" in vars(self):
            return self._loaded
        with blaming(self._events.path):
            return Spikes(
                offsets=self.offsets, n_units=self.n_units, durations=self.durations, labels=self.labels,
                unit_shape=self.unit_shape, unit_ids=self.unit_ids, class_names=self.class_names, origins=self.origins,
                resolution=self.resolution, **self._events.read(contiguous_runs(self._starts, self._starts + self.counts)),
            )  # fmt: skip

    @cached_property
    def _loaded(self) -> Spikes:
        return self.load()

    def __getattr__(self, name: str) -> Any:
        if name in ("times", "units", "amplitudes"):
            return getattr(self._loaded, name)
        raise AttributeError(name)


class _EventColumns:
    """The event data sets of one stored population, opened once in each process that reads them."""

    def __init__(self, path: PathLike, group: h5py.Group) -> None:
        self.path = Path(path).absolute()
        self._group = group.name
        self._names = ["times", "units", *(["amplitudes"] if "amplitudes" in group else [])]
        for name in self._names:
            if present(group[name]).shape != (len(group["times"]),) or group[name].dtype.kind not in "iuf":
                raise EventsimError(f"{group[name].name} does not hold one number per event")
        self._identity = self._current_identity()
        self._opened: dict[int, dict[str, h5py.Dataset]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}

    def read(self, runs: list[slice]) -> dict[str, Any]:
        columns = {}
        for name, dataset in self._datasets().items():
            columns[name] = np.concatenate([np.zeros(0, dataset.dtype), *(dataset[run] for run in runs)])
        return columns

    def _current_identity(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _datasets(self) -> dict[str, h5py.Dataset]:
        if os.getpid() not in self._opened:
            if self._current_identity() != self._identity:
                raise EventsimError("it has changed since it was opened; open it again")
            group = container.open_own(self.path)[self._group]
            self._opened[os.getpid()] = {name: group[name] for name in self._names}
        return self._opened[os.getpid()]


def _describe(file: h5py.File, log: Log) -> None:
    """Write what all batches share."""
    populations, samples = file.create_group("spikes", track_order=True), file.create_group("samples")
    for name, spikes in log.items():
        group = populations.create_group(name)
        details = {"n_units": spikes.n_units, "unit_shape": spikes.unit_shape, "resolution": spikes.resolution}
        group.attrs.update({key: value for key, value in details.items() if value is not None})
        if spikes.unit_ids is not None:
            group["unit_ids"] = storable(spikes.unit_ids)
        _append(group, "offsets", np.zeros(1, np.int64))
    if log.output.class_names is not None:
        samples["class_names"] = storable(log.output.class_names)
    for name, trace in log.voltages.items():
        file[f"voltages/{name}/times"], file[f"voltages/{name}/neurons"] = trace.times, trace.neurons


def _append_log(file: h5py.File, log: Log) -> None:
    for name, spikes in log.items():
        group = file["spikes"][name]
        _append(group, "offsets", spikes.offsets[1:] + group["offsets"][-1])
        _append(group, "times", spikes.times)
        _append(group, "units", spikes.units)
        _append(group, "amplitudes", spikes.amplitudes)
        group["times"].attrs["units"] = "ms"
    _append(file, "samples/duration", log.output.durations)
    _append(file, "samples/labels", log.labels)
    _append(file, "samples/origin", log.output.origins)
    _append(file, "readout/scores", log.scores)
    _append(file, "readout/decisions", log.decisions)
    for name, trace in log.voltages.items():
        _append(file, f"voltages/{name}/values", trace.values)


def _append(group: h5py.Group, name: str, rows: NDArray[Any] | None) -> None:
    if rows is None:
        return
    rows = storable(rows)
    if name not in group:
        row_shape = tuple(max(n, 1) for n in rows.shape[1:])
        most = max(1, _CHUNK_BYTES // (rows.itemsize * int(np.prod(row_shape))))
        chunks = (min(max(len(rows), 256), most), *row_shape)  # small files stay small
        group.create_dataset(name, (0, *rows.shape[1:]), rows.dtype, chunks=chunks, maxshape=(None,) * rows.ndim)
    dataset = group[name]
    dataset.resize(len(dataset) + len(rows), axis=0)
    if rows.size:
        dataset[-len(rows) :] = rows
