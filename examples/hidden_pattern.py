"""With STDP and no labels, a neuron finds a pattern that repeats within noise (after Masquelier et al. 2008).

    python examples/hidden_pattern.py          # writes hidden_pattern.png

Half of the inputs replay the same 50 ms now and then. All fire at the same rate throughout, so only timing tells.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import eventsim as es

N_INPUTS, RATE, LENGTH = 2000, 10.0, 50.0  # Hz and ms


def noise_with_pattern(duration, rng):
    """The input, and for each stretch of 50 ms whether it holds the pattern: a quarter do, never two in a row."""
    noise = es.generate.poisson(1, N_INPUTS, RATE, duration, rng)
    pattern = es.generate.poisson(1, N_INPUTS // 2, RATE, LENGTH, rng)
    holds = np.repeat(rng.random(int(duration / LENGTH / 2)) < 0.5, 2) & (np.arange(int(duration / LENGTH)) % 2 == 1)
    noise = noise.where(~holds[(noise.times // LENGTH).astype(int)] | (noise.units >= N_INPUTS // 2))
    times = np.concatenate([noise.times, (LENGTH * np.flatnonzero(holds)[:, None] + pattern.times).ravel()])
    units = np.concatenate([noise.units, np.tile(pattern.units, holds.sum())])
    return es.Spikes.from_samples([(times, units)], N_INPUTS, duration), holds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="the same; it takes a moment")
    duration, rng = 200_000.0, np.random.default_rng(parser.parse_args().seed)
    inputs, holds = noise_with_pattern(duration, rng)

    w_max = 0.014  # depression is weak but lasts long, and outweighs potentiation by a sixth
    rule = es.STDP(tau_plus=6.0, tau_minus=100.0, a_plus=0.02 * w_max, a_minus=0.0014 * w_max, w_max=w_max)
    link = es.Connection("input", "out", np.full((N_INPUTS, 1), 0.004), plasticity=rule)
    cell = es.LIF(tau_m=10.0, tau_s=2.5, reset=-1.0, refractory=1.0)
    log = es.simulate(es.Network(N_INPUTS, {"out": es.Population(1, cell)}, [link]), inputs)

    stretches, latencies = np.divmod(log["out"].times, LENGTH)
    answered, late = np.bincount(stretches.astype(int), minlength=len(holds)) > 0, slice(-len(holds) // 10, None)
    hits, false_alarms = answered[late][holds[late]].mean(), answered[late][~holds[late]].mean()
    print(f"in the last 20 s it fires in {hits:.0%} of the patterns, and in {false_alarms:.1%} of the other stretches")

    figure = Figure(figsize=(10, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    for inside, label in ((False, "in noise"), (True, "in the pattern")):
        own = holds[stretches.astype(int)] == inside
        left.plot(log["out"].times[own] / 1000, latencies[own], ".", markersize=2, label=label)
    left.set(xlabel="time (s)", ylabel="time of each spike within its 50 ms")
    left.legend(markerscale=4)
    right.plot(log.network.connections[0].weights / w_max, ".", markersize=3)
    right.set(xlabel="input; the first half take part in the pattern", ylabel="weight at the end")
    es.plot.save("hidden_pattern.png", figure)
    return hits, false_alarms


if __name__ == "__main__":
    main()
