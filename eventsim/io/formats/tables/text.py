"""Delimited text as people save it: any usual separator, lines above the header, comments and empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar

_SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", _SPACES)
_HEAD_LINES = 1000
_LONGEST_LINE = 2**16
_BLOCK_CHARACTERS = 2**22
_COMMENT = ("#", "%", "```")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


class TextTable:
    """A table whose cells are all text.

    Args:
        is_header: tells the header from the lines above it. Without it there is none, and columns are "1", "2", ...
        single_column: each line is one cell; a first line that is no number is the header.
    """

    def __init__(
        self, path: Path, is_header: Callable[[list[str]], bool] | None = None, single_column: bool = False
    ) -> None:
        self._path = path
        with self._open() as file:
            head = [line.rstrip("\n") for line in islice(iter(lambda: _decoded(file.readline), ""), _HEAD_LINES)]
        if single_column:
            self._separator = "\x1f"
            first = next((i for i, line in enumerate(head) if _has_content(line)), None)
            titled = first is not None and bool(re.fullmatch(r"\D+", head[first])) and not _NUMBER.match(head[first])
            self._skipped, self.names = (
                (first + 1, [head[first].strip()]) if first is not None and titled else (0, ["1"])
            )
        else:
            self._separator, self._skipped, self.names = _with_header(head, is_header) if is_header else _bare(head)
        self._padded_quotes = self._skipped > 0 and f'{self._separator} "' in head[self._skipped - 1]
        rows = [_split(line, self._separator) for line in head[self._skipped :] if _has_content(line)]
        self._head = [row for row in rows if len(row) >= len(self.names)]
        self._width = max(len(self.names), len(rows[0]) if rows else 0)

    def decimal_comma(self, name: str, decimal: str | None = None) -> bool:
        """Whether this column is written like 12,5. ``decimal`` is the mark, if the user has named it."""
        if decimal is not None:
            return decimal == ","
        cells = [row[self.names.index(name)] for row in self._head]
        commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
        if points and not commas and all(map(_THOUSANDS.fullmatch, points)) and self._may_group_digits(cells, points):
            raise EventsimError(
                f"the point in {points[0]!r} (column {name}) may mark decimals or thousands; "
                "say which mark is the decimal one, as in `decimal='.'`"
            )
        if (
            commas
            and self._separator != ";"
            and all(re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", c) for c in commas)
        ):
            raise EventsimError(
                f"the comma in {commas[0]!r} (column {name}) may mark decimals or thousands; "
                "say which mark is the decimal one, as in `decimal=','`"
            )
        return bool(commas) or (self._separator == ";" and not any("." in "".join(row) for row in self._head))

    def _may_group_digits(self, cells: list[str], points: list[str]) -> bool:
        """Semicolons come from where 1.234 means 1234. And no way to write decimals gives 950 beside 12.500."""
        if self._separator == ";":
            others = (cell for row in self._head for cell in row if "." in cell and _NUMBER.fullmatch(cell))
            return all(map(_THOUSANDS.fullmatch, others))
        return any(cell.endswith("0") for cell in points) and any(cell.isdecimal() and int(cell) for cell in cells)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows that are not empty, with the spaces around each cell removed."""
        with self._open() as file, progress_bar("reading", self._path.stat().st_size) as advance:
            for _ in range(self._skipped):
                _decoded(file.readline)
            while text := _decoded(file.read, _BLOCK_CHARACTERS):
                text += _decoded(file.readline)
                while (
                    text.count('"') % 2
                    and len(text) < _BLOCK_CHARACTERS + _LONGEST_LINE
                    and (more := _decoded(file.readline))
                ):
                    text += more  # a quoted cell may span lines
                if (rows := self._parsed(text)).num_rows:
                    yield rows
                advance(len(text))

    def whole(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), pa.schema((name, pa.string()) for name in self.names))

    def _open(self) -> io.TextIOWrapper:
        return self._path.open(encoding="utf-8-sig")

    def _parsed(self, text: str) -> pa.RecordBatch:
        separator = self._separator
        if separator == _SPACES:
            lines = pc.utf8_trim_whitespace(pa.array([text]))
            if pc.match_substring_regex(lines, r"\t|  | \n|\n ")[0].as_py():
                lines = pc.replace_substring_regex(pc.replace_substring_regex(lines, r"[ \t]+", " "), r" ?\n ?", "\n")
            text = lines[0].as_py()
        elif self._padded_quotes:
            text = text.replace(f'{separator} "', f'{separator}"')
        ragged: list[str] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            if (_has_content(row.text) or "\n" in row.text.strip()) and not ragged:
                ragged.append(row.text)
            return "skip"

        keys = [str(i) for i in range(self._width)]
        data = f"{text}\n".encode()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
        columns = [_trimmed(column.combine_chunks()) for column in table.columns]
        filled = [pc.not_equal(column, "") for column in columns]
        keep = reduce(pc.or_, filled)
        if any(mark in text for mark in _COMMENT):
            comments = pc.match_substring_regex(columns[0], r"^(#($|[ #])|% |```)")
            self._check_comments([column.filter(comments).to_pylist() for column in columns])
            keep = pc.and_not(keep, comments)
        if '"' in text:
            for column in columns:
                for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
                    self._check_quoted(cell)
        for extra in filled[len(self.names) :]:
            if (row := pc.index(pc.and_(extra, keep), True).as_py()) >= 0:
                ragged.append(separator.join(column[row].as_py() for column in columns))
        if ragged:
            raise EventsimError(
                f"the row {ragged[0][:200]!r} does not have the table's {len(self.names)} cells. "
                "The file may be cut off, or a cell may have a separator or an unclosed quote in it"
            )
        rows = pa.record_batch(columns[: len(self.names)], self.names)
        return rows if pc.all(keep, min_count=0).as_py() else rows.filter(keep)

    def _looks_like_a_row(self, cells: Sequence[str], first: int = 0) -> bool:
        """Whether ``cells``, from ``first`` on, are numbers where the table has numbers."""
        numeric = [k for k in range(first, len(self.names)) if all(_NUMBER.fullmatch(row[k]) for row in self._head[:3])]
        is_number = [bool(_NUMBER.fullmatch(cells[k])) for k in numeric if k < len(cells)]
        return len(cells) >= len(self.names) and any(is_number) and (all(is_number) or not self._head)

    def _check_comments(self, columns: list[list[str]]) -> None:
        for cells in zip(*columns, strict=True):
            if self._looks_like_a_row(cells, first=1):
                raise EventsimError(
                    f"the row {self._separator.join(cells)[:200]!r} starts like a comment but has a spike's cells; "
                    f"delete the row, or the {cells[0][0]} that begins it"
                )

    def _check_quoted(self, cell: str) -> None:
        first, *others = cell.split("\n")
        if any(self._looks_like_a_row(_split(line, self._separator)) for line in others):
            raise EventsimError(f"the quote before {first[:60]!r} is not closed on its line, and takes in later rows")


