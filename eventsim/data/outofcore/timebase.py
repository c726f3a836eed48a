"""Changing the unit or the zero of times without moving an event off its tick."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROUNDING = 2.0**-51
"""The relative error that two or three operations can leave."""


def in_milliseconds(values: ArrayLike, per_second: float) -> NDArray[np.float64]:
    """Times counted in ticks of ``1 / per_second`` s, in ms."""
    values = np.asarray(values, np.float64)
    if per_second == 1000:
        return values
    with np.errstate(over="ignore"):
        times = values * 1000.0 / per_second
    return _settled(times, np.abs(times))


def since(times: ArrayLike, zero: ArrayLike) -> NDArray[np.float64]:
    """``times - zero``."""
    times, zero = np.asarray(times, np.float64), np.asarray(zero, np.float64)
    return _settled(times - zero, np.maximum(np.abs(times), np.abs(zero)) * (zero != 0))


def _settled(times: NDArray[np.float64], size: Any) -> NDArray[np.float64]:
    """``times``, with those that miss a whole ns or µs only by the rounding of numbers of that ``size`` put on it.

    Otherwise 838.982 s less 838 s would be 981.9999999 ms, and fall into the step before its own.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        for decimals in (6, 3):
            whole = np.round(times, decimals)
            times = np.where(np.abs(whole - times) <= size * _ROUNDING, whole, times)
    return times
