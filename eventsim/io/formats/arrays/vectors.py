"""A vector of times for each unit, for each sample, or for each pair of the two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.account import note_columns, skip
from eventsim.data.outofcore import spool
from eventsim.data.outofcore.collector import Importer
from eventsim.data.outofcore.numbering import name_array, name_from
from eventsim.data.outofcore.timebase import in_milliseconds
from eventsim.data.spikes import Spikes
from eventsim.io.formats.arrays.array import Array
from eventsim.io.options import Reading

OTHER = {"unit": "sample", "sample": "unit"}


class Vectors:
    """Gathers vectors, which may come in pieces. NaN is a blank.

    Args:
        stated_rate: the ticks in a second, if the file says.
        is_padded: the vectors are the rows or columns of a matrix, so zeros at their ends only fill it.
    """

    def __init__(self, reading: Reading, stated_rate: float | None = None, is_padded: bool = False) -> None:
        reading.only("time_unit rate start n_units variable rows columns label", "vectors of times")
        self._reading, self._stated_rate, self._is_padded = reading, stated_rate, is_padded
        self._importer = Importer(reading.start)
        self._waiting: list[tuple[NDArray[Any], int, int]] = []  # short vectors are converted many at a time
        self._n_waiting = 0
        self._ends: dict[tuple[int, int], tuple[float, int]] = {}  # each vector's last value but 0, and the zeros since

    def add(self, times: NDArray[Any], unit: int = 0, sample: int = 0) -> None:
        if times.dtype.kind == "f" and (blank := np.isnan(times)).any():
            times = times[~blank]
        if self._is_padded and len(times):
            times = self._without_padding(times, (unit, sample))
        self._keep(times, unit, sample)

    def _keep(self, times: NDArray[Any], unit: int, sample: int) -> None:
        if not len(times):
            return
        if _are_counts(times):
            raise EventsimError(
                f"the values {', '.join(f'{value:g}' for value in times[:8].tolist())}, ... repeat too often to be one "
                "unit's times. If they are counts in bins, say `raster` and `bin`"
            )
        self._waiting.append((times, unit, sample))
        self._n_waiting += len(times)
        if self._n_waiting >= spool.BLOCK_EVENTS // 8:
            self._flush()

    def finish(self, n_samples: int = 1, n_units: int = 1, unit_ids: Any = None, labels: Any = None) -> Spikes:
        if not n_samples * n_units:
            raise EventsimError("it holds no vector of times")
        if labels is not None and len(labels) != n_samples:
            raise EventsimError(
                f"there are {len(labels):,} labels for {n_samples:,} samples; for a sample each, say `rows='sample'`"
            )
        if (given := self._reading.n_units or n_units) < n_units or (unit_ids is not None and given != n_units):
            raise EventsimError(f"it has {n_units} units, not {given}")
        for (unit, sample), (last, n_zeros) in self._ends.items():
            if n_zeros == 1 and last < 0:  # one zero in its place is a spike
                self._keep(np.zeros(1), unit, sample)
            elif n_zeros:
                skip(n_zeros)
        self._flush()
        return self._importer.finish(n_samples, n_units=given, unit_ids=unit_ids, labels=labels)

    def finish_along(self, role: str, count: int, unit_ids: Any = None, labels: Any = None) -> Spikes:
        """For `count` vectors that are each a unit, or each a sample."""
        return self.finish(*((1, count) if role == "unit" else (count, 1)), unit_ids, labels)

    def _without_padding(self, times: NDArray[Any], key: tuple[int, int]) -> NDArray[Any]:
        """Zeros at the end of a piece are held back, until it is known whether more times follow."""
        last, n_zeros = self._ends.get(key, (-1.0, 0))
        end = len(times) if times[-1] else len(times) - int(np.argmax(times[::-1] != 0)) if times.any() else 0
        self._ends[key] = (times[end - 1], len(times) - end) if end else (last, n_zeros + len(times))
        return np.append(np.zeros(n_zeros, times.dtype), times[:end]) if end and n_zeros else times[:end]

    def _flush(self) -> None:
        if self._waiting:
            parts, units, samples = zip(*self._waiting, strict=True)
            sizes, rate = list(map(len, parts)), self._reading.ticks_per_second(self._stated_rate)
            owners = (
                np.repeat(np.array(each, np.uint32), sizes) if len(set(each)) > 1 else each[0]
                for each in (units, samples)
            )
            self._importer.add(in_milliseconds(np.concatenate(parts), rate), *owners)
            self._waiting, self._n_waiting = [], 0


def read_named(arrays: Sequence[Array], role: str, vectors: Vectors, labels: Any) -> Spikes:
    """Each array is a vector, and gives its name to its unit."""
    for number, array in enumerate(arrays):
        _add_vector(vectors, array, array.name, **{role: number})
    names = [array.short_name for array in arrays]
    names = names if len(set(names)) == len(names) else [array.name for array in arrays]
    note_columns({role: names[0] if len(names) == 1 else f"each of {names[0]} to {names[-1]}"})
    ids = name_array(list(map(name_from, names))) if role == "unit" and len(names) > 1 else None
    return vectors.finish_along(role, len(arrays), ids, labels)


def read_cells(array: Array, role: str, vectors: Vectors, labels: Any) -> Spikes:
    """Each cell is a vector. `role` is that of the first axis, and a second axis has the other role."""
    if len(array.long_axes) > 2:
        raise EventsimError(f"the cells of {array.name} have more axes than a sample and a unit")
    cells = array.whole().reshape([array.shape[axis] for axis in array.long_axes] + [1] * (2 - len(array.long_axes)))
    for (row, column), cell in np.ndenumerate(cells):
        _add_vector(vectors, cell, f"a cell of {array.name}", **{role: row, OTHER[role]: column})
    note_columns({role: f"each {'cell' if array.is_vector else 'row'} of {array.name}"})
    n_samples, n_units = cells.shape if role == "sample" else cells.shape[::-1]
    return vectors.finish(n_samples, n_units, labels=labels)


def read_matrix(array: Array, axis: int, role: str, vectors: Vectors, labels: Any) -> Spikes:
    """Each row, or with `axis` 1 each column, is a vector."""
    for corner, block in array.boxes(spool.BLOCK_EVENTS):
        for number, times in enumerate(block.T if axis else block, corner[axis]):
            vectors.add(times, **{role: number})
    note_columns({role: f"each {('row', 'column')[axis]} of {array.name}"})
    return vectors.finish_along(role, array.shape[axis], labels=labels)


def _add_vector(vectors: Vectors, array: Array, name: str, **place: int) -> None:
    if array.size and not (array.is_vector and array.is_numeric):
        raise EventsimError(array.problem or f"{name} must be a vector of times, but is {array.describe()}")
    if array.size <= spool.BLOCK_EVENTS:
        vectors.add(array.whole().ravel() if array.size else np.zeros(0), **place)
    else:
        for _, times in array.boxes(spool.BLOCK_EVENTS):
            vectors.add(times.ravel(), **place)


def _are_counts(values: NDArray[Any]) -> bool:
    """Whether these are whole numbers from 0, and at least twice as many as could be distinct."""
    most = len(values) / 2 - 1
    if values.dtype.kind == "b":
        return True
    if not (0 <= values[-1] < most and values[-1] % 1 == 0 and len(values) > 4):
        return False
    return bool(values.min() >= 0 and values.max() < most and (values == np.floor(values)).all())
