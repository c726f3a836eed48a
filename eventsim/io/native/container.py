"""The HDF5 container that recordings, logs and models share: its version, its provenance and safe access."""

import csv
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.atomic import PathLike, atomic
from eventsim._base.errors import EventsimError, FormatError
from eventsim._base.version import __version__

VERSION = 1

_BEST_COMPRESSION = 1100
"""Deflate cannot do better, so a data set that claims more than this many times its stored bytes is not there."""

_SIGNS_OF_DAMAGE = (
    OSError, EOFError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, OverflowError,
    zipfile.BadZipFile, zlib.error, csv.Error,
)  # fmt: skip


@contextmanager
def new_hdf5(path: PathLike) -> Iterator[h5py.File]:
    """An HDF5 file that appears at ``path`` when the block succeeds."""
    # Through a Python file, a full disk is an ordinary OSError; HDF5's own driver cannot close the file after one.
    with atomic(path) as partial, partial.open("wb+") as raw, h5py.File(raw, "w", rdcc_nbytes=0) as file:
        yield file


@contextmanager
def create(path: PathLike, provenance: Mapping[str, Any]) -> Iterator[h5py.File]:
    """A new eventsim file. ``provenance`` is read when the block ends."""
    with new_hdf5(path) as file:
        yield file
        # The mark comes last, so that what a killed writer leaves is never taken for an eventsim file.
        file.attrs.update(format="eventsim", version=VERSION, eventsim_version=__version__)
        file.attrs["provenance"] = to_json(provenance)


@contextmanager
def errors_naming(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong while reading ``path`` into one error that names it."""
    try:
        yield
    except FormatError:
        raise
    except EventsimError as error:
        raise FormatError(f"{path}: {error}") from None
    except _SIGNS_OF_DAMAGE as error:
        if isinstance(error, OSError) and error.filename:  # the system's own complaint, such as a missing file
            raise
        raise FormatError(f"{path} is cut off or corrupted: {error}") from error


def open_hdf5(path: PathLike) -> h5py.File:
    """Open any HDF5 file for reading."""
    Path(path).open("rb").close()  # the system's own message for a missing or unreadable file
    if not h5py.is_hdf5(path):
        raise FormatError(f"{path} is not an HDF5 file")
    with errors_naming(path):
        return h5py.File(path, "r", rdcc_nbytes=0, locking=False)


def open_own(path: PathLike) -> h5py.File:
    """Open an eventsim file of a version that this release reads."""
    file = open_hdf5(path)
    with errors_naming(path):
        if not is_own(file):
            raise FormatError(f"{path} is an HDF5 file, but not one that eventsim wrote")
        if (version := int(file.attrs["version"])) > VERSION:
            raise FormatError(f"{path} has format version {version}, newer than version {VERSION}; upgrade eventsim")
    return file


def is_own(file: h5py.File) -> bool:
    return np.array_equal(np.asarray(file.attrs.get("format", "")).astype(str), "eventsim")


def provenance_of(file: h5py.File) -> dict[str, Any]:
    return dict(json.loads(file.attrs.get("provenance", "{}")))


def checked_dataset(dataset: h5py.Dataset) -> h5py.Dataset:
    """``dataset``, if the file really holds as much as it claims."""
    if dataset.external or dataset.is_virtual or dataset.nbytes > _BEST_COMPRESSION * dataset.id.get_storage_size():
        raise EventsimError(f"{dataset.name} claims {dataset.size:,} values that the file does not hold")
    return dataset


def read_array(group: h5py.Group, name: str) -> NDArray[Any]:
    """A whole data set; text comes back as ``str``."""
    dataset = checked_dataset(group[name])
    return np.array(dataset.asstr()[()], dtype=str) if h5py.check_string_dtype(dataset.dtype) else dataset[()]


def read_optional(group: h5py.Group, name: str) -> Any:
    return read_array(group, name) if name in group else None


def storable(values: ArrayLike) -> NDArray[Any]:
    """``values`` with text in the form that HDF5 stores."""
    array = np.asarray(values)
    return array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array


def to_json(value: Any) -> str:
    return json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))
