"""The files that hold a table: text and workbooks, and Parquet.

An export has its manifest beside it, in `<name>.json`, or in Parquet's metadata.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from eventsim._base.atomic import atomic
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.outofcore import spool
from eventsim.data.outofcore.lazy import EventBlock
from eventsim.data.spikes import Spikes
from eventsim.io.formats.manifest import (
    KEY,
    Export,
    Manifest,
    changed,
    digest_of_file,
    is_manifest,
    manifest_in,
    manifest_path,
)
from eventsim.io.formats.tables.cells import numbers_in, whole_numbers_in
from eventsim.io.formats.tables.columns import COLUMNS_NEEDED, Heading, renamed
from eventsim.io.formats.tables.events import read_events
from eventsim.io.formats.tables.grid import read_times
from eventsim.io.formats.tables.text import NoHeaderError, Text, TextTable, ends_its_line
from eventsim.io.options import Reading

_STAYS_TEXT = re.compile(
    r"(?!(true|false|na|nan|n/a|null|none|inf|infinity)$)"
    r"(?!(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)"
    r"[^\W\d].*(?<!\s)",
    re.IGNORECASE,
)
"""Text that no spreadsheet takes for a formula, a number, a date, a truth value or a missing value."""


def read_csv(path: Path, reading: Reading) -> Spikes | Log:
    text = Text(path, reading)
    if content := manifest_in(path):
        try:
            table, manifest = TextTable(text, lambda names: "time_ms" in names), Manifest(content, reading)
            if not manifest.has_digests and not ends_its_line(path):
                raise changed("its last line has no end")
            return _read_export(table.batches(), manifest, _spreadsheet_safe)
        except EventsimError as error:
            raise EventsimError(f"{error}. To read it as a plain table, delete {manifest_path(path).name}") from None
    if reading.is_wide or (text.is_single_column and not reading.columns):
        return read_times(path, reading, text)
    chosen = set(f"{reading.time_column},{reading.unit_column}".casefold().split(","))

    def is_header(names: list[str]) -> bool:
        return any(name.casefold() in chosen or Heading.of(name).role in ("time", "unit", "x") for name in names)

    is_bare = reading.columns or all(map(str.isdecimal, chosen))
    try:
        table = TextTable(text, None if is_bare else lambda names: len(names) > 1 and is_header(names))
    except NoHeaderError as error:
        raise EventsimError(f"{error}. {COLUMNS_NEEDED}") from None
    if is_bare and table.above and (size := re.fullmatch(r"\W*(\d+)\W+(\d+)\W*", table.above[0])):
        if not {"x", "y"} <= {Heading.of(name).role for name in table.names}:
            raise EventsimError(f"the row {table.above[0]!r} does not have the table's {len(table.names)} cells")
        reading = reading.replace(sensor=reading.sensor or (int(size[1]), int(size[2])))
    return read_events(table.names, table.batches(), reading, table.decimal_comma)


def write_csv(path: Path, export: Export) -> None:
    with atomic(path) as table, atomic(manifest_path(path)) as manifest:
        _write_text(table, path.suffix, _spike_rows(export, _spreadsheet_safe))
        manifest.write_text(export.manifest(file_digest=digest_of_file(table)), "utf-8")


def _write_text(path: Path, suffix: str, tables: Iterator[pa.Table]) -> None:
    """Write tables of the same columns below one header."""
    separator = "\t" if suffix.lower() == ".tsv" else ","
    options, first = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator), next(tables)
    with path.open("wb") as file:
        file.write(f"{separator.join(first.column_names)}\n".encode())
        for rows in chain([first], tables):
            pyarrow.csv.write_csv(rows, file, options)


def write_decisions(path: Path, export: Export) -> None:
    """One row per sample. It has no spikes, so it is only written."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise EventsimError(f"decisions are written as text, so {path} should end in .csv or .tsv")
    with atomic(path) as table:
        _write_text(table, path.suffix, _decision_rows(export.log))
    if (stale := manifest_path(path)).exists() and is_manifest(stale.read_bytes()):
        stale.unlink()


def read_parquet(path: Path, reading: Reading) -> Spikes | Log:
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
        batches = file.iter_batches(spool.BLOCK_EVENTS, use_threads=False)
        if manifest := (file.metadata.metadata or {}).get(KEY.encode()):
            return _read_export(batches, Manifest(manifest, reading))
        if any(map(is_manifest, (file.metadata.metadata or {}).values())):
            raise changed("the name of its manifest is not eventsim's")
        if reading.is_wide:
            raise EventsimError("Parquet is read with a row per spike; save a column per unit or sample as CSV")
        names = renamed(file.schema_arrow.names, reading.columns)
        return read_events(names, (rows.rename_columns(names) for rows in batches), reading)


