"""CUBA, the current-based benchmark network (Vogels and Abbott 2005; Brette et al. 2007), with Brian2's numbers.

python examples/cuba.py          # writes cuba.png
"""

import argparse

import numpy as np

import eventsim as es

BRIAN2_RATE = 5.7  # Hz, from benchmarks/networks.py; it varies by about 0.2 from one drawn network to the next


def cuba(seed=0):
    cell = es.LIF(tau_m=20.0, rest=-49.0, threshold=-50.0, reset=-60.0, refractory=5.0)
    rng, sizes = np.random.default_rng(seed), {"exc": 3200, "inh": 800}
    wiring = es.Wiring({name: es.Population(n, cell, rng.uniform(-60, -50, n)) for name, n in sizes.items()}, seed=seed)
    for source, step, tau_s in (("exc", 1.62, 5.0), ("inh", -9.0, 10.0)):
        for target in sizes:
            wiring.with_probability(source, target, 0.02, cell.weight_from_step(step, tau_s), delay=0.1, tau_s=tau_s)
    return wiring.network()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    duration = 400.0 if parser.parse_args().quick else 1000.0
    log = es.simulate(cuba(), duration=duration)
    rate = sum(spikes.n_events for spikes in log.values()) / 4000 / (duration / 1000)
    print(f"mean rate {rate:.2f} Hz; Brian2 gives about {BRIAN2_RATE} Hz")
    es.plot.save("cuba.png", es.plot.activity(log))
    return rate


if __name__ == "__main__":
    main()
