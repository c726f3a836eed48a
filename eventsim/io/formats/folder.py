"""Folders of recordings: one file per sample, and one folder per class if there are labels."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar
from eventsim.data.log import Log
from eventsim.data.outofcore.numbering import name_array, name_from, natural_key
from eventsim.data.shaping import join
from eventsim.data.spikes import Spikes
from eventsim.io import formats
from eventsim.io.formats.cameras import nmnist
from eventsim.io.formats.recognition import SOURCE_SUFFIXES
from eventsim.io.options import Reading

COMPANION = re.compile(
    r"(^|/)(\.|__MACOSX/)|(^|/)(readme|licen[cs]e|errata|trials_to_|gesture_mapping)[^/]*$|_labels\.csv$|\.[ct]sv\.json$",
    re.IGNORECASE,
)
"""Files that come with data sets and hold no samples."""

_TEXT = {".txt", ".csv", ".tsv"}
_OFTEN_NOTES = {".mat", ".xlsx"}  # samples only where they are the most

_outputs: ContextVar[frozenset[Path]] = ContextVar("outputs", default=frozenset())


@contextmanager
def passing_over(outputs: Iterable[Path]) -> Iterator[None]:
    """An output that lies in its source folder must not be read as a sample when the command is repeated."""
    token = _outputs.set(frozenset(path.resolve() for path in outputs))
    try:
        yield
    finally:
        _outputs.reset(token)


def read(path: Path, reading: Reading) -> Spikes | Log:
    if path.is_file():
        return _read_files(path.parent, path.read_text("utf-8").split(), reading)
    names = recordings_among(names_below(path))
    if not any("/" in name for name in names):
        first = next((path / name for name in names if (path / name).stat().st_size), None)
        kind = first and formats.recognise(first, reading).name
        if kind == "times" and "sample" in (reading.rows, reading.columns):
            raise EventsimError(
                "its files may each be a unit or a class; say which with `pattern`, as in {unit}.txt or {label}.txt"
            )
        if kind == "nest" or (kind == "times" and not reading.is_wide):
            return formats.FORMATS["nest" if kind == "nest" else "named files"].read(path, reading)
    return _read_files(path, names, reading)


def recordings_among(names: Sequence[str]) -> list[str]:
    """Which of these relative paths are samples, in natural order. Text beside binary recordings describes them."""
    names = [name for name in names if not COMPANION.search(name)]
    suffixes = [os.path.splitext(name)[1].lower() for name in names]  # noqa: PTH122 (a Path each costs more than reading)
    known = set(suffixes) & set(SOURCE_SUFFIXES)
    if 2 * sum(suffix in _OFTEN_NOTES for suffix in suffixes) <= sum(suffix in known for suffix in suffixes):
        known -= _OFTEN_NOTES
    wanted = (known - _TEXT) or known
    if images := [name for name in names if "idx3-ubyte" in name]:
        raise EventsimError(f"give one of its image files, such as {images[0]}")
    if not wanted:
        raise EventsimError(f"it holds no recordings ({', '.join(SOURCE_SUFFIXES)})")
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


def labels_from(names: Sequence[str]) -> NDArray[Any] | None:
    """The name of each file's folder."""
    folders = [name.rpartition("/")[0] for name in names]
    if not any(folders):
        return None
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


def read_nmnist(root: Path, names: Sequence[str], content: Callable[[str], bytes], reading: Reading) -> Spikes | None:
    """The samples, if all are N-MNIST files. These are so many and so small that they are decoded in bulk."""
    if not all(name.lower().endswith(".bin") for name in names):
        return None
    formats.FORMATS["nmnist"].check(root, reading)
    recordings = ((f"{root}/{name}", content(name)) for name in _with_progress(names))
    return nmnist.read_recordings(recordings, reading, labels_from(names))


def _read_files(root: Path, names: Sequence[str], reading: Reading) -> Spikes:
    def content(name: str) -> bytes:
        with open(f"{root}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()

    if (spikes := read_nmnist(root, names, content, reading)) is not None:
        return spikes
    paths = formats.distinct_recordings([root / name for name in names])
    names = [path.relative_to(root).as_posix() for path in paths]
    labels = labels_from(names)

    def parts() -> Iterator[Spikes]:
        for i, name in enumerate(_with_progress(names)):
            path = root / name
            part = formats.one_population(formats.recognise(path, reading).read(path, reading), path)
            if labels is not None and part.labels is None:
                part = part._with(labels=np.full(len(part), labels[i]))
            yield part

    return join(parts())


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
