"""Voltages on the way through a replay: at the times that were asked for, and at their highest."""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import view
from eventsim.backends.event.arrivals import first_from
from eventsim.backends.event.dynamics import Membrane, after, first_crossing, slope_of, stay


@inlined
def comes_before(stage: Any, probe: int, time: float) -> bool:
    """A probe within an instant shows the voltage after it."""
    return probe < stage.probe_times.length and view(stage.probe_times)[probe] * (1.0 + INSTANT) < time


@helper
def probe_until(
    stage: Any, sample: int, j: int, membrane: Membrane, u: float, t: float, stop: float, is_held: bool
) -> None:
    """Write down the voltages from time t to `stop`, of a neuron left alone."""
    column, probe = first_from(view(stage.probed), 0, stage.probed.length, j), stage.next_probe
    while comes_before(stage, probe, stop):
        value = u if is_held else after(membrane, u, max(view(stage.probe_times)[probe] - t, 0.0))
        view(stage.results)[(sample * stage.probe_times.length + probe) * stage.probed.length + column] = value
        probe += 1
    stage.next_probe = probe
    stay(membrane)


@inlined
def _consider(stage: Any, sample: int, j: int, time: float, membrane: Membrane, u: float) -> None:
    place = sample * stage.size + j
    if u > view(stage.results)[place]:
        view(stage.results)[place], view(stage.peak_times)[place] = u, time
        view(stage.peak_slopes)[place] = slope_of(membrane, u)
        # Its threshold is the best so far, so that the engine looks closely only where that could be beaten.
        view(stage.thresholds)[j] = u + 1e-13 * abs(u) + 1e-90


@helper
def raise_peak(stage: Any, sample: int, j: int, membrane: Membrane, u: float, t: float, gap: float) -> None:
    """Keep the highest voltage of a neuron left alone from time t for a while: at either end, or where it turns.

    Its slope follows the same kind of equation as a voltage, so a turn is found as that slope's crossing of 0.
    """
    _consider(stage, sample, j, t, membrane, u)
    just_before = (t + gap) * (1.0 - 2 * INSTANT)  # any input that ends the gap
    _consider(stage, sample, j, just_before, membrane, after(membrane, u, gap))
    stay(membrane)
    s, slopes = 0.0, Membrane(membrane.leak_rate, view(stage.slopes), membrane.n_currents, membrane.n_currents)
    u_now = u
    for _ in range(membrane.n_currents + 1):  # there are no more turns than currents
        slope, scale = slope_of(membrane, u_now), membrane.leak_rate * abs(u_now)
        for r in range(membrane.n_currents):
            scale += abs(membrane.terms[r].later)
        sign = 1.0 if slope > 0 else -1.0
        for r in range(membrane.n_currents):
            slopes.terms[r] = membrane.terms[r]
            slopes.terms[r].value = sign * membrane.terms[r].rate * membrane.terms[r].later
        s += first_crossing(slopes, -abs(slope), 1e-13 * scale + 1e-200, gap - s)[0]
        if not s < gap or s == np.inf:
            return
        u_now = after(membrane, u, s)
        _consider(stage, sample, j, t + s, membrane, u_now)
