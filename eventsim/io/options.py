"""What a user can say about a source: facts that its file lacks, and how to shape it."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import UnionType
from typing import Any, Self, TypedDict, TypeVar, Union, get_args, get_origin

import numpy as np

from eventsim._base.atomic import PathLike
from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError

Function = TypeVar("Function", bound=Callable[..., Any])

_SPELLINGS = {
    1.0: "s sec secs second seconds",
    1e3: "ms msec msecs millis millisecond milliseconds",
    1e6: "us μs usec μsec usecs micros microsecond microseconds",
    1e9: "ns nsec nanosecond nanoseconds",
}
PER_SECOND = {word: rate for rate, words in _SPELLINGS.items() for word in words.split()}

TABLE_OPTIONS = ("time_column", "unit_column", "sample_column", "label", "ignore_columns")
"""The options that name columns."""

AXES = {
    "sample": "sample samples trial trials",
    "time": "time times t bin bins step steps",
    "unit": "unit units neuron neurons channel channels",
    "polarity": "polarity p",
    "y": "y",
    "x": "x",
}
"""The axes that a raster can have, in the order in which events are kept, and the words for each."""


class ReadOptions(TypedDict, total=False):
    """The options of `read`, `open` and `convert`. On the command line each is `--name`, with `-` for `_`.

    A format is refused the facts that it has no use for. Shaping steps, from `units` on, apply in this order.

    Attributes:
        time_unit: `"s"`, `"ms"`, `"us"` or `"ns"`, where the file does not state it.
        rate: in Hz, for times that count samples or steps, or for the bins of a raster.
        start: the time, in ms on the source's clock, at which samples begin. Of a raster, that of its first bin.
        n_units: how many units there are, silent ones included.
        sensor: `(width, height)` in pixels.
        variable: the array or group of a container, several as in `"a,b"`, or the sheet of a workbook.
        columns: a name for each column of a table without a header or of an `[event, column]` array, as in
            `"t,x,y,p"`; `_` skips one. Or `"unit"` or `"sample"`, if each column has the times of one.
        rows: `"unit"` or `"sample"`, if each line, row, cell or vector has the times of one.
        raster: the axes of an array of counts, as in `"sample,time,unit"` or `"time,p,y,x"`.
        bin: the width of a raster's bins, in ms.
        time_column: a table's times, by name or by number from 1.
        unit_column: a table's units. Several columns, as in `"channel,unit"`, give a unit for each combination.
        sample_column: a table's samples, likewise.
        label: the column of labels in the table or among the trials, or the `[sample]` array that has them.
        ignore_columns: columns to pass over, as in `"block,count"`.
        decimal: `"."` or `","`, where a table's numbers leave it open.
        graded: take a table's `amplitude`, or a raster's values, as amplitudes, which multiply the weights.
        pattern: what the names of a folder's files say, such as `"{label}_u{unit}.txt"` or `"{label}_*.npy"`.
        groups: the cluster groups to keep from a Phy folder, such as `["good"]`. By default all but `noise`.
        encoding: how images become spikes: `"latency"`, `"rate"` or `"direct"`.
        population: the one population to take from a log.
        units: the ids of the units to keep.
        region: `(x, y, width, height)` of the pixels to keep.
        downsample: merge squares of this many pixels a side.
        merge_polarities: make one unit of each pixel.
        trials: a table or NWB file with one row per trial. An NWB source brings its own.
        align: the column of the trials that `window` counts from. By default their start.
        trial_time_unit: as `time_unit`, for a table of trials that does not state it.
        period: cut a sample every so many ms.
        window: `(start, stop)` in ms: around `align`, within each period, or else within each sample.
        drop_unobserved: leave out trials in which an NWB file did not observe every unit.
        drop_empty: leave out samples without events.

    Example:
        >>> options = es.ReadOptions(time_unit="s", window=(0, 500))
        >>> _ = Path("units.csv").write_text("time,unit\\n0.25,0\\n0.75,1\\n")
        >>> es.read("units.csv", **options).times
        array([250.])
    """

    time_unit: str | None
    rate: float | None
    start: float | None
    n_units: int | None
    sensor: Sequence[int] | None
    variable: str | Sequence[str] | None
    columns: str | Sequence[str] | None
    rows: str | None
    raster: str | Sequence[str] | None
    bin: float | None
    time_column: str | int | None
    unit_column: str | int | None
    sample_column: str | int | None
    label: str | int | None
    ignore_columns: str | None
    decimal: str | None
    graded: bool
    pattern: str | None
    groups: Sequence[str] | None
    encoding: str | None
    population: str | None
    units: Iterable[Any] | None
    region: Sequence[int] | None
    downsample: int | None
    merge_polarities: bool
    trials: PathLike | None
    align: str | None
    trial_time_unit: str | None
    period: float | None
    window: Sequence[float] | None
    drop_unobserved: bool
    drop_empty: bool


_NAMES = list(ReadOptions.__annotations__)
_FIRST_STEP = _NAMES.index("units")


def listing_options(function: Function) -> Function:
    """Show each option in place of `**options`, in the signature and the docstring that `help` prints."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=False if kind is bool else None, annotation=kind
        )
        for name, kind in ReadOptions.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *options])
    if function.__doc__ and (described := re.search(r"Attributes:\n(.*?)\n\n", ReadOptions.__doc__ or "", re.DOTALL)):
        function.__doc__ = re.sub(r" *\*\*options:.*", lambda _: described[1], function.__doc__)
    return function


