"""The table of formats. Each format's module is imported when it is first used."""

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
from eventsim.io.formats.recognition import NATIVE, format_of
from eventsim.io.options import TABLE_OPTIONS, Reading
from eventsim.model.connection import INPUT


@dataclass(frozen=True)
class Format:
    """`module` has `read(path, reading)` if a source can have the format, and `write` if an output can.

    Attributes:
        takes: the fields of `Reading` that it uses; None for a collection, which hands them all on.
        suffixes: of the outputs that get this format; None if it is only read.
    """

    name: str
    module: str
    takes: str | None = ""
    suffixes: tuple[str, ...] | None = None

    def check(self, path: Path, reading: Reading) -> None:
        if self.takes is not None:
            reading.only(self.takes, f"{path} (format: {self.name})", FormatError)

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
_TABLE = f"{_CLOCK} n_units sensor graded columns {' '.join(TABLE_OPTIONS)}"
_ARRAYS = f"{_TABLE} variable rows raster bin"

FORMATS = {
    each.name: each
    for each in (
        Format(NATIVE, "own", suffixes=(".h5", ".hdf5")),
        Format("csv", "tables.delimited", f"{_TABLE} decimal variable", suffixes=(".csv", ".tsv")),
        Format("parquet", "tables.parquet", _TABLE, suffixes=(".parquet",)),
        Format("numpy", "tables.npy", _ARRAYS, suffixes=(".npz",)),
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
        Format("arrays", "arrays.layout", _ARRAYS),
        Format("times", "tables.times", f"{_ARRAYS} decimal"),
        Format("named files", "named_files", None),
        Format("folder", "folder", None),
        Format("archive", "archive", None),
    )
}


def recognise(path: Path, reading: Reading | None = None) -> Format:
    """The format of a source, from its content where that tells and else from its name, or as `reading` says."""
    return FORMATS[format_of(path, reading or Reading())]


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
    """`paths`, with the files that one NEST recorder wrote on its several threads named once."""
    if len(paths) < 2:
        return list(paths)
    from eventsim.io.formats.simulators.nest import recorder_of

    threads = [path for path in paths if path.suffix.lower() in (".dat", ".gdf") and recognise(path).name == "nest"]
    repeats = set(threads) - set({(path.parent, recorder_of(path)): path for path in threads}.values())
    return [path for path in paths if path not in repeats]


def one_population(data: Spikes | Log, source: object) -> Spikes:
    if not isinstance(data, Log):
        return data
    if len(data) > 1:
        raise EventsimError(f"{source} has the populations {', '.join(data)}; choose one with `population`")
    return data.output
