"""Spikes whose events stay on disk, and reading any spikes a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from eventsim.data.outofcore import spool
from eventsim.data.outofcore.spool import Columns, block_slices
from eventsim.data.spikes import Spikes, contiguous_runs


class LazySpikes(Spikes):
    """Spikes whose events stay on disk until :meth:`load`, or until ``times`` or ``units`` is asked for.

    Indexing reads nothing. A subclass sets ``graded`` and ``_starts``, the row at which each sample starts.
    """

    graded: bool
    _starts: NDArray[np.int64]

    def _read(self, runs: list[slice]) -> Columns:
        """``times``, ``units`` and, if graded, ``amplitudes`` of these rows."""
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Spikes:
        rows = self._rows(key)
        return self._with_samples(rows)._with(_starts=self._starts[rows])

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave loaded events behind."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__())
        return twin

    def load(self) -> Spikes:
        if "_loaded" in vars(self):
            return self._loaded
        return self._assembled(self._read(contiguous_runs(self._starts, self._starts + self.counts)))

    def _assembled(self, events: Columns) -> Spikes:
        return Spikes(offsets=self.offsets, **details_of(self), **events)  # type: ignore[arg-type]

    @cached_property
    def _loaded(self) -> Spikes:
        return self.load()

    def __getattr__(self, name: str) -> Any:
        if name == "amplitudes" and not self.graded:
            return None
        if name in ("times", "units", "amplitudes"):
            return getattr(self._loaded, name)
        raise AttributeError(name)


class Block(NamedTuple):
    """Consecutive events, with the sample of each."""

    times: NDArray[np.float64]
    units: NDArray[Any]
    samples: NDArray[np.int64]
    amplitudes: NDArray[np.float64] | None

    def pick(self, rows: Any) -> Block:
        amplitudes = None if self.amplitudes is None else self.amplitudes[rows]
        return Block(self.times[rows], self.units[rows], self.samples[rows], amplitudes)


def pieces(spikes: Spikes) -> Iterator[tuple[int, Spikes]]:
    """The events in memory a block at a time, each with its first sample. A long sample spans several."""
    for rows in spikes.batch_bounds(spool.BLOCK_EVENTS) or [slice(0, 0)]:
        part = spikes[rows]
        if part.n_events <= spool.BLOCK_EVENTS:
            yield rows.start, part.load()
        else:
            yield from ((rows.start, _stretch(part, events)) for events in block_slices(part.n_events))


def blocks(spikes: Spikes) -> Iterator[Block]:
    """The events in order, in blocks that are never empty."""
    for first, piece in pieces(spikes):
        if piece.n_events:
            samples = np.repeat(np.arange(first, first + len(piece)), piece.counts)
            yield Block(piece.times, piece.units, samples, piece.amplitudes)


def is_graded(spikes: Spikes) -> bool:
    """Whether the events have amplitudes. Loads nothing."""
    return spikes.graded if isinstance(spikes, LazySpikes) else spikes.amplitudes is not None


def unit_details(spikes: Spikes) -> dict[str, Any]:
    return {name: getattr(spikes, name) for name in ("n_units", "unit_shape", "unit_ids")}


def details_of(spikes: Spikes) -> dict[str, Any]:
    """The keywords of :class:`Spikes` that are not events."""
    names = ("durations", "labels", "class_names", "origins", "resolution")
    return unit_details(spikes) | {name: getattr(spikes, name) for name in names}


def _stretch(sample: Spikes, events: slice) -> Spikes:
    offsets = np.array([0, events.stop - events.start])
    if isinstance(sample, LazySpikes):
        return sample._with(offsets=offsets, _starts=sample._starts + events.start).load()
    amplitudes = None if sample.amplitudes is None else sample.amplitudes[events]
    return sample._with(offsets=offsets, times=sample.times[events], units=sample.units[events], amplitudes=amplitudes)
