"""ELL, FELL and BELL side by side, by cross-validation, on recordings and on a task that only timing can solve.

In the timing task every unit fires exactly once in every sample, so spike counts say nothing about the class.
"""

import argparse

import numpy as np
from sklearn.model_selection import cross_val_score

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("recordings", nargs="?", help="labelled recordings, such as a folder of N-MNIST")
parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
arguments = parser.parse_args()

templates = es.generate.latency_patterns(10, n_units=100, duration=200.0, seed=0).replace(labels=np.arange(10))
tasks = {"timing only": es.generate.jitter(templates[np.arange(40 if arguments.quick else 2000) % 10], 20.0, seed=1)}
if arguments.recordings:
    tasks["recordings"] = es.read(arguments.recordings)

for name, spikes in tasks.items():
    # BELL takes one Adam step per batch where the others take one per time step, so it also gets a higher rate.
    for rule, rate in (("ELL", 5e-4), ("FELL", 5e-4), ("BELL", 5e-4), ("BELL", 5e-3)):
        ell = es.ELL(rule=rule, learning_rate=rate, max_epochs=1 if arguments.quick else 10, random_state=0)
        scores = cross_val_score(ell, spikes, spikes.labels, cv=2 if arguments.quick else 5)
        print(
            f"{name}, {rule} at {rate:g}: {scores.mean():.1%} (folds from {scores.min():.1%} to {scores.max():.1%})",
            flush=True,
        )
