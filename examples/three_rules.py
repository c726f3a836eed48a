"""ELL, FELL and BELL side by side, by cross-validation, on recordings and on a task that only timing can solve.

In the timing task every unit fires exactly once in every sample, so spike counts say nothing about the class.
"""

import argparse

import numpy as np
from sklearn.model_selection import cross_val_score

import eventsim as es

AUTHORS = {"dt": 10.0, "decay": 1 / np.e, "threshold": 1.0}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recordings", nargs="?", help="labelled recordings, such as a folder of N-MNIST")
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    templates = es.generate.latency_patterns(10, n_units=100, duration=200.0, seed=0).replace(labels=np.arange(10))
    n_samples, sigma = (200, 2.0) if arguments.quick else (2000, 20.0)
    tasks = {"timing only": es.generate.jitter(templates[np.arange(n_samples) % 10], sigma, seed=1)}
    if arguments.recordings:
        tasks["recordings"] = es.read(arguments.recordings)

    accuracies = {}
    for name, spikes in tasks.items():
        n_folds = 2 if arguments.quick else 5
        folds = n_folds if spikes.recordings is None else es.folds(spikes, n_folds)  # keeps a recording together
        # BELL takes one Adam step per batch where the others take one per time step, so it also gets a higher rate.
        for rule, rate in (("ELL", 5e-4), ("FELL", 5e-4), ("BELL", 5e-4), ("BELL", 5e-3)):
            ell = es.ELL(rule=rule, **AUTHORS, learning_rate=rate, max_epochs=10, random_state=0)
            if arguments.quick:
                ell.set_params(batch_size=5)  # few samples need small batches
            scores = cross_val_score(ell, spikes, spikes.labels, cv=folds)
            accuracies[name, rule, rate] = scores.mean()
            spread = f"folds from {scores.min():.1%} to {scores.max():.1%}"
            print(f"{name}, {rule} at {rate:g}: {scores.mean():.1%} ({spread})", flush=True)
    return accuracies


if __name__ == "__main__":
    main()
