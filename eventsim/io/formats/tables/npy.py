"""Our own `.npz` export. Other NumPy files are named arrays like any others."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.atomic import atomic
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log, as_spikes
from eventsim.data.outofcore.lazy import is_graded
from eventsim.data.outofcore.spool import block_slices
from eventsim.data.spikes import OF_UNITS, PER_SAMPLE, Spikes
from eventsim.io.formats.arrays import layout
from eventsim.io.formats.manifest import KEY, Manifest, describe, exported_blocks, populations_of
from eventsim.io.formats.tables.npy_layout import StoredArray, write_header
from eventsim.io.options import Reading

_TYPES = {"times": np.float64, "units": np.uint32, "amplitudes": np.float64}


def read(path: Path, reading: Reading) -> Spikes | Log:
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                if f"{KEY}.json" in archive.namelist():
                    return _read_export(archive, reading)
    return layout.read(path, reading)


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    """The arrays of `Spikes` by their names; for a log, the events are under `<population>/`."""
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


def _in_step(arrays: list[StoredArray]) -> Iterator[tuple[NDArray[Any], ...]]:
    if len({array.size for array in arrays}) > 1:
        sizes = ", ".join(f"{array.name} {array.size:,}" for array in arrays)
        raise EventsimError(f"its arrays must each have one value per event, but have: {sizes}")
    return zip(*(array.blocks() for array in arrays), strict=True)


def _read_export(archive: zipfile.ZipFile, reading: Reading) -> Spikes | Log:
    def stored(name: str) -> StoredArray:
        return StoredArray(archive.open(f"{name}.npy"), name)

    manifest = Manifest(archive.read(f"{KEY}.json"), reading)
    for population, importer in manifest.importers.items():
        columns = [stored(f"{population}/{name}" if manifest.is_log else name) for name in _columns(importer.graded)]
        for rows, (times, units, *amplitudes) in zip(block_slices(columns[0].size), _in_step(columns), strict=True):
            importer.add(times, units, manifest.samples_at(population, rows), *amplitudes)
    return manifest.finish()
