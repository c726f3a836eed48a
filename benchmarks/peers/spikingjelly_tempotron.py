"""SpikingJelly's seconds per pattern of training, at the best batch size."""

import sys
import time

import numpy as np
import torch
from spikingjelly.timing_based.neuron import Tempotron

given = {name: torch.tensor(array) for name, array in np.load(sys.argv[1]).items()}
times, units, labels = given["times"], given["units"], given["labels"]
torch.set_num_threads(1)


def tempotron():
    neuron = Tempotron(times.shape[1], 1, 500.0, tau=10.0, tau_s=2.5).double()
    neuron.weight.data[0] = given["weights"]
    return neuron


def peaks(neuron, rows):
    offsets = torch.arange(len(labels[rows]) + 1) * times.shape[1]
    return neuron(times[rows].flatten(), units[rows].flatten(), offsets)[0][:, 0]


def seconds_per_pattern(batch_size):
    neuron = tempotron()
    optimiser = torch.optim.SGD(neuron.parameters(), 2.1e-4, momentum=0.99)
    start, shown = time.perf_counter(), max(2 * batch_size, 64)
    for first in range(0, shown, batch_size):
        rows = slice(first, first + batch_size)
        optimiser.zero_grad()
        torch.relu((1 - peaks(neuron, rows)) * (2 * labels[rows] - 1)).sum().backward()
        optimiser.step()
    return (time.perf_counter() - start) / shown


first_peaks = peaks(tempotron(), slice(0, 64)).detach()
np.savez(sys.argv[2], seconds=min(seconds_per_pattern(size) for size in (1, 8, 32, 128, 500)), peaks=first_peaks)
