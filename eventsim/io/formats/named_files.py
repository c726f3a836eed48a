"""Files whose names tell their unit, label or sample. Each file is read in its own format."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar
from eventsim.data.outofcore.collector import Collector
from eventsim.data.outofcore.lazy import blocks, is_graded
from eventsim.data.outofcore.numbering import Roster, name_array, name_from, natural_key
from eventsim.data.shaping import join
from eventsim.data.spikes import Spikes, details_of
from eventsim.io import formats
from eventsim.io.formats import folder
from eventsim.io.formats.recognition import BINARY_SUFFIXES
from eventsim.io.options import Reading

_FIELDS = ("unit", "label", "sample")


def read(path: Path, reading: Reading) -> Spikes:
    """With `{unit}`, files that agree in the other fields are the units of the same samples.

    Without it each file has samples of its own. Without a pattern, each file is a unit.
    """
    files, each_file = _files(path, reading.pattern), reading.replace(pattern=None)
    has_units, has_labels = ("unit" in next(iter(files.values())), "{label}" in (reading.pattern or ""))
    groups: dict[tuple[Any, ...], dict[Any, Path]] = {}
    for file, fields in files.items():
        key = (fields.get("label"), fields.get("sample"), None if has_units else file)
        if (other := groups.setdefault(key, {}).setdefault(name_from(fields.get("unit", "")), file)) != file:
            raise EventsimError(f"{other.name} and {file.name} are the same unit and sample; see `pattern`")
    keys, roster = sorted(groups, key=natural_key), Roster()
    labels = name_array([name_from(key[0] or "") for key in keys])
    roster.codes(unit for group in groups.values() for unit in group)
    units = roster.ranked()

    with progress_bar("reading", len(files)) as advance:

        def part(file: Path) -> Spikes:
            is_times = (has_units or not file.stat().st_size) and file.suffix.lower() not in BINARY_SUFFIXES
            source = formats.FORMATS["times"] if is_times else formats.recognise(file, each_file)
            spikes = formats.one_population(source.read(file, each_file), file)
            advance(1)
            return spikes

        def samples() -> Iterator[Spikes]:
            for i, group in enumerate(map(groups.__getitem__, keys)):
                parts = zip(roster.codes(group), group.values(), map(part, group.values()), strict=True)
                spikes = _as_units(parts, units) if has_units else next(parts)[2]
                yield spikes._with(labels=labels[[i] * len(spikes)], class_names=None) if has_labels else spikes

        return join(samples()) if len(keys) > 1 else next(samples())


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


def _files(path: Path, pattern: str | None) -> dict[Path, dict[str, Any]]:
    """Each file, with the fields of its name."""
    if path.is_file() and "{unit}" in (pattern or ""):
        raise EventsimError("a pattern with {unit} brings files together; give their folder")
    root, names = (path.parent, [path.name]) if path.is_file() else (path, folder.names_below(path))
    if pattern is None:
        return {root / name: {"unit": Path(name).stem} for name in folder.recordings_among(names)}
    expression = re.escape(pattern).replace(r"\*", "[^/]*")
    for field in _FIELDS:
        expression = expression.replace(rf"\{{{field}\}}", f"(?P<{field}>[^/]+)", 1)
    if "{" not in pattern or r"\{" in expression:
        raise EventsimError("a pattern has {unit}, {label} or {sample}, each at most once, and may have *")
    names = sorted((name for name in names if not folder.COMPANION.search(name)), key=natural_key)
    matches = (re.fullmatch(expression, name, re.IGNORECASE) for name in names)
    if not (files := {root / match[0]: match.groupdict() for match in matches if match}):
        raise EventsimError(f"no file fits the pattern {pattern}; the names are like {max(names, default='none')}")
    return files
