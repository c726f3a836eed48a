"""One text file of times per unit."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar
from eventsim.data.outofcore.collector import Importer
from eventsim.data.outofcore.numbering import Roster, name_array, name_from, natural_key
from eventsim.data.outofcore.timebase import in_milliseconds
from eventsim.data.spikes import Spikes
from eventsim.io.damage import errors_naming
from eventsim.io.formats import folder
from eventsim.io.formats.tables.cells import numbers_in
from eventsim.io.formats.tables.headings import Heading
from eventsim.io.formats.tables.text import TextTable
from eventsim.io.options import Reading

_FIELDS = ("unit", "label", "sample")


def read(path: Path, reading: Reading) -> Spikes:
    """Files that agree in ``{label}`` and ``{sample}`` of the pattern are one sample. With none, a file is a unit."""
    files = _files(path, reading.pattern)
    samples = sorted({(fields.get("label"), fields.get("sample")) for fields in files.values()}, key=natural_key)
    sample_of = {key: i for i, key in enumerate(samples)}
    importer, roster = Importer(reading.start), Roster()
    seen: dict[tuple[int, int], Path] = {}
    with progress_bar("reading", len(files)) as advance:
        for file, fields in files.items():
            (unit,) = roster.codes([name_from(fields["unit"])])
            sample = sample_of[fields.get("label"), fields.get("sample")]
            if (other := seen.setdefault((unit, sample), file)) != file:
                raise EventsimError(f"{other.name} and {file.name} are the same unit and sample; see `pattern`")
            with errors_naming(file):
                _add_file(file, reading, importer, unit, sample)
            advance(1)
    labels = None if samples[0][0] is None else name_array([name_from(label or "") for label, _ in samples])
    return importer.finish(len(samples), labels=labels, **roster.ranked())


def _files(path: Path, pattern: str | None) -> dict[Path, dict[str, Any]]:
    """Each file, with the fields of its name."""
    if path.is_file():
        return {path: {"unit": "0"}}
    names = folder.names_below(path)
    if pattern is None:
        return {path / name: {"unit": Path(name).stem} for name in folder.recordings_among(names)}
    expression = re.escape(pattern).replace(r"\*", "[^/]*")
    for field in _FIELDS:
        expression = expression.replace(rf"\{{{field}\}}", f"(?P<{field}>[^/]+)", 1)
    if "{unit}" not in pattern or r"\{" in expression:
        raise EventsimError("a pattern has {unit}, and may have {label}, {sample} and *; each field at most once")
    matches = (re.fullmatch(expression, name, re.IGNORECASE) for name in sorted(names, key=natural_key))
    if not (files := {path / match[0]: match.groupdict() for match in matches if match}):
        raise EventsimError(f"no file fits the pattern {pattern}; the names are like {max(names, default='none')}")
    return files


def _add_file(path: Path, reading: Reading, importer: Importer, unit: int, sample: int) -> None:
    table = TextTable(path, single_column=True)
    for rows in table.batches():
        rate = reading.ticks_per_second(Heading.of(table.names[0]).per_second)
        times = numbers_in(rows, table.names[0], table.decimal_comma(table.names[0], reading.decimal))
        importer.add(in_milliseconds(times, rate), np.int64(unit), sample)
