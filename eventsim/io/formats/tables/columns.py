"""Which columns of a table are used as what, and making sure that none of the others changes its meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.outofcore.numbering import Roster
from eventsim.io.formats.tables.cells import distinct_names
from eventsim.io.formats.tables.headings import Heading, column_for, named
from eventsim.io.options import PER_SECOND, Reading

COLUMNS_NEEDED = (
    "A table needs columns such as time_ms and unit, or t_us, x, y and p. "
    "Name them all with `columns`, as in t,x,y,p, or pick two with `time_column` and `unit_column`. "
    "For a line or a column of times per unit, say `rows='unit'` or `columns='unit'`; likewise per sample"
)

_OF_UNITS, _OF_PIXELS = ("unit", "population"), ("x", "y", "polarity")
_MOST_VALUES = 1000  # of a column that tells sessions or electrodes apart
_WATCHED_ROWS = 4096  # that suffice to clear a column which is a measurement of each spike


@dataclass
class Roles:
    """The column of each role that a table has.

    Attributes:
        within: for "unit" and "sample", the columns within which their numbers may start again.
        unused: the other columns, but for those that the user has ruled out.
    """

    of: dict[str, str]
    within: dict[str, list[str]] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)

    def key(self, role: str) -> list[str]:
        """The columns that together name a unit or a sample."""
        return [*self.within.get(role, ()), *([self.of[role]] if role in self.of else [])]

    def described(self, names: Sequence[str]) -> dict[str, str]:
        used = {role: self.key(role) for role in dict.fromkeys([*self.of, *self.within])}
        used["not used"] = [name for name in names if not any(name in key for key in used.values())]
        return {role: (", " if role == "not used" else " + ").join(key) for role, key in used.items() if key}


def listed_columns(given: Any, names: Sequence[str]) -> list[str]:
    """The columns that an option names: one, or several with commas between."""
    if given is None:
        return []
    return [named(each, names) for each in ([given] if given in names else str(given).split(","))]


def renamed(names: Sequence[str], columns: str | None) -> list[str]:
    """The names that the user gives to the columns `names`. A skipped column, "_", gets one that no role has."""
    if columns is None:
        return list(names)
    new = [name.strip() for name in columns.split(",")]
    if len(new) != len(names):
        raise EventsimError(f"it has {len(names)} columns, but `columns` names {len(new)}; write _ for one to skip")
    roles = [Heading.of(name).role for name in new]
    for k, (old, role) in enumerate(zip(names, roles, strict=True)):
        stated = Heading.of(old)
        if role and stated.role not in (None, role) and stated.role in roles:
            raise EventsimError(f"it calls its columns {', '.join(names)}, in another order than `columns`")
        if role == "time" and stated.per_second and Heading.of(new[k]).per_second not in (None, stated.per_second):
            raise EventsimError(f"its column {old} states another time unit than {new[k]}")
        if role == "time" and stated.per_second and not Heading.of(new[k]).per_second:
            new[k] = f"{new[k]}_{next(word for word, rate in PER_SECOND.items() if rate == stated.per_second)}"
    new = [f"_{k}" if name in ("_", "") else name for k, name in enumerate(new, 1)]
    if len(set(new)) < len(new):
        raise EventsimError(f"`columns` has a name twice: {columns}")
    return new


def roles_in(names: Sequence[str], reading: Reading) -> Roles:
    options = {"time": reading.time_column, "unit": reading.unit_column, "sample": reading.sample_column}
    chosen = {role: listed_columns(given, names) for role, given in (options | {"label": reading.label}).items()}
    taken = {*listed_columns(reading.ignore_columns, names), *(name for key in chosen.values() for name in key)}
    free = [name for name in names if name not in taken and not (name[:1] == "_" and name[1:].isdecimal())]
    of = {role: key[-1] for role, key in chosen.items() if key}
    for role in (*chosen, "population", "x", "y", "polarity", "count", *(["amplitude"] if reading.graded else [])):
        if role not in of and (name := column_for(role, free)):
            of[role] = name
    if reading.graded and "amplitude" not in of:
        raise EventsimError(f"`graded` needs a column called amplitude, but its columns are {', '.join(names)}")
    is_sensor = {"x", "y"} <= of.keys() and not chosen["unit"] and ("polarity" in of or "unit" not in of)
    if "time" not in of or not (is_sensor or "unit" in of):
        raise EventsimError(f"its columns are {', '.join(names)}. {COLUMNS_NEEDED}")
    of = {role: name for role, name in of.items() if role not in (_OF_UNITS if is_sensor else _OF_PIXELS)}

    roles = Roles(of)
    spare = [name for name in free if name not in of.values()]
    for role in ["sample"] if is_sensor else ["unit", "sample"]:
        candidates = [name for name in names if name in spare or name == of.get("label")]
        found = [name for name in candidates if Heading.of(name).groups == role]
        roles.within[role] = chosen[role][:-1] if chosen[role] else found
        spare = [name for name in spare if name not in found]
    roles.unused = [name for name in spare if Heading.of(name).role != "amplitude"]
    strange = [name for name in roles.unused if not name.isdecimal() and name.casefold() != "index"]
    if is_sensor and "polarity" not in of and strange and reading.sensor is None:
        raise EventsimError(
            f"it has x and y but no polarity, and also {', '.join(strange)}, so x and y may be the places of neurons. "
            "Name the column of the neurons with `unit_column`, or for a camera give its `sensor`"
        )
    return roles


class Watch:
    """Follows one column, to learn whether it could part what would otherwise be read as one unit or sample.

    Such a column is no property of the unit or the sample, and changes only where a new stretch of rows begins: where
    the sample changes or time steps back. A measurement of each spike changes anywhere.
    """

    def __init__(self, name: str) -> None:
        self.name, self._is_signal = name, Heading.of(name).role == "signal"
        self._values = Roster()
        self._value_of: list[dict[int, int] | None] = [{}, {}]  # of each unit and sample, as long as each has one
        self._last = np.zeros(0, np.int64)
        self._rows = self._changes = self._changes_within = 0
        self._cleared = False

    def add(self, rows: pa.RecordBatch, begins: NDArray[np.bool_], units: NDArray[Any], samples: NDArray[Any]) -> None:
        if self._cleared or pa.types.is_nested(rows[self.name].type):
            return
        if not self._is_signal and len(pc.unique(rows[self.name][:_WATCHED_ROWS])) > _MOST_VALUES:
            self._cleared = True
            return
        names, which = distinct_names(rows[self.name])
        values = self._values.codes(names)[which]
        changes = np.diff(values, prepend=self._last if len(self._last) else values[:1]) != 0
        self._last, self._rows = values[-1:], self._rows + len(values)
        self._changes += int(changes.sum())
        self._changes_within += int((changes & ~begins).sum())
        self._value_of = [
            _still_one_each(known, owners, values)
            for known, owners in zip(self._value_of, (units, samples), strict=True)
        ]
        if self._is_signal and self._value_of == [None, None]:
            raise EventsimError(
                f"the column {self.name} varies from row to row, so the rows may be bins or measurements and not "
                f"spikes. If each row is one spike, say `ignore_columns={self.name!r}`"
            )
        is_note = None in names or len(self._values) > _MOST_VALUES
        self._cleared = not self._is_signal and (is_note or (self._rows > _WATCHED_ROWS and not self._in_stretches))

    @property
    def _in_stretches(self) -> bool:
        return 5 * self._changes_within <= self._changes and 2 * self._changes <= self._rows

    @property
    def parts_the_rows(self) -> bool:
        return not self._cleared and self._value_of == [None, None] and self._in_stretches


def _still_one_each(known: dict[int, int] | None, owners: NDArray[Any], values: NDArray[Any]) -> dict[int, int] | None:
    if known is not None:
        for pair in pc.unique(owners.astype(np.int64) << 32 | values).to_pylist():
            if known.setdefault(pair >> 32, pair & 0xFFFFFFFF) != pair & 0xFFFFFFFF:
                return None
    return known
