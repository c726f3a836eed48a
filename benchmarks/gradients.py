"""EventProp beside surrogate BPTT in torch, and beside jaxsnn, on one thread.

python benchmarks/gradients.py --nmnist FOLDER_OF_CLASSES --peers PYTHON_WITH_JAXSNN
"""

import argparse
import os
from functools import partial

import numpy as np
import torch
from autograd_ell import Spike
from common import best_of, row, run_peer, shown, table

import eventsim as es
from eventsim.learning.gradients.passes import Passes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nmnist")
parser.add_argument("--peers", help="an interpreter that has jaxsnn")
arguments = parser.parse_args()
torch.set_num_threads(1)
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # jax has no other way to keep to one core


def epoch_of(spikes, epochs, **settings):
    """Setting up is left out, as for the peers."""
    fits = [es.EventProp(max_epochs=n, threads=1, random_state=0, **settings) for n in (1, 1 + epochs)]
    short, long = (best_of(partial(each.fit, spikes), 2)[0] for each in fits)
    return (long - short) / epochs, fits[1].network_


def backward_share(network, spikes):
    values = [c.values for c in network.connections], [c.delay for c in network.connections]
    passes = Passes(network, learns_delays=True, threads=1)
    forward, tape = best_of(partial(passes.forward, network.accept(spikes), *values))
    return f"{best_of(partial(passes.backward, tape, np.ones_like(tape.scores), {}, {}))[0] / forward:.2f}"


def bptt(spikes, hidden=128, batch_size=32):
    """Seconds per sample for the same layers at 1 ms, with the frames made beforehand."""
    frames = es.to_tensor(spikes[:batch_size], dt=1.0).flatten(2).float().contiguous()
    frames = frames if frames.shape[1] == batch_size else frames.transpose(0, 1).contiguous()
    labels = torch.tensor(np.unique(spikes.labels, return_inverse=True)[1][:batch_size])
    first, second = torch.nn.Linear(spikes.n_units, hidden, bias=False), torch.nn.Linear(hidden, 10, bias=False)
    optimiser = torch.optim.Adam([first.weight, second.weight])

    def step():
        current = voltage = fired = out_current = out = total = torch.zeros(())
        for drive in first(frames):
            current = 0.9 * current + drive
            voltage = 0.98 * voltage + current - fired.detach()
            fired = Spike.apply(voltage)
            out_current = 0.9 * out_current + second(fired)
            out = 0.98 * out + out_current
            total = total + out
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(total / len(frames), labels).backward()
        optimiser.step()

    return best_of(step, 3)[0] / batch_size


table("Work", "eventsim", "Peer", "Ratio", "Backward over forward")
if arguments.nmnist:
    digits = es.read(arguments.nmnist)
    peer = bptt(digits)
    for name, settings in (("defaults", {}), ("every event", {"dropout": 0.0})):
        seconds, network = epoch_of(digits, 4, hidden=[128], **settings)
        ours, share = seconds / len(digits), backward_share(network, digits[::16])
        row(f"N-MNIST, 2312-128-10, a sample, {name}", shown(ours), shown(peer), f"{peer / ours:.1f}x", share)
points = es.generate.yin_yang(4992, seed=0)
peer = float(run_peer(arguments.peers, "jaxsnn_yinyang", {})["seconds"]) if arguments.peers else np.nan
for name, settings in (
    ("the peer's model: one spike a neuron, no delays", {"reset": "shunt", "delays": False}),
    ("any number of spikes", {"delays": False}),
    ("any number of spikes, learning delays", {}),
):
    seconds, network = epoch_of(points, 6, hidden=[100], batch_size=64, **settings)
    theirs = shown(peer) if arguments.peers else ""
    share = backward_share(network, points[:1000])
    row(f"Yin-Yang, 5-100-3, an epoch, {name}", shown(seconds), theirs, f"{peer / seconds:.1f}x", share)
