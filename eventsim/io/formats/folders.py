"""Collections of files, each read in its own format: folders, files whose names fit a pattern, and archives."""

import gzip
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError, FormatError
from eventsim._base.progress import progress_bar
from eventsim.data.log import Log
from eventsim.data.outofcore.collector import Collector
from eventsim.data.outofcore.lazy import blocks, is_graded
from eventsim.data.outofcore.numbering import Roster, name_array, name_from, natural_key
from eventsim.data.outofcore.spool import scratch_folder
from eventsim.data.shaping import join
from eventsim.data.spikes import Spikes, details_of
from eventsim.io import formats
from eventsim.io.damage import errors_naming
from eventsim.io.formats.cameras import nmnist
from eventsim.io.native.spikes import StoredSpikes
from eventsim.io.options import Reading

_COMPANION = re.compile(
    r"(^|/)(\.|__MACOSX/)|(^|/)(readme|licen[cs]e|errata|trials_to_|gesture_mapping)[^/]*$|_labels\.csv$|\.[ct]sv\.json$",
    re.IGNORECASE,
)
"""Files that come with data sets and hold no samples."""

_TEXT = {".txt", ".csv", ".tsv"}
_OFTEN_NOTES = {".mat", ".xlsx"}  # samples only where they are the most

_outputs: ContextVar[frozenset[Path]] = ContextVar("outputs", default=frozenset())

_BINARY = (".mat", ".npy", ".npz", ".h5", ".hdf5", ".parquet", ".gz")  # files of single units that are not text

_LARGEST_RECORDING = 2**28
"""Bytes of one N-MNIST-style member, which is unpacked in memory. Real ones have a few megabytes at most."""


@contextmanager
def passing_over(outputs: Iterable[Path]) -> Iterator[None]:
    """An output that lies in its source folder must not be read as a sample when the command is repeated."""
    token = _outputs.set(frozenset(path.resolve() for path in outputs))
    try:
        yield
    finally:
        _outputs.reset(token)


def read_folder(path: Path, reading: Reading) -> Spikes | Log:
    """A file per sample, in a folder per class if there are labels. Or a file per unit, or per thread of NEST."""
    if path.is_file():
        return _read_files(path.parent, path.read_text("utf-8").split(), reading)
    names = recordings_among(names_below(path))
    first = next((path / name for name in names if (path / name).stat().st_size), None)
    kind = first and not any("/" in name for name in names) and formats.recognise(first, reading).name
    if kind == "nest":
        return formats.FORMATS["nest"].read(path, reading)
    if kind == "csv" and "sample" in (reading.rows, reading.columns):
        raise EventsimError(
            "its files may each be a unit or a class; say which with `pattern`, as in {unit}.txt or {label}.txt"
        )
    if first and kind == "csv" and not (reading.is_wide or reading.columns):
        from eventsim.io.formats.tables.text import Text

        with errors_naming(first):
            is_one_unit = Text(first, reading).is_single_column
        if is_one_unit:
            return _read_named({path / name: {"unit": Path(name).stem} for name in names}, reading)
    return _read_files(path, names, reading)


def recordings_among(names: Sequence[str]) -> list[str]:
    """Which of these relative paths are samples, in natural order. Text beside binary recordings describes them."""
    names = [name for name in names if not _COMPANION.search(name)]
    suffixes = [os.path.splitext(name)[1].lower() for name in names]  # noqa: PTH122 (a Path each costs more than reading)
    known = set(suffixes) & set(formats.SOURCE_SUFFIXES)
    if 2 * sum(suffix in _OFTEN_NOTES for suffix in suffixes) <= sum(suffix in known for suffix in suffixes):
        known -= _OFTEN_NOTES
    wanted = (known - _TEXT) or known
    if images := [name for name in names if "idx3-ubyte" in name]:
        raise EventsimError(f"give one of its image files, such as {images[0]}")
    if not wanted:
        raise EventsimError(f"it holds no recordings ({', '.join(formats.SOURCE_SUFFIXES)})")
    n_text = sum(suffix in _TEXT for suffix in suffixes)
    if not wanted <= _TEXT and (2 * n_text > len(names) + 2 or (len(wanted) > 1 and wanted != {".dat", ".gdf"})):
        raise EventsimError(
            f"it mixes {' and '.join(sorted(known))} files; name those that are samples, or move the rest"
        )
    chosen = [name for name, suffix in zip(names, suffixes, strict=True) if suffix in wanted]
    deepest = max(name.count("/") for name in chosen)
    chosen = [name for name in chosen if name.count("/") == deepest or Path(name).suffix.lower() not in _TEXT]
    if left := sorted(set(names) - set(chosen)):
        warnings.warn(f"passed over {len(left)} files that are not recordings, such as {left[0]}", stacklevel=2)
    return sorted(chosen, key=natural_key)


