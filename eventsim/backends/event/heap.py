"""A binary heap of ENTRY records in a vector, earliest first."""

from typing import Any

import numpy as np

from eventsim._base.jit import inlined
from eventsim._base.vectors import reserve, view


@inlined
def earliest(heap: Any) -> float:
    return view(heap)[0].time if heap.length else np.inf


@inlined
def _rise(entries: Any, slot: int, time: float, item: int) -> None:
    while slot > 0 and time < entries[(slot - 1) >> 1].time:
        entries[slot] = entries[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    entries[slot].time, entries[slot].item = time, item


@inlined
def push(heap: Any, time: float, item: int) -> None:
    entries = reserve(heap, heap.length + 1)
    heap.length += 1
    _rise(entries, heap.length - 1, time, item)


@inlined
def pop(heap: Any) -> int:
    """Remove the earliest entry and return its item."""
    entries, count = view(heap), heap.length - 1
    first, heap.length, hole = entries[0].item, count, 0
    # Walk the hole down to a leaf and let the last entry rise from there: no branch on the way is hard to predict.
    while 2 * hole + 1 < count:
        child = 2 * hole + 1
        child += entries[child + 1].time < entries[child].time
        entries[hole] = entries[child]
        hole = child
    if hole < count:
        _rise(entries, hole, entries[count].time, entries[count].item)
    return int(first)
