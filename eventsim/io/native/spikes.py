"""Recordings and logs in eventsim's own HDF5 format, written and read batch by batch."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from eventsim._base.atomic import PathLike
from eventsim._base.checks import checked_offsets
from eventsim._base.errors import EventsimError, FormatError
from eventsim._base.limits import MAX_EVENTS_PER_SAMPLE
from eventsim._base.progress import progress_bar
from eventsim.data.log import Log, Voltages
from eventsim.data.outofcore.lazy import LazySpikes, pieces
from eventsim.data.outofcore.spool import Columns, read_extents
from eventsim.data.spikes import Spikes
from eventsim.io.native import container
from eventsim.io.native.container import checked_dataset, errors_naming, read_array, read_optional, storable
from eventsim.model.network import INPUT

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
    with container.open_own(path) as file, errors_naming(path):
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


class StoredSpikes(LazySpikes):
    """The spikes of one population of a file. They can be sent to other processes, which open it for themselves."""

    def __init__(self, path: PathLike, file: h5py.File, population: str) -> None:
        group, samples = file["spikes"][population], file["samples"]
        ids, shape = read_optional(group, "unit_ids"), group.attrs.get("unit_shape")
        self._set_units(group.attrs["n_units"], shape, ids, group.attrs.get("resolution"))
        self.offsets = checked_offsets(read_array(group, "offsets"), len(checked_dataset(group["times"])))
        if self.counts.max(initial=0) > MAX_EVENTS_PER_SAMPLE:
            raise EventsimError(f"a sample has more than the limit of {MAX_EVENTS_PER_SAMPLE:,} events")
        if (unit := np.asarray(group["times"].attrs.get("units", "ms")).astype(str)) != "ms":
            raise EventsimError(f"its times are in {unit}, but the format keeps them in ms")
        optional = (read_optional(samples, name) for name in ("labels", "class_names", "origin"))
        self._set_samples(read_array(samples, "duration"), *optional)
        self.graded = "amplitudes" in group
        self._events = _EventColumns(path, group)
        self._starts = self.offsets[:-1]

    def load(self) -> Spikes:
        with errors_naming(self._events.path):
            return super().load()

    def _read(self, runs: list[slice]) -> Columns:
        return self._events.read(runs)


class _EventColumns:
    """The event data sets of one stored population, opened once in each process that reads them."""

    def __init__(self, path: PathLike, group: h5py.Group) -> None:
        self.path = Path(path).absolute()
        self._group = group.name
        self._names = ["times", "units", *(["amplitudes"] if "amplitudes" in group else [])]
        for name in self._names:
            if checked_dataset(group[name]).shape != (len(group["times"]),) or group[name].dtype.kind not in "iuf":
                raise EventsimError(f"{group[name].name} does not hold one number per event")
        self._identity = self._current_identity()
        self._opened: dict[int, dict[str, _Column]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}

    def read(self, runs: list[slice]) -> Columns:
        if os.getpid() not in self._opened:
            if self._current_identity() != self._identity:
                raise EventsimError("it has changed since it was opened; open it again")
            group = container.open_own(self.path)[self._group]
            self._opened[os.getpid()] = {name: _Column(self.path, group[name]) for name in self._names}
        return {name: column.read(runs) for name, column in self._opened[os.getpid()].items()}

    def _current_identity(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


class _Column:
    """Reads runs of a flat data set. Plain chunks are read past HDF5, whose cost per call is that of a whole sample."""

    def __init__(self, path: Path, dataset: h5py.Dataset) -> None:
        self._dataset, self._dtype = dataset, dataset.dtype
        self._chunk_positions: dict[int, int] = {}
        plain = dataset.chunks and not dataset.id.get_create_plist().get_nfilters() and not dataset.file.userblock_size
        if plain and dataset.id.get_type() == h5py.h5t.py_create(self._dtype):
            self._chunk_bytes = dataset.chunks[0] * self._dtype.itemsize
            chunks: list[Any] = []
            dataset.id.chunk_iter(chunks.append)
            self._chunk_positions = {each.chunk_offset[0] // dataset.chunks[0]: each.byte_offset for each in chunks}
            self._file = path.open("rb", buffering=0)
            weakref.finalize(self, self._file.close)

    def read(self, runs: list[slice]) -> NDArray[Any]:
        if not self._chunk_positions:
            return np.concatenate([np.zeros(0, self._dtype), *(self._dataset[run] for run in runs)])
        extents = []
        for run in runs:
            start, stop = run.start * self._dtype.itemsize, run.stop * self._dtype.itemsize
            while start < stop:
                chunk, within = divmod(start, self._chunk_bytes)
                size = min(stop - start, self._chunk_bytes - within)
                extents.append((self._chunk_positions[chunk] + within, size))
                start += size
        return read_extents(self._file, extents).view(self._dtype)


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
        with progress_bar("writing", spikes.n_events) as advance:
            for _, piece in pieces(spikes):
                for column in ("times", "units", "amplitudes"):
                    _append(group, column, getattr(piece, column), spikes.n_events)
                advance(piece.n_events)
        group["times"].attrs["units"] = "ms"
    _append(file, "samples/duration", log.output.durations)
    _append(file, "samples/labels", log.labels)
    _append(file, "samples/origin", log.output.origins)
    _append(file, "readout/scores", log.scores)
    _append(file, "readout/decisions", log.decisions)
    for name, trace in log.voltages.items():
        _append(file, f"voltages/{name}/values", trace.values)


def _append(group: h5py.Group, name: str, rows: NDArray[Any] | None, expected: int = 0) -> None:
    if rows is None:
        return
    rows = storable(rows)
    if name not in group:
        row_shape = tuple(max(n, 1) for n in rows.shape[1:])
        most = max(1, _CHUNK_BYTES // (rows.itemsize * int(np.prod(row_shape))))
        chunks = (min(max(len(rows), expected, 256), most), *row_shape)  # small files stay small
        group.create_dataset(name, (0, *rows.shape[1:]), rows.dtype, chunks=chunks, maxshape=(None,) * rows.ndim)
    dataset = group[name]
    dataset.resize(len(dataset) + len(rows), axis=0)
    if rows.size:
        dataset[-len(rows) :] = rows
