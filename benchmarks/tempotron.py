"""Tempotron.fit beside SpikingJelly's exact tempotron, per pattern shown, on one thread.

python benchmarks/tempotron.py --peers PYTHON_WITH_SPIKINGJELLY
"""

import argparse

import numpy as np
from common import best_of, row, run_peer, shown, table

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", required=True, help="an interpreter that has spikingjelly")
arguments = parser.parse_args()

patterns = es.generate.latency_patterns(1000, seed=0)
weights = np.random.default_rng(0).normal(0.01, 0.05, 500)
given = {"times": patterns.times.reshape(-1, 500), "units": patterns.units.reshape(-1, 500).astype(np.int64)}
peer = run_peer(arguments.peers, "spikingjelly_tempotron", given | {"labels": patterns.labels, "weights": weights})
peaks = es.Tempotron.from_weights(weights, 10.0, 2.5).peak(patterns[:64])[1][:, 0]
silent = peaks < 1  # the peer shunts its peak after a spike
assert silent.sum() > 16 and np.allclose(peaks[silent], peer["peaks"][silent], rtol=0, atol=1e-9)

table("1,000 patterns of 500 spikes", "Epochs", "eventsim", "SpikingJelly", "ratio")
for name, max_epochs in (("until learned", 10_000), ("a short fit", 10)):
    tempotron = es.Tempotron(10.0, 2.5, learning_rate=2.1e-4, momentum=0.99, max_epochs=max_epochs, random_state=0)
    seconds = best_of(lambda tempotron=tempotron: tempotron.fit(patterns))[0] / (tempotron.n_epochs_ * len(patterns))
    row(name, tempotron.n_epochs_, shown(seconds), shown(peer["seconds"]), f"{peer['seconds'] / seconds:,.0f}x")
