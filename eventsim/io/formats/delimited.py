"""CSV and TSV, one row per spike. An export has its manifest beside it, in ``<name>.json``."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow.csv

from eventsim.errors import EventsimError
from eventsim.io.atomic import atomic
from eventsim.io.manifest import Manifest, describe, is_manifest
from eventsim.io.options import Reading
from eventsim.io.tables.events import COLUMNS_NEEDED, read_events, read_export
from eventsim.io.tables.headings import Heading
from eventsim.io.tables.rows import spike_rows
from eventsim.io.tables.text import NoHeaderError, TextTable
from eventsim.log import Log
from eventsim.spikes import Spikes

_STAYS_TEXT = re.compile(
    r"(?!(true|false|na|nan|n/a|null|none|inf|infinity)$)"
    r"(?!(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)"
    r"[^\W\d].*(?<!\s)",
    re.IGNORECASE,
)
"""Text that no spreadsheet takes for a formula, a number, a date, a truth value or a missing value."""


def read(path: Path, reading: Reading) -> Spikes | Log:
    if (beside := _manifest_path(path)).exists() and is_manifest(text := beside.read_bytes()):
        try:
            table = TextTable(path, lambda names: "time_ms" in names)
            return read_export(table.batches(), Manifest(text, reading), guarded=True)
        except (EventsimError, KeyError) as error:
            raise EventsimError(f"{error}. To read it as a plain table, delete {beside.name}") from None

    def is_header(names: list[str]) -> bool:
        roles = {Heading.of(name).role for name in names} - {None}
        chosen = {str(name).casefold() for name in (reading.time_column, reading.unit_column)}
        return len(names) > 1 and (bool(roles & {"time", "unit", "x"}) or bool(chosen & set(map(str.casefold, names))))

    numbered = all(str(name).isdecimal() for name in (reading.time_column, reading.unit_column))
    try:
        table = TextTable(path, None if numbered else is_header)
    except NoHeaderError as error:
        raise EventsimError(f"{error}. {COLUMNS_NEEDED}") from None
    return read_events(table.names, table.batches(), reading, table.decimal_comma)


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    with atomic(path) as table, atomic(_manifest_path(path)) as manifest, table.open("wb") as file:
        tables = spike_rows(data, _guarded)
        file.write(f"{separator.join(next(tables).column_names)}\n".encode())
        for rows in tables:
            pyarrow.csv.write_csv(rows, file, options)
        manifest.write_text(describe(data, provenance), "utf-8")


def _manifest_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _guarded(text: str) -> str:
    """A leading apostrophe keeps a cell text in a spreadsheet; reading takes it off."""
    return text if _STAYS_TEXT.fullmatch(text) else f"'{text}"
