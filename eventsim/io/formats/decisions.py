"""A log's decisions as CSV or TSV, one row per sample. It has no spikes, so it is only written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim.errors import EventsimError
from eventsim.io.atomic import atomic
from eventsim.io.formats.delimited import write_tables
from eventsim.io.manifest import is_manifest, manifest_path
from eventsim.io.tables.cells import guarded
from eventsim.io.tables.rows import decision_rows
from eventsim.log import Log
from eventsim.spikes import Spikes


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise EventsimError(f"decisions are written as text, so {path} should end in .csv or .tsv")
    with atomic(path) as table:
        write_tables(table, path.suffix, iter([decision_rows(data, guarded)]))
    if (stale := manifest_path(path)).exists() and is_manifest(stale.read_bytes()):
        stale.unlink()
