"""Changing the unit or the zero of times without moving an event off its tick."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROUNDING = 2.0**-51
"""The relative error that two or three operations can leave."""


def in_milliseconds(values: ArrayLike, per_second: float, zero: float = 0) -> NDArray[np.float64]:
    """Times counted in ticks of `1 / per_second` s, in ms since the tick `zero`."""
    values = np.asarray(values)
    if values.dtype.kind in "iu" and isinstance(zero, int) and per_second in (1, 1e3, 1e6, 1e9):
        # Whole ticks are subtracted exactly, even on Unix time, and one operation rounds correctly.
        ticks = np.subtract(values, zero, dtype=np.int64, casting="unsafe") if zero else values
        return ticks * 1000.0 if per_second == 1 else ticks / (per_second / 1000)
    values = values.astype(np.float64, copy=False)
    if per_second == 1000:
        return since(values, zero) if zero else values
    with np.errstate(over="ignore"):
        times = (values - zero if zero else values) * 1000.0
        if per_second != 1:
            times /= per_second
    size = np.abs(times)
    if zero:
        size += abs(zero * 1000.0 / per_second)
    return _settled(times, size)


def since(times: ArrayLike, zero: ArrayLike) -> NDArray[np.float64]:
    """`times - zero`."""
    times, zero = np.asarray(times, np.float64), np.asarray(zero, np.float64)
    return _settled(times - zero, np.maximum(np.abs(times), np.abs(zero)) * (zero != 0))


def _settled(times: NDArray[np.float64], size: Any) -> NDArray[np.float64]:
    """`times`, with those that miss a whole ns or µs only by the rounding of numbers of that `size` put on it.

    Otherwise 838.982 s less 838 s would be 981.9999999 ms, and fall into the step before its own.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        slack, whole_us = size * _ROUNDING, np.round(times, 3)
        if (on_us := np.abs(whole_us - times) <= slack).all():
            return whole_us
        whole_ns = np.round(times, 6)
        return np.where(on_us, whole_us, np.where(np.abs(whole_ns - times) <= slack, whole_ns, times))
