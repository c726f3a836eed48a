"""Spike data: many samples of events, laid end to end in flat arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import (
    checked_labels,
    checked_names,
    checked_numbers,
    checked_offsets,
    checked_shape,
    checked_size,
    checked_time,
    checked_units,
    checked_whole,
    listed,
    per_sample,
)
from eventsim._base.errors import EventsimError
from eventsim._base.immutable import Immutable
from eventsim._base.limits import MAX_DURATION, MAX_WEIGHT
from eventsim._base.summary import Summarised
from eventsim._base.timing import INSTANT, step_of
from eventsim._base.units import in_unit

DEFAULT_TICK = 1e-3
"""The tick, in ms, of a source that does not state its time resolution."""

BATCH_EVENTS = 2**21
"""Events held at once by work that streams."""


PER_EVENT = ("times", "units", "amplitudes")
PER_SAMPLE = ("durations", "labels", "origins", "recordings", "open_ended", "starts")
OF_UNITS = ("n_units", "unit_shape", "unit_ids", "viewport", "encoding")
DETAILS = (*PER_SAMPLE, *OF_UNITS, "class_names", "resolution", "observed")
"""Every argument of `Spikes` but the events and their offsets."""


class Spikes(Immutable, Summarised):
    """Samples of events, each `(time, unit)` with an optional amplitude.

    Sample `i` is `[offsets[i], offsets[i + 1])` of `times` and `units`. Times count from the start of the sample,
    ascend, and are below its duration. Indexing by int, slice, mask or index array gives `Spikes`. The arguments are
    copied, and become read-only attributes of the same names.

    Args:
        times: `[event]`, in ms. Disorder within a sample is sorted.
        units: `[event]`, from 0 to `n_units - 1`.
        offsets: `[sample + 1]`: where each sample starts, and the last one ends.
        n_units: how many units there are, silent ones included.
        durations: in ms, one number or `[sample]`. Without it the samples are open-ended.
        labels: `[sample]`, numbers or text.
        amplitudes: `[event]`, multiplying the event's weights. 1 where absent.
        unit_shape: the layout of a sensor or feature map, such as `(polarity, y, x)`.
        unit_ids: `[unit]`: the source's own name for each.
        viewport: `(x, y, scale)` of a cropped or downsampled sensor: where its first pixel lies on the camera, and how
            many of the camera's pixels a side of each one spans.
        class_names: what the integer labels 0, 1, ... stand for.
        origins: `[sample]`: where each starts on the source's clock, in ms.
        resolution: the tick of the source's clock in ms, if known.
        recordings: `[sample]`: whole numbers, equal for pieces of one recording. Splits keep those together.
        open_ended: `[sample]`: whether the source stated no duration. Such a sample ends one tick after its last
            event, and a network runs on until its response to that event has passed.
        starts: `[sample]` in ms, if they cover only `[start, duration)`, as the pieces of a `Stream` do.
        observed: by unit id, the `[interval, (start, stop)]` in ms on the source's clock in which it was recorded.
            Elsewhere it is unknown, not silent, so no sample is cut there.
        encoding: how the events were made from a signal, as `read` takes it. A model remembers it.

    Example:
        >>> spikes = es.Spikes([1.0, 4.5, 3.0], [0, 2, 1], [0, 2, 3], n_units=3, durations=50.0)
        >>> len(spikes), spikes[0].times
        (2, array([1. , 4.5]))
    """

    times: NDArray[np.float64]
    units: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    amplitudes: NDArray[np.float64] | None
    n_units: int
    unit_shape: tuple[int, ...] | None
    unit_ids: NDArray[Any] | None
    viewport: tuple[int, ...] | None
    durations: NDArray[np.float64]
    labels: NDArray[Any] | None
    origins: NDArray[np.float64] | None
    recordings: NDArray[np.int64] | None
    open_ended: NDArray[np.bool_] | None
    starts: NDArray[np.float64] | None
    class_names: tuple[str, ...] | None
    resolution: float | None
    observed: Mapping[Any, NDArray[np.float64]] | None
    encoding: str | None

    def __init__(
        self,
        times: ArrayLike,
        units: ArrayLike,
        offsets: ArrayLike,
        *,
        n_units: int,
        durations: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        amplitudes: ArrayLike | None = None,
        unit_shape: Sequence[int] | None = None,
        unit_ids: ArrayLike | None = None,
        viewport: Sequence[int] | None = None,
        class_names: Sequence[str] | None = None,
        origins: ArrayLike | None = None,
        resolution: float | None = None,
        recordings: ArrayLike | None = None,
        open_ended: ArrayLike | None = None,
        starts: ArrayLike | None = None,
        observed: Mapping[Any, ArrayLike] | None = None,
        encoding: str | None = None,
    ) -> None:
        details = {name: value for name, value in locals().items() if name in DETAILS}
        self._set(n_units=checked_size("n_units", n_units))
        amplitudes = None if amplitudes is None else np.array(in_unit("amplitudes", amplitudes))
        self._set_events(np.array(in_unit("times", times, "ms")), np.array(units), offsets, amplitudes)
        self._set_details(self._last_times(), **details)

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[tuple[ArrayLike, ArrayLike]],
        n_units: int | None = None,
        duration: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        *,
        amplitudes: Iterable[ArrayLike] | None = None,
        **details: Any,
    ) -> Spikes:
        """Build from one pair of arrays per sample.

        Args:
            samples: `(times, units)` of each sample, with times in ms.
            n_units: by default the size of `unit_shape`, or else the highest unit plus one.
            duration: in ms, one number or `[sample]`. It is what `Spikes` calls `durations`.
            labels: `[sample]`, numbers or text.
            amplitudes: one array per sample, like its times.
            **details: other keywords of `Spikes`.

        Returns:
            The samples, in order.

        Example:
            >>> es.Spikes.from_samples([([1.0, 4.5], [0, 2]), ([], [])], duration=50.0).counts
            array([2, 0])
        """
        pairs = [(np.asarray(in_unit("times", times, "ms")), np.asarray(units)) for times, units in samples]
        for i, (times, units) in enumerate(pairs):
            if times.shape != units.shape or times.ndim != 1:
                raise EventsimError(
                    f"give [(times, units), ...] with one unit per time; sample {i} has {times.shape} and {units.shape}"
                )
        amplitudes = None if amplitudes is None else in_unit("amplitudes", list(amplitudes))
        units = _joined([units for _, units in pairs])
        if n_units is None:
            shape = details.get("unit_shape")
            n_units = math.prod(shape) if shape is not None else int(np.nanmax(units, initial=0)) + 1
        return Spikes(
            _joined([times for times, _ in pairs]),
            units,
            offsets_of([len(times) for times, _ in pairs]),
            n_units=n_units,
            durations=duration,
            labels=labels,
            amplitudes=None if amplitudes is None else _joined([np.atleast_1d(part) for part in amplitudes]),
            **details,
        )

    @classmethod
    def concatenate(cls, parts: Iterable[Spikes]) -> Spikes:
        """Put samples of the same units one after the other. `join` also takes parts whose units differ.

        Args:
            parts: the `Spikes` to join.

        Returns:
            All their samples in order, in memory.
        """
        parts = [part.load() for part in parts]
        if not parts:
            raise EventsimError("there are no spikes to join")
        first = parts[0]
        if len(parts) == 1:
            return first
        for name in OF_UNITS:
            if not all(np.array_equal(getattr(first, name), getattr(part, name)) for part in parts):
                raise EventsimError(f"cannot join spikes that differ in {name}")
        graded = any(part.amplitudes is not None for part in parts)
        return first._with(
            times=np.concatenate([part.times for part in parts]),
            units=np.concatenate([part.units for part in parts]),
            amplitudes=np.concatenate([part.strengths for part in parts]) if graded else None,
            offsets=offsets_of(np.concatenate([part.counts for part in parts])),
            **joined_details([details_of(part) for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int]:
        """`(n_samples,)`, by which scikit-learn splits the samples as it would an array."""
        return (len(self),)

    @property
    def n_events(self) -> int:
        """The number of events in all samples together."""
        return int(self.offsets[-1])

    @property
    def counts(self) -> NDArray[np.int64]:
        """`[sample]`: the number of events in each."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def spans(self) -> NDArray[np.float64]:
        """`[sample]`: the ms that each covers, over which a rate is taken."""
        return self.durations if self.starts is None else np.maximum(self.durations - self.starts, 0.0)

    @property
    def sample_indices(self) -> NDArray[np.int64]:
        """`[event]`: the sample that each belongs to."""
        return np.arange(len(self)).repeat(self.counts)

    @property
    def strengths(self) -> NDArray[np.float64]:
        """`[event]`: the amplitudes, or ones if there are none."""
        return np.ones(self.n_events) if self.amplitudes is None else self.amplitudes

    def __getitem__(self, key: Any) -> Spikes:
        rows = self._rows(key)
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        if len(rows) > 8 and (counts := stops - starts).sum() < 64 * len(rows):  # too short to copy one by one
            places = np.arange(counts.sum()) + np.repeat(starts - offsets_of(counts)[:-1], counts)
            return self._with_samples(rows)._with_events(lambda column: column[places])
        runs = contiguous_runs(starts, stops)

        def gathered(column: NDArray[Any]) -> NDArray[Any]:
            return column[runs[0]] if len(runs) == 1 else np.concatenate([column[:0], *(column[run] for run in runs)])

        return self._with_samples(rows)._with_events(gathered)

    def __iter__(self) -> Iterator[Spikes]:
        return (self[i] for i in range(len(self)))

    def __eq__(self, other: object) -> bool:
        """Whether the events, durations and labels are the same."""
        if not isinstance(other, Spikes):
            return NotImplemented
        names = ("n_units", "offsets", "durations", "labels", "times", "units", "amplitudes")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def load(self) -> Spikes:
        """Read events that `open` left on disk.

        Returns:
            The same spikes, in memory.
        """
        return self

    def batch_bounds(self, max_events: int = BATCH_EVENTS, max_samples: int | None = None) -> list[slice]:
        """Divide the samples into consecutive batches, without reading any event.

        Args:
            max_events: the most in a batch. A sample that has more is a batch of its own.
            max_samples: the most in a batch; by default any number.

        Returns:
            A slice of the samples for each batch.
        """
        bounds = [0]
        while (start := bounds[-1]) < len(self):
            stop = int(np.searchsorted(self.offsets, self.offsets[start] + max_events, side="right")) - 1
            bounds.append(min(max(stop, start + 1), start + (max_samples or len(self))))
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    def batches(self, max_events: int = BATCH_EVENTS, max_samples: int | None = None) -> Iterator[Spikes]:
        """Go through the samples, with one batch in memory at a time.

        Args:
            max_events: the most in a batch. A sample that has more is a batch of its own.
            max_samples: the most in a batch; by default any number.

        Yields:
            Consecutive batches; one empty batch if there are no samples.

        Example:
            >>> [len(batch) for batch in es.generate.moving_shapes(5, seed=0).batches(max_samples=2)]
            [2, 2, 1]
        """
        bounds = self.batch_bounds(max_events, max_samples)
        if len(bounds) <= 1:
            yield self.load()
        else:
            yield from (self[rows].load() for rows in bounds)

    def replace(self, **changes: Any) -> Spikes:
        """Make a changed copy, which is checked like any new `Spikes`.

        Args:
            **changes: arguments of `Spikes`.

        Returns:
            The new spikes, in memory.

        Example:
            >>> es.generate.latency_patterns(2, seed=0).replace(labels=["a", "b"]).labels.tolist()
            ['a', 'b']
        """
        loaded = self.load()
        kept = details_of(loaded, (*PER_EVENT, "offsets", *DETAILS))
        if "durations" in changes:
            kept["open_ended"] = None
        return Spikes(**(kept | changes))

    def where(self, keep: NDArray[np.bool_]) -> Spikes:
        """Keep some of the events.

        Args:
            keep: `[event]`, true for those to keep.

        Returns:
            Every sample, with only those events.

        Example:
            >>> spikes = es.Spikes.from_samples([([1.0, 4.5], [0, 2])])
            >>> spikes.where(spikes.units == 2).times
            array([4.5])
        """
        offsets = np.searchsorted(np.flatnonzero(keep), self.offsets).astype(np.int64)
        return self.load()._with_events(lambda column: column[keep])._with(offsets=offsets)

    def with_duration(self, duration: float) -> Spikes:
        """Cut or extend every sample.

        Args:
            duration: in ms.

        Returns:
            Samples that cover `[0, duration)`, without any later events.
        """
        duration = checked_time("duration", duration)
        loaded = self.load()
        return loaded.where(loaded.times < duration * (1.0 - INSTANT)).replace(durations=duration)

    def snapped(self, dt: float) -> Spikes:
        """Move each event to the start of its time step, where the clocked backend takes it to arrive.

        Args:
            dt: the step in ms.

        Returns:
            The same events, at multiples of `dt`.

        Example:
            >>> es.Spikes.from_samples([([1.0, 4.5], [0, 2])]).snapped(2.0).times
            array([0., 4.])
        """
        dt = checked_time("dt", dt)
        loaded = self.load()
        # Rounding may put the grid point just after its event, and so at the very end of the sample.
        last = np.repeat(np.nextafter(self.durations, 0), self.counts)
        return loaded._with(times=np.minimum(step_of(loaded.times, dt) * dt, last), resolution=dt)

    def unit_counts(self) -> NDArray[np.int64]:
        """Count the events of each unit.

        Returns:
            `[sample, unit]`.
        """
        cells = self.units if len(self) == 1 else self.sample_indices * self.n_units + self.units
        return np.bincount(cells, minlength=len(self) * self.n_units).reshape(len(self), self.n_units)

    def response(
        self,
        times: NDArray[np.float64],
        units: NDArray[np.uint32],
        offsets: NDArray[np.int64],
        n_units: int,
        unit_shape: tuple[int, ...] | None,
        resolution: float | None = None,
    ) -> Spikes:
        """For backends: wrap the spikes that a population fired on these samples. Nothing is checked or copied.

        Args:
            times: `[event]` in ms.
            units: `[event]`.
            offsets: `[sample + 1]`.
            n_units: the size of the population.
            unit_shape: its layout, if any.
            resolution: the backend's step in ms, if any.

        Returns:
            Those events, with the durations, labels and origins of these samples.
        """
        return self._with(
            times=times, units=units, offsets=offsets, n_units=n_units, unit_shape=unit_shape,
            amplitudes=None, unit_ids=None, viewport=None, resolution=resolution, starts=None, observed=None,
            encoding=None,
        )  # fmt: skip

    def describe(self) -> dict[str, Any]:
        """The main facts, as `eventsim info --json` prints them.

        Returns:
            A dictionary of the sizes, the longest duration, the resolution and the samples per class.
        """
        classes = None if self.labels is None else np.unique(self.labels, return_counts=True)
        return {
            "n_samples": len(self),
            "n_units": self.n_units,
            "n_events": self.n_events,
            "unit_shape": self.unit_shape,
            "longest_ms": float(self.durations.max(initial=0)),
            "resolution_ms": self.resolution,
            "classes": classes and dict(zip(map(str, classes[0].tolist()), classes[1].tolist(), strict=True)),
        }

    def facts(self) -> dict[str, str]:
        """The main facts, as `print` shows them.

        Returns:
            A line of text under each heading.
        """
        layout = f" ({' x '.join(map(str, self.unit_shape))})" if self.unit_shape else ""
        facts = {"samples": f"{len(self):,}", "units": f"{self.n_units:,}{layout}", "events": f"{self.n_events:,}"}
        if len(self):
            shortest, longest = self.spans.min(), self.spans.max()
            facts["duration"] = f"{longest:,.7g} ms" if shortest == longest else f"{shortest:,.7g} to {longest:,.7g} ms"
            facts["mean rate"] = f"{1000 * self.n_events / self.n_units / (self.spans.sum() or 1):.3g} Hz"
        if self.labels is not None:
            facts["labels"] = listed(np.unique(self.labels))
        return facts | ({"encoding": self.encoding} if self.encoding else {})

    def _reordered(self, places: NDArray[np.uint32]) -> Spikes:
        """With unit `i` moved to `places[i]`. Events on disk stay there."""
        return self._with(units=places[self.units])

    def _with(self, **changes: Any) -> Self:
        """An unchecked copy, for changes that keep the invariants."""
        changed = object.__new__(type(self))
        vars(changed).update(self.__getstate__())
        return changed._set(**changes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _with_events(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        return self._with(**{name: change(column) for name in PER_EVENT if (column := getattr(self, name)) is not None})

    def _with_samples(self, rows: NDArray[np.int64]) -> Self:
        columns = {name: column[rows] for name in PER_SAMPLE if (column := getattr(self, name)) is not None}
        return self._with(offsets=offsets_of(self.offsets[rows + 1] - self.offsets[rows]), **columns)

    def _rows(self, key: Any) -> NDArray[np.int64]:
        if isinstance(key, Integral):
            if not -len(self) <= int(key) < len(self):
                raise IndexError(f"there is no sample {key} among these {len(self)}")
            return np.array([int(key) % len(self)])
        if isinstance(key, slice):
            return np.arange(*key.indices(len(self)))
        return np.atleast_1d(np.arange(len(self))[key])

    def _last_times(self) -> NDArray[np.float64]:
        last = np.zeros(len(self))
        occupied = self.counts > 0
        last[occupied] = self.times[self.offsets[1:][occupied] - 1]
        return last

    def _set_events(self, times: ArrayLike, units: ArrayLike, offsets: ArrayLike, amplitudes: ArrayLike | None) -> None:
        """Check the events and take them over, without a copy."""
        t = checked_numbers("times", times, np.float64)
        u = checked_units(units, self.n_units)
        a = None if amplitudes is None else checked_numbers("amplitudes", amplitudes, np.float64)
        self._set(offsets=checked_offsets(offsets, len(t)))
        if len(u) != len(t) or (a is not None and len(a) != len(t)):
            raise EventsimError(f"each of the {len(t)} times needs one unit, and one amplitude if any has one")
        if len(t) and not (t.min() >= 0 and t.max() < math.inf):
            bad = int(np.argmin((t >= 0) & (t < math.inf)))
            sample = np.searchsorted(self.offsets, bad, side="right") - 1
            raise EventsimError(
                f"sample {sample} has an event at time {t[bad]:g}; times must be finite and not negative"
            )
        if a is not None and not -MAX_WEIGHT <= a.min(initial=0) <= a.max(initial=0) <= MAX_WEIGHT:
            raise EventsimError(f"amplitudes must be finite, but hold NaN, infinity or a number past {MAX_WEIGHT:g}")
        drops = np.flatnonzero(t[1:] < t[:-1]) + 1
        if (self.offsets[np.searchsorted(self.offsets, drops)] != drops).any():
            order = _order_within(t, self.offsets)
            t, u, a = t[order], u[order], None if a is None else a[order]
        self._set(times=t, units=u, amplitudes=a)

    def _set_details(self, last_times: NDArray[np.float64] | None, **details: Any) -> None:
        """Check and take all that is not an event. `last_times` is the time of each sample's last one, if known."""
        n_units, n_samples = checked_size("n_units", details["n_units"]), len(self)
        checks: dict[str, Callable[[Any], Any]] = {
            "n_units": int,
            "encoding": str,
            "unit_shape": lambda shape: checked_shape(shape, n_units),
            "unit_ids": lambda ids: checked_names("unit_ids", ids, n_units, "unit"),
            "viewport": lambda view: tuple(checked_whole("viewport", n, least=0) for n in view),
            "resolution": lambda tick: checked_time("resolution", tick),
            "class_names": lambda names: tuple(map(str, names)),
            "durations": lambda values: per_sample("duration", values, n_samples),
            "labels": lambda labels: checked_labels(labels, n_samples),
            "origins": lambda values: per_sample("origin", values, n_samples),
            "recordings": lambda values: per_sample("recording", values, n_samples, np.int64),
            "open_ended": lambda values: per_sample("open_ended", values, n_samples, np.bool_),
            "starts": lambda values: per_sample("start", values, n_samples),
            "observed": lambda of: {unit: _intervals(times) for unit, times in dict(of).items()},
        }
        self._set(**{name: None if details.get(name) is None else checks[name](details[name]) for name in DETAILS})
        if self.durations is None:
            self._set(durations=last_times + (self.resolution or DEFAULT_TICK), open_ended=np.ones(n_samples, bool))
        if not (usable := (self.durations > 0) & (self.durations <= MAX_DURATION)).all():
            raise EventsimError(
                f"a sample lasts {self.durations[usable.argmin()]:g} ms, but must last above 0 and at most "
                f"{MAX_DURATION:g} ms. Times are milliseconds from the start of their sample"
            )
        if self.starts is not None and not (self.starts >= 0).all():
            raise EventsimError(f"`starts` must be 0 or later, not {self.starts.min():g}")
        if last_times is not None:
            self._check_within(last_times)

    def _check_within(self, last_times: NDArray[np.float64]) -> None:
        if (late := last_times >= self.durations).any():
            i = int(late.argmax())
            raise EventsimError(
                f"sample {i} has an event at {last_times[i]:g} ms but covers [0, {self.durations[i]:g}) ms. "
                "Give a longer duration, and check that times are in milliseconds"
            )


def details_of(spikes: Spikes, names: Iterable[str] = DETAILS) -> dict[str, Any]:
    """The keywords of `Spikes` that are not events."""
    return {name: getattr(spikes, name) for name in names}


def joined_details(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The details that belong to the samples, for those of several `parts` in a row."""
    if len({part["class_names"] for part in parts}) > 1:
        raise EventsimError("cannot join these recordings: their classes have different names")
    if len({part["labels"] is None for part in parts}) > 1:
        raise EventsimError("cannot join these recordings: only some have labels")
    bounds = offsets_of([len(part["durations"]) for part in parts])
    # Where a part lacks a column, its samples start at 0, have stated durations, and are each a recording of its own.
    absent = {"origins": np.zeros(bounds[-1]), "open_ended": np.zeros(bounds[-1], bool)}
    absent |= {"starts": absent["origins"], "recordings": -1 - np.arange(bounds[-1])}

    def joined(name: str) -> NDArray[Any] | None:
        if all(part[name] is None for part in parts):
            return None
        spans = zip(parts, pairwise(bounds), strict=True)
        return np.concatenate([absent[name][a:b] if part[name] is None else part[name] for part, (a, b) in spans])

    resolution = min(part["resolution"] or 0.0 for part in parts) or None
    observed = parts[0]["observed"] if all(part["observed"] is parts[0]["observed"] for part in parts) else None
    if observed is None and any(_has_gaps(part["observed"]) for part in parts):
        raise EventsimError(
            "cannot join these recordings whole: some units were not observed throughout, and would look silent. "
            "Name each file as a source and cut it, as with `period`, or keep the others with `units`"
        )
    shared = {"class_names": parts[0]["class_names"], "resolution": resolution, "observed": observed}
    return {name: joined(name) for name in PER_SAMPLE} | shared


def _has_gaps(observed: Mapping[Any, NDArray[np.float64]] | None) -> bool:
    """Whether a recording has pauses, or units that were observed at other times than the rest."""
    distinct = {tuple(sorted(map(tuple, each.tolist()))) for each in (observed or {}).values()}
    return len(distinct) > 1 or any(stop < start for each in distinct for (_, stop), (start, _) in pairwise(each))


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    """Where each of consecutive runs starts, and where the last one ends."""
    counts = np.asarray(counts, dtype=np.int64)
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def _order_within(times: NDArray[np.float64], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """The indices that sort each run by itself, and keep ties in order. Short sorts stay within the caches."""
    return np.concatenate(
        [start + times[start:stop].argsort(kind="stable") for start, stop in pairwise(offsets.tolist())]
    )


def contiguous_runs(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> list[slice]:
    """The ranges `[start, stop)` as slices, with neighbours merged."""
    if not len(starts):
        return []
    breaks = starts[1:] != stops[:-1]
    return list(map(slice, starts[np.append(True, breaks)].tolist(), stops[np.append(breaks, True)].tolist()))


def _intervals(times: ArrayLike) -> NDArray[np.float64]:
    return np.reshape(in_unit("observed", times, "ms"), (-1, 2))


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([array for array in arrays if len(array)] or [np.zeros(0, np.int64)])
