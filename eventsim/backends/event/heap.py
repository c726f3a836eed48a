"""A binary heap of (time, item), earliest first. Equal times go by item, so the order never depends on history."""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim.backends.event.tables import entries_in


@inlined
def earliest(heap: Any) -> float:
    return entries_in(heap.entries)[0].time if heap.count else np.inf


@inlined
def _precedes(time: float, item: int, other: Any) -> bool:
    return (time < other.time) | ((time == other.time) & (item < other.item))


@inlined
def _rise(entries: Any, slot: Any, time: float, item: int) -> None:
    while slot > 0:
        parent = np.uint64((slot - 1) >> 1)
        if not _precedes(time, item, entries[parent]):
            break
        entries[np.uint64(slot)] = entries[parent]
        slot = np.int64(parent)
    entries[np.uint64(slot)].time = time
    entries[np.uint64(slot)].item = item


@helper
def push(heap: Any, time: float, item: int) -> None:
    """The caller has made sure of room."""
    heap.count += 1
    _rise(entries_in(heap.entries), heap.count - 1, time, item)


@helper
def pop(heap: Any) -> int:
    """Remove the earliest entry and return its item."""
    entries = entries_in(heap.entries)
    first = entries[0].item
    heap.count -= 1
    count = heap.count
    # Walk the hole down to a leaf and let the last entry rise from there: no branch on the way is hard to predict.
    hole = 0
    while 2 * hole + 1 < count:
        child = 2 * hole + 1
        left, right = entries[np.uint64(child)], entries[np.uint64(child + 1)]
        child += right.time < left.time
        if right.time == left.time:
            child += right.item < left.item
        entries[np.uint64(hole)] = entries[np.uint64(child)]
        hole = child
    if hole < count:
        _rise(entries, hole, entries[count].time, entries[count].item)
    return first