def write_parquet(path: Path, export: Export) -> None:
    tables = _spike_rows(export)
    with (
        atomic(path) as partial,
        partial.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, next(tables).schema, write_page_checksum=True) as writer,
    ):
        for rows in tables:
            writer.write_table(rows)
        # Outside the schema, so that a table which another tool derives from this one does not inherit it.
        writer.add_key_value_metadata({KEY: export.manifest()})


def _spike_rows(export: Export, spell: Callable[[str], str] = str) -> Iterator[pa.Table]:
    """One row per spike, population by population. The first table is empty. `spell` is applied to all text."""
    labels = _cells(export.samples.labels, spell)
    ids = {name: _cells(export.ids(name), spell) for name in export.populations}
    are_whole = all(each is None or pa.types.is_integer(each.type) for each in ids.values())
    unit_type = pa.int64() if are_whole else pa.string()

    def table(name: str, block: EventBlock) -> pa.Table:
        columns: dict[str, Any] = {"sample": block.samples}
        if labels is not None:
            columns["label"] = labels.take(block.samples)
        if export.log:
            columns["population"] = pa.repeat(spell(name), len(block.times))
        names = ids.get(name)
        columns["unit"] = (pa.array(block.units) if names is None else names.take(block.units)).cast(unit_type)
        columns["time_ms"] = block.times
        if export.is_graded:
            columns["amplitude"] = np.ones(len(block.times)) if block.amplitudes is None else block.amplitudes
        return pa.table(columns)

    yield table("", EventBlock(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64), None))
    yield from (table(name, block) for name in export.populations for _, block in export.blocks(name))


def _decision_rows(data: Log | None) -> Iterator[pa.Table]:
    """One row per sample, also for a sample without spikes."""
    if data is None or data.decisions is None or data.stored_scores is None:
        raise EventsimError("only the log of a run has decisions, and only whole: with no population or window chosen")
    at_once = 2**22 // max(spikes.n_units for spikes in data.values()) + 1  # scores may be as wide as a population
    for first in range(0, max(data.n_samples, 1), at_once):
        log = data.select(slice(first, first + at_once))
        columns = {"sample": first + np.arange(log.n_samples), "label": log.labels, "decision": log.decisions}
        if (scores := log.scores) is not None:
            columns |= {f"score_{k}": each for k, each in enumerate(scores.T)}
        yield pa.table({name: _cells(each, _spreadsheet_safe) for name, each in columns.items() if each is not None})


def _cells(values: Any, spell: Callable[[str], str]) -> Any:
    """A column, or None, as Arrow holds it."""
    if values is None:
        return None
    values = np.asarray(values)
    return pa.array(map(spell, values.tolist()), pa.string()) if values.dtype.kind == "U" else pa.array(values)


def _read_export(
    batches: Iterable[pa.RecordBatch], manifest: Manifest, spell: Callable[[str], str] = str
) -> Spikes | Log:
    """The inverse of `_spike_rows`. Names are looked up in the form in which they were written."""
    names, labels = list(manifest.populations), _cells(manifest.samples["labels"], spell)
    ids = {name: _cells(manifest.ids(name), spell) for name in names}
    needed = {"sample", "unit", "time_ms", *["label"] * (labels is not None), *["population"] * manifest.is_log}
    needed |= {"amplitude" for importer in manifest.importers.values() if importer.graded}
    for batch in batches:
        if lacking := needed - set(batch.column_names):
            raise changed(f"it lacks the column {min(lacking)}")
        owners = _places(batch, "population", _cells(names, spell)) if manifest.is_log else np.zeros(1, int)
        for owner in (present := np.flatnonzero(np.bincount(owners))):
            rows, name = batch.filter(owners == owner) if len(present) > 1 else batch, names[owner]
            samples, importer = whole_numbers_in(rows, "sample"), manifest.importers[name]
            if samples.min() < 0 or samples.max() >= len(manifest.samples["durations"]):
                raise changed("it has new samples")
            if labels is not None and not labels.cast(rows["label"].type).take(samples).equals(rows["label"]):
                raise changed("its labels differ")
            units = numbers_in(rows, "unit") if ids[name] is None else _places(rows, "unit", ids[name])
            amplitudes = numbers_in(rows, "amplitude") if importer.graded else None
            importer.add(numbers_in(rows, "time_ms"), units, samples, amplitudes)
    return manifest.finish()


def _places(rows: pa.RecordBatch, column: str, known: Any) -> NDArray[Any]:
    """Of each cell of a column among the `known` values."""
    if (places := pc.index_in(rows[column], known.cast(rows[column].type))).null_count:
        raise changed(f"it has the new {column} {rows[column].filter(places.is_null())[0].as_py()!r}")
    return places.to_numpy()


def _spreadsheet_safe(text: str) -> str:
    """With a leading apostrophe, where it takes one to keep a cell text in a spreadsheet."""
    return text if _STAYS_TEXT.fullmatch(text) else f"'{text}"
