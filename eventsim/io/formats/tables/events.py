"""From the rows of a table to spikes."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.outofcore.collector import Importer
from eventsim.data.outofcore.numbering import Pixels, Roster, name_array, natural_order, polarities
from eventsim.data.outofcore.timebase import in_milliseconds
from eventsim.data.spikes import Spikes
from eventsim.io.formats.manifest import Manifest, changed, exported_ids, indices_of
from eventsim.io.formats.populations import Populations
from eventsim.io.formats.tables.cells import (
    MISSING,
    bad_cell,
    check_spelling,
    distinct_names,
    is_blank,
    is_text,
    numbers_in,
    whole_numbers_in,
    without_apostrophe,
)
from eventsim.io.formats.tables.headings import Heading, column_for
from eventsim.io.options import Reading
from eventsim.model.network import INPUT

COLUMNS_NEEDED = (
    "A table needs columns such as time_ms and unit, or t_us, x, y and p. "
    "Name others, or number them from 1, with --time-column and --unit-column"
)


def roles_in(names: Sequence[str], reading: Reading) -> dict[str, str]:
    """The column of each role that the table has."""
    chosen = {
        "time": reading.time_column,
        "unit": reading.unit_column,
        "sample": reading.sample_column,
        "label": reading.label,
    }
    roles = {role: column_for(role, names, name) for role, name in chosen.items() if name is not None}
    free = [name for name in names if name not in roles.values()]
    for role in (*chosen, "population", "x", "y", "polarity"):
        roles[role] = roles.get(role) or column_for(role, free)
    # The amplitudes that spike sorters list are not weights, so only the columns of an export count as graded.
    if "amplitude" in free and "time_ms" in names and "sample" in names:
        roles["amplitude"] = "amplitude"
    is_sensor = roles["x"] and roles["y"] and reading.unit_column is None and (roles["polarity"] or not roles["unit"])
    unused = ("unit", "population") if is_sensor else ("x", "y", "polarity")
    if not roles["time"] or not (is_sensor or roles["unit"]):
        raise EventsimError(f"its columns are {', '.join(names)}. {COLUMNS_NEEDED}")
    return {role: name for role, name in roles.items() if name and role not in unused}


def read_events(
    names: Sequence[str],
    batches: Iterable[pa.RecordBatch],
    reading: Reading,
    decimal_comma: Callable[[str], bool] = lambda name: False,
) -> Spikes | Log:
    """The spikes of a table that someone else wrote."""
    roles = roles_in(names, reading)
    is_sonata = roles["time"] == "timestamps" and roles.get("unit") == "node_ids" and reading.given_rate is None
    rate = reading.ticks_per_second(1000.0 if is_sonata else Heading.of(roles["time"]).per_second)
    commas = {role: decimal_comma(roles[role]) for role in ("time", "amplitude") if role in roles}
    samples = _Samples(roles)
    target = _SensorEvents(roles, reading, rate) if "x" in roles else _UnitEvents(roles, reading, rate)
    for rows in batches:
        codes = samples.codes(rows)
        if "sample" in roles:  # a row without time and unit stands for a sample without spikes
            empty = pc.and_(is_blank(rows[roles["time"]]), is_blank(rows[roles.get("unit") or roles["x"]]))
            if pc.any(empty).as_py():
                rows, codes = rows.filter(pc.invert(empty)), codes[~empty.to_numpy(zero_copy_only=False)]
        if rows.num_rows:
            numbers = {role: numbers_in(rows, roles[role], comma) for role, comma in commas.items()}
            target.add(rows, numbers["time"], codes, numbers.get("amplitude"))
    order, labels = samples.finish()
    data = target.finish(len(order), labels)
    if (order == np.arange(len(order))).all():
        return data
    return data.select(order) if isinstance(data, Log) else data[order]


def read_export(batches: Iterable[pa.RecordBatch], manifest: Manifest, guarded: bool = False) -> Spikes | Log:
    """The spikes of a table that eventsim wrote. With ``guarded``, its text may start with an apostrophe."""

    def texts(column: pa.Array) -> tuple[NDArray[Any], NDArray[Any]]:
        encoded = column.cast(pa.string()).dictionary_encode()
        values = encoded.dictionary.to_pylist()
        return np.array(list(map(without_apostrophe, values)) if guarded else values, str), encoded.indices.to_numpy()

    ids = {name: exported_ids(facts["units"]["unit_ids"]) for name, facts in manifest.populations.items()}
    labels = None if manifest.samples["labels"] is None else np.array(manifest.samples["labels"])
    for batch in batches:
        populations, which = texts(batch["population"]) if manifest.is_log else (np.array([INPUT]), None)
        for i, name in enumerate(populations.tolist()):
            rows = batch if len(populations) == 1 else batch.filter(which == i)
            samples, known = whole_numbers_in(rows, "sample"), ids[name]
            if samples.min() < 0 or samples.max() >= len(manifest.samples["durations"]):
                raise changed("it has new samples")
            if known is not None and known.dtype.kind == "U":
                names, rows_of = texts(rows["unit"])
                units = indices_of(names, known)[rows_of]
            else:
                exact = known is not None and known.dtype.kind == "i"  # ids may have more digits than a float
                units = indices_of(
                    rows["unit"].cast(pa.int64()).to_numpy() if exact else numbers_in(rows, "unit"), known
                )
            if labels is not None and labels.dtype.kind != "b":
                found = np.take(*texts(rows["label"])) if labels.dtype.kind == "U" else numbers_in(rows, "label")
                if not np.array_equal(found, labels[samples]):
                    raise changed("its labels differ")
            importer = manifest.importers[name]
            amplitudes = numbers_in(rows, "amplitude") if importer.graded else None
            importer.add(numbers_in(rows, "time_ms"), units, samples, amplitudes)
    return manifest.finish()


def _codes(rows: pa.RecordBatch, name: str, roster: Roster) -> NDArray[np.int64]:
    names, which = distinct_names(rows[name])
    for i, each in enumerate(names):
        if each is None or isinstance(each, float) or (isinstance(each, str) and each.casefold() in MISSING):
            raise bad_cell(rows, name, int(np.argmax(which == i)), "a name or a whole number")
    return roster.codes(names)[which]


class _Samples:
    """The samples of a table, coded in order of appearance, and the one label of each."""

    def __init__(self, roles: dict[str, str]) -> None:
        self._column, self._label_column = roles.get("sample"), roles.get("label")
        self._roster = Roster()
        self._labels: dict[int, Any] = {}

    def codes(self, rows: pa.RecordBatch) -> NDArray[np.int64]:
        codes = _codes(rows, self._column, self._roster) if self._column else np.zeros(rows.num_rows, np.int64)
        if self._label_column and rows.num_rows:
            labels, which = distinct_names(rows[self._label_column])
            for pair in pc.unique(codes * len(labels) + which).to_pylist():
                code, label = pair // len(labels), labels[pair % len(labels)]
                if label is not None and (earlier := self._labels.setdefault(code, label)) != label:
                    raise EventsimError(
                        f"{self._name(code)} has two labels, {earlier!r} and {label!r}. Give each sample one label "
                        "and an id of its own (--sample-column), or rename a column that is not the label"
                    )
        return codes

    def finish(self) -> tuple[NDArray[np.int64], NDArray[Any] | None]:
        """The codes in the order of their names, and the label of each code."""
        ids = self._roster.names
        if ids.dtype.kind == "i" and len(ids) and ids.min() >= 0 and (span := int(np.ptp(ids)) + 1) > len(ids):
            # A table has no row for a sample without spikes, so it shows as a gap in the numbers.
            if not self._labels and ids.min() <= 1 and span <= 10 * len(ids):
                self._roster.codes(range(ids.min(), ids.max()))
            else:
                warnings.warn(f"the sample numbers have gaps; only the {len(ids)} that occur are kept", stacklevel=2)
        order = natural_order(self._roster.names) if self._column else np.zeros(1, np.int64)
        if not self._labels:
            return order, None
        if unlabelled := set(range(len(order))) - set(self._labels):
            raise EventsimError(f"{self._name(min(unlabelled))} has no label in the column {self._label_column}")
        check_spelling(self._labels.values())
        return order, name_array([self._labels[code] for code in range(len(order))])

    def _name(self, code: int) -> str:
        return f"sample {self._roster.names[code]}" if self._column else "the table, which is one sample,"


class _UnitEvents:
    def __init__(self, roles: dict[str, str], reading: Reading, rate: float) -> None:
        self._roles, self._rate = roles, rate
        self._populations = Populations(reading, "amplitude" in roles)

    def add(self, rows: pa.RecordBatch, times: NDArray[Any], samples: NDArray[Any], amplitudes: Any) -> None:
        times, column = in_milliseconds(times, self._rate), self._roles.get("population")
        names, which = distinct_names(rows[column]) if column else (["spikes"], np.zeros(len(times)))
        for i, name in enumerate(names):
            importer, roster = self._populations.declare("" if name is None else str(name))
            own = which == i
            units = _codes(rows if own.all() else rows.filter(own), self._roles["unit"], roster)
            importer.add(times[own], units, samples[own], None if amplitudes is None else amplitudes[own])

    def finish(self, n_samples: int, labels: Any) -> Spikes | Log:
        return self._populations.finish(n_samples, labels=labels)


class _SensorEvents:
    """Without samples the table is a camera's recording, and starts at its first event like any other."""

    def __init__(self, roles: dict[str, str], reading: Reading, rate: float) -> None:
        self._roles, self._rate = roles, rate
        self._pixels, self._importer = Pixels(reading.sensor), Importer(reading.start, "amplitude" in roles)
        self._rebased = "sample" not in roles and reading.start is None

    def add(self, rows: pa.RecordBatch, times: NDArray[Any], samples: NDArray[Any], amplitudes: Any) -> None:
        x, y = (whole_numbers_in(rows, self._roles[axis]) for axis in "xy")
        on = np.zeros(len(x), bool)
        if name := self._roles.get("polarity"):
            column = rows[name]
            if is_text(column):
                column = pc.replace_substring_regex(
                    pc.replace_substring_regex(column, "(?i)^(true|on)$", "1"), "(?i)^(false|off)$", "0"
                )
            on = polarities(numbers_in(rows.set_column(rows.column_names.index(name), name, column), name))
        self._importer.add(in_milliseconds(times, self._rate), self._pixels.encode(x, y, on), samples, amplitudes)

    def finish(self, n_samples: int, labels: Any) -> Spikes:
        details = self._pixels.details(channels=2 if "polarity" in self._roles else 1)
        if self._rebased and np.isfinite(first := self._importer.earliest):
            details |= {"shift": first, "origins": first}
        return self._importer.finish(n_samples, labels=labels, **details)