def _labels_from(names: Sequence[str]) -> NDArray[Any] | None:
    """The name of each file's folder."""
    folders = [name.rpartition("/")[0] for name in names]
    if not any(folders):
        return _labels_of_sounds(names)
    if not all(folders):
        raise EventsimError(f"{names[folders.index('')]} lies beside the class folders; move it into one, or away")
    if len(parts := Counter(folder.rpartition("/")[0] for folder in folders)) > 1:
        raise EventsimError(f"it holds several data sets ({', '.join(part or '.' for part in parts)}); give one")
    label_of = {folder: folder.rpartition("/")[2] for folder in folders}
    if all(re.fullmatch(r"[0-9]{1,18}", text) for text in label_of.values()):
        numbers = {folder: int(text) for folder, text in label_of.items()}
        if len(set(numbers.values())) == len(numbers):
            return np.array([numbers[folder] for folder in folders])
    return name_array([name_from(label_of[folder]) for folder in folders])


def _labels_of_sounds(names: Sequence[str]) -> NDArray[Any] | None:
    """What comes before the first `_` in each name, as in `7_theo_12.wav`, if that parts the files into classes."""
    starts = [name.partition("_")[0] for name in names if "_" in name and name.lower().endswith(".wav")]
    are_classes = len(starts) == len(names) and 1 < len(set(starts)) < len(names)
    return _labels_from([f"{start}/" for start in starts]) if are_classes else None


def _in_bulk(root: Path, names: Sequence[str], content: Callable[[str], bytes], reading: Reading) -> Spikes | None:
    """The samples, if all are N-MNIST files. These are so many and so small that they are decoded in bulk."""
    if not all(name.lower().endswith(".bin") for name in names):
        return None
    formats.FORMATS["nmnist"].check(root, reading)
    recordings = ((f"{root}/{name}", content(name)) for name in _with_progress(names))
    return nmnist.read_recordings(recordings, reading, _labels_from(names))


