"""The cortical microcircuit of Potjans and Diesmann (2014): 77,169 neurons and 299 million synapses.

python examples/microcircuit.py --scale 0.2      # a fifth of the neurons, each with all its inputs; 2 GB
python examples/microcircuit.py --scale 1        # 10 GB
"""

import argparse

import numpy as np

import eventsim as es

NAMES = ["L23E", "L23I", "L4E", "L4I", "L5E", "L5I", "L6E", "L6I"]
SIZES = np.array([20683, 5834, 21915, 5479, 4850, 1065, 14395, 2948])
PROBABILITIES = np.array([  # [target, source]
    [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0,    0.0076, 0.0],
    [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0,    0.0042, 0.0],
    [0.0077, 0.0059, 0.0497, 0.135,  0.0067, 0.0003, 0.0453, 0.0],
    [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0,    0.1057, 0.0],
    [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0],
    [0.0548, 0.0269, 0.0257, 0.0022, 0.06,   0.3158, 0.0086, 0.0],
    [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252],
    [0.0364, 0.001,  0.0034, 0.0005, 0.0277, 0.008,  0.0658, 0.1443],
])  # fmt: skip
SYNAPSES = np.log1p(-PROBABILITIES) / np.log1p(-1 / np.outer(SIZES, SIZES))
DRIVES = 8e-3 * np.array([1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100]) * 87.8085 * 0.5 / 250  # the mean input
V_MEANS = [-68.28, -63.16, -63.33, -63.45, -63.11, -61.66, -66.72, -61.43]
V_DEVIATIONS = [5.36, 4.57, 4.74, 4.94, 4.94, 4.55, 5.46, 4.48]
NEST_RATES = [0.90, 2.97, 4.41, 5.88, 7.57, 8.63, 1.11, 7.83]  # Hz, as published for the full size


def projections(scale):
    """Each one's source, target, number of synapses, mean weight in mV and mean delay in ms."""
    for target, source in np.argwhere(PROBABILITIES):
        weight, delay = (-0.6, 0.75) if source % 2 else (0.3 if (source, target) == (2, 0) else 0.15, 1.5)
        yield source, target, round(SYNAPSES[target, source] * scale), weight, delay


def delays(rng, count, mean):
    """Normal, drawn again below 0.05 ms, and rounded to 0.1 ms."""
    drawn = rng.normal(mean, mean / 2, count)
    while len(short := np.flatnonzero(drawn < 0.05)):
        drawn[short] = rng.normal(mean, mean / 2, len(short))
    return drawn.round(1)


def microcircuit(scale, seed=0):
    rng, populations = np.random.default_rng(seed), {}
    for name, size, drive, mean, deviation in zip(NAMES, SIZES, DRIVES, V_MEANS, V_DEVIATIONS, strict=True):
        cell = es.LIF(10.0, 0.5, rest=-65.0, threshold=-50.0, reset=-65.0, refractory=2.0, drive=drive)
        populations[name] = es.Population(round(size * scale), cell, rng.normal(mean, deviation, round(size * scale)))
    wiring = es.Wiring(populations, seed=seed)
    for source, target, count, weight, delay in projections(scale):
        wiring.with_total(
            NAMES[source], NAMES[target], count,
            lambda rng, n, mean=weight: rng.normal(mean, abs(mean) / 10, n),
            lambda rng, n, mean=delay: delays(rng, n, mean),
        )  # fmt: skip
    return wiring.network()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=0.2, help="the share of the neurons")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the neurons")
    arguments = parser.parse_args()
    log = es.simulate(microcircuit(0.05 if arguments.quick else arguments.scale), duration=700.0)
    rates = [2 * (spikes.times >= 200).sum() / spikes.n_units for spikes in log.values()]
    for name, rate, nest_rate in zip(NAMES, rates, NEST_RATES, strict=True):
        print(f"{name:5} {rate:5.2f} Hz from 200 ms on; NEST at full size {nest_rate:.2f} Hz")
    es.plot.save("microcircuit.png", es.plot.activity(log, window=(300, 700), neurons=1500))
    return rates


if __name__ == "__main__":
    main()
