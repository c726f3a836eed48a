"""Slow, plain twins of both backends, written from the equations and sharing no logic with them.

The exact one moves every neuron with a matrix exponential, and brackets crossings between the turning points of the
voltage, however many there are. The clocked one loops over steps, neurons and synapses.
"""

import heapq
import math
from functools import cache
from itertools import count, pairwise

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq

SAME = 1e-12  # ms, or a fraction of the threshold
V, ONE, STIMULUS, INTEGRAL = range(4)  # the first entries of a neuron's state; then its currents and adaptation


@cache
def current_per_weight(tau_m, tau_s):
    """The current that makes the voltage peak at 1, found numerically."""
    if tau_m == math.inf:
        return 1 / tau_s
    system = np.array([[-1 / tau_m, 1], [0, -1 / tau_s]])
    peak = brentq(lambda t: (system @ expm(system * t))[0, 1], 0, 2 * max(tau_m, tau_s), xtol=1e-14)
    return 1 / expm(system * peak)[0, 1]


class Neuron:
    def __init__(self, network, name, j, fires=True):
        population = network.populations[name]

        def own(value):
            return value if isinstance(value, str) else float(np.broadcast_to(value, population.size)[j])

        for field in ("tau_m", "tau_s", "rest", "threshold", "reset", "refractory", "drive", "strict"):
            setattr(self, field, own(getattr(population.cell, field)))
        self.holds = not isinstance(self.reset, str)
        start = self.reset if self.holds and self.rest >= self.threshold else self.rest
        self.threshold = self.threshold if fires else math.inf
        taus = {self.tau_s, *(each.tau_s for each in (*network.incoming(name), *population.backgrounds))} - {None, 0}
        self.currents = {tau: k for k, tau in enumerate(taus, 4)}
        adaptation = population.cell.adaptation
        size = 4 + len(taus) + 2 * len(adaptation)
        self.system, self.state, self.at_spike, self.excess = np.zeros((size, size)), *np.zeros((3, size))
        self.state[[V, ONE]] = start if population.v_init is None else own(population.v_init), 1
        self.system[V, [V, ONE, STIMULUS]] = -1 / self.tau_m, self.rest / self.tau_m + self.drive, 1
        self.system[INTEGRAL, V] = 1
        self.excess[[V, ONE]] = 1, -min(self.threshold, 1e200)  # times the state: V less the present threshold
        for tau, k in self.currents.items():
            self.system[V, k], self.system[k, k] = 1, -1 / tau
        for k, each in zip(count(4 + len(taus), 2), adaptation):
            self.system[V, k], self.excess[k + 1] = 1, -1
            self.system[k, k] = self.system[k + 1, k + 1] = -1 / own(each.tau)
            self.at_spike[[k, k + 1]] = own(each.drive), own(each.threshold)
        self.blocked_until = None

    def after(self, elapsed):
        state = expm(self.system * elapsed) @ self.state
        if self.blocked_until is not None and self.holds:
            state[V] = self.reset
        return state

    def receive(self, weight, tau_s):
        tau_s = self.tau_s if tau_s is None else tau_s
        if self.blocked_until == math.inf:
            return
        if tau_s == "stimulus":
            self.state[STIMULUS] = weight
        elif tau_s:
            self.state[self.currents[tau_s]] += weight * current_per_weight(self.tau_m, tau_s)
        elif self.blocked_until is None or not self.holds:
            self.state[V] += weight

    def try_to_fire(self, released_at, has_crossed=False):
        reached = self.excess @ self.state >= (SAME if self.strict and not has_crossed else -SAME)
        if self.blocked_until is not None or not reached:
            return False
        self.state += self.at_spike
        if self.reset == "shunt":
            self.blocked_until = math.inf
            return True
        self.state[V] = self.reset if self.holds else self.state[V] - (self.threshold - self.rest)
        self.blocked_until = released_at
        return True

    def zeros_of(self, row, span):
        """Where `row @ state` is 0 within the span.

        It is a sum of exponentials. Adding a rate times itself to its slope removes one of them, and by Rolle's theorem
        the zeros of what remains part its own.
        """
        rows, state_at = [row], cache(self.after)
        for rate in sorted(np.delete(np.diag(self.system), INTEGRAL))[:0:-1]:
            rows.append(rows[-1] @ (self.system - rate * np.eye(len(row))))
        zeros = []
        for each in rows[-2::-1]:

            def value(s, each=each):
                return each @ state_at(s)

            edges = pairwise([0, *zeros, span])
            zeros = [brentq(value, a, b, xtol=1e-14) for a, b in edges if np.sign(value(a)) * np.sign(value(b)) < 0]
        return zeros

    def wait_for_crossing(self, span):
        return math.inf if self.blocked_until is not None else min(self.zeros_of(self.excess, span), default=math.inf)


def acting_order(network):
    """Each population after those that reach it without delay."""
    order = []
    while len(order) < len(network.populations):
        for name in [name for name in network.populations if name not in order]:
            instant = [c.source for c in network.incoming(name) if np.any((c.delay == 0) & (c.values != 0))]
            if all(source in order or source not in network.populations for source in instant):
                order.append(name)
    return order


def synapses_of(network, source, unit):
    for c in network.connections:
        if c.source == source:
            if c.is_sparse:
                places = range(c.starts[unit], c.starts[unit + 1])
                row = [(c.targets[k], c.values[k], k) for k in places]
            else:
                row = [(j, weight, (unit, j)) for j, weight in enumerate(c.dense()[unit])]
            for j, weight, place in row:
                yield c, j, weight, c.delay[place] if np.ndim(c.delay) else c.delay


