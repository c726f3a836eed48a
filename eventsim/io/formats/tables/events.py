"""From the rows of a table to spikes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.account import note_columns
from eventsim.data.log import Log
from eventsim.data.outofcore.collector import Importer
from eventsim.data.outofcore.numbering import Pixels, Roster, polarities
from eventsim.data.outofcore.timebase import in_milliseconds, since
from eventsim.data.spikes import Spikes
from eventsim.io.formats.populations import Populations
from eventsim.io.formats.tables.cells import (
    bad_cell,
    is_blank,
    is_text,
    small_indices,
    stored_numbers_in,
    whole_numbers_in,
)
from eventsim.io.formats.tables.columns import Roles, Watch, roles_in
from eventsim.io.formats.tables.headings import Heading
from eventsim.io.formats.tables.samples import Samples, key_codes
from eventsim.io.options import Reading

MOST_COUNT = 10_000  # spikes of one unit in one row


def read_events(
    names: Sequence[str],
    batches: Iterable[pa.RecordBatch],
    reading: Reading,
    decimal_comma: Callable[[str], bool] = lambda name: False,
    stated_rate: float | None = None,
    n_rows: int = 0,
) -> Spikes | Log:
    """The spikes of a table that someone else wrote. Its file may tell the ticks in a second, and `n_rows`."""
    roles = roles_in(names, reading)
    time = roles.of["time"]
    is_sonata = time == "timestamps" and roles.of.get("unit") == "node_ids" and reading.given_rate is None
    rate = reading.ticks_per_second(stated_rate or (1000.0 if is_sonata else Heading.of(time).per_second))
    commas = {role: decimal_comma(roles.of[role]) for role in ("time", "amplitude") if role in roles.of}
    samples, watches, counts = Samples(roles), list(map(Watch, roles.unused)), _Counts(roles.of.get("count"))
    target = _SensorEvents(roles.of, reading, n_rows) if "x" in roles.of else _UnitEvents(roles, reading, n_rows)
    last = (np.inf, -1)
    for rows in batches:
        codes = samples.codes(rows)
        if roles.key("sample"):  # a row without time and unit stands for a sample without spikes
            empty = pc.and_(is_blank(rows[time]), is_blank(rows[roles.of.get("unit") or roles.of["x"]]))
            if pc.any(empty).as_py():
                rows, codes = rows.filter(pc.invert(empty)), codes[~empty.to_numpy(zero_copy_only=False)]
        if not rows.num_rows:
            continue
        numbers = {role: stored_numbers_in(rows, roles.of[role], comma) for role, comma in commas.items()}
        times, units = target.times(numbers["time"], rate), target.codes(rows)
        if watches or samples.label_watch:
            trials = samples.without_labels(codes)
            begins = (np.diff(times, prepend=last[0]) < 0) | (np.diff(trials, prepend=last[1]) != 0)
            last = times[-1], trials[-1]
            for watch in watches:
                watch.add(rows, begins, units, codes)
            if samples.label_watch:
                samples.label_watch.add(rows, begins, np.zeros_like(units), trials)
        target.add(*counts.repeated(rows, times, units, codes, numbers.get("amplitude")))
    counts.check()
    if name := next((watch.name for watch in watches if watch.parts_the_rows), None):
        as_samples, as_units = (",".join([name, *roles.key(role)]) for role in ("sample", "unit"))
        raise EventsimError(
            f"the rows start again for each value of the column {name}, and would be laid on top of each other. Say "
            f"`sample_column={as_samples!r}` or `unit_column={as_units!r}`, or else `ignore_columns={name!r}`"
        )
    order, labels = samples.finish()
    data = target.finish(len(order), labels)
    note_columns(roles.described(names))
    if (order == np.arange(len(order))).all():
        return data
    return data.select(order) if isinstance(data, Log) else data[order]


class _Counts:
    """A column that says how many spikes each row stands for, if there is one."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._rows: Counter[tuple[int, int]] = Counter()  # by unit and count

    def repeated(self, rows: pa.RecordBatch, times: Any, units: Any, *others: Any) -> Sequence[Any]:
        if self._name is None:
            return times, units, *others
        counts = whole_numbers_in(rows, self._name)
        if not (usable := (counts >= 0) & (counts <= MOST_COUNT)).all():
            raise bad_cell(rows, self._name, int(usable.argmin()), f"a count of spikes from 0 to {MOST_COUNT:,}")
        pairs, sizes = np.unique(units.astype(np.int64) << 32 | counts, return_counts=True)
        self._rows.update(
            {divmod(pair, 2**32): size for pair, size in zip(pairs.tolist(), sizes.tolist(), strict=True)}
        )
        return [None if column is None else np.repeat(column, counts) for column in (times, units, *others)]

    def check(self) -> None:
        if max(self._rows.values(), default=0) > 1 and all(count == size for (_, count), size in self._rows.items()):
            raise EventsimError(
                f"the column {self._name} looks like each unit's total, not the spikes of each row; "
                f"if so, say `ignore_columns={self._name!r}`"
            )


