"""A stable merge sort by group and time, for more events than memory holds."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim.data.outofcore import spool
from eventsim.data.outofcore.spool import Columns, Spool, length_of


class Sorter:
    """Takes columns that include `groups` and `times`. Rows that arrive in order are never moved."""

    def __init__(self) -> None:
        self._counts = np.zeros(0, np.int64)
        self._last_times = np.zeros(0)
        self._spool = Spool()
        self._pending: list[Columns] = []
        self._n_pending = 0
        self._run_starts = [0]
        self._last_key = (-np.inf, -np.inf)

    def add(self, columns: Columns) -> None:
        if not self._pending and length_of(columns) and _is_sorted(columns) and _key(columns, 0) >= self._last_key:
            self._append(columns)
            return
        self._pending.append(columns)
        self._n_pending += length_of(columns)
        if self._n_pending >= spool.BLOCK_EVENTS:
            self._flush()

    def expect(self, n_rows: int) -> None:
        self._spool.reserve(n_rows, times=np.float64, units=np.uint32)

    def finish(self) -> Spool:
        """All rows in order."""
        self._flush()
        if len(self._run_starts) > 1:
            self._spool, self._run_starts = self._merged(), [0]
        return self._spool

    def group_facts(self, n_groups: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The size and the last time of each group, once finished."""
        self._reserve(n_groups)
        return self._counts[:n_groups], self._last_times[:n_groups]

    def _flush(self) -> None:
        if self._pending:
            self._append(_in_order(self._pending))
            self._pending, self._n_pending = [], 0

    def _append(self, columns: Columns) -> None:
        if length_of(columns):
            if _key(columns, 0) < self._last_key:
                self._run_starts.append(self._spool.length)
            self._last_key = _key(columns, -1)
            self._count(columns["groups"], columns["times"])
        self._spool.append(columns)

    def _count(self, groups: NDArray[Any], times: NDArray[np.float64]) -> None:
        ends = np.array([len(groups) - 1])
        if groups[0] != groups[-1]:
            ends = np.append(np.flatnonzero(groups[1:] != groups[:-1]), ends)
        present = groups[ends]
        self._reserve(int(groups[-1]) + 1)
        self._counts[present] += ends + 1
        self._counts[present[1:]] -= ends[:-1] + 1
        self._last_times[present] = np.maximum(self._last_times[present], times[ends])

    def _reserve(self, n_groups: int) -> None:
        if n_groups > len(self._counts):
            self._counts = np.append(self._counts, np.zeros(n_groups, np.int64))
            self._last_times = np.append(self._last_times, np.full(n_groups, -np.inf))

    def _merged(self) -> Spool:
        bounds = [*self._run_starts, self._spool.length]
        step = max(1, spool.BLOCK_EVENTS // len(self._run_starts))
        runs = [_Run(self._spool, start, stop, step) for start, stop in pairwise(bounds)]
        merged = Spool()
        while runs:
            # No row still on disk comes before the least last key; its ties in later runs must wait their turn.
            bound, leader = min((run.last, i) for i, run in enumerate(runs))
            taken = [
                run.take(bound, ties=i <= leader)
                for i, run in enumerate(runs)
                if run.first < bound or (run.first == bound and i <= leader)
            ]
            merged.append(_in_order(taken))
            runs = [run for run in runs if length_of(run.head)]
        return merged


class _Run:
    """A sorted stretch of a spool, with its next rows in memory."""

    def __init__(self, source: Spool, start: int, stop: int, step: int) -> None:
        self._source, self._next, self._stop, self._step = source, start, stop, step
        self.head = source.read([slice(start, start)])
        self._refill()

    def take(self, bound: tuple[float, float], ties: bool) -> Columns:
        """Remove the rows before `bound`, and with `ties` those at it."""
        group, time = bound
        groups = self.head["groups"]
        low, high = (groups.searchsorted(groups.dtype.type(group), side) for side in ("left", "right"))
        count = low + self.head["times"][low:high].searchsorted(time, "right" if ties else "left")
        taken = {name: column[:count] for name, column in self.head.items()}
        self.head = {name: column[count:] for name, column in self.head.items()}
        self._refill()
        return taken

    def _refill(self) -> None:
        if length_of(self.head) <= self._step // 2 and self._next < self._stop:
            rows = slice(self._next, min(self._next + self._step, self._stop))
            self.head, self._next = _joined([self.head, self._source.read([rows])]), rows.stop
        if length_of(self.head):
            self.first, self.last = _key(self.head, 0), _key(self.head, -1)


def keys_of(groups: ArrayLike, times: ArrayLike) -> NDArray[np.complex128]:
    """One key for each pair: NumPy orders complex numbers by their real part, then by their imaginary part."""
    keys = np.asarray(groups, np.complex128)
    keys.imag = times
    return keys


def _key(columns: Columns, row: int) -> tuple[float, float]:
    return float(columns["groups"][row]), float(columns["times"][row])


def _joined(parts: list[Columns]) -> Columns:
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _is_sorted(columns: Columns) -> bool:
    groups, times = columns["groups"], columns["times"]
    drops = np.flatnonzero(times[1:] < times[:-1])
    groups_rise = groups.strides == (0,) or not (groups[1:] < groups[:-1]).any()  # no stride: one group, broadcast
    return groups_rise and bool((groups[drops + 1] > groups[drops]).all())


def _in_order(parts: list[Columns]) -> Columns:
    if _is_sorted(columns := _joined(parts)):
        return columns
    groups, times = columns["groups"], columns["times"]
    order = np.argsort(times if groups.min() == groups.max() else keys_of(groups, times), kind="stable")
    return {name: column[order] for name, column in columns.items()}