def outside_events(network, sample):
    yield from (("input", *event) for event in zip(sample.times, sample.units, sample.strengths, strict=True))
    if network.grid:
        yield from (("bias", t, 0, 1.0) for t in np.arange(0, sample.durations[0], network.grid))


def stimuli(network):
    for name, population in network.populations.items():
        for time, drives in zip(*vars(population.stimulus).values(), strict=True) if population.stimulus else ():
            for j, drive in enumerate(np.broadcast_to(drives, population.size)):
                yield name, time, j, drive


class Run:
    """Spikes as {population: [(time, unit)]}, voltages as {population: [time][neuron]}, and what a readout could take.

    The readout's population has twins that never fire, for `peak`, `mean` and `last`.
    """

    def __init__(self, network):
        self.neurons = {
            name: [Neuron(network, name, j) for j in range(p.size)] for name, p in network.populations.items()
        }
        self.spikes, self.voltages = ({name: [] for name in self.neurons} for _ in range(2))
        self.readout = name = network.readout.population
        size = 0 if network.readout.needs_spikes else network.size_of(name)
        self.twins = [Neuron(network, name, j, fires=False) for j in range(size)]
        self.peak = self.last

    def __iter__(self):
        return iter((self.spikes, self.voltages))

    @property
    def last(self):
        return np.array([twin.state[V] for twin in self.twins])

    def receive(self, name, j, weight, tau_s):
        for neuron in [self.neurons[name][j], *(self.twins[j : j + 1] if name == self.readout else ())]:
            neuron.receive(weight, tau_s)


def exact(network, sample, probes=()):
    run, numbers = Run(network), count()
    everyone = [neuron for population in run.neurons.values() for neuron in population]
    arrivals, probes, end, t, crossed = {name: [] for name in run.neurons}, list(probes), sample.durations[0], 0.0, []

    def send(source, time, unit, amplitude):
        for c, j, weight, delay in synapses_of(network, source, unit):
            heapq.heappush(arrivals[c.target], (time + delay, next(numbers), j, weight * amplitude, c.tau_s))

    for event in outside_events(network, sample):
        send(*event)
    for name, time, j, drive in stimuli(network):
        heapq.heappush(arrivals[name], (time, next(numbers), j, drive, "stimulus"))
    order = acting_order(network)
    while t < end - SAME:
        for name in order:
            for neuron in run.neurons[name]:
                if neuron.blocked_until is not None and neuron.blocked_until <= t + SAME:
                    neuron.blocked_until = None
            while arrivals[name] and arrivals[name][0][0] <= t + SAME:
                run.receive(name, *heapq.heappop(arrivals[name])[2:])
            for j, neuron in enumerate(run.neurons[name]):
                while neuron.try_to_fire(t + neuron.refractory if neuron.refractory else None, neuron in crossed):
                    run.spikes[name].append((t, j))
                    send(name, t, j, 1.0)
        while probes and probes[0] <= t + SAME:
            probes.pop(0)
            for name, population in run.neurons.items():
                run.voltages[name].append([neuron.state[V] for neuron in population])
        releases = [neuron.blocked_until for neuron in everyone if neuron.blocked_until is not None]
        span = min(end, t + 10, *probes[:1], *releases, *(queue[0][0] for queue in arrivals.values() if queue)) - t
        waits = {neuron: neuron.wait_for_crossing(span) for neuron in everyone}
        span = min(span, *waits.values())
        crossed = [neuron for neuron, wait in waits.items() if wait <= span + SAME]
        turns = [[0, *twin.zeros_of(twin.system[V], span), span] for twin in run.twins]
        run.peak = np.maximum(
            run.peak, [max(n.after(s)[V] for s in at) for n, at in zip(run.twins, turns, strict=True)]
        )
        for neuron in everyone + run.twins:
            neuron.state = neuron.after(span)
        t += span
    run.mean = np.array([twin.state[INTEGRAL] / end for twin in run.twins])
    return run


def clocked(network, sample, dt):
    """As `exact`, with the voltages at every step. A delay that closes a cycle must come to at least one step."""
    run, arrivals, unreset = Run(network), {}, []

    def whole_steps(time):
        return math.floor(time / dt + 0.5 + 1e-9)

    def send(source, step, unit, amplitude):
        for c, j, weight, delay in synapses_of(network, source, unit):
            arrivals.setdefault((step + whole_steps(delay), c.target), []).append((j, weight * amplitude, c.tau_s))

    for source, time, unit, amplitude in outside_events(network, sample):
        send(source, math.floor(time / dt + 1e-9), unit, amplitude)
    for name, time, j, drive in stimuli(network):
        arrivals.setdefault((math.floor(time / dt + 1e-9), name), []).append((j, drive, "stimulus"))
    order = acting_order(network)
    for step in range(math.ceil(sample.durations[0] / dt - 1e-9)):
        for twin in run.twins:
            twin.state = twin.after(dt if step else 0)
        for name in order:
            for neuron in run.neurons[name]:
                neuron.state = neuron.after(dt if step else 0)
                if neuron.blocked_until == step:
                    neuron.blocked_until = None
            for arrival in arrivals.get((step, name), []):
                run.receive(name, *arrival)
            for j, neuron in enumerate(run.neurons[name]):
                if neuron.try_to_fire(step + pause if (pause := whole_steps(neuron.refractory)) else None):
                    run.spikes[name].append((step * dt, j))
                    send(name, step, j, 1.0)
            run.voltages[name].append([neuron.state[V] for neuron in run.neurons[name]])
        unreset.append(run.last)
    run.peak, run.mean = np.max([run.peak, *unreset], axis=0), np.mean(unreset, axis=0)
    return run
