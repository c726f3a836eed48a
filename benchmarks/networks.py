"""The event backend beside Brian2 standalone and NEST's precise model, on one thread.

python benchmarks/networks.py --peers PYTHON_WITH_BRIAN2_AND_NEST
"""

import argparse

import numpy as np
import workloads
from common import best_of, row, run_peer, shown, table

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", help="an interpreter that has brian2 and nest-simulator; without it only we are timed")
parser.add_argument("--only", nargs="+", default=["layer", "sparse", "balanced"])
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()


def agreement(ours, theirs, until):
    """The share of our spikes before `until` that the peer has within a nanosecond."""
    early = ours.times < until
    keys = np.sort(theirs["units"] * 1e5 + theirs["times"])
    wanted = ours.units[early] * 1e5 + ours.times[early]
    return np.mean(np.searchsorted(keys, wanted + 2e-6) > np.searchsorted(keys, wanted - 2e-6))


table("Workload", "eventsim", "Brian2", "ratio", "NEST", "ratio", "Spikes: ours, Brian2, NEST", "Also in NEST")
for name in arguments.only:
    workload = getattr(workloads, name)(np.random.default_rng(arguments.seed))
    network, spikes = workloads.as_eventsim(workload)
    seconds, log = best_of(lambda network=network, spikes=spikes: es.simulate(network, spikes, threads=1))
    ours = log["net"]
    if not arguments.peers:
        row(name, shown(seconds), "", "", "", "", f"{ours.n_events:,}", "")
        continue
    brian, nest = (run_peer(arguments.peers, peer, workload) for peer in ("brian2_standalone", "nest_precise"))
    counts = [ours.n_events, len(brian["times"]), len(nest["times"])]
    assert np.ptp(counts) < 0.1 * counts[0], f"the simulators disagree: {counts}"
    until = 100.0 if name == "balanced" else workload["duration"]  # it is chaotic
    timings = [cell for peer in (brian, nest) for cell in (shown(peer["seconds"]), f"{peer['seconds'] / seconds:.1f}x")]
    row(name, shown(seconds), *timings, ", ".join(f"{n:,}" for n in counts), f"{agreement(ours, nest, until):.2%}")
