"""One neuron between inputs, in closed form. All that moves a neuron exactly goes through these functions.

With u the voltage above where it settles, and each term decaying at its own rate::

    u' = -leak_rate u + the sum of the currents

After a time s, `u(s) = v_decay u + the sum of i_to_v i`, and each term is `i_decay` times what it was. Functions
of plain numbers also take lanes of them. The manual's page on exactness gives the argument for the bounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim._base.jit import inlined
from eventsim._base.simd import anywhere, brief_exp, exp, larger, magnitude, mean_decay, smaller, where

_MOST_STEPS = 10_000_000  # a crossing takes a handful, and a graze under currents that nearly cancel some thousands
_ROUNDING = 2.0**-52


class Membrane(NamedTuple):
    """All of a neuron but its voltage. Of its TERM records, the currents come first, and then the threshold's."""

    leak_rate: float
    terms: Any
    n_currents: int
    n_terms: int


@inlined
def accumulated(rate: Any, s: Any) -> Any:
    """The integral of `exp(-rate t)` from 0 to s."""
    return s * mean_decay(rate * s)


@inlined
def response(leak_rate: Any, rate: Any, mode_offset: Any, v_decay: Any, i_decay: Any, s: Any) -> Any:
    """`i_to_v`: what a current of 1 has added to u after a time s.

    `mode_offset` is `1 / (rate - leak_rate)`, or 0 where the rates are too close to divide by their difference.
    """
    apart = (v_decay - i_decay) * mode_offset
    if not anywhere(mode_offset == 0.0):
        return apart
    return where(mode_offset == 0.0, larger(v_decay, i_decay) * accumulated(magnitude(rate - leak_rate), s), apart)


@inlined
def decays(leak_rate: Any, rate: Any, mode_offset: Any, s: Any) -> tuple[Any, Any, Any]:
    """`v_decay`, `i_to_v` and `i_decay` over a time s."""
    v_decay, i_decay = exp(leak_rate * (0.0 - s)), exp(rate * (0.0 - s))
    return v_decay, response(leak_rate, rate, mode_offset, v_decay, i_decay, s), i_decay


@inlined
def carried(
    v_decay: float, i_to_v: float, i_decay: float, u: float, i: float, du: float, di: float
) -> tuple[float, float]:
    """(u, i) of a neuron with one current after an input and the gap that follows, from that gap's `decays`."""
    # Written so that u and i each wait on a single multiply-add from one input to the next.
    return u * v_decay + ((i + di) * i_to_v + du * v_decay), i * i_decay + di * i_decay


@inlined
def after(membrane: Membrane, u: float, s: float) -> float:
    """u after a time s. The terms' values at that time are left in their `later`."""
    v_decay = brief_exp(-membrane.leak_rate * s)
    u *= v_decay
    for r in range(membrane.n_terms):
        term = membrane.terms[r]
        i_decay = brief_exp(-term.rate * s)
        term.later = term.value * i_decay
        if r < membrane.n_currents:
            u += term.value * response(membrane.leak_rate, term.rate, term.mode_offset, v_decay, i_decay, s)
    return u


@inlined
def move_on(membrane: Membrane) -> None:
    """Take the terms to the time that `after` last looked at."""
    for r in range(membrane.n_terms):
        membrane.terms[r].value = membrane.terms[r].later


@inlined
def stay(membrane: Membrane) -> None:
    """Make the present the time that is being looked at."""
    for r in range(membrane.n_terms):
        membrane.terms[r].later = membrane.terms[r].value


@inlined
def u_per_y(leak_rate: Any, rate: Any, mode_offset: Any, v_decay: Any, i_decay: Any, s: Any) -> Any:
    """At a time s after the origin, `u = v_decay x + the sum of u_per_y y`; see `stored_change`."""
    apart = 0.0 - mode_offset * i_decay
    if not anywhere(mode_offset == 0.0):
        return apart
    return where(mode_offset == 0.0, response(leak_rate, rate, mode_offset, v_decay, i_decay, s), apart)


@inlined
def stored_change(leak_rate: Any, rate: Any, mode_offset: Any, du: Any, di: Any, s: Any) -> tuple[Any, Any]:
    """What to add to the stored x and y in order to add du to u and di to a current, a time s after the origin.

    A neuron is stored as of its stage's origin: y is the current there, and `x = u + mode_offset y`. These are the
    two modes of its decay, which never cancel however far off the origin is. They change only at inputs and resets,
    so one pair of exponentials serves all targets of a spike, and a synapse costs two multiply-adds.
    """
    v_growth, i_growth = exp(leak_rate * s), exp(rate * s)
    dx, dy = (du + mode_offset * di) * v_growth, di * i_growth
    if anywhere(mode_offset == 0.0):
        i_to_v = accumulated(magnitude(rate - leak_rate), s) / smaller(v_growth, i_growth)
        dx = where(mode_offset == 0.0, (du - i_to_v * dy) * v_growth, dx)
    return dx, dy