class _UnitEvents:
    def __init__(self, roles: Roles, reading: Reading, n_rows: int) -> None:
        self._roles, self._tick = roles, reading.rate and 1000 / reading.rate
        self._populations = Populations(reading, "amplitude" in roles.of)
        if "population" not in roles.of:
            self._populations.declare("spikes")[0].expect(n_rows)
        self._units = Roster()  # (population, ..., unit)
        self._places = np.zeros((0, 2), np.int64)  # of each: its population, and its code there
        self._names = Roster()
        self._code_of = np.zeros(0, np.int32)  # by id, where units are small whole numbers; -1 until one occurs

    def times(self, ticks: NDArray[Any], rate: float) -> NDArray[np.float64]:
        return in_milliseconds(ticks, rate)

    def codes(self, rows: pa.RecordBatch) -> NDArray[Any]:
        is_alone = len(self._roles.key("unit")) == 1 and "population" not in self._roles.of
        if not is_alone or (ids := small_indices(rows[self._roles.of["unit"]])) is None:
            return self._codes_by_name(rows)
        if (more := int(ids.max()) + 1 - len(self._code_of)) > 0:
            self._code_of = np.append(self._code_of, np.full(more, -1, np.int32))
        if (codes := self._code_of.take(ids)).min() < 0:
            new = codes < 0
            self._code_of[ids[new]] = codes[new] = self._codes_by_name(rows.filter(new))
        return codes

    def _codes_by_name(self, rows: pa.RecordBatch) -> NDArray[np.int64]:
        population = [self._roles.of["population"]] if "population" in self._roles.of else []
        codes = key_codes(rows, [*population, *self._roles.key("unit")], self._units)
        new = []
        for key in self._units.keys[len(self._places) :]:
            name, unit = (str(key[0]), key[1:]) if population else ("spikes", key)
            new.append((*self._names.codes([name]), *self._populations.declare(name)[1].codes([unit])))
        self._places = np.concatenate([self._places, np.array(new, np.int64).reshape(-1, 2)])
        return codes

    def add(self, times: NDArray[Any], codes: NDArray[Any], samples: NDArray[Any], amplitudes: Any) -> None:
        if len(self._names) == 1:  # so the codes are its own
            return self._populations.declare(self._names.keys[0])[0].add(times, codes, samples, amplitudes)
        for i, name in enumerate(self._names.keys):
            own = self._places[codes, 0] == i
            graded = None if amplitudes is None else amplitudes[own]
            self._populations.declare(name)[0].add(times[own], self._places[codes[own], 1], samples[own], graded)

    def finish(self, n_samples: int, labels: Any) -> Spikes | Log:
        for name in self._names.keys:
            roster = self._populations.declare(name)[1]
            # Ids that never repeat across channels are names enough.
            repeat = len({key[-1] for key in roster.keys}) < len(roster)
            roster.rename([":".join(map(str, key)) if repeat else key[-1] for key in roster.keys])
        data = self._populations.finish(n_samples, labels=labels)
        return data._with(resolution=self._tick) if isinstance(data, Spikes) else data


class _SensorEvents:
    """Without samples the table is a camera's recording, and starts at its first event like any other."""

    def __init__(self, roles: dict[str, str], reading: Reading, n_rows: int) -> None:
        self._roles = roles
        self._pixels, self._importer = Pixels(reading.sensor), Importer(reading.start, "amplitude" in roles)
        self._importer.expect(n_rows)
        self._rebased = "sample" not in roles and reading.start is None
        self._zero: Any = None  # the tick of the first row
        self._origin = 0.0

    def times(self, ticks: NDArray[Any], rate: float) -> NDArray[np.float64]:
        if self._rebased and self._zero is None:
            self._zero, self._origin = ticks[0].item(), float(in_milliseconds(ticks[:1], rate)[0])
        return in_milliseconds(ticks, rate, self._zero or 0)

    def codes(self, rows: pa.RecordBatch) -> NDArray[Any]:
        x, y = (
            (stored_numbers_in if pa.types.is_integer(rows[name].type) else whole_numbers_in)(rows, name)
            for name in (self._roles["x"], self._roles["y"])
        )
        on = np.zeros(len(x), bool)
        if name := self._roles.get("polarity"):
            column = rows[name]
            if is_text(column):
                column = pc.replace_substring_regex(
                    pc.replace_substring_regex(column, "(?i)^(true|on)$", "1"), "(?i)^(false|off)$", "0"
                )
            on = polarities(stored_numbers_in(rows.set_column(rows.column_names.index(name), name, column), name))
        return self._pixels.encode(x, y, on)

    def add(self, *events: Any) -> None:
        self._importer.add(*events)

    def finish(self, n_samples: int, labels: Any) -> Spikes:
        details = self._pixels.details(channels=2 if "polarity" in self._roles else 1)
        if self._rebased and np.isfinite(first := self._importer.earliest):
            details |= {"shift": first, "origins": since(self._origin, -first)}
        return self._importer.finish(n_samples, labels=labels, **details)
