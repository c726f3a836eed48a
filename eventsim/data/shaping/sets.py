"""Joining and splitting data sets."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.outofcore.collector import Collector
from eventsim.data.outofcore.lazy import blocks, is_graded, unit_details
from eventsim.data.outofcore.numbering import Pixels, Roster
from eventsim.data.shaping.units import distinct_ids
from eventsim.data.spikes import Spikes

Data = TypeVar("Data", Spikes, Log)


def join(parts: Iterable[Spikes]) -> Spikes:
    """The samples of all ``parts`` in order, holding one part at a time.

    Units are matched by the source's ids, or by pixel, or else by index; a part that lacks one is silent there.
    """
    parts = iter(parts)
    if (first := next(parts, None)) is None:
        raise EventsimError("there are no spikes to join")
    units, collector = _JoinedUnits(first), Collector(is_graded(first))
    durations, labels, origins, ticks, n_samples = [], [], [], [], 0
    for part in chain([first], parts):
        _check_same_kind(first, part)
        codes = units.codes(part)
        for block in blocks(part):
            collector.add(block.times, codes[block.units], block.samples + n_samples, block.amplitudes)
        n_samples += len(part)
        durations.append(part.durations)
        labels.append(part.labels)
        origins.append(np.zeros(len(part)) if part.origins is None else part.origins)
        ticks.append(part.resolution or 0.0)
    return collector.finish(
        n_samples,
        durations=np.concatenate(durations),
        labels=None if first.labels is None else np.concatenate(labels),  # type: ignore[arg-type]
        class_names=first.class_names,
        origins=np.concatenate(origins) if any(map(np.any, origins)) else None,
        resolution=min(ticks) or None,
        **units.details(),
    )


def split(data: Data, fraction: float, seed: int = 0) -> tuple[Data, Data]:
    """``(rest, held_out)``, with ``fraction`` of the samples held out at random and each class in proportion."""
    n_samples = data.n_samples if isinstance(data, Log) else len(data)
    if not 0 < fraction < 1:
        raise EventsimError(f"the part to hold out is a fraction, such as 0.2 for 20%, not {fraction:g}")
    n_held = round(fraction * n_samples)
    if not 0 < n_held < n_samples:
        raise EventsimError(f"holding out a fraction of {fraction:g} of {n_samples} samples leaves one part empty")
    random = np.random.default_rng(seed)
    order = random.permutation(n_samples)
    if data.labels is not None:
        order = order[np.argsort(data.labels[order], kind="stable")]
    held = np.zeros(n_samples, bool)
    held[order[(np.arange(n_held) * n_samples + random.integers(n_samples)) // n_held]] = True  # evenly along classes
    return (data.select(~held), data.select(held)) if isinstance(data, Log) else (data[~held], data[held])


def drop_empty(spikes: Spikes) -> Spikes:
    """Only the samples that have an event."""
    return spikes[spikes.counts > 0]


def _check_same_kind(first: Spikes, part: Spikes) -> None:
    differences = {
        "only some have labels": (first.labels is None) != (part.labels is None),
        "their classes have different names": first.class_names != part.class_names,
        "only some have amplitudes": is_graded(first) != is_graded(part),
        "only some are from a sensor, or the sensors differ in their channels": _channels(first) != _channels(part),
    }
    for difference, found in differences.items():
        if found:
            raise EventsimError(f"cannot join these recordings: {difference}")


def _channels(spikes: Spikes) -> int | None:
    shape = spikes.unit_shape or ()
    return shape[0] if len(shape) == 3 and shape[0] <= 2 else None


class _JoinedUnits:
    """The units of all parts so far."""

    def __init__(self, first: Spikes) -> None:
        self._first, self._channels = first, _channels(first)
        self._pixels, self._roster = Pixels(), Roster()
        self._common = self._last = unit_details(first)
        self._named = first.unit_ids is not None
        self._codes = self._encode(first) if self._channels else np.arange(first.n_units)

    def codes(self, part: Spikes) -> NDArray[Any]:
        """The provisional code of each of the part's units."""
        if not all(np.array_equal(value, self._last[name]) for name, value in unit_details(part).items()):
            if self._last is self._common and not self._channels:
                self._encode(self._first)
            self._last, self._codes = unit_details(part), self._encode(part)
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
