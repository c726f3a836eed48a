"""How the event backend's cost follows threads, silence, events and size, and what it takes on other kinds of work.

python benchmarks/scaling.py [--nmnist FOLDER]
"""

import argparse
import resource
import time
from functools import partial

import numpy as np
import workloads
from common import best_of, row, shown, table

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nmnist", help="a folder of N-MNIST recordings")
arguments = parser.parse_args()
rng = np.random.default_rng(0)


def seconds(network, spikes, threads=1, repeats=5):
    return best_of(partial(es.simulate, network, spikes, "event", threads=threads), repeats)[0]


table("Work", "Result")
network, spikes = workloads.as_eventsim(workloads.sparse(rng, 10, 200.0))
start = time.perf_counter()
fired = es.simulate(network, spikes)["net"].n_events
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
result = f"{shown(time.perf_counter() - start)} for {fired:,} spikes; the process peaked at {peak:.2f} GB"
row("A million neurons with 100 synapses each, 0.2 s", result)

network, spikes = workloads.as_eventsim(workloads.layer(rng))
many = es.generate.poisson(400, 700, 10.0, 1000.0, rng)
assert dict(es.simulate(network, many, threads=1)) == dict(es.simulate(network, many, threads=2))
row(
    "Two threads on 400 samples of *layer*",
    f"{seconds(network, many) / seconds(network, many, 2):.2f}x as fast, same log",
)
longer = es.generate.poisson(1, 700, 10.0, 100_000.0, rng)
row("Ten times the events, *layer*", f"{seconds(network, longer) / seconds(network, spikes):.1f}x the time")

for name in ("layer", "sparse"):
    network, spikes = workloads.as_eventsim(getattr(workloads, name)(rng))
    bursts, length = spikes.times // (spikes.durations[0] / 10), spikes.durations[0]
    short, long = (spikes.replace(times=spikes.times + bursts * gap, durations=length + 10 * gap) for gap in (1e4, 1e5))
    row(
        f"Ten times the silence between ten bursts, *{name}*",
        f"{seconds(network, long) / seconds(network, short):.2f}x the time",
    )

tiny = es.Network(10, {"out": es.Population(3)}, [es.Connection("input", "out", rng.normal(0.2, 0.3, (10, 3)))])
samples = es.generate.poisson(20_000, 10, 20.0, 100.0, rng)
row("A tiny network (10 to 3, 20 events), per call", shown(seconds(tiny, samples[0], repeats=2000)))
row("The same, per sample of a batch", shown(seconds(tiny, samples) / len(samples)))

if arguments.nmnist:
    recordings = es.read(arguments.nmnist)[:1000]
    for classifier in (es.Tempotron(max_epochs=10, random_state=0), es.ELL(random_state=0)):
        one, two = (seconds(classifier.fit(recordings) if n == 1 else classifier, recordings, n, 3) for n in (1, 2))
        result = f"{shown(one / len(recordings))} on one thread; two are {one / two:.2f}x as fast"
        row(f"One N-MNIST recording through a trained {type(classifier).__name__}", result)
