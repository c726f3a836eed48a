"""The random latency task of Gütig and Sompolinsky (2006): epochs to learn, against patterns per afferent."""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import eventsim as es

AFFERENTS = 500
REPRODUCTION = {2.0: 118, 2.4: 281, 2.8: 973, 3.0: 1740, 3.2: 3496}  # medians of SchulteFabian/tempotron-capacity


def epochs_to_learn(load, max_epochs, seed):
    patterns = es.generate.latency_patterns(round(load * AFFERENTS), AFFERENTS, 500.0, seed=seed)
    settings = {"learning_rate": 2.1e-4, "rate_halving": 2000, "momentum": 0.99, "initial_weights": 0.001}
    tempotron = es.Tempotron(10.0, 2.5, max_epochs=max_epochs, random_state=1000 + seed, **settings).fit(patterns)
    return tempotron.n_epochs_ if tempotron.history_[-1]["error"] == 0 else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("latency_capacity.png"))
    parser.add_argument("--sets", type=int, default=5, help="random pattern sets per load")
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    loads = [0.2, 0.6] if arguments.quick else [1.0, 2.0, 2.4, 2.8, 3.0, 3.2, 3.5, 3.8]
    max_epochs = 200 if arguments.quick else 20_000
    results = []
    for load in loads:
        results.append(
            Parallel(-1, prefer="threads")(
                delayed(epochs_to_learn)(load, max_epochs, seed) for seed in range(arguments.sets)
            )
        )
        learned = np.isfinite(results[-1]).sum()
        print(
            f"load {load}: median {np.median(results[-1]):g} epochs, {learned} of {arguments.sets} learned", flush=True
        )

    figure = Figure((9, 3.4), layout="constrained")
    speed, success = figure.subplots(1, 2, sharex=True)
    speed.semilogy(loads, results, ".", color="0.7")
    speed.semilogy(loads, np.median(results, axis=1), "o-", label="eventsim, median")
    speed.semilogy(list(REPRODUCTION), list(REPRODUCTION.values()), "x", label="public reproduction")
    speed.set(xlabel="patterns per afferent", ylabel="epochs to learn")
    speed.legend(frameon=False)
    success.plot(loads, np.isfinite(results).mean(axis=1), "o-")
    success.set(xlabel="patterns per afferent", ylabel=f"share learned in {max_epochs:,} epochs", ylim=(-0.05, 1.05))
    figure.savefig(arguments.output, dpi=100)
    return dict(zip(loads, results, strict=True))


if __name__ == "__main__":
    main()
