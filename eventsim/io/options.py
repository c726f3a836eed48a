"""What a user can say about a source: facts that its file lacks, and how to shape it.

`ReadOptions` is the one declaration. Signatures, checks and the command line follow from it, without importing NumPy.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import UnionType
from typing import Annotated, Any, Self, TypedDict, TypeVar, Union, get_args, get_origin

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError, TimeUnitError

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

_AXIS_OF = {word: axis for axis, words in AXES.items() for word in words.split()}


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
        decimal: the decimal mark, `"."` or `","`, if a table's numbers leave it open.
        graded: take a table's `amplitude`, or a raster's values, as amplitudes, which multiply the weights.
        pattern: what the names of a folder's files say, such as `"{label}_u{unit}.txt"` or `"{label}_*.npy"`.
        groups: the cluster groups to keep from a Phy folder, as in `"good,mua"`. By default all but `noise`.
        encoding: how images become spikes: `"latency"` (the default), `"rate"` or `"direct"`. For sound `"audio"` (the
            default), with settings as in `"audio bands=40 step=6"`, or such as `"delta step=0.1"`.
        population: the one population to take from a log.
        units: the ids of the units to keep, as in `"3,7,10-19"`.
        region: `(x, y, width, height)` of the pixels to keep.
        downsample: merge squares of this many pixels a side.
        merge_polarities: make one unit of each pixel.
        trials: a table or NWB file with one row per trial. An NWB source brings its own.
        align: the column of the trials that `window` counts from. By default their start.
        trial_time_unit: as `time_unit`, for a table of trials that does not state it.
        period: cut a sample every so many ms.
        window: `(start, stop)` in ms: around `align`, within each period, or else within each sample.
        drop_unobserved: leave out samples in which an NWB file did not observe every unit.
        drop_empty: leave out samples without events.

    Example:
        >>> options = es.ReadOptions(time_unit="s", window=(0, 500))
        >>> _ = Path("units.csv").write_text("time,unit\\n0.25,0\\n0.75,1\\n")
        >>> es.read("units.csv", **options).times
        array([250.])
    """

    time_unit: Annotated[str | None, "UNIT"]
    rate: Annotated[float | None, "HZ"]
    start: Annotated[float | None, "MS"]
    n_units: Annotated[int | None, "N"]
    sensor: Annotated[Sequence[int] | None, "WIDTH HEIGHT"]
    variable: Annotated[str | Sequence[str] | None, "NAME"]
    columns: Annotated[str | Sequence[str] | None, "LIST"]
    rows: Annotated[str | None, "ROLE"]
    raster: Annotated[str | Sequence[str] | None, "AXES"]
    bin: Annotated[float | None, "MS"]
    time_column: Annotated[str | int | None, "COLUMN"]
    unit_column: Annotated[str | int | None, "COLUMN"]
    sample_column: Annotated[str | int | None, "COLUMN"]
    label: Annotated[str | int | None, "NAME"]
    ignore_columns: Annotated[str | None, "LIST"]
    decimal: Annotated[str | None, "MARK"]
    graded: Annotated[bool, ""]
    pattern: Annotated[str | None, "NAME"]
    groups: Annotated[str | Sequence[str] | None, "LIST"]
    encoding: Annotated[str | None, "NAME"]
    population: Annotated[str | None, "NAME"]
    units: Annotated[str | Iterable[Any] | None, "LIST"]
    region: Annotated[Sequence[int] | None, "X Y WIDTH HEIGHT"]
    downsample: Annotated[int | None, "N"]
    merge_polarities: Annotated[bool, ""]
    trials: Annotated[PathLike | None, "FILE"]
    align: Annotated[str | None, "COLUMN"]
    trial_time_unit: Annotated[str | None, "UNIT"]
    period: Annotated[float | None, "MS"]
    window: Annotated[Sequence[float] | None, "START STOP"]
    drop_unobserved: Annotated[bool, ""]
    drop_empty: Annotated[bool, ""]


OPTIONS = {name: get_args(declared) for name, declared in ReadOptions.__annotations__.items()}
"""The type of each option, and the words for its values on the command line."""

_DESCRIBED = "".join(re.findall(r"(?s)Attributes:\n(.*?)\n\n", ReadOptions.__doc__ or ""))
DESCRIPTIONS = dict(re.findall(r"(?sm)^ +(\w+): (.*?)(?=\n +\w+: |\Z)", _DESCRIBED))

_UNITS = {"MS": "ms", "START STOP": "ms", "HZ": "Hz"}
_FACTS = set(list(OPTIONS)[: list(OPTIONS).index("population")])


def listing_options(function: Function) -> Function:
    """Show each option in place of `**options`, in the signature and the docstring that `help` prints."""
    function.__doc__ = re.sub(r" *\*\*options:.*", lambda _: _DESCRIBED, function.__doc__ or "")
    return with_keywords(
        function, {name: (kind, False if kind is bool else None) for name, (kind, _) in OPTIONS.items()}
    )


def with_keywords(function: Function, keywords: Mapping[str, tuple[Any, Any]]) -> Function:
    """`function`, whose signature has a parameter of each type and default in place of its `**options`."""
    *own, _ = (signature := inspect.signature(function)).parameters.values()
    for name, (kind, default) in keywords.items():
        own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind))
    vars(function)["__signature__"] = signature.replace(parameters=own)
    return function


