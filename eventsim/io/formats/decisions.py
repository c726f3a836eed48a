"""A log's decisions as CSV or TSV, one row per sample. It has no spikes, so it is only written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim.io.atomic import atomic
from eventsim.io.formats.delimited import write_tables
from eventsim.io.tables.cells import guarded
from eventsim.io.tables.rows import decision_rows
from eventsim.log import Log
from eventsim.spikes import Spikes


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    with atomic(path) as table:
        write_tables(table, path.suffix, iter([decision_rows(data, guarded)]))
