"""STDP within the replay. A neuron with a plastic arrival is always flagged, so its pairs are met in order of time.

The sum over all pairs needs only two decaying traces: one of the arrivals at each synapse, and one of the neuron's own
spikes. The synapses of one connection into one neuron, a *fan*, store theirs as of one origin. So a spike costs them
one exponential together.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import exp, larger, smaller
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import view
from eventsim.backends.event.state import cleared, filled
from eventsim.backends.event.tables import FIRE

_MOST_DECAY = 200.0  # time constants between origins: exp(200) is far from overflow


@inlined
def _own_fans(stage: Any) -> range:
    return range(view(stage.fan_starts)[stage.low], view(stage.fan_starts)[stage.high])


@helper
def restart_fans(run: Any, stage: Any) -> None:
    fans, count = filled(stage.fans, stage.first_fans.length), stage.fan_of.length
    weights, traces = filled(stage.plastic_weights, count), filled(stage.arrival_traces, count)
    for f in _own_fans(stage):
        fans[f] = view(stage.first_fans)[f]
        for k in range(fans[f].first, fans[f].stop):
            traces[k] = 0.0
            if not (run.carries_weights and run.sample):
                weights[k] = view(run.first_weights)[view(stage.weight_places)[k]]


@helper
def report_fans(run: Any, stage: Any) -> None:
    """At the end of a sample, write down the weights."""
    for f in _own_fans(stage):
        fan = view(stage.fans)[f]
        _record_before(run, stage, fan, np.inf)
        _write(stage, fan, view(run.last_weights), 0)


@inlined
def _write(stage: Any, fan: Any, into: Any, start: int) -> None:
    for k in range(fan.first, fan.stop):
        into[start + view(stage.weight_places)[k]] = view(stage.plastic_weights)[k]


@inlined
def _record_before(run: Any, stage: Any, fan: Any, time: float) -> None:
    """The weights are about to change at this time. A record within its instant shows them afterwards."""
    n_times = run.weight_times.length if stage.purpose == FIRE else 0
    while fan.recorded < n_times and view(run.weight_times)[fan.recorded] * (1.0 + INSTANT) < time:
        _write(stage, fan, view(run.recorded_weights), (run.sample * n_times + fan.recorded) * run.last_weights.length)
        fan.recorded += 1


@inlined
def _move_origin(stage: Any, fan: Any, time: float, gain: float) -> None:
    """Also add `gain` times each trace to its weight."""
    weights, traces = view(stage.plastic_weights), view(stage.arrival_traces)
    decay, lowest, highest = exp((fan.origin - time) / fan.tau_plus), fan.w_min, fan.w_max
    for k in range(fan.first, fan.stop):
        traces[k] = trace = cleared(traces[k] * decay)
        weights[k] = smaller(larger(weights[k] + gain * trace, lowest), highest)
    fan.origin = time


@helper
def on_arrival(run: Any, stage: Any, synapse: int, time: float) -> tuple[float, int]:
    """Pair an arrival with the neuron's earlier spikes. Returns the weight from before, and the term that it feeds."""
    fan, weights = view(stage.fans)[view(stage.fan_of)[synapse]], view(stage.plastic_weights)
    _record_before(run, stage, fan, time)
    if time - fan.origin > _MOST_DECAY * fan.tau_plus:
        _move_origin(stage, fan, time, 0.0)
    view(stage.arrival_traces)[synapse] += exp((time - fan.origin) / fan.tau_plus)
    weight, loss = weights[synapse], fan.a_minus * fan.spike_trace * exp((fan.last_spike - time) / fan.tau_minus)
    weights[synapse] = smaller(larger(weight - cleared(loss), fan.w_min), fan.w_max)
    return weight, fan.term


@helper
def on_spike(run: Any, stage: Any, j: int, time: float) -> None:
    """Pair a spike of neuron j with all arrivals so far."""
    for f in range(view(stage.fan_starts)[j], view(stage.fan_starts)[j + 1]):
        fan = view(stage.fans)[f]
        _record_before(run, stage, fan, time)
        _move_origin(stage, fan, time, fan.a_plus)
        fan.spike_trace, fan.last_spike = 1.0 + fan.spike_trace * exp((fan.last_spike - time) / fan.tau_minus), time
