"""The table of formats, and how a path is recognised. Each format's module is imported when it is first used."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from eventsim._base.errors import EventsimError, FormatError
from eventsim.data.account import tally
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.io.damage import errors_naming
from eventsim.io.native import container
from eventsim.io.options import Reading, given
from eventsim.model.connection import INPUT

NATIVE = "eventsim"


@dataclass(frozen=True)
class Format:
    """``module`` has ``read(path, reading)`` if a source can have the format, and ``write`` if an output can.

    Attributes:
        takes: the fields of :class:`Reading` that it uses; None for a collection, which hands them all on.
        suffixes: of the outputs that get this format; None if it is only read.
    """

    name: str
    module: str
    takes: str | None = ""
    suffixes: tuple[str, ...] | None = None

    def check(self, path: Path, reading: Reading) -> None:
        if self.takes is not None and (unused := set(given(reading)) - {"population", *self.takes.split()}):
            raise FormatError(f"`{min(unused)}` does not apply to {path} (format: {self.name})")

    def read(self, path: Path, reading: Reading) -> Spikes | Log:
        self.check(path, reading)
        with errors_naming(path):
            data: Spikes | Log = self._module().read(path, reading)
        if reading.population is None or self.takes is None:
            return data
        data = data if isinstance(data, Log) else Log({INPUT: data})
        if reading.population not in data.populations:
            raise FormatError(f"{path} has no population {reading.population!r}; it has {', '.join(data)}")
        tally(deselected=sum(spikes.n_events for name, spikes in data.items() if name != reading.population))
        return data[reading.population]

    def write(self, path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
        self._module().write(path, data, provenance)

    def _module(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module}")


_CLOCK = "time_unit rate start"
_TABLE = f"{_CLOCK} n_units sensor time_column unit_column sample_column label ignore_columns graded"

FORMATS = {
    each.name: each
    for each in (
        Format(NATIVE, "own", suffixes=(".h5", ".hdf5")),
        Format("csv", "tables.delimited", f"{_TABLE} decimal", suffixes=(".csv", ".tsv")),
        Format("parquet", "tables.parquet", _TABLE, suffixes=(".parquet",)),
        Format("numpy", "tables.npy", _TABLE, suffixes=(".npz",)),
        Format("nwb", "physiology.nwb", "time_unit rate", suffixes=(".nwb",)),
        Format("sonata", "simulators.sonata", f"{_CLOCK} n_units", suffixes=()),
        Format("shd", "shd", "n_units", suffixes=()),
        Format("decisions", "tables.decisions", suffixes=()),
        Format("nmnist", "cameras.nmnist", "sensor"),
        Format("mnist", "mnist", "encoding"),
        Format("aedat2", "cameras.aedat2", "sensor"),
        Format("aedat3", "cameras.aedat3", "sensor"),
        Format("aedat4", "cameras.aedat4"),
        Format("evt", "cameras.evt", "sensor"),
        Format("dat", "cameras.dat", "sensor"),
        Format("phy", "physiology.phy", "rate start groups"),
        Format("nest", "simulators.nest", "rate n_units"),
        Format("times", "physiology.unit_files", f"{_CLOCK} pattern decimal"),
        Format("folder", "folder", None),
        Format("archive", "archive", None),
    )
}

_SIGNATURES = {
    "aedat2": rb"#!AER-DAT2",
    "aedat3": rb"#!AER-DAT3",
    "aedat4": rb"#!AER-DAT4",
    "nest": rb"# NEST version|(#.*\n)*sender\s+time_(ms|step)\b",
    "parquet": rb"PAR1",
    "numpy": rb"\x93NUMPY",
    "evt": rb"(%.*\n)*% (evt |format EVT)",
    "folder": rb"[\w.-]+\.aedat\s*(\n|$)",  # DVS Gesture lists the recordings of each part
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_BY_SUFFIX = {".bin": "nmnist", ".gdf": "nest", ".raw": "evt"}
SOURCE_SUFFIXES = (
    *_TEXT_SUFFIXES, *_BY_SUFFIX, ".aedat", ".aedat4", ".dat", ".h5", ".hdf5", ".nwb", ".parquet", ".npy", ".npz",
)  # fmt: skip


def recognise(path: Path) -> Format:
    """The format of a source, from its content where that tells and else from its name."""
    return FORMATS[_name_of(path)]


def for_output(path: Path, to: str | None = None) -> Format:
    writable = {name: each for name, each in FORMATS.items() if each.suffixes is not None}
    for each in writable.values():
        suffixes = each.suffixes or ()
        if path.suffix.lower() in suffixes if to is None else to.lower() == each.name or f".{to.lower()}" in suffixes:
            return each
    known = ", ".join(suffix for each in writable.values() for suffix in each.suffixes or ())
    problem = f"the name {path} does not tell a format" if to is None else f"cannot write the format {to!r}"
    raise EventsimError(f"{problem}. End the name in one of {known}, or give `to` with one of {', '.join(writable)}")


def distinct_recordings(paths: Sequence[Path]) -> list[Path]:
    """``paths``, with the files that one NEST recorder wrote on its several threads named once."""
    if len(paths) < 2:
        return list(paths)
    from eventsim.io.formats.simulators.nest import recorder_of

    threads = [path for path in paths if path.suffix.lower() in (".dat", ".gdf") and _name_of(path) == "nest"]
    repeats = set(threads) - set({(path.parent, recorder_of(path)): path for path in threads}.values())
    return [path for path in paths if path not in repeats]


def one_population(data: Spikes | Log, source: object) -> Spikes:
    if not isinstance(data, Log):
        return data
    if len(data) > 1:
        raise EventsimError(f"{source} has the populations {', '.join(data)}; choose one with `population`")
    return data.output


def _name_of(path: Path) -> str:
    if path.is_dir():
        return "phy" if (path / "spike_times.npy").exists() else "folder"
    if any(folder.suffix.lower() == ".zip" and folder.is_file() for folder in path.parents):
        return "archive"
    if path.exists() and not path.is_file():
        raise FormatError(f"{path} is a pipe or a device; save it as a file first")
    with path.open("rb") as file:
        head = file.read(4096)
    suffix = path.suffix.lower()
    if re.search(r"\.(tar(\.\w+)?|tgz|rar|7z|gz\.gz)$", path.name, re.IGNORECASE):
        raise FormatError(f"{path} is packed; unpack it, and give the folder")
    if path.name == "spike_times.npy":
        return "phy"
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
        return "times" if holds_only_times(head) else "csv"
    raise FormatError(f"{path} is corrupted, or in no format that eventsim reads ({', '.join(SOURCE_SUFFIXES)})")


def holds_only_times(head: bytes) -> bool:
    """Whether text that starts like this has one number a line, below at most a heading."""
    lines = [line.strip() for line in head.removeprefix(b"\xef\xbb\xbf").splitlines()[: -1 if head[4095:] else None]]
    lines = [line for line in lines if line and not line.startswith((b"#", b"%"))]
    if lines and re.fullmatch(rb"[A-Za-z][^,;\t]*", lines[0]) and lines[1:]:
        del lines[0]
    return not any(re.search(rb"[,;\t ]", line) for line in lines[:20])


def _kind_of_packed(path: Path) -> str:
    if path.suffix.lower() in (".xlsx", ".ods"):
        raise FormatError(f"{path} is a workbook; save its sheet as CSV (UTF-8)")
    if path.suffix.lower() == ".gz":
        return "archive"
    with errors_naming(path), zipfile.ZipFile(path) as archive:
        return "numpy" if path.suffix.lower() != ".zip" and archive.namelist()[0].endswith(".npy") else "archive"


def _kind_of_hdf5(path: Path) -> str:
    with container.open_hdf5(path) as file, errors_naming(path):
        if container.is_own(file):
            return NATIVE
        if "nwb_version" in file.attrs or "units/spike_times" in file:
            return "nwb"
        if "spikes/times" in file and "spikes/units" in file:
            return "shd"
        groups = ["spikes", *(f"spikes/{name}" for name in file.get("spikes", ()))]
        if any(f"{group}/timestamps" in file for group in groups):
            return "sonata"
    raise FormatError(f"{path} is an HDF5 file, but not a complete one of eventsim, NWB, SONATA or SHD")
