"""Training on a clock, beside snnTorch with the same network, on one thread.

python benchmarks/surrogate.py --nmnist FOLDER --braille braille.npz
"""

import argparse
import time

import numpy as np
import snntorch
import torch
from torch.nn.functional import cross_entropy

import eventsim as es

BATCH, HIDDEN, STEPS_OF_TAU = 32, 128, 20


def ours(weights, dt, dtype):
    cell, names = es.LIF(STEPS_OF_TAU * dt, 0.0, reset=0.0), ["input", "hidden", "out"]
    populations = {name: es.Population(w.shape[1], cell) for name, w in zip(names[1:], weights, strict=True)}
    connections = [es.Connection(*link) for link in zip(names, names[1:], weights, strict=False)]
    model = es.Trainable(es.Network(len(weights[0]), populations, connections), dt=dt, dtype=dtype, device="cpu")
    return model.parameters(), lambda spikes, frames: model(spikes).scores


def theirs(weights):
    """It gets frames that are ready, and each layer takes all steps in one product."""
    weights = [torch.tensor(w, dtype=torch.float32, requires_grad=True) for w in weights]
    cells = [
        snntorch.Leaky(np.exp(-1 / STEPS_OF_TAU).item(), reset_mechanism="zero", reset_delay=False) for _ in weights
    ]

    def run(spikes, frames):
        for w, cell in zip(weights, cells, strict=True):
            cell.reset_mem()
            frames = torch.stack([cell(current)[0] for current in frames @ w])
        return frames.sum(0)

    return weights, run


def seconds(parameters, run, batches):
    """The median of a step of Adam."""
    optimiser, times = torch.optim.Adam(parameters), []
    for spikes, frames in batches:
        began = time.perf_counter()
        optimiser.zero_grad()
        cross_entropy(run(spikes, frames), torch.tensor(spikes.labels).long()).backward()
        optimiser.step()
        times.append(time.perf_counter() - began)
    return np.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nmnist", required=True)
    parser.add_argument("--braille", required=True)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    torch.set_num_threads(1)
    arrays = np.load(arguments.braille)
    braille = es.Spikes(
        1000 * arrays["times_s"], arrays["units"], arrays["offsets"], n_units=24, labels=arrays["labels"]
    )
    tasks = {"N-MNIST": es.read(arguments.nmnist).with_duration(300.0), "Braille": braille.with_duration(1300.0)}
    print("| Data | Step | eventsim | snnTorch | Ratio | In float64 | Output spikes, ours and snnTorch's |")
    for name, spikes in tasks.items():
        sizes = spikes.n_units, HIDDEN, spikes.labels.max() + 1
        weights = [rng.normal(0, 3 / spikes.counts.mean() ** 0.5, sizes[:2]), rng.normal(0, 0.2, sizes[1:])]
        for dt in (10.0, 1.0):
            chosen = [spikes[rng.choice(len(spikes), BATCH)] for _ in range(8)]
            batches = [
                (each, torch.tensor(es.to_dense(each, dt)).float().flatten(2).transpose(0, 1).contiguous())
                for each in chosen
            ]
            models = ours(weights, dt, "float32"), theirs(weights), ours(weights, dt, "float64")
            counts = "; ".join(f"{run(*batches[0]).sum().item():,.0f}" for _, run in models[:2])
            own, peer, double = (seconds(*model, batches) for model in models)
            ratios = f"{peer / own:.1f}x | {peer / double:.1f}x"
            print(f"| {name} | {dt:g} ms | {1000 * own:.1f} ms | {1000 * peer:.0f} ms | {ratios} | {counts} |")


if __name__ == "__main__":
    main()
