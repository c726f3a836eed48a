"""ELL through fit and predict, beside autograd ELL, snnTorch and SpikingJelly. Times are per batch of 100.

    python benchmarks/clocked.py --nmnist FOLDER --mnist IMAGES_IDX --peers PYTHON_WITH_THE_PEERS [--device cuda]

Without data it uses random stand-ins of the same size and density. Our times include binning, and for fit also
making the blocks and the network; the peers get dense batches that are ready on the device.
"""

import argparse
from functools import partial

import numpy as np
import torch
import workloads
from autograd_ell import AutogradELL
from common import best_of, row, run_peer, shown, table
from sklearn import clone

import eventsim as es
from eventsim.backends.clocked.inputs import binned

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nmnist", help="a folder of N-MNIST recordings; 1,000 are used")
parser.add_argument("--mnist", help="MNIST's training images; 5,000 are used")
parser.add_argument("--peers", help="an interpreter that has snntorch and spikingjelly")
parser.add_argument("--device", default="cpu")
parser.add_argument("--epochs", type=int, default=3, help="of each fit beside autograd")
parser.add_argument("--only", nargs="+", default=["peers", "others"], choices=["peers", "others"])
arguments = parser.parse_args()
device, rng = arguments.device, np.random.default_rng(0)

if arguments.nmnist:
    events = es.open(arguments.nmnist)
    events = events[rng.permutation(len(events))[:1000]].with_duration(300.0)
else:
    events = es.generate.poisson(1000, 2312, 3.0, 300.0, rng).replace(
        labels=rng.integers(10, size=1000), unit_shape=(2, 34, 34)
    )
if arguments.mnist:
    images, digits = (array[:5000] for array in es.read_images(arguments.mnist))
else:
    images, digits = (rng.random((5000, 28, 28)) < 0.19).astype(np.float32), rng.integers(10, size=5000)


def autograd_epochs(ell, dense, labels):
    """The seconds for ready batches, and the last epoch's mean loss with `ell`'s own start and order of samples."""
    model = AutogradELL(clone(ell).set_params(max_epochs=0).fit(*data).blocks_[0].to(device))
    x, y = dense.to(device), torch.tensor(labels, device=device)

    def batches(epoch):
        order = torch.from_numpy(np.random.default_rng([ell.seed_, epoch + 1]).permutation(len(y))).to(device)
        return [(x.index_select(-2, chosen), y[chosen]) for chosen in order.split(100)]

    def epochs(batches_of):
        for epoch in range(ell.max_epochs):
            losses = [model.learn(b if b.ndim == 3 else [b] * ell.steps, target) for b, target in batches_of(epoch)]
        return torch.stack(losses).mean().item()

    loss, ready = epochs(batches), batches(0)
    return best_of(partial(epochs, lambda _: ready), 2)[0], loss


if "peers" in arguments.only:
    table("Work", "eventsim", "Peer", "", "ratio", "Check")
    for name, hidden, data, dense in (
        ("N-MNIST 2312-512-10", 512, (events, events.labels), binned(events, 10.0).raster()),
        ("MNIST 784-800-10", 800, (images, digits), torch.tensor(images).flatten(1)),
    ):
        ell = es.ELL([hidden], max_epochs=arguments.epochs, device=device, random_state=0)
        n_batches = len(data[1]) / 100
        ours = best_of(partial(ell.fit, *data), 2)[0] / n_batches / ell.max_epochs
        theirs, loss = autograd_epochs(ell, dense, data[1])
        theirs /= n_batches * ell.max_epochs
        check = f"loss {ell.history_[-1]['loss'][0]:.4f} and {loss:.4f}"
        row(f"train {name}", shown(ours), "autograd ELL", shown(theirs), f"{theirs / ours:.1f}x", check)
        if arguments.peers:
            ours, decisions = best_of(partial(ell.predict, data[0]), 10)
            encoder, classifier = (c.weights.astype(np.float32) for c in ell.network_.connections)
            given = {
                "x": dense.numpy(),
                "encoder": encoder,
                "classifier": classifier,
                "decay": ell.decay_,
                "device": device,
            }
            given["steps"] = len(dense) if dense.ndim == 3 else ell.steps
            peer = run_peer(arguments.peers, "torch_networks", given, torch.get_num_threads())
            check = f"{np.mean(decisions == peer['decisions']):.1%} same decisions"
            times = (shown(ours / n_batches), peer["name"], shown(peer["seconds"] / n_batches))
            row(f"infer {name}", *times, f"{peer['seconds'] / ours:.1f}x", check)

if "others" in arguments.only:
    table("Network", "fit", "predict")
    for name, options, data in (
        ("2312-512-512-512-10", {"hidden": [512] * 3}, (events[:500],)),
        ("2312-512-10, FELL", {"rule": "FELL"}, (events[:500],)),
        ("2312-512-10, BELL", {"rule": "BELL"}, (events[:500],)),
        ("2312-512-10 at 0.1 ms", {"dt": 0.1}, (events[:100],)),
        ("12C5-P2-64C5 on N-MNIST", {"hidden": "12C5-P2-64C5"}, (events[:300],)),
        ("12C5-P2-64C5 on MNIST", {"hidden": "12C5-P2-64C5"}, (images[:2000], digits[:2000])),
    ):
        ell = es.ELL(max_epochs=1, device=device, random_state=0, **options)
        seconds = (best_of(partial(ell.fit, *data), 1)[0], best_of(partial(ell.predict, data[0]), 2)[0])
        row(name, *(shown(s * 100 / len(data[0])) for s in seconds))

    table("simulate at 0.1 ms", "Time", "Per step")
    tempotron = es.Tempotron(max_epochs=3, random_state=0).fit(events)
    for name, network, spikes in (
        ("100 N-MNIST recordings through a tempotron", tempotron, events[:100]),
        ("layer, 1 s", *workloads.as_eventsim(workloads.layer(rng, duration=1000.0))),
        ("balanced (recurrent), 1 s", *workloads.as_eventsim(workloads.balanced(rng, duration=1000.0))),
    ):
        seconds = best_of(partial(es.simulate, network, spikes, "clocked", dt=0.1, device=device), 2)[0]
        row(name, shown(seconds), shown(seconds / (spikes.durations.max() / 0.1)))
