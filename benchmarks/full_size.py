"""Time and peak resident memory of each command on generated sets of a tenth and all of N-MNIST's size.

    python benchmarks/full_size.py [--samples 70000]

The full set has 290 million events, and needs 10 GB of scratch space.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import row, run_command, shown, table

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--samples", type=int, default=70_000)
arguments = parser.parse_args()

COMMANDS = [
    "train tempotron {data} -o tempotron.h5 --epochs 1",
    "train ell {data} -o ell.h5 --epochs 1",
    "run tempotron.h5 {data} -o log.h5",
    "run ell.h5 {data} -o log.h5",
    "run ell.h5 {data} -o log.h5 --backend clocked",
    "compare tempotron.h5 {data} --dt 10",
    "convert {data} out.npz",
    "info {data}",
    "plot {data} -o out.png",
]
rng = np.random.default_rng(0)
rates = rng.gamma(0.5, 12.0, (10, 2312))  # about 4,150 events in 300 ms


def generated(n_samples):
    """A thousand different recordings, over and over."""
    parts = [es.generate.poisson(100, 2312, rates[k], 300.0, k).replace(labels=np.full(100, k)) for k in range(10)]
    block = es.Spikes.concatenate(parts).replace(unit_shape=(2, 34, 34))
    return es.join(block[rng.permutation(1000)[: n_samples - first]] for first in range(0, n_samples, 1000))


with tempfile.TemporaryDirectory() as folder:
    sizes = {"warm.h5": 20, "tenth.h5": arguments.samples // 10, "full.h5": arguments.samples}
    for name, size in sizes.items():
        es.write(Path(folder) / name, generated(size))
    print(f"{arguments.samples:,} samples, {es.open(Path(folder) / 'full.h5').n_events:,} events")
    table("Command", "A tenth", "Full size", "Time", "Memory")
    for command in COMMANDS:
        _, tenth, full = (run_command(command.format(data=name), folder) for name in sizes)
        results = [f"{shown(seconds)}, {peak / 1e6:.0f} MB" for seconds, peak in (tenth, full)]
        row(f"`{command.format(data='DATA')}`", *results, f"{full[0] / tenth[0]:.1f}x", f"{full[1] / tenth[1]:.2f}x")

    es.write(Path(folder) / "few.h5", generated(200))
    table("Steps a sample", "`train ell` on 200 samples, one epoch")
    for dt in (10, 1, 0.1):
        seconds, peak = run_command(f"train ell few.h5 -o ell.h5 --epochs 1 --dt {dt}", folder)
        row(f"{300 / dt:,.0f}", f"{shown(seconds)}, {peak / 1e6:.0f} MB")
