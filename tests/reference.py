"""Slow, plain twins of both backends, written from the equations and sharing no numerics with them.

The exact one moves every neuron with a matrix exponential and finds crossings by bracketing. The clocked one loops
over steps, neurons and synapses.
"""

import heapq
import math
from functools import cache

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq

SAME = 1e-12  # ms, or a fraction of the threshold


@cache
def current_per_weight(tau_m, tau_s):
    """The current that makes the voltage peak at 1, found numerically."""
    if tau_m == math.inf:
        return 1 / tau_s
    system = np.array([[-1 / tau_m, 1], [0, -1 / tau_s]])
    peak = brentq(lambda t: (system @ expm(system * t))[0, 1], 0, 2 * max(tau_m, tau_s), xtol=1e-14)
    return 1 / expm(system * peak)[0, 1]


class Neuron:
    def __init__(self, population, j):
        def own(value):
            return value if isinstance(value, str) else float(np.broadcast_to(value, population.size)[j])

        for name in ("tau_m", "tau_s", "rest", "threshold", "reset", "refractory", "drive"):
            setattr(self, name, own(getattr(population.cell, name)))
        self.holds = not isinstance(self.reset, str)
        start = self.reset if self.holds and self.rest >= self.threshold else self.rest
        self.state = np.array([start if population.v_init is None else own(population.v_init), 0.0, 1.0])
        self.system = np.zeros((3, 3))  # over (V, current, 1)
        self.system[0] = -1 / self.tau_m, 1, self.rest / self.tau_m + self.drive
        self.system[1, 1] = -1 / self.tau_s if self.tau_s else 0
        self.blocked_until = None

    def after(self, elapsed):
        state = expm(self.system * elapsed) @ self.state
        if self.blocked_until is not None and self.holds:
            state[0] = self.reset
        return state

    def receive(self, weight):
        if self.blocked_until == math.inf:
            return
        if self.tau_s:
            self.state[1] += weight * current_per_weight(self.tau_m, self.tau_s)
        elif self.blocked_until is None or not self.holds:
            self.state[0] += weight

    def try_to_fire(self, released_at):
        if self.blocked_until is not None or self.state[0] < self.threshold - SAME:
            return False
        if self.reset == "shunt":
            self.blocked_until = math.inf
            return True
        self.state[0] = self.reset if self.holds else self.state[0] - (self.threshold - self.rest)
        self.blocked_until = released_at
        return True

    def wait_for_crossing(self, span):
        """V has at most one turning point, so its highest value is there or at the end."""
        if self.blocked_until is not None:
            return math.inf

        def slope(s):
            return (self.system @ self.after(s))[0]

        top = brentq(slope, 0, span, xtol=1e-14) if slope(0) > 0 > slope(span) else span
        if self.after(top)[0] < self.threshold:
            return math.inf
        return brentq(lambda s: self.after(s)[0] - self.threshold, 0, top, xtol=1e-14)


def synapses_of(network, source, unit):
    for c in network.connections:
        if c.source == source:
            if c.is_sparse:
                places = range(c.weights.indptr[unit], c.weights.indptr[unit + 1])
                row = [(c.weights.indices[k], c.weights.data[k], k) for k in places]
            else:
                row = [(j, weight, (unit, j)) for j, weight in enumerate(c.weights[unit])]
            for j, weight, place in row:
                yield c.target, j, weight, c.delay[place] if np.ndim(c.delay) else c.delay


def outside_events(network, sample):
    amplitudes = np.ones(sample.n_events) if sample.amplitudes is None else sample.amplitudes
    yield from (("input", *event) for event in zip(sample.times, sample.units, amplitudes, strict=True))
    if network.grid:
        yield from (("bias", t, 0, 1.0) for t in np.arange(0, sample.durations[0], network.grid))


def exact(network, sample, probes=()):
    """Spikes as {population: [(time, unit)]} and voltages as {population: [time][neuron]}, for one sample."""
    neurons = {name: [Neuron(p, j) for j in range(p.size)] for name, p in network.populations.items()}
    everyone = [neuron for population in neurons.values() for neuron in population]
    spikes, voltages = ({name: [] for name in neurons} for _ in range(2))
    arrivals, probes, end, t = {name: [] for name in neurons}, list(probes), sample.durations[0], 0.0

    def send(source, time, unit, amplitude):
        for target, j, weight, delay in synapses_of(network, source, unit):
            heapq.heappush(arrivals[target], (time + delay, j, weight * amplitude))

    for event in outside_events(network, sample):
        send(*event)
    while t < end - SAME:
        for name in network.order:
            for neuron in neurons[name]:
                if neuron.blocked_until is not None and neuron.blocked_until <= t + SAME:
                    neuron.blocked_until = None
            while arrivals[name] and arrivals[name][0][0] <= t + SAME:
                _, j, weight = heapq.heappop(arrivals[name])
                neurons[name][j].receive(weight)
            for j, neuron in enumerate(neurons[name]):
                while neuron.try_to_fire(t + neuron.refractory if neuron.refractory else None):
                    spikes[name].append((t, j))
                    send(name, t, j, 1.0)
        while probes and probes[0] <= t + SAME:
            probes.pop(0)
            for name, population in neurons.items():
                voltages[name].append([neuron.state[0] for neuron in population])
        releases = [neuron.blocked_until for neuron in everyone if neuron.blocked_until is not None]
        span = min(end, t + 10, *probes[:1], *releases, *(queue[0][0] for queue in arrivals.values() if queue)) - t
        for neuron in everyone:
            span = min(span, neuron.wait_for_crossing(span))
        for neuron in everyone:
            neuron.state = neuron.after(span)
        t += span
    return spikes, voltages


def clocked(network, sample, dt):
    """As `exact`, with the voltages at every step."""
    neurons = {name: [Neuron(p, j) for j in range(p.size)] for name, p in network.populations.items()}
    spikes, voltages = ({name: [] for name in neurons} for _ in range(2))
    arrivals, order = {}, network.order

    def whole_steps(time):
        return math.floor(time / dt + 0.5 + 1e-9)

    def send(source, step, unit, amplitude):
        for target, j, weight, delay in synapses_of(network, source, unit):
            least = 1 if source in order and order.index(source) >= order.index(target) else 0
            arrivals.setdefault((step + max(whole_steps(delay), least), target, j), []).append(weight * amplitude)

    for source, time, unit, amplitude in outside_events(network, sample):
        send(source, math.floor(time / dt + 1e-9), unit, amplitude)
    for step in range(math.ceil(sample.durations[0] / dt - 1e-9)):
        for name in order:
            for j, neuron in enumerate(neurons[name]):
                neuron.state = neuron.after(dt if step else 0)
                if neuron.blocked_until == step:
                    neuron.blocked_until = None
                neuron.receive(sum(arrivals.get((step, name, j), [])))
                if neuron.try_to_fire(step + pause if (pause := whole_steps(neuron.refractory)) else None):
                    spikes[name].append((step * dt, j))
                    send(name, step, j, 1.0)
            voltages[name].append([neuron.state[0] for neuron in neurons[name]])
    return spikes, voltages