def ends_its_line(path: Path) -> bool:
    """Whether a file that is not empty ends as a line does."""
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() in b"\r\n"


def _decoded(read: Callable[[int], str], size: int = _LONGEST_LINE) -> str:
    try:
        return read(size)
    except UnicodeDecodeError:
        raise EventsimError("it is not UTF-8 text; if it is a table, save it as CSV (UTF-8)") from None


def _trimmed(cells: pa.Array) -> pa.Array:
    """A cell that an apostrophe marks as text stays as it is."""
    marked, trimmed = pc.starts_with(cells, "'"), pc.utf8_trim_whitespace(cells)
    return pc.if_else(marked, cells, trimmed) if pc.any(marked).as_py() else trimmed


def _has_content(line: str) -> bool:
    return bool(line.strip(' \t,;|"')) and not line.lstrip().startswith(_COMMENT)


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"))]


def _with_header(head: list[str], is_header: Callable[[list[str]], bool]) -> tuple[str, int, list[str]]:
    """The separator, the lines up to the data, and the names. Of several likely headers, the last counts."""
    found = None
    for i, line in enumerate(head[:100]):
        for separator in _SEPARATORS:
            names = _split(line.lstrip("#% ") if line.startswith(_COMMENT) else line, separator)
            if any(map(_NUMBER.fullmatch, names)) and found:
                return found
            while names and not names[-1]:
                names.pop()
            if names and (separator in line or separator == _SPACES) and is_header(names):
                if len(set(filter(None, names))) < len(list(filter(None, names))):
                    raise EventsimError(f"its header names a column twice: {line[:200]!r}")
                found = separator, i + 1, [name or str(number) for number, name in enumerate(names, 1)]
                break
    if found is None:
        raise NoHeaderError(next(filter(_has_content, head), ""))
    return found


def _bare(head: list[str]) -> tuple[str, int, list[str]]:
    line = next(filter(_has_content, head), "")
    separator = next(
        (each for each in (";", "|") if each in line), "," if len(line.split()) < 2 or ", " in line else _SPACES
    )
    cells = _split(line.rstrip(separator), separator)
    titled = bool(cells) and not any(map(_NUMBER.fullmatch, cells))
    return separator, head.index(line) + 1 if titled else 0, [str(number + 1) for number in range(len(cells))]


class NoHeaderError(EventsimError):
    def __init__(self, first_line: str) -> None:
        super().__init__(f"no line names the columns that are needed; the first is {first_line[:100]!r}")
