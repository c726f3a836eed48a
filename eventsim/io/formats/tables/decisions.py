"""A log's decisions as CSV or TSV, one row per sample. It has no spikes, so it is only written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim._base.atomic import atomic
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.io.formats.manifest import is_manifest, manifest_path
from eventsim.io.formats.tables.cells import spreadsheet_safe
from eventsim.io.formats.tables.delimited import write_tables
from eventsim.io.formats.tables.rows import decision_rows


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise EventsimError(f"decisions are written as text, so {path} should end in .csv or .tsv")
    with atomic(path) as table:
        write_tables(table, path.suffix, decision_rows(data, spreadsheet_safe))
    if (stale := manifest_path(path)).exists() and is_manifest(stale.read_bytes()):
        stale.unlink()
