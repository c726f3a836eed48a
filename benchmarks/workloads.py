"""The benchmark networks as plain arrays, so that each simulator builds them from the same numbers.

All have tau_m 20 ms, tau_s 5 ms, threshold 1 and reset 0. Weights are kernel peaks.
"""

import numpy as np

TAU_M, TAU_S = 20.0, 5.0
PEAK_TIME = TAU_M * TAU_S / (TAU_M - TAU_S) * np.log(TAU_M / TAU_S)
V0 = 1 / (np.exp(-PEAK_TIME / TAU_M) - np.exp(-PEAK_TIME / TAU_S))


def _poisson(rng, n_inputs, rate, duration):
    """Without two spikes of one source in a 0.1 ms step, which Brian2 refuses, and none in NEST's first step."""
    count = rng.poisson(n_inputs * rate * duration / 1000)
    times, units = np.sort(rng.uniform(2.0, duration, count)), rng.integers(n_inputs, size=count)
    order = np.lexsort((times, units))
    close = order[1:][(np.diff(units[order]) == 0) & (np.diff(times[order]) < 0.11)]
    return {
        "times": np.delete(times, close),
        "units": np.delete(units, close),
        "n_inputs": n_inputs,
        "duration": duration,
    }


def _random_targets(rng, n_sources, n_targets, each):
    return np.sort(rng.integers(n_targets, size=(n_sources, each), dtype=np.int32))


def layer(rng, duration=10_000.0):
    return _poisson(rng, 700, 10, duration) | {
        "size": 256, "rest": 0.0, "refractory": 2.0, "delay": 1.0, "v_init": np.zeros(256),
        "input_weights": rng.normal(0.002, 0.05, (700, 256)), "input_targets": np.tile(np.arange(256), (700, 1)),
    }  # fmt: skip


def sparse(rng, size=100_000, duration=2000.0):
    signs = np.where(np.arange(size) < 0.8 * size, 0.02, -0.08)
    return _poisson(rng, size // 100, 1, duration) | {
        "size": size, "rest": 0.0, "refractory": 2.0, "delay": 1.0, "v_init": np.zeros(size),
        "input_targets": _random_targets(rng, size // 100, size, 100),
        "input_weights": np.full((size // 100, 100), 1.2),
        "targets": _random_targets(rng, size, size, 100), "weights": np.repeat(signs, 100).reshape(size, 100),
    }  # fmt: skip


def balanced(rng, duration=10_000.0):
    signs = np.where(np.arange(4000) < 3200, 0.0255, -0.283)
    return _poisson(rng, 1, 0, duration) | {
        "size": 4000, "rest": 1.1, "refractory": 5.0, "delay": 0.1, "v_init": rng.random(4000),
        "targets": _random_targets(rng, 4000, 4000, 80), "weights": np.repeat(signs, 80).reshape(4000, 80),
    }  # fmt: skip


def synapses(workload):
    """For the input and the recurrent connection, where present: (is input, sources, targets, weights)."""
    for prefix in ("input_", ""):
        if f"{prefix}targets" in workload:
            targets, weights = workload[f"{prefix}targets"], workload[f"{prefix}weights"]
            yield bool(prefix), np.repeat(np.arange(len(targets)), targets.shape[1]), targets.ravel(), weights.ravel()


def as_eventsim(workload, delay=None):
    from scipy.sparse import csr_array

    import eventsim as es

    size, connections = workload["size"], []
    for prefix, source in (("input_", "input"), ("", "net")):
        if f"{prefix}targets" in workload:
            targets, weights = workload[f"{prefix}targets"], workload[f"{prefix}weights"]
            if targets.shape[1] < size:
                starts = np.arange(len(targets) + 1, dtype=np.int32) * targets.shape[1]
                weights = csr_array((weights.ravel(), targets.ravel(), starts), (len(targets), size))
            connections.append(es.Connection(source, "net", weights, workload["delay"] if delay is None else delay))
    cell = es.LIF(TAU_M, TAU_S, rest=workload["rest"], reset=0.0, refractory=workload["refractory"])
    network = es.Network(workload["n_inputs"], {"net": es.Population(size, cell, workload["v_init"])}, connections)
    spikes = es.Spikes.from_samples(
        [(workload["times"], workload["units"])], workload["n_inputs"], workload["duration"]
    )
    return network, spikes
