"""A loss of your own on exact spike times: the Yin-Yang task, decided by the first output neuron to fire.

    python examples/first_spike_loss.py

The network and the loss are those of Wunderlich and Pehle (2021).
"""

import argparse

import numpy as np
import torch

import eventsim as es

PER_CURRENT = 0.15749  # the paper's weights are steps of current; ours are peaks of voltage


def first_network(rng):
    cell = es.LIF(tau_m=20.0, tau_s=5.0, reset=0.0)
    connections = [
        es.Connection("input", "hidden", PER_CURRENT * rng.normal(1.5, 0.78, (5, 200))),
        es.Connection("hidden", "out", PER_CURRENT * rng.normal(0.93, 0.1, (200, 3))),
    ]
    populations = {"hidden": es.Population(200, cell), "out": es.Population(3, cell)}
    return es.Network(5, populations, connections, es.Readout("out", rule="first_spike"))


def loss_of(first_spikes, labels):
    """The right neuron should fire before the others, and early."""
    own = first_spikes[torch.arange(len(labels)), labels]
    return torch.nn.functional.cross_entropy(-first_spikes / 0.5, labels) + 0.003 * torch.expm1(own / 6.4).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="3 epochs, not 40")
    epochs, rng = 3 if parser.parse_args().quick else 40, np.random.default_rng(0)
    train, test = es.generate.yin_yang(5000, seed=0), es.generate.yin_yang(1000, seed=1)

    model = es.Trainable(first_network(rng))
    optimiser = torch.optim.Adam(model.parameters(), 5e-3 * PER_CURRENT)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.95)
    for epoch in range(epochs):
        for samples in np.array_split(rng.permutation(len(train)), len(train) // 32):
            batch = train[samples]
            loss = loss_of(-model(batch).scores, torch.tensor(batch.labels))  # a score is minus the first spike time
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}")

    accuracy, baseline = es.simulate(model.network(), test).accuracy, es.BinnedLogistic().fit(train).score(test)
    print(f"test accuracy {accuracy:.1%}; logistic regression on binned counts gets {baseline:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
