"""The table of formats, and telling which a source has. Each format's module is imported when it is first used."""

import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import h5py
import numpy as np

from eventsim._base.errors import EventsimError, FormatError
from eventsim.data.account import tally
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.io.damage import errors_naming, unsupported
from eventsim.io.formats.manifest import Export
from eventsim.io.formats.tables.workbooks import WORKBOOKS
from eventsim.io.native import container
from eventsim.io.native.spikes import open_native, write_batches
from eventsim.io.options import TABLE_OPTIONS, Reading
from eventsim.model.connection import INPUT

NATIVE = "eventsim"

SOUND_ENCODING = ContextVar("sound", default="audio")
"""Where none is given. Unlike the option, it is no error for other formats."""


class Format(NamedTuple):
    """`module` has `read_<name>(path, reading)` for a source, and `write_<name>(path, export)` for an output.

    Attributes:
        takes: the facts of `Reading` that it uses; None for a collection, which hands them all on.
        suffixes: of the outputs that get this format; None if it is only read.
        signature: a pattern for the first bytes of a source, if they tell its format.
    """

    name: str
    module: str
    takes: str | None = ""
    suffixes: tuple[str, ...] | None = None
    signature: bytes | None = None

    def check(self, path: Path, reading: Reading) -> None:
        if self.takes is not None:
            reading.only(self.takes, f"{path} (format: {self.name})", FormatError)

    def read(self, path: Path, reading: Reading) -> Spikes | Log:
        self.check(path, reading)
        with errors_naming(path):
            data: Spikes | Log = resolve_name(f"{__name__}{self.module}:read_{self.name}")(path, reading)
        if reading.population is None or self.takes is None:
            return data
        data = data if isinstance(data, Log) else Log({INPUT: data})
        if reading.population not in data.populations:
            raise FormatError(f"{path} has no population {reading.population!r}; it has {', '.join(data)}")
        tally(deselected=sum(spikes.n_events for name, spikes in data.items() if name != reading.population))
        return data[reading.population]

    def write(self, path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
        resolve_name(f"{__name__}{self.module}:write_{self.name}")(path, Export(data, provenance))


_CLOCK = "time_unit rate start"
_TABLE = f"{_CLOCK} n_units sensor graded columns {' '.join(TABLE_OPTIONS)}"
_ARRAYS = f"{_TABLE} variable rows raster bin"

_FORMATS = (
    Format(NATIVE, "", suffixes=(".h5", ".hdf5")),
    Format("csv", ".tables.files", f"{_ARRAYS} decimal", suffixes=(".csv", ".tsv")),
    Format("parquet", ".tables.files", _TABLE, suffixes=(".parquet",), signature=rb"PAR1"),
    Format("numpy", ".npz", _ARRAYS, suffixes=(".npz",), signature=rb"\x93NUMPY"),
    Format("nwb", ".nwb", "time_unit rate", suffixes=(".nwb",)),
    Format("sonata", ".sonata", f"{_CLOCK} n_units", suffixes=()),
    Format("shd", ".shd", "n_units", suffixes=()),
    Format("decisions", ".tables.files", suffixes=()),
    Format("nmnist", ".cameras.nmnist", "sensor"),
    Format("mnist", ".mnist", "encoding"),
    Format("wav", ".wav", "encoding", signature=rb"(?s)(RIFF|RIFX|RF64).{4}WAVE"),
    Format("aedat2", ".cameras.aedat", "sensor", signature=rb"#!AER-DAT2"),
    Format("aedat3", ".cameras.aedat", "sensor", signature=rb"#!AER-DAT3"),
    Format("aedat4", ".cameras.aedat", signature=rb"#!AER-DAT4"),
    Format("evt", ".cameras.prophesee", "sensor", signature=rb"(%.*\n)*% (evt |format EVT)"),
    Format("dat", ".cameras.prophesee", "sensor"),
    Format("phy", ".phy", "rate start groups"),
    Format("nest", ".nest", "rate n_units", signature=rb"# NEST version|(#.*\n)*sender\s+time_(ms|step)\b"),
    Format("arrays", ".arrays.layout", _ARRAYS, signature=rb"MATLAB \d\.\d MAT-file"),
    Format("times", ".tables.grid", f"{_ARRAYS} decimal"),
    Format("pattern", ".folders", None),
    Format("folder", ".folders", None, signature=rb"[\w.-]+\.aedat\s*(\n|$)"),  # DVS Gesture lists each part in a file
    Format("archive", ".folders", None),
)
FORMATS = {each.name: each for each in _FORMATS}


_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_BY_SUFFIX = {".bin": "nmnist", ".gdf": "nest", ".raw": "evt", ".mat": "arrays", ".wav": "wav"}
SOURCE_SUFFIXES = (
    *_TEXT_SUFFIXES, *_BY_SUFFIX, ".aedat", ".aedat4", ".dat", ".h5", ".hdf5", ".nwb", ".parquet", ".npy", ".npz",
    ".xlsx",
)  # fmt: skip

_AS_NPZ = "save its arrays with numpy.savez"
_THROUGH_NEO = "Read it with Neo, and pass the result to eventsim.from_neo"

_UNSUPPORTED = [  # name, suffixes, first bytes, way out
    ("R data", ".rdata .rda .rds", rb"RD[ABX][23]\n", "In R, save the table with write.csv"),
    ("Zarr", ".zarr", None, f"Open it with zarr, and {_AS_NPZ}"),
    ("a Python pickle", ".pkl .pickle", None, f"Loading one can run code. If you trust it, load it and {_AS_NPZ}"),
    ("a PyTorch file", ".pt .pth", None, f"Load it with torch, and {_AS_NPZ}"),
    ("a ROS bag", ".bag .mcap", rb"#ROSBAG|\x89MCAP", "Export its events as text or HDF5, with t, x, y and p"),
    ("Arrow or Feather", ".arrow .feather", rb"ARROW1", "Save the table as Parquet"),
    ("JSON", ".json .jsonl", None, "Save the spikes as CSV, one to a row"),
    ("Event Stream", ".es", rb"Event Stream[\0-\2]", "Convert it to AEDAT 4 with faery"),
    ("AEDAT 1", "", rb"#!AER-DAT1", "Save it as AEDAT 2.0 with jAER"),
    ("Octave's text format", "", rb"# Created by Octave", "In Octave, save it with save -v7"),
    ("compressed sound", ".mp3 .flac .ogg .opus .m4a", None, "Save it as WAV"),
    ("a Plexon file", ".plx .pl2", None, _THROUGH_NEO),
    ("a NeuroExplorer file", ".nex .nex5", None, _THROUGH_NEO),
    ("a Blackrock or Neuralynx file", ".nev .nse .nst .ntt", None, _THROUGH_NEO),
    ("a Spike2 file", ".smr .smrx", None, _THROUGH_NEO),
]


def read_eventsim(path: Path, reading: Reading) -> Spikes | Log:
    data = open_native(path)
    tally(read=sum(spikes.n_events for spikes in data.values()) if isinstance(data, Log) else data.n_events)
    return data


def write_eventsim(path: Path, export: Export) -> None:
    write_batches(path, [export.data], export.provenance)


def for_output(path: Path, to: str | None = None) -> Format:
    writable = {each.name: each for each in _FORMATS if each.suffixes is not None}
    by_suffix = {suffix: each for each in _FORMATS for suffix in each.suffixes or ()}
    if found := by_suffix.get(path.suffix.lower() if to is None else f".{to.lower()}") or writable.get(str(to).lower()):
        return found
    problem = f"the name {path} does not tell a format" if to is None else f"cannot write the format {to!r}"
    raise EventsimError(
        f"{problem}. End the name in one of {', '.join(by_suffix)}, or give `to` with one of {', '.join(writable)}"
    )


def recorder_of(path: Path) -> str:
    """`label-id`, of NEST's file name `label-id-thread`."""
    return re.sub(r"(-[0-9]+)-[0-9]+$", r"\1", path.stem)


def distinct_recordings(paths: Sequence[Path]) -> list[Path]:
    """`paths`, with the files that one NEST recorder wrote on its several threads named once."""
    threads = [path for path in paths if path.suffix.lower() in (".dat", ".gdf") and recognise(path).name == "nest"]
    repeats = set(threads) - set({(path.parent, recorder_of(path)): path for path in threads}.values())
    return [path for path in paths if path not in repeats]


def one_population(data: Spikes | Log, source: object) -> Spikes:
    if not isinstance(data, Log):
        return data
    if len(data) > 1:
        raise EventsimError(f"{source} has the populations {', '.join(data)}; choose one with `population`")
    return data.output


def recognise(path: Path, reading: Reading | None = None) -> Format:
    """The format of a source, by its content or else its name. Where it can be read in several ways, by `reading`."""
    reading = reading or Reading()
    with errors_naming(path):
        name = _name_of(path)
        if reading.pattern is not None and name != "archive":
            return FORMATS["pattern"]
        are_plain_arrays = (
            (name in ("nwb", "sonata", "shd", "phy") and reading.variable is not None)
            or (name == "phy" and reading.time_unit is not None and path.is_dir() and not (path / "params.py").exists())
            or (name == "folder" and path.is_dir() and _holds_arrays_side_by_side(path, reading))
        )
    return FORMATS["arrays" if are_plain_arrays else name]


def _name_of(path: Path) -> str:
    if path.is_dir():
        _refuse_unsupported(path)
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
    _refuse_unsupported(path, head)
    if path.name == "spike_times.npy" and _is_from_a_sorter(path.parent):
        return "phy"
    if suffix in WORKBOOKS and head:
        return "csv"
    if re.search(r"idx\d-ubyte", path.name) or (suffix != ".bin" and head.startswith(b"\0\0\x08\x03")):
        return "mnist"
    for each in _FORMATS:
        if each.signature and re.match(each.signature, head):
            return each.name
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) and suffix != ".bin":
        return "numpy" if suffix not in (".gz", ".zip") and re.match(rb"(?s)PK.{28}[^\0]*?\.npy", head) else "archive"
    if head.startswith(b"\x89HDF") or (head and suffix in (".h5", ".hdf5", ".nwb")):
        return _kind_of_hdf5(path)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if not head:
        raise FormatError(f"{path} is empty")
    if suffix == ".dat" and head.startswith(b"%"):
        return "dat"
    if suffix in (*_TEXT_SUFFIXES, ".dat"):
        return "csv"
    raise FormatError(
        f"{path} is unsupported: it is in no format that eventsim reads ({', '.join(SOURCE_SUFFIXES)}). "
        "Save its spikes as CSV"
    )


