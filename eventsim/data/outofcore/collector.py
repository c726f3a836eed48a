"""From events in any order and of any number to `Spikes`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_DURATION, MAX_SAMPLES, MAX_UNITS
from eventsim.data.account import tally
from eventsim.data.outofcore.lazy import LazySpikes
from eventsim.data.outofcore.sorter import Sorter
from eventsim.data.outofcore.spool import Columns, Spool, block_slices
from eventsim.data.outofcore.timebase import since
from eventsim.data.spikes import Spikes, offsets_of

Renumber: TypeAlias = Callable[[NDArray[np.uint32]], NDArray[Any]]


class Collector:
    """Gathers events. Past a few million they go to scratch files, and the spikes that result are lazy."""

    def __init__(self, graded: bool = False) -> None:
        self.graded = graded
        self.earliest, self.latest = math.inf, -math.inf
        self.highest_unit = 0
        self._sorter = Sorter()

    def add(self, times: ArrayLike, units: ArrayLike, samples: ArrayLike = 0, amplitudes: Any = None) -> None:
        """Add events. `units` and `samples` are each one number, or one per event."""
        times, units = np.asarray(times, np.float64), np.asarray(units)
        if not len(times):
            return
        earliest, latest = float(times.min()), float(times.max())
        if not math.isfinite(earliest + latest):
            raise EventsimError(f"an event has the time {times[np.argmin(np.isfinite(times))]}; times must be finite")
        if units.ndim and units.shape != times.shape:
            raise EventsimError(f"there are {len(times):,} times, but {len(units):,} units")
        lowest, highest = (0 if units.dtype.kind == "u" else units.min()), units.max()
        if not 0 <= lowest <= highest < 2**32 or (units.dtype.kind == "f" and (units % 1).any()):
            raise EventsimError(f"units must be whole numbers from 0 to {MAX_UNITS - 1:,}, not {lowest} to {highest}")
        self.earliest, self.latest = min(self.earliest, earliest), max(self.latest, latest)
        self.highest_unit = max(self.highest_unit, int(highest))
        self._store(times, units, samples, amplitudes)

    def expect(self, n_events: int) -> None:
        """Say beforehand how many events are likely to come, which makes gathering them quicker."""
        self._sorter.expect(n_events)

    def as_graded(self) -> Collector:
        """A collector with the same events, each of amplitude 1, that takes graded ones too."""
        graded = Collector(graded=True)
        events = self._sorter.finish()
        for rows in block_slices(events.length):
            columns = events.read([rows])
            graded.add(columns["times"], columns["units"], columns["groups"])
        return graded

    def _store(self, times: NDArray[np.float64], units: ArrayLike, samples: ArrayLike, amplitudes: Any) -> None:
        if self.graded and amplitudes is not None and not np.isfinite(amplitudes).all():
            raise EventsimError("amplitudes must be finite, but hold NaN or infinity")

        def column(values: ArrayLike, dtype: type) -> NDArray[Any]:
            return np.asarray(values, dtype) if np.ndim(values) else np.broadcast_to(dtype(values), len(times))

        columns = {"groups": column(samples, np.uint32), "times": times, "units": column(units, np.uint32)}
        if self.graded:
            columns["amplitudes"] = column(1.0 if amplitudes is None else amplitudes, np.float64)
        self._sorter.add(columns)

    def finish(
        self,
        n_samples: int = 1,
        *,
        n_units: int | None = None,
        renumber: Renumber | None = None,
        shift: float = 0.0,
        **details: Any,
    ) -> Spikes:
        """The spikes. `shift` is taken off every time, and `renumber` turns the units added into the real ones.

        Other keywords are those of `Spikes`.
        """
        if n_samples > MAX_SAMPLES:
            raise EventsimError(f"{n_samples:,} samples are past the limit of {MAX_SAMPLES:,}")
        if self.earliest < shift:
            raise EventsimError(
                f"an event has the negative time {self.earliest:g} ms. If times count from a stimulus, "
                f"say where samples begin, as in `start={math.floor(self.earliest)}`"
            )
        if self.latest - shift > MAX_DURATION:
            raise EventsimError(
                f"an event lies at {self.latest - shift:g} ms, past the limit of {MAX_DURATION:g} ms for a sample. "
                "Check the time unit, or say where the recording begins with `start`"
            )
        n_units = n_units or self.highest_unit + 1
        if renumber is None and self.highest_unit >= n_units:
            raise EventsimError(f"unit {self.highest_unit} is out of range for {n_units} units")
        self._store(np.zeros(0), np.zeros(0), 0, None)  # so that the columns exist even without events
        events = self._sorter.finish()
        counts, last_times = self._sorter.group_facts(n_samples)
        last_times = since(np.where(counts > 0, last_times, shift), shift)
        spikes = _SpooledSpikes(events, counts, self.graded, renumber, shift)
        spikes._set_details(last_times, n_units=n_units, **details)
        return spikes if events.spilled else spikes.load()


class Importer(Collector):
    """A collector for a reader: it counts what is read, and begins samples at `start` on the source's clock."""

    def __init__(self, start: float | None = None, graded: bool = False) -> None:
        super().__init__(graded)
        self.start = start

    def add(self, times: ArrayLike, units: ArrayLike, samples: ArrayLike = 0, amplitudes: Any = None) -> None:
        tally(read=np.size(times))
        if self.start is not None:
            times = since(times, self.start) if self.start else np.asarray(times)
            if (early := times < 0).any():
                tally(outside=early.sum())
                times, units, samples, amplitudes = (
                    np.asarray(column)[~early] if np.ndim(column) else column
                    for column in (times, units, samples, amplitudes)
                )
        super().add(times, units, samples, amplitudes)

    def finish(self, n_samples: int = 1, **details: Any) -> Spikes:
        if self.start:
            details["origins"] = self.start
        return super().finish(n_samples, **details)


class _SpooledSpikes(LazySpikes):
    _events: Spool
    _renumber: Renumber | None
    _shift: float

    def __init__(
        self, events: Spool, counts: NDArray[np.int64], graded: bool, renumber: Renumber | None, shift: float
    ) -> None:
        offsets = offsets_of(counts)
        self._set(
            offsets=offsets, _starts=offsets[:-1], graded=graded, _events=events, _renumber=renumber, _shift=shift
        )

    def _fill(self, loaded: Spikes, events: Columns) -> None:
        """The collector has checked the events, so they are not checked again."""
        loaded._set(**events)

    def _read(self, runs: list[slice]) -> Columns:
        columns = self._events.read(runs, ["times", "units", *(["amplitudes"] if self.graded else [])])
        if self._shift:
            columns["times"] = since(columns["times"], self._shift)
        if self._renumber is not None:
            columns["units"] = self._renumber(columns["units"]).astype(np.uint32, copy=False)
        return {name: np.ascontiguousarray(column) for name, column in columns.items()}

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Another process cannot open scratch files, so it gets the events themselves."""
        return copy.copy, (self.load(),)
