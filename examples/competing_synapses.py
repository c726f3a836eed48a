"""STDP makes synapses compete, until most are near one of their two bounds (Song, Miller and Abbott 2000).

python examples/competing_synapses.py          # writes competing_synapses.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import eventsim as es

CELL = es.LIF(tau_m=10.0, tau_s=5.0, rest=-74.0, threshold=-54.0, reset=-60.0)
W_MAX = CELL.weight_from_step(0.6)  # mV
BRIAN2_SHARES = [0.273, 0.119, 0.076, 0.059, 0.043, 0.057, 0.069, 0.058, 0.086, 0.16]  # from benchmarks/plasticity.py


def compete(first, duration):
    """The neuron's spikes, and its weights at 101 times. `first` and the weights are shares of the highest."""
    rule = es.STDP(tau_plus=20.0, tau_minus=20.0, a_plus=0.01 * W_MAX, a_minus=0.0105 * W_MAX, w_max=W_MAX)
    link = es.Connection("input", "out", W_MAX * first[:, None], plasticity=rule)
    network = es.Network(len(first), {"out": es.Population(1, CELL)}, [link])
    inputs = es.generate.poisson(1, len(first), 15.0, duration, seed=0)
    log = es.simulate(network, inputs, record_weights=np.linspace(0, duration, 101))
    return log["out"], log.weights[0][0, :, :, 0] / W_MAX


def shares(weights):
    return np.histogram(weights, 10, (0, 1))[0] / len(weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the same; it takes a moment")
    parser.parse_args()
    fired, weights = compete(np.random.default_rng(0).random(1000), 100_000.0)
    print(f"{fired.n_events:,} spikes in 100 s. The share of the weights in each tenth of their range:")
    print(f"eventsim {shares(weights[-1]).tolist()}\nBrian2   {BRIAN2_SHARES}")

    figure = Figure(figsize=(10, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(weights[:, :40], linewidth=0.7)
    left.set(xlabel="time (s)", ylabel="weight, as a share of the highest", title="40 of 1,000 synapses")
    right.stairs(shares(weights[-1]), np.linspace(0, 1, 11), fill=True, label="eventsim")
    right.stairs(BRIAN2_SHARES, np.linspace(0, 1, 11), color="black", label="Brian2")
    right.set(xlabel="weight", ylabel="share of the synapses", title="After 100 s")
    right.legend(frameon=False)
    es.plot.save("competing_synapses.png", figure)
    return shares(weights[-1]), BRIAN2_SHARES


if __name__ == "__main__":
    main()
