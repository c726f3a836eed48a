"""STDP against a plain sum over all pairs."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from cases import assert_same_spikes, random_network, random_spikes
from reference import outside_events
from scipy.sparse import csr_array

import eventsim as es


def plastic_network(rng, **options):
    """A random network in which most connections are plastic."""
    network, connections = random_network(rng, **options), []
    for c in network.connections:
        taus, amounts = rng.choice([0.2, 5.0, 20.0], 2), rng.uniform(-0.02, 0.1, 2)
        rule = es.STDP(*taus, *amounts, c.values.min(initial=0) - 0.01, c.values.max(initial=0) + 0.01)
        is_plastic = not c.convolution and rng.random() < 0.8
        connections.append(replace(c, plasticity=rule) if is_plastic else c)
    return network.replace(connections=connections, readout=es.Readout(network.readout.population))


def sent_by(network, sample, log, source):
    if source in log:
        return [(time, unit, 1.0) for time, unit in zip(log[source].times, log[source].units, strict=True)]
    return [event for name, *event in outside_events(network, sample) if name == source]


def by_pairs(c, sent, fired, end, dt=None):
    """The weights at the end, and each arrival as (time, target, the weight that it is delivered with)."""
    rule, weights, delivered = c.plasticity, c.values.ravel().copy(), []
    starts, targets, _, delays = c.synapses()
    delays = np.broadcast_to(np.floor(delays / dt + 0.5 + 1e-9) * dt if dt else delays, len(targets))
    sent = [(np.floor(time / dt + 1e-9) * dt if dt else time, *rest) for time, *rest in sent]
    for k, (j, delay) in enumerate(zip(targets, delays, strict=True)):
        own = [(time + delay, size) for time, unit, size in sent if starts[unit] <= k < starts[unit + 1]]
        own = [(time, size) for time, size in own if time < end - 1e-9]
        arrivals, spikes = np.array([time for time, _ in own]), fired.times[fired.units == j]
        events = own + [(time, None) for time in spikes]
        for time, size in sorted(events, key=lambda event: event[0] + 1e-10 * (event[1] is None)):
            if size is None:
                change = rule.a_plus * np.exp((arrivals[arrivals < time + 1e-10] - time) / rule.tau_plus).sum()
            else:
                delivered.append((time, j, size * weights[k]))
                change = -rule.a_minus * np.exp((spikes[spikes + 1e-10 < time] - time) / rule.tau_minus).sum()
            weights[k] = np.clip(weights[k] + change, rule.w_min, rule.w_max)
    return weights.reshape(c.values.shape), delivered


def check_run(network, sample, log, dt=None):
    """The weights are the sum over the log's pairs, and static synapses with the delivered weights give its spikes."""
    events, n_inputs, wider = [(sample.times, sample.units, sample.strengths)], network.n_inputs, []
    total = n_inputs + sum(network.connections[k].shape[1] for k in network.plastic)
    for k, c in enumerate(network.connections):
        if c.plasticity is None:
            more = [(0, (total - network.n_inputs) * (c.source == "input")), (0, 0)]
            if c.is_sparse:
                rows = np.pad(c.starts, more[0], "edge")
                wider.append(replace(c, weights=csr_array((c.values, c.targets, rows), (len(rows) - 1, c.shape[1]))))
            else:
                delay = np.pad(c.delay, more) if np.ndim(c.delay) else c.delay
                wider.append(replace(c, weights=np.pad(c.dense(), more), delay=delay))
            continue
        sent = sent_by(network, sample, log, c.source)
        weights, delivered = by_pairs(c, sent, log[c.target], sample.durations[0], dt)
        np.testing.assert_allclose(log.network.connections[k].values, weights, rtol=0, atol=1e-10)
        times, targets, sizes = np.reshape(delivered, (-1, 3)).T
        events.append((times, targets.astype(int) + n_inputs, sizes))
        wider.append(es.Connection("input", c.target, np.eye(total, c.shape[1], -n_inputs), tau_s=c.tau_s))
        n_inputs += c.shape[1]
    times, units, sizes = map(np.concatenate, zip(*events, strict=True))
    inputs = es.Spikes.from_samples([(times, units)], total, sample.durations, amplitudes=[sizes])
    static = es.simulate(
        network.replace(n_inputs=total, connections=wider), inputs, "clocked" if dt else "event", dt=dt
    )
    for name in log:
        assert_same_spikes(log[name], static[name].times, static[name].units, 1e-7)


def streamed(network, sample, cuts):
    stream, logs = es.Stream(network), []
    for until in [*cuts, sample.durations[0]]:
        due = (sample.times >= stream.time) & (sample.times < until)
        logs.append(stream.feed(sample.times[due], sample.units[due], until, sample.strengths[due]))
        stream = pickle.loads(pickle.dumps(stream))
    return logs


@pytest.mark.parametrize("seed", range(60))
def test_a_stream_learns_the_sum_over_all_pairs(seed):
    rng = np.random.default_rng(seed)
    network, sample = plastic_network(rng), random_spikes(rng, graded=seed % 2, grid=0.5 if seed % 3 == 0 else None)
    (whole,), pieces = streamed(network, sample, []), streamed(network, sample, [13.0, 37.7])
    check_run(network, sample, whole)
    assert np.array_equal(pieces[-1].network.plastic_weights, whole.network.plastic_weights)
