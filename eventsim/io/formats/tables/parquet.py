"""Parquet, one row per spike. An export has its manifest in the file's metadata."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow.parquet

from eventsim._base.atomic import atomic
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.outofcore import spool
from eventsim.data.spikes import Spikes
from eventsim.io.formats.manifest import KEY, Manifest, describe
from eventsim.io.formats.tables.columns import renamed
from eventsim.io.formats.tables.events import read_events
from eventsim.io.formats.tables.exports import read_export
from eventsim.io.formats.tables.rows import spike_rows
from eventsim.io.options import Reading


def read(path: Path, reading: Reading) -> Spikes | Log:
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
        batches = file.iter_batches(spool.BLOCK_EVENTS, use_threads=False)
        if manifest := (file.metadata.metadata or {}).get(KEY.encode()):
            return read_export(batches, Manifest(manifest, reading))
        if reading.is_wide:
            raise EventsimError("Parquet is read with a row per spike; save a column per unit or sample as CSV")
        names = renamed(file.schema_arrow.names, reading.columns)
        return read_events(names, (rows.rename_columns(names) for rows in batches), reading)


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    tables = spike_rows(data)
    with (
        atomic(path) as partial,
        partial.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, next(tables).schema, write_page_checksum=True) as writer,
    ):
        for rows in tables:
            writer.write_table(rows)
        # Outside the schema, so that a table which another tool derives from this one does not inherit it.
        writer.add_key_value_metadata({KEY: describe(data, provenance)})
