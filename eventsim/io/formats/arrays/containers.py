"""Opening any container as its named arrays."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py

from eventsim.data.outofcore.numbering import natural_key
from eventsim.io.formats.arrays import hdf5, matlab, numpy_files
from eventsim.io.formats.arrays.array import Array, Arrays
from eventsim.io.native.container import open_hdf5


@contextmanager
def opened(path: Path) -> Iterator[Arrays]:
    """The arrays of a file, or of the `.npy` files in a folder, in the natural order of their names."""
    with ExitStack() as stack:
        arrays = _arrays_in(path, stack)
        yield {array.name: array for array in sorted(arrays, key=lambda array: natural_key(array.name))}


def npy_files_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix.lower() == ".npy" and not path.name.startswith(".")]


def _arrays_in(path: Path, stack: ExitStack) -> list[Array]:
    if path.is_dir():
        return list(map(numpy_files.array_in_file, npy_files_in(path)))
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(b"\x93NUMPY"):
        return [numpy_files.array_in_file(path)]
    if head.startswith(b"PK"):
        return numpy_files.arrays_in_archive(stack.enter_context(zipfile.ZipFile(path)))
    if head.startswith(b"MATLAB") and h5py.is_hdf5(path):
        return matlab.arrays_in_hdf5_file(stack.enter_context(open_hdf5(path)))
    if head.startswith(b"MATLAB") or (path.suffix.lower() == ".mat" and not head.startswith(b"\x89HDF")):
        return matlab.arrays_in_old_file(path)
    return hdf5.arrays_in(stack.enter_context(open_hdf5(path)))