@inlined
def response_integral(leak_rate: Any, rate: Any, s: Any) -> Any:
    """The integral of `response` from 0 to s."""
    slow, fast = smaller(leak_rate, rate), larger(leak_rate, rate)
    i_to_v = exp(slow * (0.0 - s)) * accumulated(fast - slow, s)
    short = s * s * (0.5 - (slow + fast) * s / 6.0)  # where the difference below would lose its digits
    return where(fast * s < 1e-5, short, (accumulated(slow, s) - i_to_v) / fast)


@inlined
def most_within(value: Any, rate: Any, ahead: float) -> Any:
    """A bound on something that decays, over the time `ahead`: itself if positive, else its tangent, up to 0."""
    return larger(value, value * larger(1.0 - rate * ahead, 0.0))


@inlined
def highest_within(u: Any, leak_rate: Any, push: Any, rise: Any, ahead: float) -> Any:
    """A bound on u over the time `ahead`, without further input: the lower of one for short times and one for long.

    Args:
        push: a bound on the sum of the currents.
        rise: the sum of the highest voltages that the positive currents would each cause alone.
    """
    # While u rises, the leak takes at least as much as now, so the slope stays below this one.
    tangent = u + larger(push - leak_rate * u, 0.0) * ahead
    return smaller(tangent, most_within(u, leak_rate, ahead) + rise)


@inlined
def slope_of(membrane: Membrane, u: float) -> float:
    """u', with the terms at their `later` values."""
    slope = -membrane.leak_rate * u
    for r in range(membrane.n_currents):
        slope += membrane.terms[r].later
    return slope


@inlined
def approach(membrane: Membrane, u: float, threshold: float) -> tuple[float, float, float]:
    """The `gap` to the threshold, and a parabola `slope s + bend s^2 / 2` by no more than which it can close.

    The terms are taken at their `later` values.
    """
    gap, slope, fading = threshold - u, slope_of(membrane, u), 0.0
    for r in range(membrane.n_currents):
        fading += membrane.terms[r].rate * larger(-membrane.terms[r].later, 0.0)
    # The slope grows only as inhibition fades, or as the leak takes less from a falling voltage.
    bend = larger(fading - membrane.leak_rate * slope, 0.0)
    for r in range(membrane.n_currents, membrane.n_terms):
        term = membrane.terms[r]
        gap += term.later
        slope += term.rate * term.later
        bend += term.rate * term.rate * larger(-term.later, 0.0)
    return gap, slope, bend


@inlined
def may_cross(gap: float, slope: float, bend: float, within: float) -> bool:
    return gap <= larger(within * (slope + 0.5 * bend * within), 0.0)


@inlined
def safe_wait(gap: float, slope: float, bend: float) -> float:
    """A time within which the gap cannot close: infinite if it never will, and nearly exact if it is about to."""
    if gap <= 0:
        return 0.0
    if bend == 0:
        return gap / slope if slope > 0 else np.inf
    root = math.sqrt(slope * slope + 2.0 * bend * gap)
    return 2.0 * gap / (slope + root) if slope > 0 else (root - slope) / bend


@inlined
def first_crossing(membrane: Membrane, u_start: float, threshold: float, max_wait: float) -> tuple[float, float]:
    """When u first reaches the threshold; or, if that is after `max_wait`, some time after `max_wait`.

    Also returns u at the crossing, and leaves the terms' values there in their `later`.
    Safe waits never overshoot, so even the briefest crossing is found, and they converge as Newton's method does.
    """
    s, u = 0.0, u_start
    stay(membrane)
    for _ in range(_MOST_STEPS):
        gap, slope, bend = approach(membrane, u, threshold)
        wait = safe_wait(gap, slope, bend)
        s += wait
        if s > max_wait or wait == np.inf:
            return s, u
        curvature = membrane.leak_rate * abs(slope)
        for r in range(membrane.n_terms):
            term = membrane.terms[r]
            curvature += term.rate * abs(term.later) * (1.0 if r < membrane.n_currents else term.rate)
        if curvature * wait * wait <= _ROUNDING * (abs(threshold) + abs(u)) or wait <= _ROUNDING * s:
            for r in range(membrane.n_terms):  # so short a wait is a straight line, but for rounding
                term = membrane.terms[r]
                slope -= term.rate * term.later if r >= membrane.n_currents else 0.0
                term.later -= term.rate * term.later * wait
            return s, u + slope * wait
        u = after(membrane, u_start, s)
    raise EventsimError("a threshold crossing could not be solved; look for huge weights that nearly cancel")


@inlined
def time_of_peak(leak_rate: float, rate: float, u: float, i: float) -> float:
    """When u, rising now under one positive current, turns. Infinite if it never does."""
    difference = rate - leak_rate
    plain = (i - leak_rate * u) / (rate * i)  # the answer for equal time constants
    if difference * plain >= 1:
        return np.inf
    return -math.log1p(-difference * plain) / difference if difference else plain
