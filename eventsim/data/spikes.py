"""Spike data: many samples of events, laid end to end in flat arrays."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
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
    checked_units,
    frozen,
    listed,
    per_sample,
)
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_DURATION, MAX_WEIGHT
from eventsim._base.summary import Summarised
from eventsim._base.timing import INSTANT, positive_time, step_of

DEFAULT_TICK = 1e-3
"""The tick, in ms, of a source that does not state its time resolution."""

BATCH_EVENTS = 2**21
"""Events held at once by work that streams."""


class Spikes(Summarised):
    """Samples of events, each ``(time, unit)`` with an optional amplitude.

    Sample ``i`` is ``[offsets[i], offsets[i + 1])`` of ``times`` and ``units``. Times are milliseconds from the start
    of the sample, ascending, and below its duration. Indexing by int, slice, mask or index array gives ``Spikes``.

    Args:
        times, units, offsets: the events. Disorder within a sample is sorted.
        n_units: how many units there are, silent ones included.
        durations: one number or one per sample. By default a sample ends one tick after its last event.
        labels: one per sample, numbers or text.
        amplitudes: one per event, multiplying its weights. 1 where absent.
        unit_shape: the layout of a sensor or feature map, such as ``(polarity, y, x)``.
        unit_ids: the source's own name for each unit.
        class_names: what the integer labels 0, 1, ... stand for.
        origins: where each sample starts on the source's clock, in ms.
        resolution: the source's tick in ms, if known.
    """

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
        class_names: Sequence[str] | None = None,
        origins: ArrayLike | None = None,
        resolution: float | None = None,
    ) -> None:
        self._set_units(n_units, unit_shape, unit_ids, resolution)
        self._set_events(times, units, offsets, amplitudes)
        if durations is None:
            durations = self._last_times() + (self.resolution or DEFAULT_TICK)
        self._set_samples(durations, labels, class_names, origins)
        late = self._last_times() >= self.durations
        if late.any():
            i = int(late.argmax())
            raise EventsimError(
                f"sample {i} has an event at {self._last_times()[i]:g} ms but covers [0, {self.durations[i]:g}) ms. "
                "Give a longer duration, and check that times are in milliseconds"
            )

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
        """Build from one ``(times, units)`` pair per sample, and optionally one array of amplitudes per sample.

        ``n_units`` defaults to the size of ``unit_shape``, or else to the highest unit plus one. Other keywords are
        those of :class:`Spikes`.
        """
        pairs = [(np.asarray(times), np.asarray(units)) for times, units in samples]
        for i, (times, units) in enumerate(pairs):
            if times.shape != units.shape or times.ndim != 1:
                raise EventsimError(
                    f"give [(times, units), ...] with one unit per time; sample {i} has {times.shape} and {units.shape}"
                )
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
        """The samples of all ``parts``, which must have the same units, in order."""
        parts = [part.load() for part in parts]
        if not parts:
            raise EventsimError("there are no spikes to join")
        first = parts[0]
        if len(parts) == 1:
            return first
        for part in parts[1:]:
            first.check_joins(part)
        ticks = [part.resolution for part in parts]

        def filled(name: str, default: float, sizes: Sequence[int]) -> NDArray[Any] | None:
            columns = [getattr(part, name) for part in parts]
            if all(column is None for column in columns):
                return None
            return np.concatenate(
                [np.full(n, default) if c is None else c for c, n in zip(columns, sizes, strict=True)]
            )

        return first._with(
            times=np.concatenate([part.times for part in parts]),
            units=np.concatenate([part.units for part in parts]),
            offsets=offsets_of(np.concatenate([part.counts for part in parts])),
            durations=np.concatenate([part.durations for part in parts]),
            amplitudes=filled("amplitudes", 1.0, [part.n_events for part in parts]),
            labels=filled("labels", 0, [len(part) for part in parts]),
            origins=filled("origins", 0.0, [len(part) for part in parts]),
            resolution=min(filter(None, ticks)) if all(ticks) else None,
        )

    def check_joins(self, other: Spikes) -> None:
        """Refuse ``other`` if its units or labels mean something else than ours."""
        for name in ("n_units", "unit_shape", "unit_ids", "class_names"):
            if not np.array_equal(getattr(self, name), getattr(other, name)):
                raise EventsimError(f"cannot join spikes that differ in {name}")
        kinds = {None if part.labels is None else part.labels.dtype.kind == "U" for part in (self, other)}
        if len(kinds) > 1:
            raise EventsimError("cannot join spikes unless all have labels of one kind (numbers or text) or none has")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int]:
        """``(n_samples,)``. With it scikit-learn splits by index array, and hands ``fit`` one ``Spikes``."""
        return (len(self),)

    @property
    def n_events(self) -> int:
        return int(self.offsets[-1])

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of events in each sample."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def sample_indices(self) -> NDArray[np.int64]:
        """The sample of each event."""
        return np.repeat(np.arange(len(self)), self.counts)

    def __getitem__(self, key: Any) -> Spikes:
        rows = self._rows(key)
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        runs = contiguous_runs(starts, stops)

        def gathered(column: NDArray[Any]) -> NDArray[Any]:
            return column[runs[0]] if len(runs) == 1 else np.concatenate([column[:0], *(column[run] for run in runs)])

        return self._with_samples(rows)._with(
            times=gathered(self.times),
            units=gathered(self.units),
            amplitudes=None if self.amplitudes is None else gathered(self.amplitudes),
        )

    def __iter__(self) -> Iterator[Spikes]:
        return (self[i] for i in range(len(self)))

    def __eq__(self, other: object) -> bool:
        """Whether the events, durations and labels are the same."""
        if not isinstance(other, Spikes):
            return NotImplemented
        names = ("n_units", "offsets", "durations", "labels", "times", "units", "amplitudes")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def load(self) -> Spikes:
        """These spikes in memory. Only spikes opened with :func:`eventsim.open` are anywhere else."""
        return self

    def batch_bounds(self, max_events: int = BATCH_EVENTS, max_samples: int | None = None) -> list[slice]:
        """Runs of consecutive samples within both limits. A sample past ``max_events`` stands alone."""
        bounds = [0]
        while (start := bounds[-1]) < len(self):
            stop = int(np.searchsorted(self.offsets, self.offsets[start] + max_events, side="right")) - 1
            bounds.append(min(max(stop, start + 1), start + (max_samples or len(self))))
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    def batches(self, max_events: int = BATCH_EVENTS, max_samples: int | None = None) -> Iterator[Spikes]:
        """Consecutive batches in memory. Without samples there is one empty batch, which carries the description."""
        bounds = self.batch_bounds(max_events, max_samples)
        if len(bounds) <= 1:
            yield self.load()
        else:
            yield from (self[rows].load() for rows in bounds)

    def replace(self, **changes: Any) -> Spikes:
        """A checked copy with some arguments of :class:`Spikes` changed."""
        loaded = self.load()
        return Spikes(**({name: getattr(loaded, name) for name in _FIELDS} | changes))

    def where(self, keep: NDArray[np.bool_]) -> Spikes:
        """Only the events marked in ``keep``; every sample stays."""
        return self.load()._with(
            times=self.times[keep],
            units=self.units[keep],
            amplitudes=None if self.amplitudes is None else self.amplitudes[keep],
            offsets=np.searchsorted(np.flatnonzero(keep), self.offsets).astype(np.int64),
        )

    def with_duration(self, duration: float) -> Spikes:
        """Every sample cut or extended to ``[0, duration)``."""
        duration = positive_time("duration", duration)
        loaded = self.load()
        return loaded.where(loaded.times < duration * (1.0 - INSTANT)).replace(durations=duration)

    def snapped(self, dt: float) -> Spikes:
        """Each event moved to the start of its step, where the clocked backend takes it to arrive."""
        dt = positive_time("dt", dt)
        loaded = self.load()
        # Rounding may put the grid point just after its event, and so at the very end of the sample.
        last = np.repeat(np.nextafter(self.durations, 0), self.counts)
        return loaded._with(times=np.minimum(step_of(loaded.times, dt) * dt, last), resolution=dt)

    def unit_counts(self) -> NDArray[np.int64]:
        """The number of events of each unit in each sample, ``[sample, unit]``."""
        cells = self.sample_indices * self.n_units + self.units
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
        """A backend's answer to these samples: its events, unchecked, with our durations, labels and origins."""
        return self._with(
            times=times, units=units, offsets=offsets, n_units=n_units, unit_shape=unit_shape,
            amplitudes=None, unit_ids=None, resolution=resolution,
        )  # fmt: skip

    def describe(self) -> dict[str, Any]:
        """The main facts as plain data."""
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
        layout = f" ({' x '.join(map(str, self.unit_shape))})" if self.unit_shape else ""
        facts = {"samples": f"{len(self):,}", "units": f"{self.n_units:,}{layout}", "events": f"{self.n_events:,}"}
        if len(self):
            shortest, longest = self.durations.min(), self.durations.max()
            facts["duration"] = f"{longest:,.7g} ms" if shortest == longest else f"{shortest:,.7g} to {longest:,.7g} ms"
            facts["mean rate"] = f"{1000 * self.n_events / self.n_units / self.durations.sum():.3g} Hz"
        if self.labels is not None:
            facts["labels"] = listed(np.unique(self.labels))
        return facts

    def _with(self, **changes: Any) -> Self:
        """An unchecked copy, for changes that keep the invariants."""
        changed = copy.copy(self)
        for name, value in changes.items():
            setattr(changed, name, frozen(value) if isinstance(value, np.ndarray) else value)
        return changed

    def _with_samples(self, rows: NDArray[np.int64]) -> Self:
        return self._with(
            offsets=offsets_of(self.offsets[rows + 1] - self.offsets[rows]),
            durations=self.durations[rows],
            labels=None if self.labels is None else self.labels[rows],
            origins=None if self.origins is None else self.origins[rows],
        )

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

    def _set_units(
        self, n_units: int, shape: Sequence[int] | None, ids: ArrayLike | None, resolution: float | None
    ) -> None:
        self.n_units = checked_size("n_units", n_units)
        self.unit_shape = checked_shape(shape, self.n_units)
        self.unit_ids = None if ids is None else checked_names("unit_ids", ids, self.n_units, "unit")
        self.resolution = None if resolution is None else positive_time("resolution", resolution)

    def _set_events(self, times: ArrayLike, units: ArrayLike, offsets: ArrayLike, amplitudes: ArrayLike | None) -> None:
        t = checked_numbers("times", times, np.float64)
        u = checked_units(units, self.n_units)
        a = None if amplitudes is None else checked_numbers("amplitudes", amplitudes, np.float64)
        self.offsets = checked_offsets(offsets, len(t))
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
        self.times: NDArray[np.float64] = frozen(t)
        self.units: NDArray[np.uint32] = frozen(u)
        self.amplitudes: NDArray[np.float64] | None = None if a is None else frozen(a)

    def _set_samples(
        self,
        durations: ArrayLike,
        labels: ArrayLike | None,
        class_names: Sequence[str] | None,
        origins: ArrayLike | None,
    ) -> None:
        self.durations = per_sample("duration", durations, len(self))
        if len(self) and not (self.durations.min() > 0 and self.durations.max() <= MAX_DURATION):
            bad = self.durations[np.argmin((self.durations > 0) & (self.durations <= MAX_DURATION))]
            raise EventsimError(
                f"a sample lasts {bad:g} ms, but must last above 0 and at most {MAX_DURATION:g} ms. "
                "Times are milliseconds from the start of their sample"
            )
        self.labels = None if labels is None else checked_labels(labels, len(self))
        self.class_names = None if class_names is None else tuple(map(str, class_names))
        self.origins = None if origins is None else per_sample("origin", origins, len(self))


_FIELDS = (
    "times", "units", "offsets", "n_units", "durations", "labels", "amplitudes",
    "unit_shape", "unit_ids", "class_names", "origins", "resolution",
)  # fmt: skip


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
    """The ranges ``[start, stop)`` as slices, with neighbours merged."""
    if not len(starts):
        return []
    breaks = starts[1:] != stops[:-1]
    return list(map(slice, starts[np.append(True, breaks)].tolist(), stops[np.append(breaks, True)].tolist()))


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([array for array in arrays if len(array)] or [np.zeros(0, np.int64)])
