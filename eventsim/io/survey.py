"""A first look at a source that may need options: what is in it, and how it is likely to be read."""

import zipfile
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim.io import formats
from eventsim.io.damage import errors_naming
from eventsim.io.formats import folder
from eventsim.io.formats.arrays.array import Array
from eventsim.io.formats.arrays.containers import opened
from eventsim.io.formats.arrays.guessing import Options, likely_options, likely_time_unit
from eventsim.io.formats.manifest import KEY
from eventsim.io.formats.tables.cells import numbers_in
from eventsim.io.formats.tables.decoding import WORKBOOKS, sheets_of
from eventsim.io.formats.tables.grid import Grid
from eventsim.io.formats.tables.headings import Heading, column_for
from eventsim.io.formats.tables.text import TextTable
from eventsim.io.options import Reading

_LINES, _FILES = 1000, 20  # that are looked at


class Survey(NamedTuple):
    """A description of each array or sheet, and the options that are likely to read the source, or why none are."""

    contents: dict[str, str]
    options: Options | None
    problem: str | None = None


def survey(path: Path) -> Survey | None:
    """Of a container of arrays or a workbook. Other sources have none."""
    name = formats.recognise(path).name
    with errors_naming(path):
        if name == "arrays" or (name == "numpy" and not _is_export(path)):
            with opened(path) as arrays:
                contents = {key: array.describe() for key, array in arrays.items()}
                try:
                    return Survey(contents, likely_options(arrays))
                except EventsimError as error:
                    return Survey(contents, None, str(error))
        if name != "csv" or path.suffix.lower() not in WORKBOOKS:
            return None
        sheets = sheets_of(path)
        chosen = {"variable": max(sheets, key=sheets.__getitem__)} if len(sheets) > 1 else {}
        options = _for_text(path, chosen.get("variable"))
        contents = {key: f"a sheet of {rows:,} rows and {columns:,} columns" for key, (rows, columns) in sheets.items()}
        return Survey(contents, None if options is None else chosen | options)


def options_for(path: Path) -> Options | None:
    """The options that are likely to read a file, or a folder with a file per sample or class."""
    try:
        if path.is_dir():
            return _for_folder(path)
        if found := survey(path):
            return found.options
        return _for_text(path) if formats.recognise(path).name in ("csv", "times") else None
    except EventsimError:
        return None


def _for_folder(path: Path) -> Options | None:
    names = folder.recordings_among(folder.names_below(path))
    guesses = [options for name in names[:_FILES] if (options := options_for(path / name))]
    if not guesses:
        return None
    starts = [guess.pop("start", 0) for guess in guesses]
    options = max(guesses, key=guesses.count)
    if start := min(start for start, guess in zip(starts, guesses, strict=True) if guess == options):
        options["start"] = start
    if "/" in names[0] or "label" in options:
        return options
    suffix, prefixes = Path(names[0]).suffix, {name.partition("_")[0] for name in names}
    if all("_" in name for name in names) and 1 < len(prefixes) < len(names):
        return options | {"pattern": f"{{label}}_*{suffix}"}
    return options | {"pattern": f"{{label}}{suffix}"} if options.get("rows") == "sample" else options


def _for_text(path: Path, sheet: str | None = None) -> Options | None:
    for guess in (_for_named_columns, _for_numbers):
        try:
            with errors_naming(path):
                return guess(path, sheet)
        except EventsimError:
            continue
    return None


def _for_named_columns(path: Path, sheet: str | None) -> Options:
    table = TextTable(path, lambda names: any(Heading.of(name).role == "time" for name in names), sheet=sheet)
    time = column_for("time", table.names) or ""
    if Heading.of(time).per_second or (rows := next(table.batches(), None)) is None:
        return {}
    is_camera = column_for("x", table.names) is not None
    return likely_time_unit(numbers_in(rows, time, table.decimal_comma(time)), is_camera)


def _for_numbers(path: Path, sheet: str | None) -> Options | None:
    grid = Grid(path, Reading(rows="sample", variable=sheet))
    lines = list(islice(grid.lines(), _LINES))
    if [len(line) for line in lines[:2]] == [2, 4] and len(set(map(len, lines[1:]))) == 1:
        del lines[0]  # a sensor's width and height
    matrix = np.full((len(lines), max(map(len, lines), default=0)), np.nan)
    for row, line in zip(matrix, lines, strict=True):
        row[: len(line)] = line
    options = likely_options({"": Array.of("", matrix)})
    is_ragged = grid.names is None and not grid.is_rectangular
    if options and (options.get("rows") == "unit" or (is_ragged and options.get("columns") == "unit")):
        options.pop("columns", None)
        options["rows"] = "sample"  # in text a line is more often a trial
    return options


def _is_export(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{KEY}.json" in archive.namelist()