def _is_from_a_sorter(folder: Path) -> bool:
    others = ("spike_clusters.npy", "spike_templates.npy", "params.py")
    return (folder / "spike_times.npy").exists() and any((folder / name).exists() for name in others)


def _holds_arrays_side_by_side(folder: Path, reading: Reading) -> bool:
    """Whether the `.npy` files of a folder are parts of one recording, and not a sample each."""
    from eventsim.io.formats.arrays.containers import array_in_file, npy_files_in

    files = npy_files_in(folder)
    n_others = sum(path.is_dir() or path.suffix.lower() in SOURCE_SUFFIXES for path in folder.iterdir()) - len(files)
    if reading.variable is not None:
        wanted = re.split(r"[,./]", reading.variable.strip("/"))[0]
        return any(path.name.partition(".")[0] == wanted for path in files)
    if n_others >= len(files) or reading.raster == "time":
        return False
    return any(array.is_vector and not array.dtype.names for array in map(array_in_file, files))


def _kind_of_hdf5(path: Path) -> str:
    with container.open_hdf5(path) as file:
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


def _refuse_unsupported(path: Path, head: bytes = b"") -> None:
    """Raise if a file that starts with `head`, or a folder, is known to be one of these."""
    suffix = Path(path.name.lower().removesuffix(".zip").removesuffix(".gz")).suffix
    if path.is_dir():
        is_zarr = any((path / name).exists() for name in (".zarray", ".zgroup", "zarr.json"))
        suffix = ".zarr" if is_zarr or suffix == ".zarr" else ""
    for name, suffixes, signature, way_out in _UNSUPPORTED:
        if suffix in suffixes.split() or (signature and re.match(signature, head)):
            raise FormatError(f"{path} {unsupported(name, way_out)}")
