"""Brunel's network and the microcircuit, 0.7 s of each, beside NEST's clocked models at 0.1 ms.

python benchmarks/published.py brunel --peers PYTHON_WITH_NEST
python benchmarks/published.py microcircuit --scale 1 --threads 2 --nest-threads 4 --peers PYTHON_WITH_NEST
"""

import argparse
import json
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import best_of, row, run_peer, shown, table

import eventsim as es

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import microcircuit as cortex
from brunel import brunel

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", choices=["brunel", "microcircuit"])
parser.add_argument("--peers", help="an interpreter that has nest-simulator")
parser.add_argument("--regime", type=float, nargs=2, default=[5.0, 2.0], help="Brunel's g and input")
parser.add_argument("--scale", type=float, default=0.2, help="of the microcircuit")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--nest-threads", type=int, help="at full size NEST needs at least three")
arguments = parser.parse_args()

if arguments.model == "brunel":
    build, given = partial(brunel, *arguments.regime), arguments.regime
else:
    sizes = np.rint(cortex.SIZES * arguments.scale).astype(int).tolist()
    populations = list(zip(sizes, cortex.DRIVES, cortex.V_MEANS, cortex.V_DEVIATIONS, strict=True))
    projections = [(int(source), int(target), *rest) for source, target, *rest in cortex.projections(arguments.scale)]
    build = partial(cortex.microcircuit, arguments.scale)
    given = [populations, projections, 1 / es.LIF(10.0, 0.5).weight_from_current(1.0, 250.0)]

table("Simulator", "Threads", "Run", "Against NEST", "Rates from 200 ms on (Hz)")
nest_seconds = np.nan
if arguments.peers:  # first, while the memory is free
    threads = arguments.nest_threads or arguments.threads
    job = json.dumps({"model": arguments.model, "arguments": given, "threads": threads})
    nest = run_peer(arguments.peers, "nest_published", {"job": job}, threads)
    row("NEST", threads, shown(nest_seconds := nest["seconds"]), "", nest["rates"].round(2))

start = time.perf_counter()
network = build()
built = time.perf_counter()
es.simulate(network, duration=0.1)
ready, logs = time.perf_counter(), []
for threads in sorted({1, arguments.threads}):
    seconds, log = best_of(partial(es.simulate, network, duration=700.0, threads=threads), 2)
    rates = np.round([2 * (spikes.times >= 200).sum() / spikes.n_units for spikes in log.values()], 2)
    row("eventsim", threads, shown(seconds), f"{nest_seconds / seconds:.1f}x", rates)
    logs.append(dict(log))
assert logs[0] == logs[-1], "the threads changed the log"
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
print(
    f"\nDrawing it took {shown(built - start)}, and laying it out {shown(ready - built)}. The peak was {peak:.1f} GB."
)
