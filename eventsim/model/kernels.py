"""The voltage that a synaptic current causes, for any time constants: apart, equal, or with no leak."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def response(leak_rate: ArrayLike, rate: ArrayLike, elapsed: ArrayLike) -> NDArray[np.float64]:
    """What a current of 1 that decays at `rate` has added to V after `elapsed` ms."""
    slow, gap = np.minimum(leak_rate, rate), np.abs(np.subtract(rate, leak_rate))
    accumulated = np.where(gap > 0, -np.expm1(-gap * elapsed) / np.where(gap > 0, gap, 1.0), elapsed)
    return np.exp(-slow * elapsed) * accumulated


def rise_response(leak_rate: Any, rate: Any, rise_rate: Any, elapsed: Any) -> NDArray[np.float64]:
    """Likewise for a current that starts at 0 with a slope of 1, which decays at `rise_rate`."""
    slow, middle, fast = np.sort(np.broadcast_arrays(leak_rate, rate, rise_rate, elapsed)[:3], axis=0)
    are_close = (fast - slow) * elapsed < 1  # then the difference would cancel, and quadrature is exact to rounding
    apart = (response(slow, middle, elapsed) - response(middle, fast, elapsed)) / np.where(are_close, 1, fast - slow)
    times = np.multiply.outer((_NODES + 1) / 2, elapsed + np.zeros_like(slow))
    close = np.tensordot(_WEIGHTS, response(slow, middle, times) * np.exp(fast * (times - elapsed)), 1) * elapsed / 2
    return np.where(are_close, close, apart)


def rise_gain(leak_rate: Any, rate: Any, rise_rate: float) -> Any:
    """The factor by which that response peaks at 1, or without a leak ends there."""
    pairs, which = np.unique(np.column_stack(np.broadcast_arrays(leak_rate, rate)), axis=0, return_inverse=True)
    leaks, rates = np.where(pairs[:, 0] > 0, pairs[:, 0], 1.0), pairs[:, 1]
    # The response is log-concave, and peaks before 2 times its mean. There the leak cancels the current.
    early, late = np.zeros(len(pairs)), 2 * (1 / leaks + 1 / rates + 1 / rise_rate)
    for _ in range(32):
        time = (early + late) / 2
        voltage = rise_response(leaks, rates, rise_rate, time)
        rises = response(rates, rise_rate, time) > leaks * voltage
        early, late = np.where(rises, time, early), np.where(rises, late, time)
    gains = np.where(pairs[:, 0] > 0, 1 / voltage, rates * rise_rate)[which.ravel()]
    return gains if np.ndim(leak_rate) or np.ndim(rate) else float(gains[0])
