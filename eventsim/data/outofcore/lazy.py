"""Spikes whose events stay on disk, and reading any spikes a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim.data.outofcore import spool
from eventsim.data.outofcore.spool import Columns, block_slices
from eventsim.data.spikes import PER_EVENT, Spikes, contiguous_runs, details_of


class LazySpikes(Spikes):
    """Spikes whose events stay on disk until `load`, or until `times` or `units` is asked for.

    Indexing reads nothing. A subclass sets `graded` and `_starts`, the row at which each sample starts.
    """

    graded: bool
    _starts: NDArray[np.int64]
    _places: NDArray[np.uint32] | None = None

    def _read(self, runs: list[slice]) -> Columns:
        """`times`, `units` and, if graded, `amplitudes` of these rows."""
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Spikes:
        rows = self._rows(key)
        return self._with_samples(rows)._with(_starts=self._starts[rows])

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave loaded events behind."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def load(self) -> Spikes:
        if "_loaded" in vars(self):
            return self._loaded
        loaded = Spikes.__new__(Spikes)._set(offsets=self.offsets, amplitudes=None, **details_of(self))
        self._fill(loaded, self._read(contiguous_runs(self._starts, self._starts + self.counts)))
        return loaded if self._places is None else loaded._reordered(self._places)

    def _fill(self, loaded: Spikes, events: Columns) -> None:
        """Give `loaded` its events, checked."""
        loaded._set_events(events["times"], events["units"], self.offsets, events.get("amplitudes"))
        loaded._check_within(loaded._last_times())

    def _reordered(self, places: NDArray[np.uint32]) -> Spikes:
        return self._with(_places=places if self._places is None else places[self._places])

    @cached_property
    def _loaded(self) -> Spikes:
        return self.load()

    def __getattr__(self, name: str) -> Any:
        if name == "amplitudes" and not self.graded:
            return None
        if name in PER_EVENT:
            return getattr(self._loaded, name)
        raise AttributeError(name)


class EventBlock(NamedTuple):
    """Consecutive events, with the sample of each."""

    times: NDArray[np.float64]
    units: NDArray[Any]
    samples: NDArray[np.int64]
    amplitudes: NDArray[np.float64] | None

    def pick(self, rows: Any) -> EventBlock:
        amplitudes = None if self.amplitudes is None else self.amplitudes[rows]
        return EventBlock(self.times[rows], self.units[rows], self.samples[rows], amplitudes)


def pieces(spikes: Spikes) -> Iterator[tuple[int, Spikes]]:
    """The events in memory a block at a time, each with its first sample. A long sample spans several."""
    for rows in spikes.batch_bounds(spool.BLOCK_EVENTS) or [slice(0, 0)]:
        part = spikes[rows]
        if part.n_events <= spool.BLOCK_EVENTS:
            yield rows.start, part.load()
        else:
            yield from ((rows.start, _stretch(part, events)) for events in block_slices(part.n_events))


def blocks(spikes: Spikes) -> Iterator[EventBlock]:
    """The events in order, in blocks that are never empty."""
    for first, piece in pieces(spikes):
        if piece.n_events:
            samples = np.repeat(np.arange(first, first + len(piece)), piece.counts)
            yield EventBlock(piece.times, piece.units, samples, piece.amplitudes)


def is_graded(spikes: Spikes) -> bool:
    """Whether the events have amplitudes. Loads nothing."""
    return spikes.graded if isinstance(spikes, LazySpikes) else spikes.amplitudes is not None


def _stretch(sample: Spikes, events: slice) -> Spikes:
    offsets = np.array([0, events.stop - events.start])
    if isinstance(sample, LazySpikes):
        return sample._with(offsets=offsets, _starts=sample._starts + events.start).load()
    return sample._with_events(lambda column: column[events])._with(offsets=offsets)