class Reading:
    """The `ReadOptions`, checked, as attributes. Those that were not given are None, and not among its `vars`."""

    def __init__(self, **options: Any) -> None:
        from eventsim._base.units import in_unit

        for name, value in options.items():
            if name not in OPTIONS:
                raise EventsimError(f"there is no option {name!r}; the options are {', '.join(OPTIONS)}")
            if unit := _UNITS.get(OPTIONS[name][1]):
                options[name] = value = in_unit(f"`{name}`", value, unit)
            if value is not None and not _is_a(value, kind := OPTIONS[name][0]):
                wanted = re.sub(r"[\w.]+\.| \| None|<class '|'>", "", str(kind))
                raise EventsimError(f"`{name}` must be {wanted}, not {value!r}")
            if value is not None and value is not False:
                is_list = name in ("variable", "columns", "raster", "groups") and not isinstance(value, str)
                setattr(self, name, ",".join(value) if is_list else value)
        if self.decimal not in (None, ".", ","):
            raise EventsimError(f"`decimal` is a point or a comma, not {self.decimal!r}")
        for name, unit, least in (("rate", "Hz", 0), ("bin", "milliseconds", 0), ("start", "milliseconds", -math.inf)):
            if name in vars(self) and not least < options[name] < math.inf:
                raise EventsimError(
                    f"`{name}` must be a {'positive ' * (not least)}number of {unit}, not {options[name]}"
                )
        for rivals in (("time_unit", "rate"), ("rows", "columns", "raster"), ("trials", "period")):
            if len(given := [name for name in rivals if name in vars(self)]) > 1:
                raise EventsimError(f"give either `{given[0]}` or `{given[1]}`, not both")
        self._settle_axes()

    def _settle_axes(self) -> None:
        """Check the axes that `rows`, `columns` or `raster` names, and spell them in one way."""
        for name in vars(self).keys() & {"rows", "columns", "raster"}:
            axes = [_AXIS_OF.get(word.strip().casefold(), "?") for word in getattr(self, name).split(",")]
            space = set(axes) - {"sample", "time"}
            is_usual = space in (set(), {"unit"}, {"x", "y"}, {"polarity", "x", "y"}) and len(set(axes)) == len(axes)
            if name == "raster" and not (is_usual and "time" in axes):
                raise EventsimError(
                    "`raster` names each axis once: time, and perhaps sample, and unit or x, y and p; "
                    f"not {self.raster!r}"
                )
            if name == "raster" or axes in (["unit"], ["sample"]):
                setattr(self, name, ",".join(axes))
            elif name == "rows":
                raise EventsimError(f"`rows` is unit or sample, not {self.rows!r}")
        if self.bin is not None and self.raster is None:
            raise EventsimError("`bin` is the width of a raster's bins; name its axes with `raster`")

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONS:
            raise AttributeError(name)
        return None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(vars(self) | changes))

    @property
    def facts(self) -> set[str]:
        """The options given that say what a file is, and not what to make of it."""
        return vars(self).keys() & _FACTS

    @property
    def named_columns(self) -> set[str]:
        """The names, in lower case, and the numbers of the columns that any option picks."""
        given = ",".join(str(value) for name, value in vars(self).items() if name in TABLE_OPTIONS)
        return {name.strip() for name in given.casefold().split(",")}

    @property
    def is_wide(self) -> bool:
        """Whether the user has said that the source is vectors or a raster, and so has no row per spike."""
        return bool(self.rows or self.raster or self.columns in ("unit", "sample"))

    def only(self, names: str, what: str, error: type[EventsimError] = EventsimError) -> None:
        """Refuse the facts, other than these, that were given for `what`."""
        if unused := self.facts - set(names.split()):
            raise error(f"`{min(unused)}` does not apply to {what}")

    @property
    def given_rate(self) -> float | None:
        return self.rate if self.time_unit is None else per_second(self.time_unit)

    def ticks_per_second(self, stated: float | None = None) -> float:
        """What the file states or the user gave. It is never guessed."""
        if stated is not None and self.given_rate not in (None, stated):
            raise EventsimError("it states another time unit than the one given; leave out `time_unit` and `rate`")
        if (rate := stated or self.given_rate) is None:
            raise TimeUnitError(
                "it does not state its time unit. Give `time_unit` as s, ms or us, or `rate` in Hz for sample counts"
            )
        return rate


def _is_a(value: Any, kind: Any) -> bool:
    """`isinstance` for the annotations of the options. NumPy's numbers and arrays count as Python's."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_is_a(value, each) for each in arguments)
    if origin in (Sequence, Iterable):
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        return is_several and (arguments[0] is Any or all(_is_a(each, arguments[0]) for each in value))
    if kind is bool:
        return not isinstance(value, Iterable) and value in (True, False)
    return isinstance(value, {int: Integral, float: Real}.get(kind, origin or kind))


def per_second(unit: str) -> float:
    if (word := unit.strip().casefold()) not in PER_SECOND:
        raise EventsimError(f"{unit!r} is not a known time unit; use s, ms, us or ns")
    return PER_SECOND[word]