class _Options:
    """Some of the `ReadOptions` as attributes, which are None where they were not given."""

    def __init__(self, **options: Any) -> None:
        vars(self).update({name: value for name, value in options.items() if value is not None and value is not False})

    def __getattr__(self, name: str) -> Any:
        if name not in _NAMES:
            raise AttributeError(name)
        return None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(vars(self) | changes))


class Shaping(_Options):
    """What to make of a recording."""


class Reading(_Options):
    """Facts that a file does not state."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.decimal not in (None, ".", ","):
            raise EventsimError(f"`decimal` is a point or a comma, not {self.decimal!r}")
        if self.time_unit is not None and self.rate is not None:
            raise EventsimError("give either a time unit or a sampling rate, not both")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise EventsimError(f"the rate must be a positive number of Hz, not {self.rate}")
        if self.start is not None and not math.isfinite(self.start):
            raise EventsimError(f"the start must be a number of milliseconds, not {self.start}")
        for name in ("variable", "columns", "raster"):
            if not isinstance(value := getattr(self, name), str | None):
                setattr(self, name, ",".join(value))
        self._settle_layout()

    def _settle_layout(self) -> None:
        """Check `rows`, `columns`, `raster` and `bin`, and spell their axes in one way."""
        given = vars(self)
        if len(layouts := [name for name in ("rows", "columns", "raster") if name in given]) > 1:
            raise EventsimError(f"give either `{layouts[0]}` or `{layouts[1]}`, not both")
        for name in layouts:
            axes = [_axis(word) for word in given[name].split(",")]
            if name == "raster":
                space = {axis for axis in axes if axis not in ("sample", "time")}
                is_usual = space in (set(), {"unit"}, {"x", "y"}, {"polarity", "x", "y"})
                if not is_usual or "time" not in axes or len(set(axes)) < len(axes):
                    raise EventsimError(
                        f"`raster` names each axis once: time, and perhaps sample, and unit or x, y and p; "
                        f"not {self.raster!r}"
                    )
            elif axes not in (["unit"], ["sample"]):
                if name == "rows":
                    raise EventsimError(f"`rows` is unit or sample, not {self.rows!r}")
                continue
            given[name] = ",".join(map(str, axes))
        if self.bin is not None:
            checked_time("`bin`", self.bin)
            if self.raster is None:
                raise EventsimError("`bin` is the width of a raster's bins; name its axes with `raster`")

    @property
    def is_wide(self) -> bool:
        """Whether the user has said that the source is vectors or a raster, and so has no row per spike."""
        return bool(self.rows or self.raster or self.columns in ("unit", "sample"))

    def only(self, names: str, what: str, error: type[EventsimError] = EventsimError) -> None:
        """Refuse the options, other than these, that were given for `what`."""
        if unused := set(vars(self)) - {"population", *names.split()}:
            raise error(f"`{min(unused)}` does not apply to {what}")

    @property
    def given_rate(self) -> float | None:
        return self.rate if self.time_unit is None else per_second(self.time_unit)

    def ticks_per_second(self, stated: float | None = None) -> float:
        """What the file states or the user gave. It is never guessed."""
        if stated is not None and self.given_rate not in (None, stated):
            raise EventsimError("it states another time unit than the one given; leave out `time_unit` and `rate`")
        if (rate := stated or self.given_rate) is None:
            raise EventsimError(
                "it does not state its time unit. Give `time_unit` as s, ms or us, or `rate` in Hz for sample counts"
            )
        return rate


def _axis(word: str) -> str | None:
    return next((axis for axis, words in AXES.items() if word.strip().casefold() in words.split()), None)


def parse_options(options: Mapping[str, Any]) -> tuple[Reading, Shaping]:
    for name, value in options.items():
        if name not in _NAMES:
            raise EventsimError(f"there is no option {name!r}; the options are {', '.join(_NAMES)}")
        if value is not None and not _is_a(value, kind := ReadOptions.__annotations__[name]):
            wanted = re.sub(r"[\w.]+\.| \| None|<class '|'>", "", str(kind))
            raise EventsimError(f"`{name}` must be {wanted}, not {value!r}")
    reading = {name: value for name, value in options.items() if name in _NAMES[:_FIRST_STEP]}
    return Reading(**reading), Shaping(**{name: value for name, value in options.items() if name not in reading})


def _is_a(value: Any, kind: Any) -> bool:
    """`isinstance` for the annotations of the options. NumPy's numbers and arrays count as Python's."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_is_a(value, each) for each in arguments)
    if origin in (Sequence, Iterable):
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        return is_several and (arguments[0] is Any or all(_is_a(each, arguments[0]) for each in value))
    return isinstance(value, {int: Integral, float: Real, bool: Integral | np.bool_}.get(kind, origin or kind))


def given(options: Reading | Shaping) -> dict[str, Any]:
    """The options that are set."""
    return dict(vars(options))


def per_second(unit: str) -> float:
    if (word := unit.strip().casefold()) not in PER_SECOND:
        raise EventsimError(f"{unit!r} is not a known time unit; use s, ms, us or ns")
    return PER_SECOND[word]
