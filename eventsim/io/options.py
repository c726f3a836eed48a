"""What a user can say about a source: facts that its file lacks, and how to shape it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError

_SPELLINGS = {
    1.0: "s sec secs second seconds",
    1e3: "ms msec msecs millis millisecond milliseconds",
    1e6: "us μs usec μsec usecs micros microsecond microseconds",
    1e9: "ns nsec nanosecond nanoseconds",
}
PER_SECOND = {word: rate for rate, words in _SPELLINGS.items() for word in words.split()}


@dataclass(frozen=True)
class Reading:
    """Facts that a file does not state. A format is refused those that it has no use for.

    Attributes:
        time_unit: "s", "ms", "us" or "ns".
        rate: in Hz, for times that count samples or steps.
        start: the time, in ms on the source's clock, at which samples begin.
        n_units: how many units there are, silent ones included.
        sensor: ``(width, height)``.
        time_column, unit_column, sample_column, label: columns of a table, by name or by number from 1.
        pattern: the names of text files of times, such as ``"{label}_u{unit}.txt"``.
        groups: the cluster groups to keep from a Phy folder, such as ``["good"]``.
        encoding: how images become spikes: "latency", "rate" or "direct".
        population: the one population to take from a log.
    """

    time_unit: str | None = None
    rate: float | None = None
    start: float | None = None
    n_units: int | None = None
    sensor: Sequence[int] | None = None
    time_column: str | None = None
    unit_column: str | None = None
    sample_column: str | None = None
    label: str | None = None
    pattern: str | None = None
    groups: Sequence[str] | None = None
    encoding: str | None = None
    population: str | None = None

    def __post_init__(self) -> None:
        if self.time_unit is not None and self.rate is not None:
            raise EventsimError("give either a time unit or a sampling rate, not both")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise EventsimError(f"the rate must be a positive number of Hz, not {self.rate}")
        if self.start is not None and not math.isfinite(self.start):
            raise EventsimError(f"the start must be a number of milliseconds, not {self.start}")

    @property
    def given_rate(self) -> float | None:
        return self.rate if self.time_unit is None else per_second(self.time_unit)

    def ticks_per_second(self, stated: float | None = None) -> float:
        """What the file states or the user gave. It is never guessed."""
        if stated is not None and self.given_rate not in (None, stated):
            raise EventsimError("it states another time unit than the one given; leave out --time-unit and --rate")
        if (rate := stated or self.given_rate) is None:
            raise EventsimError(
                "it does not state its time unit. Give --time-unit s, ms or us, or --rate HZ for sample counts "
                "(in Python, time_unit= or rate=)"
            )
        return rate


@dataclass(frozen=True)
class Shaping:
    """What to make of a recording, in this order.

    Attributes:
        units: the ids of the units to keep.
        region: ``(x, y, width, height)`` of the pixels to keep.
        downsample: merge squares of this many pixels a side.
        merge_polarities: make one unit of each pixel.
        trials: a table or NWB file with one row per trial. An NWB source brings its own.
        align: the column of the trials that ``window`` counts from. By default their start.
        trial_time_unit: for a table of trials that does not state it.
        period: cut a sample every so many ms.
        window: ``(start, stop)`` in ms: around ``align``, within each period, or else within each sample.
        drop_unobserved: leave out trials in which an NWB file did not observe every unit.
        drop_empty: leave out samples without events.
    """

    units: Sequence[Any] | None = None
    region: Sequence[int] | None = None
    downsample: int | None = None
    merge_polarities: bool = False
    trials: PathLike | None = None
    align: str | None = None
    trial_time_unit: str | None = None
    period: float | None = None
    window: Sequence[float] | None = None
    drop_unobserved: bool = False
    drop_empty: bool = False


def parse_options(options: dict[str, Any]) -> tuple[Reading, Shaping]:
    reading, shaping = ([field.name for field in fields(kind)] for kind in (Reading, Shaping))
    if unknown := set(options) - {*reading, *shaping}:
        raise EventsimError(f"there is no option {min(unknown)!r}; the options are {', '.join(reading + shaping)}")
    return (
        Reading(**{name: value for name, value in options.items() if name in reading}),
        Shaping(**{name: value for name, value in options.items() if name in shaping}),
    )


def given(options: Reading | Shaping) -> dict[str, Any]:
    """The options that are set."""
    return {name: value for name, value in vars(options).items() if value is not None and value is not False}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def per_second(unit: str) -> float:
    if (word := unit.strip().casefold()) not in PER_SECOND:
        raise EventsimError(f"{unit!r} is not a known time unit; use s, ms, us or ns")
    return PER_SECOND[word]
