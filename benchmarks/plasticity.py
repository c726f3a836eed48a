"""The experiment of Song, Miller and Abbott beside Brian2's C++ mode, on one thread. Both times include the input.

python benchmarks/plasticity.py --peers PYTHON_WITH_BRIAN2
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from common import best_of, row, run_peer, shown, table

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from competing_synapses import compete, shares

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", required=True, help="an interpreter that has brian2")
first, duration = np.random.default_rng(0).random(1000), 100_000.0
peer = run_peer(parser.parse_args().peers, "brian2_stdp", {"weights": first, "duration": duration})
seconds, (fired, weights) = best_of(lambda: compete(first, duration))
table("Simulator", "Run", "Ratio", "Spikes", "Share of the weights in each tenth of their range")
row("Brian2", shown(peer["seconds"]), "", len(peer["times"]), shares(peer["weights"]).tolist())
row("eventsim", shown(seconds), f"{peer['seconds'] / seconds:.1f}x", fired.n_events, shares(weights[-1]).tolist())
