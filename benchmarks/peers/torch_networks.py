"""Inference in snnTorch and SpikingJelly, eager and compiled.

Each takes dense batches of 100 that are already on the device, so binning is not counted against it.
"""

import sys
from functools import partial

import numpy as np
import snntorch
import torch
from common import best_of
from spikingjelly.activation_based import functional, neuron

given = dict(np.load(sys.argv[1]))
device, decay, steps = str(given["device"]), float(given["decay"]), int(given["steps"])
x, encoder, classifier = (torch.tensor(given[name], device=device) for name in ("x", "encoder", "classifier"))
batches = [batch.contiguous() for batch in x.split(100, dim=-2)]


def currents(batch):
    return (batch @ encoder).expand(steps, -1, -1)


leaky = [snntorch.Leaky(decay, reset_delay=False).to(device) for _ in range(2)]


def with_snntorch(batch):
    activity = currents(batch)
    for layer, weights in zip(leaky, (classifier, None), strict=True):
        voltage, spikes = torch.zeros_like(activity[0]), []
        for current in activity:
            fired, voltage = layer(current, voltage)
            spikes.append(fired)
        activity = torch.stack(spikes) if weights is None else torch.stack(spikes) @ weights
    return activity.sum(0)


def with_spikingjelly(backend):
    options = {"decay_input": False, "v_reset": None, "step_mode": "m"} | ({"backend": backend} if backend else {})
    nodes = torch.nn.ModuleList(neuron.LIFNode(1 / (1 - decay), **options) for _ in range(2)).eval()

    def counts(batch):
        functional.reset_net(nodes)
        return nodes[1](nodes[0](currents(batch)) @ classifier).sum(0)

    return counts


@torch.no_grad()
def decisions(network):
    return torch.cat([network(batch) for batch in batches]).argmax(1).cpu().numpy()


networks = {"snnTorch": with_snntorch, "SpikingJelly": with_spikingjelly(None)}
networks |= {f"{name}, compiled": torch.compile(network) for name, network in networks.items()}
if device != "cpu":
    networks["SpikingJelly, Triton"] = with_spikingjelly("triton")
results = {name: best_of(partial(decisions, network)) for name, network in networks.items()}
best = min(results, key=lambda name: results[name][0])
np.savez(sys.argv[2], name=best, seconds=results[best][0], decisions=results[best][1])
