"""Telling the format of a source."""

import re
import zipfile
from pathlib import Path

import h5py
import numpy as np

from eventsim._base.errors import FormatError
from eventsim.io.damage import errors_naming
from eventsim.io.formats.tables.decoding import WORKBOOKS, text_opener
from eventsim.io.formats.unsupported import refuse_unsupported
from eventsim.io.native import container
from eventsim.io.options import Reading

NATIVE = "eventsim"

_SIGNATURES = {
    "aedat2": rb"#!AER-DAT2",
    "aedat3": rb"#!AER-DAT3",
    "aedat4": rb"#!AER-DAT4",
    "nest": rb"# NEST version|(#.*\n)*sender\s+time_(ms|step)\b",
    "parquet": rb"PAR1",
    "numpy": rb"\x93NUMPY",
    "arrays": rb"MATLAB \d\.\d MAT-file",
    "evt": rb"(%.*\n)*% (evt |format EVT)",
    "folder": rb"[\w.-]+\.aedat\s*(\n|$)",  # DVS Gesture lists the recordings of each part
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_BY_SUFFIX = {".bin": "nmnist", ".gdf": "nest", ".raw": "evt", ".mat": "arrays"}
SOURCE_SUFFIXES = (
    *_TEXT_SUFFIXES, *_BY_SUFFIX, ".aedat", ".aedat4", ".dat", ".h5", ".hdf5", ".nwb", ".parquet", ".npy", ".npz",
    ".xlsx",
)  # fmt: skip
BINARY_SUFFIXES = (".mat", ".npy", ".npz", ".h5", ".hdf5", ".parquet", ".gz")
"""Of the files of single units that are not text."""


def format_of(path: Path, reading: Reading) -> str:
    """The name of the format. Where text or arrays can be read in several ways, the options decide."""
    name = _name_of(path)
    if reading.pattern is not None and name != "archive":
        name = "named files"
    elif name in ("csv", "times") and (reading.is_wide or reading.columns):
        name = "times" if reading.is_wide else "csv"
    elif (
        (name in ("nwb", "sonata", "shd", "phy") and reading.variable is not None)
        or (name == "phy" and reading.time_unit is not None and path.is_dir() and not (path / "params.py").exists())
        or (name == "folder" and path.is_dir() and _holds_arrays_side_by_side(path, reading))
    ):
        name = "arrays"
    return name


def _name_of(path: Path) -> str:
    if path.is_dir():
        refuse_unsupported(path)
        return "phy" if _is_from_a_sorter(path) else "folder"
    if any(folder.suffix.lower() == ".zip" and folder.is_file() for folder in path.parents):
        return "archive"
    if path.exists() and not path.is_file():
        raise FormatError(f"{path} is a pipe or a device; save it as a file first")
    with path.open("rb") as file:
        head = file.read(4096)
    suffix = path.suffix.lower()
    if re.search(r"\.(tar(\.\w+)?|tgz|rar|7z|gz\.gz)$", path.name, re.IGNORECASE):
        raise FormatError(f"{path} is packed; unpack it, and give the folder")
    refuse_unsupported(path, head)
    if path.name == "spike_times.npy" and _is_from_a_sorter(path.parent):
        return "phy"
    if suffix in WORKBOOKS and head:
        return "csv"
    if re.search(r"idx\d-ubyte", path.name) or (suffix != ".bin" and head.startswith(b"\0\0\x08\x03")):
        return "mnist"
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return name
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) and suffix != ".bin":
        return _kind_of_packed(path)
    if head.startswith(b"\x89HDF") or (head and suffix in (".h5", ".hdf5", ".nwb")):
        return _kind_of_hdf5(path)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if not head:
        raise FormatError(f"{path} is empty")
    if suffix == ".dat" and head.startswith(b"%"):
        return "dat"
    if suffix in (*_TEXT_SUFFIXES, ".dat"):
        return "times" if _holds_only_times(path) else "csv"
    raise FormatError(
        f"{path} is unsupported: it is in no format that eventsim reads ({', '.join(SOURCE_SUFFIXES)}). "
        "Save its spikes as CSV"
    )


def _is_from_a_sorter(folder: Path) -> bool:
    others = ("spike_clusters.npy", "spike_templates.npy", "params.py")
    return (folder / "spike_times.npy").exists() and any((folder / name).exists() for name in others)


def _holds_arrays_side_by_side(folder: Path, reading: Reading) -> bool:
    """Whether the `.npy` files of a folder are parts of one recording, and not a sample each."""
    from eventsim.io.formats.arrays.containers import npy_files_in
    from eventsim.io.formats.arrays.numpy_files import array_in_file

    files = npy_files_in(folder)
    n_others = sum(path.is_dir() or path.suffix.lower() in SOURCE_SUFFIXES for path in folder.iterdir()) - len(files)
    if reading.variable is not None:
        wanted = re.split(r"[,./]", reading.variable.strip("/"))[0]
        return any(path.name.partition(".")[0] == wanted for path in files)
    if n_others >= len(files) or reading.raster == "time":
        return False
    with errors_naming(folder):
        return any(array.is_vector and not array.dtype.names for array in map(array_in_file, files))


def _holds_only_times(path: Path) -> bool:
    """Whether text starts with one number a line, below at most a heading."""
    with errors_naming(path), text_opener(path)() as file:
        head = file.read(4096)
    if head.count("\0") > 8:
        raise FormatError(f"{path} is not text, and its format is unsupported. Save its spikes as CSV (UTF-8)")
    lines = [line.strip() for line in head.splitlines()[: -1 if head[4095:] else None]]
    lines = [line for line in lines if line and not line.startswith(("#", "%"))]
    if lines and re.fullmatch(r"[A-Za-z][^,;\t]*", lines[0]) and lines[1:]:
        del lines[0]
    return not any(re.search(r"[,;\t |]", line) for line in lines[:20])


def _kind_of_packed(path: Path) -> str:
    if path.suffix.lower() == ".gz":
        return "archive"
    with errors_naming(path), zipfile.ZipFile(path) as archive:
        return "numpy" if path.suffix.lower() != ".zip" and archive.namelist()[0].endswith(".npy") else "archive"


def _kind_of_hdf5(path: Path) -> str:
    with container.open_hdf5(path) as file, errors_naming(path):
        if container.is_own(file):
            return NATIVE
        if "eventsim_version" in file.attrs:
            raise FormatError(f"{path} is an HDF5 file of eventsim, but not a complete one")
        if "nwb_version" in file.attrs or "units/spike_times_index" in file:
            return "nwb"
        if not isinstance(spikes := file.get("spikes"), h5py.Group):
            return "arrays"
        if "times" in spikes and "units" in spikes and getattr(spikes["times"], "dtype", None) == np.dtype(object):
            return "shd"
        groups = [group for group in (spikes, *map(spikes.get, spikes)) if isinstance(group, h5py.Group)]
        if any("timestamps" in group and ("node_ids" in group or "gids" in group) for group in groups):
            return "sonata"
    return "arrays"
