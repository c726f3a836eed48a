"""One neuron between inputs, in closed form.

With u the voltage above its settling point and i the synaptic current::

    u' = -leak_rate u + i + drift        i' = -current_rate i

so that after a time s, ``u(s) = leak u + response i + drift s`` and ``i(s) = fade i``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eventsim._base.jit import helper, inlined

_MAX_ITERATIONS = 200  # a grazing peak halves its distance with each; anything else needs a handful


@inlined
def decays(cell: Any, s: float) -> tuple[float, float, float]:
    """``leak``, ``response`` and ``fade`` over a time s."""
    leak = math.exp(-cell.leak_rate * s)
    if cell.current_rate == 0:
        return leak, 0.0, 1.0
    fade = math.exp(-cell.current_rate * s)
    if cell.shear != 0:
        return leak, (leak - fade) * cell.shear, fade
    spread = abs(cell.current_rate - cell.leak_rate)  # too small to divide a difference by
    return leak, max(leak, fade) * (-math.expm1(-spread * s) / spread if spread else s), fade


@inlined
def evolve(cell: Any, u: float, i: float, s: float) -> tuple[float, float]:
    leak, response, fade = decays(cell, s)
    return leak * u + response * i + cell.drift * s, fade * i


class Basis(NamedTuple):
    """Turns a neuron's stored (x, y) into ``u = a x + b y`` and ``i = c y`` at some time after the origin.

    x and y change only at inputs and resets. So one basis, two exponentials, serves every neuron that shares its
    time constants, and a synapse costs two multiply-adds.

    At the origin ``x = u + shear i``. With ``shear = 1 / (current_rate - leak_rate)`` x and y are the two modes of
    the neuron, which never cancel however far off the origin is. Close time constants have no usable modes and take
    ``shear = 0``, where the cancellation grows only as fast as the constants differ.
    """

    a: float
    b: float
    c: float


@inlined
def basis_after(cell: Any, s: float) -> Basis:
    leak, response, fade = decays(cell, s)
    return Basis(leak, -cell.shear * fade if cell.shear != 0 else response, fade)


@inlined
def stored_change(basis: Basis, du: float, di: float) -> tuple[float, float]:
    """What must be added to (x, y) to add (du, di) to (u, i)."""
    dy = di / basis.c
    return (du - basis.b * dy) / basis.a, dy


class Reach(NamedTuple):
    """The constants of :func:`highest_within` for one kind of neuron and one span of time."""

    span: float
    kept: float  # the share of u that a tangent keeps over the span
    peak_per_current: float
    peak_per_voltage: float


@inlined
def reach_of(cell: Any, span: float) -> Reach:
    peak_per_current = 1.0 / cell.current_gain if cell.current_gain else 0.0
    return Reach(span, 1.0 - cell.leak_rate * span, peak_per_current, 1.0 - cell.leak_rate * peak_per_current)


@inlined
def highest_within(reach: Reach, u: float, i: float) -> float:
    """A bound on u over the span, without further input or drift. It has no branch, so it runs as a vector."""
    push = max(i, 0.0)
    # A positive current only fades and a negative one only hurts, so the slope never passes this one while u rises.
    tangent = reach.span * push + reach.kept * u
    # The all-time peak is convex in (u, i). It is known at u = 0 and where the slope is 0; this is the chord.
    chord = reach.peak_per_current * push + reach.peak_per_voltage * max(u, 0.0)
    return max(min(tangent, chord), u)


@inlined
def safe_wait(cell: Any, u: float, i: float) -> float:
    """A time within which u cannot reach the bar: infinite if it never will, and nearly exact if it is close."""
    gap = cell.bar - u
    if gap <= 0:
        return 0.0
    slope = i + cell.drift - cell.leak_rate * u
    if i >= 0:  # u is concave while it rises, and once it falls it never rises again
        return gap / slope if slope > 0 else np.inf
    if cell.bar >= 0 and cell.drift <= 0:  # a negative current lets u rise only toward 0
        return np.inf
    # Under a negative current the curvature never exceeds its present value, or 0: u stays below that parabola.
    curvature = max(-cell.leak_rate * slope - cell.current_rate * i, 0.0)
    root = math.sqrt(slope * slope + 2.0 * curvature * gap)
    if slope > 0:
        return 2.0 * gap / (slope + root)
    return (root - slope) / curvature if curvature > 0 else np.inf


@helper
def first_crossing(cell: Any, u_start: float, i_start: float, patience: float) -> tuple[float, bool]:
    """When u first reaches the bar, and True; or a bound past ``patience`` before which it does not, and False.

    Safe waits never overshoot, so even the briefest crossing is found, and they converge as Newton's method does.
    """
    s, u, i = 0.0, u_start, i_start
    for _ in range(_MAX_ITERATIONS):
        wait = safe_wait(cell, u, i)
        s += wait
        if s > patience:
            return s, False
        most_curvature = cell.leak_rate * abs(i - cell.leak_rate * u) + cell.current_rate * abs(i)
        if most_curvature * wait * wait <= 2.0**-52 * (abs(cell.bar) + abs(u)):  # what remains is rounding
            return s, True
        u, i = evolve(cell, u_start, i_start, s)
    return np.inf, False


@inlined
def time_of_peak(cell: Any, u: float, i: float) -> float:
    """When u, rising now under a positive current and without drift, turns. Infinite if it never does."""
    spread = cell.current_rate - cell.leak_rate
    plain = (i - cell.leak_rate * u) / (cell.current_rate * i)  # the answer for equal time constants
    if spread * plain >= 1:
        return np.inf
    return -math.log1p(-spread * plain) / spread if spread else plain
