"""Recordings and logs in eventsim's own HDF5 format, written and read batch by batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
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
from eventsim.data.outofcore.spool import Columns
from eventsim.data.spikes import BATCH_EVENTS, PER_EVENT, PER_SAMPLE, Spikes, details_of, offsets_of
from eventsim.io.damage import errors_naming
from eventsim.io.native import container
from eventsim.io.native.columns import EventColumns, write_digests
from eventsim.io.native.container import checked_dataset, read_array, read_optional, write_arrays
from eventsim.io.native.models import LEARNED, network_in, version_for, write_network
from eventsim.model.connection import INPUT

_WORTH_AN_APPEND = 2**14  # values

_SAMPLE_COLUMNS = {name: name if name == "labels" else name.removesuffix("s") for name in PER_SAMPLE}
"""The name in `/samples` of each column of `Spikes`."""


def write_batches(path: PathLike, batches: Iterable[Spikes | Log], provenance: Mapping[str, Any] | None = None) -> None:
    """Write consecutive batches of one recording or log, holding the events of one at a time."""
    described: dict[str, Any] = {}
    per_sample: dict[str, list[NDArray[Any]]] = {}  # written whole, since the width of their text is not known before
    with container.create(path, described) as file:
        for log in _gathered(batch if isinstance(batch, Log) else Log({INPUT: batch}) for batch in batches):
            if "spikes" not in file:
                described |= log.settings | dict(provenance or {})
                _describe(file, log)
            _append_log(file, log)
            columns = {f"samples/{stored}": getattr(log.output, name) for name, stored in _SAMPLE_COLUMNS.items()}
            for name, column in (columns | {"readout/decisions": log.decisions}).items():
                if column is not None:
                    per_sample.setdefault(name, []).append(column)
        for name, parts in per_sample.items():
            group, _, name = name.partition("/")
            write_arrays(file.require_group(group), **{name: np.concatenate(parts)})
        for group in file["spikes"].values():
            write_digests(group)
        if log.network is not None and log.network.plastic:
            write_network(file.create_group(LEARNED), log.network)
            if (version := version_for(log.network)) > 2:  # an older release would misread that network
                file.attrs["version"] = version


def _gathered(logs: Iterable[Log]) -> Iterator[Log]:
    """Small batches joined, since each append costs as much as thousands of events, for every population."""
    waiting: list[Log] = []
    held = 0
    for log in logs:
        arrays = [*(trace.values for trace in _traces_by_place(log).values()), *log.weights.values(), log.stored_scores]
        size = sum(each.n_events + len(each) for each in log.values()) + sum(map(np.size, arrays))  # type: ignore[arg-type]
        if waiting and held + size > min(_WORTH_AN_APPEND * len(log), BATCH_EVENTS):
            yield Log.concatenate(waiting)
            waiting, held = [], 0
        waiting.append(log)
        held += size
    if waiting:
        yield Log.concatenate(waiting)


def open_native(path: PathLike) -> Spikes | Log:
    """The recording or log at `path`, with its events left on disk."""
    with container.opened(path) as file:
        if "spikes" not in file:
            raise FormatError(f"{path} holds a model, not spikes; give a recording or a log here")
        populations: dict[str, Spikes] = {name: StoredSpikes(path, file, name) for name in file["spikes"]}
        if list(populations) == [INPUT] and "readout" not in file:
            return populations[INPUT]
        voltages, traces = (
            _traces_in(file, "voltages"),
            {name: _traces_in(file["traces"], name) for name in file.get("traces", ())},
        )
        scores, decisions = read_optional(file, "readout/scores"), read_optional(file, "readout/decisions")
        if "readout" in file:
            scores = file["readout"].attrs.get("counts_of", scores)
        network = network_in(file[LEARNED]) if LEARNED in file else None
        weights = {int(k): read_array(file["weights"], k) for k in file.get("weights", ())}
        return Log(populations, scores, decisions, voltages, container.provenance_of(file), network, weights, traces)


def _traces_in(parent: h5py.Group, name: str) -> dict[str, Voltages]:
    return {
        key: Voltages(*(read_array(group, column) for column in ("times", "neurons", "values")))
        for key, group in (container.members(parent[name]) if name in parent else {}).items()
    }


def _traces_by_place(log: Log) -> dict[str, Voltages]:
    return {
        f"voltages/{name}" if variable == "v" else f"traces/{name}/{variable}": trace
        for name, each in log.traces.items()
        for variable, trace in each.items()
    }


class StoredSpikes(LazySpikes):
    """The spikes of one population of a file. They can be sent to other processes, which open it for themselves."""

    _events: EventColumns

    def __init__(self, path: PathLike, file: h5py.File, population: str) -> None:
        group, samples = file["spikes"][population], file["samples"]
        times = checked_dataset(group["times"])
        offsets = checked_offsets(read_array(group, "offsets"), len(times))
        self._set(
            offsets=offsets,
            _starts=offsets[:-1],
            graded="amplitudes" in group,
            _events=EventColumns(path, group, len(times)),
        )
        if self.counts.max(initial=0) > MAX_EVENTS_PER_SAMPLE:
            raise EventsimError(f"a sample has more than the limit of {MAX_EVENTS_PER_SAMPLE:,} events")
        if (unit := times.attrs.get("units", "ms")) not in ("ms", b"ms"):
            raise EventsimError(f"it is corrupted, or its times are in {unit}, but the format keeps them in ms")
        details = {name: read_optional(samples, stored) for name, stored in _SAMPLE_COLUMNS.items()}
        if details["durations"] is None:
            raise EventsimError("it is corrupted: its samples have no durations")
        details["class_names"] = read_optional(samples, "class_names")
        details |= {"n_units": group.attrs["n_units"], "unit_ids": read_optional(group, "unit_ids")}
        details |= {name: group.attrs.get(name) for name in ("unit_shape", "viewport", "resolution", "encoding")}
        if "observed" in group:
            ids, offsets, intervals = (read_array(group["observed"], name) for name in ("ids", "offsets", "intervals"))
            by_unit = np.split(intervals, checked_offsets(offsets, len(intervals))[1:-1])
            details["observed"] = zip(ids.tolist(), by_unit, strict=True)
        _recover(details, container.provenance_of(file).get("conversion", {}).get("options", {}))
        self._set_details(None, **details)

    @property
    def path(self) -> Path:
        return self._events.path

    def load(self) -> Spikes:
        with errors_naming(self._events.path):
            return super().load()

    def _read(self, runs: list[slice]) -> Columns:
        return self._events.read(runs)


def _recover(details: dict[str, Any], options: dict[str, Any]) -> None:
    """Release 0.2 stored neither the viewport nor the recordings, but the options of its conversions tell them."""
    if details["viewport"] is None and options.keys() & {"region", "downsample"} and "units" not in options:
        details["viewport"] = (*options.get("region", (0, 0))[:2], options.get("downsample", 1))
    if details["recordings"] is None and details["origins"] is not None and "period" in options:
        starts_anew = np.diff(details["origins"], prepend=np.inf) <= 0
        if (labels := details["labels"]) is not None:
            starts_anew[1:] |= labels[1:] != labels[:-1]
        details["recordings"] = np.cumsum(starts_anew)


def _describe(file: h5py.File, log: Log) -> None:
    """Write what all batches share."""
    populations = file.create_group("spikes", track_order=True)
    for name, spikes in log.items():
        group = populations.create_group(name)
        details = details_of(spikes, ("n_units", "unit_shape", "viewport", "resolution", "encoding"))
        group.attrs.update({key: value for key, value in details.items() if value is not None})
        write_arrays(group, unit_ids=spikes.unit_ids)
        if spikes.observed:
            ids, by_unit = zip(*spikes.observed.items(), strict=True)
            offsets, intervals = offsets_of(list(map(len, by_unit))), np.concatenate(by_unit)
            write_arrays(group.create_group("observed"), ids=ids, offsets=offsets, intervals=intervals)
        _append(group, "offsets", np.zeros(1, np.int64), len(spikes) + 1)
    write_arrays(file.create_group("samples"), class_names=log.output.class_names)
    if isinstance(log.stored_scores, str):
        file.create_group("readout").attrs["counts_of"] = log.stored_scores
    for place, trace in _traces_by_place(log).items():
        write_arrays(file.create_group(place), times=trace.times, neurons=trace.neurons)


def _append_log(file: h5py.File, log: Log) -> None:
    for name, spikes in log.items():
        group = file["spikes"][name]
        _append(group, "offsets", spikes.offsets[1:] + len(group.get("times", ())))
        with progress_bar("writing", spikes.n_events) as advance:
            for _, piece in pieces(spikes):
                for column in PER_EVENT:
                    _append(group, column, getattr(piece, column), spikes.n_events)
                advance(piece.n_events)
        if "units" not in group["times"].attrs:
            group["times"].attrs["units"] = "ms"
    if isinstance(log.stored_scores, np.ndarray):
        _append(file, "readout/scores", log.stored_scores)
    for place, trace in _traces_by_place(log).items():
        _append(file, f"{place}/values", trace.values)
    for number, values in log.weights.items():
        _append(file, f"weights/{number}", values)


def _append(group: h5py.Group, name: str, rows: NDArray[Any] | None, expected: int = 0) -> None:
    if rows is None:
        return
    if name not in group:
        chunks = container.chunks_for(rows, max(len(rows), expected, 256))  # small files stay small
        shape, most = (0, *rows.shape[1:]), (None, *chunks[1:])
        group.create_dataset(name, shape, rows.dtype, chunks=chunks, maxshape=most, fletcher32=True)
    dataset = group[name]
    dataset.resize(len(dataset) + len(rows), axis=0)
    if rows.size:
        dataset[-len(rows) :] = rows
