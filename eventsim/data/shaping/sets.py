"""Joining and splitting data sets."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.log import Log, as_spikes
from eventsim.data.outofcore.collector import Collector
from eventsim.data.outofcore.lazy import blocks, is_graded
from eventsim.data.outofcore.numbering import Pixels, Roster
from eventsim.data.shaping.holdout import Folds, folds_of, held_out
from eventsim.data.shaping.units import distinct_ids
from eventsim.data.spikes import OF_UNITS, Spikes, details_of, joined_details

Data = TypeVar("Data", Spikes, Log)


def join(parts: Iterable[Spikes]) -> Spikes:
    """Put recordings one after the other, holding only one in memory at a time.

    Units are matched by the source's ids, or by pixel, or else by index. A part that lacks a unit is silent there.

    Args:
        parts: the `Spikes` to join; a generator will do.

    Returns:
        All their samples in order, over the units of all parts.

    Example:
        >>> parts = [es.Spikes.from_samples([([1.0], [0])], unit_ids=[name]) for name in ("a", "b")]
        >>> es.join(parts).unit_counts()
        array([[1, 0],
               [0, 1]])
    """
    parts = iter(parts)
    if (first := next(parts, None)) is None:
        raise EventsimError("there are no spikes to join")
    units, collector = _JoinedUnits(first), Collector(is_graded(first))
    details, n_samples = [], 0
    for part in chain([first], parts):
        if _channels(part) != _channels(first) or part.viewport != first.viewport:
            raise EventsimError(
                "cannot join these recordings: only some are from a sensor, or they differ in its channels or its crop"
            )
        if part.encoding != first.encoding:
            raise EventsimError(f"cannot join recordings with the encodings {first.encoding} and {part.encoding}")
        if is_graded(part) and not collector.graded:
            collector = collector.as_graded()
        codes = units.codes(part)
        for block in blocks(part):
            collector.add(block.times, codes[block.units], block.samples + n_samples, block.amplitudes)
        n_samples += len(part)
        details.append(details_of(part))
    of_units: dict[str, Any] = {**units.details(), "viewport": first.viewport, "encoding": first.encoding}
    return collector.finish(n_samples, **joined_details(details), **of_units)


def split(data: Data, fraction: float, seed: int = 0) -> tuple[Data, Data]:
    """Hold out samples at random, with each class in proportion and the pieces of each recording together.

    Where there are too few recordings to spare one, the end of each is held out instead, with a warning.

    Args:
        data: `Spikes` or a `Log`.
        fraction: the share to hold out, such as 0.2.
        seed: of the choice.

    Returns:
        `(rest, held_out)`, each with its samples in their original order.

    Example:
        >>> train, test = es.split(es.generate.moving_shapes(20, seed=0), 0.2)
        >>> len(train), len(test)
        (16, 4)
    """
    if not 0 < fraction < 1:
        raise EventsimError(f"the part to hold out is a fraction, such as 0.2 for 20%, not {fraction:g}")
    samples = as_spikes(data)
    held = held_out(len(samples), samples.labels, samples.recordings, fraction, seed)
    return (data.select(~held), data.select(held)) if isinstance(data, Log) else (data[~held], data[held])


def folds(spikes: Spikes, n_folds: int = 5, seed: int = 0) -> Folds:
    """Shuffled folds for scikit-learn's `cv`, with each class in proportion and each recording's pieces together.

    Args:
        spikes: the samples.
        n_folds: how many folds.
        seed: of the shuffle.

    Returns:
        For each fold, the indices of the samples to train on and of those to test on.

    Example:
        >>> [len(test) for train, test in es.folds(es.generate.moving_shapes(12, seed=0), 3)]
        [4, 4, 4]
    """
    return folds_of(len(spikes), spikes.labels, spikes.recordings, n_folds, seed)


def drop_empty(spikes: Spikes) -> Spikes:
    """Leave out silent samples.

    Args:
        spikes: the samples.

    Returns:
        Those that have an event.

    Example:
        >>> len(es.drop_empty(es.Spikes.from_samples([([1.0], [0]), ([], [])])))
        1
    """
    return spikes[spikes.counts > 0]


def _channels(spikes: Spikes) -> int | None:
    shape = spikes.unit_shape or ()
    return shape[0] if len(shape) == 3 and shape[0] <= 2 else None


class _JoinedUnits:
    """The units of all parts so far."""

    def __init__(self, first: Spikes) -> None:
        self._first, self._channels = first, _channels(first)
        self._pixels, self._roster = Pixels(), Roster()
        self._common = self._last = details_of(first, OF_UNITS)
        self._named = first.unit_ids is not None
        self._codes = self._encode(first) if self._channels else np.arange(first.n_units)

    def codes(self, part: Spikes) -> NDArray[Any]:
        """The provisional code of each of the part's units."""
        if not all(np.array_equal(value, self._last[name]) for name, value in details_of(part, OF_UNITS).items()):
            if self._last is self._common and not self._channels:
                self._encode(self._first)
            self._last, self._codes = details_of(part, OF_UNITS), self._encode(part)
            self._named |= part.unit_ids is not None
        return self._codes

    def details(self) -> dict[str, Any]:
        if self._channels:
            return self._pixels.details(channels=self._channels)
        if self._last is self._common:
            return self._common
        return self._roster.ranked() if self._named else {"n_units": len(self._roster)}

    def _encode(self, part: Spikes) -> NDArray[Any]:
        if self._channels and part.unit_shape:
            channel, y, x = np.indices(part.unit_shape).reshape(3, -1)
            return self._pixels.encode(x, y, channel)
        return self._roster.codes(distinct_ids(part))
