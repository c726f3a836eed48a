"""The arrays of `.npy` and `.npz` files. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.io.formats.arrays.array import Array, Box
from eventsim.io.formats.tables.npy_layout import StoredArray


def array_in_file(path: Path) -> Array:
    """A dot in the name begins a member, so that `spikes.times.npy` and `spikes.clusters.npy` are one group."""
    with path.open("rb") as file:
        header = StoredArray(file, path.stem.replace(".", "/"))

    def values_at(position: int, count: int) -> NDArray[Any]:
        return np.fromfile(path, header.dtype, count, offset=position)

    return _array(header, path.stat().st_size, values_at)


def arrays_in_archive(archive: zipfile.ZipFile) -> list[Array]:
    return [_member(archive, member) for member in archive.infolist() if member.filename.endswith(".npy")]


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as file:
        header = StoredArray(file, member.filename.removesuffix(".npy"))
    paused: dict[int, IO[bytes]] = {}  # by position: a packed stream can go on, but not jump

    def values_at(position: int, count: int) -> NDArray[Any]:
        if (stream := paused.pop(position, None)) is None:
            stream = archive.open(member)
            for done in range(0, position, 2**20):  # a seek would turn off the checksum
                stream.read(min(2**20, position - done))
        values = np.frombuffer(stream.read(size := count * header.dtype.itemsize), header.dtype, count)
        if position + size < member.file_size:
            paused[position + size] = stream
        return values

    return _array(header, member.file_size, values_at)


def _array(header: StoredArray, n_bytes: int, values_at: Callable[[int, int], NDArray[Any]]) -> Array:
    if header.dtype.hasobject:
        way_out = (
            "Loading them can run code. If you trust the file, load it and give numpy.savez a plain array per unit"
        )
        return Array.unreadable(header.name, "an array of pickled objects", way_out)
    if min(header.shape, default=0) < 0 or header.start + header.size * header.dtype.itemsize > n_bytes:
        raise EventsimError(f"{header.name} is cut off: it lacks some of its {header.size:,} values")
    order = slice(None, None, -1 if header.is_fortran else 1)
    strides = [math.prod(header.shape[order][axis + 1 :]) for axis in range(len(header.shape))]

    def stored(box: Box) -> NDArray[Any]:
        sides = [part.stop - part.start for part in box]
        if not all(sides):
            return np.zeros(sides, header.dtype)
        first = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        span = 1 + sum((side - 1) * stride for side, stride in zip(sides, strides, strict=True))
        if span == math.prod(sides):
            return values_at(header.start + first * header.dtype.itemsize, math.prod(sides)).reshape(sides)
        axis = next(axis for axis, side in enumerate(sides) if side > 1)  # the box is several runs in the file
        indices = range(box[axis].start, box[axis].stop)
        return np.concatenate([stored((*box[:axis], slice(i, i + 1), *box[axis + 1 :])) for i in indices], axis)

    def read(box: Box) -> NDArray[Any]:
        values = stored(box[order]) if box else values_at(header.start, 1).reshape(())
        return values.T if header.is_fortran else values

    return Array(header.name, header.shape, header.dtype, read, header.is_fortran)
