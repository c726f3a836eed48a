"""What an export carries beside its events, so that it reads back to the same samples.

Few formats have a place for durations, empty samples or silent units. Each export keeps them as one JSON text.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar
from eventsim._base.version import __version__
from eventsim.data.log import Log
from eventsim.data.outofcore.collector import Collector, Importer
from eventsim.data.outofcore.lazy import Block, blocks, is_graded, unit_details
from eventsim.data.outofcore.spool import owners_of
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.io.native.container import VERSION, to_json
from eventsim.io.options import Reading, flag, given
from eventsim.model.network import INPUT

KEY = "eventsim"
"""The name under which a format stores the manifest."""


class Manifest:
    """A manifest that was read. Add each population's events to its importer, then :meth:`finish`."""

    def __init__(self, text: str | bytes, reading: Reading) -> None:
        if needless := set(given(reading)) - {"population"} - ({"time_unit"} if reading.given_rate == 1000 else set()):
            raise EventsimError(f"eventsim exported it with all its facts; leave out {flag(min(needless))}")
        self._content = json.loads(text)
        if (version := self._content["version"]) > VERSION:
            raise EventsimError(f"it was exported in version {version}, newer than version {VERSION}; upgrade eventsim")
        self.populations: dict[str, dict[str, Any]] = self._content["populations"]
        self.samples: dict[str, Any] = self._content["samples"]
        self.is_log = self._content["log"] is not None
        self.importers = {name: Importer(graded=facts["graded"]) for name, facts in self.populations.items()}
        self._offsets = {name: offsets_of(facts["counts"]) for name, facts in self.populations.items()}

    def samples_at(self, population: str, rows: slice) -> NDArray[np.int64]:
        """The sample of each of these events."""
        offsets = self._offsets[population]
        if rows.stop > offsets[-1]:
            raise changed("it has more events")
        return owners_of(offsets, rows)

    def finish(self) -> Spikes | Log:
        populations = {name: self._population(name, importer) for name, importer in self.importers.items()}
        if (log := self._content["log"]) is None:
            return populations[INPUT]
        scores, decisions = (None if log[name] is None else np.array(log[name]) for name in ("scores", "decisions"))
        return Log(populations, scores, decisions, settings=log["settings"])

    def _population(self, name: str, collector: Collector) -> Spikes:
        facts = self.populations[name]
        spikes = collector.finish(len(facts["counts"]), **facts["units"], **self.samples)
        if not np.array_equal(spikes.counts, facts["counts"]):
            raise changed(f"its samples have other events ({spikes.n_events:,} in all, not {sum(facts['counts']):,})")
        return spikes


def manifest_path(table: Path) -> Path:
    """Where a format that has no place for it keeps it."""
    return table.with_name(f"{table.name}.json")


def is_manifest(text: bytes) -> bool:
    return text.startswith(to_json({"format": KEY})[:-1].encode())


def changed(how: str) -> EventsimError:
    return EventsimError(f"it was cut off or changed after eventsim exported it: {how}")


def describe(data: Spikes | Log, provenance: Mapping[str, Any]) -> str:
    """The manifest of ``data``."""
    populations = {
        name: {
            "units": unit_details(spikes) | {"resolution": spikes.resolution},
            "graded": is_graded(spikes),
            "counts": spikes.counts,
        }
        for name, spikes in populations_of(data).items()
    }
    last = data.output if isinstance(data, Log) else data
    samples = {name: getattr(last, name) for name in ("durations", "labels", "class_names", "origins")}
    log = {name: getattr(data, name) for name in ("scores", "decisions", "settings")} if isinstance(data, Log) else None
    header = {"format": KEY, "version": VERSION, "eventsim_version": __version__, "provenance": dict(provenance)}
    return to_json(header | {"populations": populations, "samples": samples, "log": log})


def populations_of(data: Spikes | Log) -> dict[str, Spikes]:
    return data.populations if isinstance(data, Log) else {INPUT: data}


def exported_blocks(spikes: Spikes) -> Iterator[tuple[slice, Block]]:
    """Each block with its place among the events, under a progress bar."""
    done = 0
    with progress_bar("writing", spikes.n_events) as advance:
        for block in blocks(spikes):
            yield slice(done, done := done + len(block.times)), block
            advance(len(block.times))


def exported_ids(unit_ids: Any, whole: bool = False) -> NDArray[Any] | None:
    """The ids by which an export names units, or None for their indices. Some formats take only ``whole`` ids."""
    if unit_ids is None or len(np.unique(ids := np.asarray(unit_ids))) < len(ids):
        return None
    return None if whole and (ids.dtype.kind not in "iu" or ids.min() < 0) else ids


def indices_of(ids: NDArray[Any], known: NDArray[Any] | None) -> NDArray[Any]:
    """The inverse of naming units by ``known``."""
    if known is None:
        return ids
    order = np.argsort(known)
    indices = order.take(np.searchsorted(known, ids, sorter=order), mode="clip")
    if (known[indices] != ids).any():
        raise changed(f"it has the new unit {ids[np.argmax(known[indices] != ids)]}")
    return indices


class Timeline:
    """Samples laid end to end, for formats that have one clock. ``unit`` is that clock's, in ms."""

    def __init__(self, durations: Any, unit: float = 1.0) -> None:
        edges = np.append(0.0, np.cumsum(durations)) / unit
        self.starts, self.stops, self._unit = edges[:-1], edges[1:], unit
        self._latest = np.nextafter(self.stops, self.starts)

    def place(self, samples: NDArray[np.int64], times: NDArray[np.float64]) -> NDArray[np.float64]:
        """The events on the one clock. Rounding never carries one into the next sample."""
        return np.minimum(self.starts[samples] + times / self._unit, self._latest[samples])

    def check(self, placed: NDArray[Any], samples: NDArray[np.int64], times: NDArray[np.float64]) -> None:
        """Refuse a file whose public times no longer are the exact ones that it keeps beside them."""
        if not np.array_equal(placed, self.place(samples, times)):
            raise changed("its times differ")
