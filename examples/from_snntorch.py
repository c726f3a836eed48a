"""Train snnTorch's usual N-MNIST network, bring it here through NIR, and find the bits that it needs.

python examples/from_snntorch.py nmnist/Train nmnist/Test --report report.html
python examples/from_snntorch.py --quick          # a moment of training, on synthetic camera data

The network is 12C5-P2-32C5-P2-10 of snnTorch's default Leaky neurons, on frames of 10 ms. It pools by the mean, since
NIR has no max pooling. Needs snntorch, nirtorch and nir.
"""

import argparse
import tempfile
from pathlib import Path

import nir
import numpy as np
import snntorch as snn
import torch
from snntorch import utils
from snntorch.export_nir import export_to_nir
from torch import nn

import eventsim as es

FRAME = 10.0  # ms


def usual_network(shape, n_classes):
    def leaky(*shape):  # the exporter needs a beta and a threshold for each neuron
        return snn.Leaky(torch.full(shape, 0.5), torch.ones(shape), init_hidden=True)

    first = (shape[1] - 4) // 2
    second = (first - 4) // 2
    return nn.Sequential(
        nn.Conv2d(shape[0], 12, 5), nn.AvgPool2d(2), leaky(12, first, first),
        nn.Conv2d(12, 32, 5), nn.AvgPool2d(2), leaky(32, second, second),
        nn.Flatten(), nn.Linear(32 * second**2, n_classes), leaky(n_classes),
    )  # fmt: skip


def spike_counts(model, spikes):
    utils.reset(model)
    return sum(model(frame) for frame in torch.from_numpy(es.to_dense(spikes, FRAME, time_first=True)))


def train(model, spikes, epochs):
    """Toward a spike in 80% of the frames from the right neuron, and in 20% from the others."""
    optimiser, n_frames = torch.optim.Adam(model.parameters(), 2e-2), spikes.durations.max() / FRAME
    wanted = n_frames * (0.2 + 0.6 * nn.functional.one_hot(torch.tensor(spikes.labels)))
    for _ in range(epochs):
        for batch in torch.randperm(len(spikes)).split(32):
            optimiser.zero_grad()
            nn.functional.mse_loss(spike_counts(model, spikes[batch.numpy()]), wanted[batch]).backward()
            optimiser.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="*", help="N-MNIST's training and test recordings")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--graph", type=Path, help="where to keep the NIR graph")
    parser.add_argument("--report", type=Path, help="where to write the HTML report")
    parser.add_argument("--quick", action="store_true", help="synthetic data, and few bits to try")
    arguments = parser.parse_args()
    if arguments.quick:
        spikes = es.generate.moving_shapes(160, seed=0)
        spikes = spikes.replace(labels=np.unique(spikes.labels, return_inverse=True)[1])
        training, test = spikes[:128], spikes[128:]
    elif len(arguments.data) == 2:
        training, test = (es.open(path, window=(0, 300)) for path in arguments.data)
    else:
        parser.error("give the training and the test recordings")

    torch.manual_seed(0)
    model = usual_network(training.unit_shape, training.labels.max() + 1)
    train(model, training, arguments.epochs)
    with torch.no_grad():
        theirs = torch.cat([spike_counts(model, batch) for batch in test.batches(max_samples=100)]).numpy()

    with tempfile.TemporaryDirectory() as folder:
        path = arguments.graph or Path(folder) / "model.nir"
        nir.write(path, export_to_nir(model, torch.zeros(1, *test.unit_shape), ignore_dims=[0]))
        network = es.load(path, exporter="snntorch", reset="subtract", step=FRAME)
    log = es.simulate(network, test, keep=[network.readout.population])
    results = {
        "recordings": len(test),
        "same decision": int((log.decisions == theirs.argmax(axis=1)).sum()),
        "same spike counts": int((log.scores == theirs).all(axis=1).sum()),
        "accuracy in snnTorch": float((theirs.argmax(axis=1) == test.labels).mean()),
        "accuracy here": log.accuracy,
        "accuracy of the commonest class": float(np.bincount(test.labels).max() / len(test)),
    }
    print(*(f"{name}: {value:g}" for name, value in results.items()), sep="\n", end="\n\n")

    bits = [8, 2] if arguments.quick else [8, 6, 4, 3]
    report = es.compare(network, test, FRAME, weight_bits=bits, tolerance=es.Tolerance(accuracy=0.02))
    print(report)
    if arguments.report:
        report.save(arguments.report)
    return results | {"report": report}


if __name__ == "__main__":
    main()
