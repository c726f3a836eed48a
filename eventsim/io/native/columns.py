"""The event columns of a stored population, read past HDF5, whose cost per call is that of a whole sample.

HDF5 checks each chunk against its Fletcher checksum, but ten times as slowly as it reads. So a file also has an XXH3
digest of each chunk. Where that is absent or differs, HDF5 reads the chunk, and has the last word.
"""

import os
import weakref
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError
from eventsim.data.outofcore.spool import Columns, read_extents
from eventsim.data.spikes import PER_EVENT
from eventsim.io.native.container import checked_dataset

_FLETCHER_BYTES = 4  # at the end of each chunk


def write_digests(group: h5py.Group) -> None:
    """Record the digests of a population's finished columns."""
    for name in PER_EVENT:
        if name in group and len(column := group[name]):
            chunks = (column.id.read_direct_chunk((first,))[1] for first in range(0, len(column), column.chunks[0]))
            digests = [xxh3_64_intdigest(memoryview(chunk)[:-_FLETCHER_BYTES]) for chunk in chunks]
            column.attrs["xxh3"] = np.array(digests, np.uint64)


class EventColumns:
    """Opened once in each process that reads them."""

    def __init__(self, path: PathLike, group: h5py.Group, n_events: int) -> None:
        self.path = Path(path).absolute()
        self._group = group.name
        self._names = PER_EVENT[: 3 if "amplitudes" in group else 2]
        for name in self._names:
            column = checked_dataset(group[name])
            if column.shape != (n_events,) or column.dtype.kind not in "iuf":
                raise EventsimError(f"{group[name].name} does not hold one number per event")
        self._identity = self._current_identity()
        self._opened: dict[int, dict[str, _Column]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}

    def read(self, runs: list[slice]) -> Columns:
        if os.getpid() not in self._opened:
            if self._current_identity() != self._identity:
                raise EventsimError("it has changed since it was opened; open it again")
            group = h5py.File(self.path, "r", rdcc_nbytes=0, locking=False)[self._group]
            self._opened[os.getpid()] = {name: _Column(self.path, group[name]) for name in self._names}
        return {name: column.read(runs) for name, column in self._opened[os.getpid()].items()}

    def _current_identity(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


class _Column:
    def __init__(self, path: Path, dataset: h5py.Dataset) -> None:
        self._dataset, self._dtype = dataset, dataset.dtype
        self._positions: dict[int, int] = {}
        self._unchecked: dict[int, int] = {}  # the digests of the chunks that have not been read yet
        digests = dataset.attrs.get("xxh3")
        layout = dataset.id.get_create_plist()
        filters = [layout.get_filter(k)[0] for k in range(layout.get_nfilters())]
        is_plain = dataset.chunks and filters == ([] if digests is None else [h5py.h5z.FILTER_FLETCHER32])
        if is_plain and not dataset.file.userblock_size and dataset.id.get_type() == h5py.h5t.py_create(self._dtype):
            self._chunk_bytes = dataset.chunks[0] * self._dtype.itemsize
            chunks: list[Any] = []
            dataset.id.chunk_iter(chunks.append)
            if digests is None or len(digests) == len(chunks):
                self._positions = {each.chunk_offset[0] // dataset.chunks[0]: each.byte_offset for each in chunks}
                self._unchecked = {} if digests is None else dict(enumerate(digests.tolist()))
                self._file = path.open("rb", buffering=0)
                weakref.finalize(self, self._file.close)

    def read(self, runs: list[slice]) -> NDArray[Any]:
        if self._positions:
            parts = [part for run in runs for part in self._parts(run)]
            data = read_extents(self._file, [(self._positions[chunk] + start, size) for chunk, start, size in parts])
            if not self._unchecked or self._are_sound(parts, data.data):
                return data.view(self._dtype)
        return np.concatenate([np.zeros(0, self._dtype), *(self._dataset[run] for run in runs)])

    def _parts(self, run: slice) -> list[tuple[int, int, int]]:
        """A run of rows as `(chunk, first byte, bytes)`."""
        start, stop, parts = run.start * self._dtype.itemsize, run.stop * self._dtype.itemsize, []
        while start < stop:
            chunk, within = divmod(start, self._chunk_bytes)
            parts.append((chunk, within, min(stop - start, self._chunk_bytes - within)))
            start += parts[-1][2]
        return parts

    def _are_sound(self, parts: list[tuple[int, int, int]], data: memoryview) -> bool:
        done = 0
        for chunk, _, size in parts:
            if (digest := self._unchecked.get(chunk)) is not None:
                whole: Any = data[done : done + size]
                if size < self._chunk_bytes:
                    whole = read_extents(self._file, [(self._positions[chunk], self._chunk_bytes)])
                if xxh3_64_intdigest(whole) != digest:
                    return False
                self._unchecked.pop(chunk, None)
            done += size
        return True