def _read_files(root: Path, names: Sequence[str], reading: Reading) -> Spikes:
    def content(name: str) -> bytes:
        with open(f"{root}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()

    if (spikes := _in_bulk(root, names, content, reading)) is not None:
        return spikes
    paths = formats.distinct_recordings([root / name for name in names])
    names = [path.relative_to(root).as_posix() for path in paths]
    labels = _labels_from(names)

    def part(i: int, name: str) -> Spikes:
        spikes = formats.one_population(formats.recognise(path := root / name, reading).read(path, reading), path)
        return spikes if labels is None or spikes.labels is not None else spikes._with(labels=labels[[i] * len(spikes)])

    return join(starmap(part, enumerate(_with_progress(names))))


def _with_progress(names: Sequence[str]) -> Iterator[str]:
    with progress_bar("reading", len(names)) as advance:
        for name in names:
            yield name
            advance(1)


def names_below(root: Path, depth: int = 4) -> list[str]:
    names, outputs = [], {path.name for path in _outputs.get() if path.parent == root.resolve()}
    for entry in os.scandir(root):
        if not entry.is_dir():
            names += [] if entry.name in outputs else [entry.name]
        elif depth and not entry.name.startswith("."):
            names += [f"{entry.name}/{name}" for name in names_below(Path(entry), depth - 1)]
    return names


def read_pattern(path: Path, reading: Reading) -> Spikes:
    """The files whose names fit the `pattern`, and so tell their unit, label or sample."""
    expression = re.escape(pattern := reading.pattern).replace(r"\*", "[^/]*")
    for field in ("unit", "label", "sample"):
        expression = expression.replace(rf"\{{{field}\}}", f"(?P<{field}>[^/]+)", 1)
    if "{" not in pattern or r"\{" in expression:
        raise EventsimError("a pattern has {unit}, {label} or {sample}, each at most once, and may have *")
    if path.is_file() and "{unit}" in pattern:
        raise EventsimError("a pattern with {unit} brings files together; give their folder")
    root, names = (path.parent, [path.name]) if path.is_file() else (path, names_below(path))
    names = sorted((name for name in names if not _COMPANION.search(name)), key=natural_key)
    matches = (re.fullmatch(expression, name, re.IGNORECASE) for name in names)
    if not (files := {root / match[0]: match.groupdict() for match in matches if match}):
        raise EventsimError(f"no file fits the pattern {pattern}; the names are like {max(names, default='none')}")
    return _read_named(files, reading.replace(pattern=None))


def _read_named(files: dict[Path, dict[str, Any]], reading: Reading) -> Spikes:
    """With a unit among their fields, files that agree in the others are the units of the same samples."""
    has_units, has_labels = (field in next(iter(files.values())) for field in ("unit", "label"))
    groups: dict[tuple[Any, ...], dict[Any, Path]] = {}
    for file, fields in files.items():
        key = (fields.get("label"), fields.get("sample"), None if has_units else file)
        if (other := groups.setdefault(key, {}).setdefault(name_from(fields.get("unit", "")), file)) != file:
            raise EventsimError(f"{other.name} and {file.name} are the same unit and sample; see `pattern`")
    keys, roster = sorted(groups, key=natural_key), Roster()
    labels = name_array([name_from(key[0] or "") for key in keys])
    roster.codes(unit for group in groups.values() for unit in group)
    units = roster.ranked()

    def part(file: Path) -> Spikes:
        is_times = (has_units or not file.stat().st_size) and file.suffix.lower() not in _BINARY
        source = formats.FORMATS["times"] if is_times else formats.recognise(file, reading)
        advance(1)
        return formats.one_population(source.read(file, reading), file)

    def samples(i: int) -> Spikes:
        group = groups[keys[i]]
        parts = zip(roster.codes(group), group.values(), map(part, group.values()), strict=True)
        spikes = _as_units(parts, units) if has_units else next(parts)[2]
        return spikes._with(labels=labels[[i] * len(spikes)], class_names=None) if has_labels else spikes

    with progress_bar("reading", len(files)) as advance:
        return join(map(samples, range(len(keys)))) if len(keys) > 1 else samples(0)


def _as_units(parts: Iterable[tuple[int, Path, Spikes]], units: dict[str, Any]) -> Spikes:
    collector = Collector()
    first: tuple[Path, int, dict[str, Any]] | None = None
    for code, file, spikes in parts:
        if spikes.n_units > 1 or is_graded(spikes):
            raise EventsimError(f"{file.name} holds more than one unit's spikes, but the pattern has {{unit}}")
        details = details_of(spikes, ("labels", "origins", "resolution"))
        details["durations"] = spikes.durations if spikes.open_ended is None else None
        first = first or (file, len(spikes), details)
        if len(spikes) != first[1]:
            raise EventsimError(f"{file.name} has {len(spikes)} samples, but {first[0].name} has {first[1]}")
        if name := next((name for name in details if not np.array_equal(details[name], first[2][name])), None):
            raise EventsimError(f"{file.name} and {first[0].name} are units of the same samples, but differ in {name}")
        for block in blocks(spikes):
            collector.add(block.times, code, block.samples)
    assert first is not None
    return collector.finish(first[1], **first[2], **units)


def read_archive(path: Path, reading: Reading) -> Spikes | Log:
    """A zip or gzip file, as the folder or the one file that it holds. `data.zip/Train` names a part of a zip."""
    with tempfile.TemporaryDirectory(prefix=".eventsim-", dir=scratch_folder()) as unpacked:
        if path.suffix.lower() == ".gz" and path.is_file():
            with gzip.open(path) as packed, Path(unpacked, path.stem).open("wb") as plain:
                shutil.copyfileobj(packed, plain)
        elif (spikes := _read_or_unpack_zip(path, Path(unpacked), reading)) is not None:
            return spikes
        source = Path(unpacked)
        while source.is_dir() and len(inside := [each for each in source.iterdir() if each.name != "__MACOSX"]) == 1:
            source = inside[0]
        try:
            data = formats.recognise(source, reading).read(source, reading)
        except FormatError as error:
            raise type(error)(str(error).replace(unpacked, str(path))) from None
        # What is still to be read from an unpacked file must not go with it.
        return data.load() if isinstance(data, Log) else join([data]) if isinstance(data, StoredSpikes) else data


def _read_or_unpack_zip(path: Path, unpacked: Path, reading: Reading) -> Spikes | None:
    file = next(each for each in (path, *path.parents) if each.is_file())
    prefix = "" if file == path else f"{path.relative_to(file).as_posix()}/"
    with zipfile.ZipFile(file) as archive:
        members = {
            member.filename.removeprefix(prefix): member
            for member in archive.infolist()
            if member.filename.startswith(prefix) and not member.is_dir()
        }
        if sum(member.compress_size for member in members.values()) > file.stat().st_size:
            raise EventsimError("it is cut off or corrupted: it lists more data than it holds")
        if any(name.lower().endswith(".bin") for name in members) and not any("spike_times" in n for n in members):
            names = recordings_among(list(members))
            if max(members[name].file_size for name in names) <= _LARGEST_RECORDING:
                spikes = _in_bulk(path, names, lambda name: archive.read(members[name]), reading)
                if spikes is not None:
                    return spikes
        if (size := sum(member.file_size for member in members.values())) > shutil.disk_usage(unpacked).free:
            raise EventsimError(f"it unpacks to {size:,} bytes, more than is free in {unpacked.parent}")
        archive.extractall(unpacked, members.values())
    return None
