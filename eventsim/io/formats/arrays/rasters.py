"""Rasters: an array with the number of spikes in each bin of time. A count of n is n spikes at the start of its bin."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_size
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SAMPLES
from eventsim._base.progress import progress_bar
from eventsim.data.account import note_columns
from eventsim.data.outofcore import spool
from eventsim.data.outofcore.collector import Importer
from eventsim.data.spikes import Spikes
from eventsim.io.formats.arrays.array import Array
from eventsim.io.formats.tables.events import MOST_COUNT
from eventsim.io.options import AXES, Reading

_SENSOR = ("polarity", "y", "x")


def axes_in(array: Array, n_axes: int) -> list[int] | None:
    """Which axes of ``array`` a raster of so many has, if it fits. Spare axes of length 1 are passed over."""
    options = (list(range(len(array.shape))), array.long_axes)
    return next((axes for axes in options if len(axes) == n_axes and array.is_numeric), None)


def read_raster(array: Array, reading: Reading, labels: Any = None, unit_ids: Any = None) -> Spikes:
    reading.only("raster bin time_unit rate start variable label graded", "a raster")
    roles, width = reading.raster.split(","), _bin_width(reading)
    if (axes := axes_in(array, len(roles))) is None:
        raise EventsimError(
            array.problem or f"`raster` names {len(roles)} axes, but {array.name} is {array.describe()}"
        )
    axis_of = dict(zip(roles, axes, strict=True))
    length = {role: array.shape[axis_of[role]] if role in axis_of else 1 for role in AXES}
    unit_shape = tuple(length[role] for role in _SENSOR) if "x" in roles else None
    n_samples, n_bins = length["sample"], length["time"]
    if n_samples > MAX_SAMPLES or not array.size:
        raise EventsimError(f"{array.name} is {array.describe()}: empty, or past the limit of {MAX_SAMPLES:,} samples")
    n_units = checked_size("the number of units", math.prod(unit_shape or [length["unit"]]))
    if labels is not None and len(labels) != n_samples:
        raise EventsimError(f"there are {len(labels):,} labels for {n_samples:,} samples; check the order of `raster`")

    # With its axes in this order, the cells of a raster lie as events are kept: by sample, then by time.
    order = [axis_of[role] for role in AXES if role in axis_of]
    order += [axis for axis in range(len(array.shape)) if axis not in order]
    shape, importer = [array.shape[axis] for axis in order], Importer(graded=bool(reading.graded))
    with progress_bar("reading", array.size) as advance:
        for corner, block in array.boxes(4 * spool.BLOCK_EVENTS // array.dtype.itemsize + 1):
            cells, values = _filled(block.transpose(order), [corner[axis] for axis in order], shape)
            counts = None if reading.graded else _checked_counts(values, array.name)
            for part in _parts(counts, len(cells)):
                some = cells[part] if counts is None else np.repeat(cells[part], counts[part])
                steps = some // n_units
                samples = steps // n_bins
                amplitudes = values[part] if reading.graded else None
                importer.add((steps - samples * n_bins) * width, some - steps * n_units, samples, amplitudes)
            advance(block.size)
    note_columns({f"a raster of {' x '.join(f'{length[role]:,} {role}' for role in roles)}": array.name})
    details = {"unit_shape": unit_shape, "unit_ids": unit_ids, "origins": reading.start, "resolution": width}
    return importer.finish(n_samples, n_units=n_units, durations=n_bins * width, labels=labels, **details)


def _bin_width(reading: Reading) -> float:
    if reading.time_unit is not None and reading.given_rate != 1000:
        raise EventsimError("`bin` is always in ms; leave out `time_unit`")
    if (reading.bin is None) == (reading.rate is None):
        raise EventsimError("a raster needs the width of its bins: either `bin` in ms, or `rate` in Hz")
    return float(reading.bin or 1000 / reading.rate)


def _filled(block: NDArray[Any], corner: list[int], shape: list[int]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The flat index in the whole raster, and the value, of each cell of a block that is not 0."""
    filled = np.flatnonzero(block != 0)
    if block.flags.c_contiguous and list(block.shape[1:]) == shape[1:]:
        return filled + corner[0] * math.prod(shape[1:]), block.ravel().take(filled)
    places = np.unravel_index(filled, block.shape)
    cells = np.ravel_multi_index(tuple(place + first for place, first in zip(places, corner, strict=True)), shape)
    return np.asarray(cells), block[places]


def _checked_counts(values: NDArray[Any], name: str) -> NDArray[np.int64] | None:
    """The counts, or None if all are 1."""
    if (values == 1).all():
        return None
    if not (usable := (values > 0) & (values <= MOST_COUNT) & (values == np.floor(values))).all():
        raise EventsimError(
            f"{name} has the value {values[usable.argmin()]}, but counts are whole, from 0 to {MOST_COUNT:,}. "
            "To take each value as the amplitude of one event, say `graded`"
        )
    return values.astype(np.int64)


def _parts(counts: NDArray[np.int64] | None, n_cells: int) -> list[slice]:
    """Runs of cells with at most a block of events, or so, in each."""
    step = max(1, spool.BLOCK_EVENTS // (1 if counts is None else int(counts.max())))
    return [slice(first, first + step) for first in range(0, n_cells, step)]
