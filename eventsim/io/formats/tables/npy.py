"""NumPy files. A structured ``.npy`` array, or the flat arrays of an ``.npz``, are the columns of a table."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eventsim._base.atomic import atomic
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log, as_spikes
from eventsim.data.outofcore.lazy import is_graded
from eventsim.data.outofcore.spool import block_slices
from eventsim.data.spikes import OF_UNITS, PER_SAMPLE, Spikes
from eventsim.io.formats.manifest import KEY, Manifest, describe, exported_blocks, populations_of
from eventsim.io.formats.tables.events import read_events
from eventsim.io.formats.tables.headings import Heading
from eventsim.io.formats.tables.npy_layout import StoredArray, write_header
from eventsim.io.options import Reading

_NEEDED = ("time", "unit", "sample", "label", "population", "x", "y", "polarity")  # never passed over
_TYPES = {"times": np.float64, "units": np.uint32, "amplitudes": np.float64}


def read(path: Path, reading: Reading) -> Spikes | Log:
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, reading)
        array = StoredArray(file, "the array")
        if not (names := array.dtype.names):
            raise EventsimError("its array has no named fields, such as t and unit, or t, x, y and p")
        return read_events(names, (_batch(names, map(rows.__getitem__, names)) for rows in array.blocks()), reading)


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    """The arrays of :class:`Spikes` by their names; for a log, the events are under ``<population>/``."""
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:

        def save(name: str, values: Any) -> None:
            if values is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)

        for population, spikes in populations_of(data).items():
            prefix = f"{population}/" if isinstance(data, Log) else ""
            for column in _columns(is_graded(spikes)):
                with archive.open(f"{prefix}{column}.npy", "w", force_zip64=True) as member:
                    write_header(member, _TYPES[column], spikes.n_events)
                    for _, block in exported_blocks(spikes):
                        member.write(getattr(block, column).tobytes())
            for name in ("offsets", *OF_UNITS):
                save(prefix + name, getattr(spikes, name))
        for name in (*PER_SAMPLE, "class_names"):
            save(name, getattr(as_spikes(data), name))
        archive.writestr(f"{KEY}.json", describe(data, provenance))


def _columns(graded: bool) -> list[str]:
    return list(_TYPES)[: 3 if graded else 2]


def _batch(names: Iterable[str], columns: Iterable[NDArray[Any]]) -> pa.RecordBatch:
    return pa.record_batch([np.ascontiguousarray(each, each.dtype.newbyteorder("=")) for each in columns], list(names))


def _in_step(arrays: list[StoredArray]) -> Iterator[tuple[NDArray[Any], ...]]:
    if len({array.size for array in arrays}) > 1:
        sizes = ", ".join(f"{array.name} {array.size:,}" for array in arrays)
        raise EventsimError(f"its arrays must each have one value per event, but have: {sizes}")
    return zip(*(array.blocks() for array in arrays), strict=True)


def _read_archive(archive: zipfile.ZipFile, reading: Reading) -> Spikes | Log:
    def stored(name: str) -> StoredArray:
        return StoredArray(archive.open(f"{name}.npy"), name)

    if f"{KEY}.json" not in archive.namelist():
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if "offsets" in names:
            raise EventsimError("its samples are given by offsets; pass its arrays to Spikes in Python")
        arrays = {name: stored(name) for name in names}
        lengths = {array.size for name, array in arrays.items() if Heading.of(name).role == "time"}
        chosen = {name for given in vars(reading).values() if isinstance(given, str) for name in given.split(",")}
        names = [
            name
            for name, array in arrays.items()
            if Heading.of(name).role in _NEEDED or name in chosen or (array.is_flat and array.size in lengths)
        ]
        return read_events(names, (_batch(names, each) for each in _in_step(list(map(stored, names)))), reading)
    manifest = Manifest(archive.read(f"{KEY}.json"), reading)
    for population, importer in manifest.importers.items():
        columns = [stored(f"{population}/{name}" if manifest.is_log else name) for name in _columns(importer.graded)]
        for rows, (times, units, *amplitudes) in zip(block_slices(columns[0].size), _in_step(columns), strict=True):
            importer.add(times, units, manifest.samples_at(population, rows), *amplitudes)
    return manifest.finish()
