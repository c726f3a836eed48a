"""Decode a continuous variable: where a hand is heading, from the spikes of neurons that are tuned to that.

The readout is the voltage of two neurons inside the network, and it learns by exact gradients, with no time step.

    python examples/decode_direction.py
"""

import argparse

import numpy as np
import torch
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV

import eventsim as es

TIMES = np.arange(60.0, 400.0, 10.0)  # ms


def reaches(n_trials, rng, n_units=40):
    """Spikes with cosine tuning (Georgopoulos et al. 1982), and the heading `[trial, time, (x, y)]`."""
    angles = rng.uniform(0, 2 * np.pi, (n_trials, 1)) + rng.normal(0, 0.005, (n_trials, 1)) * np.arange(400)
    rates = 0.02 * (1 + np.cos(angles[..., None] - np.linspace(0, 2 * np.pi, n_units, endpoint=False)))
    fired = [np.nonzero(trial) for trial in rng.random(rates.shape) < rates]
    spikes = es.Spikes.from_samples([(ms + rng.random(len(ms)), units) for ms, units in fired], n_units, 400.0)
    return spikes, np.stack([np.cos(angles), np.sin(angles)], axis=2)[:, TIMES.astype(int)]


def explained(decoded, heading):
    return 1 - np.mean((decoded - heading) ** 2) / heading.var()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    steps, rng = 40 if parser.parse_args().quick else 300, np.random.default_rng(0)
    (train, heading), (test, test_heading) = reaches(400, rng), reaches(100, rng)
    populations = {"hidden": es.Population(64, es.LIF(20.0, 5.0)), "out": es.Population(2, es.LI(25.0, 5.0))}
    connections = [
        es.Connection("input", "hidden", rng.normal(0.04, 0.2, (40, 64))),
        es.Connection("hidden", "out", rng.normal(0, 0.01, (64, 2))),
    ]
    model = es.Trainable(es.Network(40, populations, connections), least_slope=0.005)
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for trials in rng.integers(len(train), size=(steps, 16)):
        decoded = model(train[trials], record=["out"], record_times=TIMES).voltages["out"]
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(decoded, torch.tensor(heading[trials])).backward()
        optimiser.step()
        schedule.step()
    decoded = es.simulate(model.network(), test, record=["out"], record_times=TIMES).voltages["out"].values

    def filtered(spikes):
        return lfilter([1], [1, -np.exp(-1 / 40)], es.to_dense(spikes, 1.0), axis=1)[:, TIMES.astype(int) - 1]

    ridge = RidgeCV().fit(filtered(train).reshape(-1, 40), heading.reshape(-1, 2))
    baseline = explained(ridge.predict(filtered(test).reshape(-1, 40)), test_heading.reshape(-1, 2))
    score = explained(decoded, test_heading)
    print(f"explained variance: {score:.1%}; ridge regression on filtered counts: {baseline:.1%}")
    return score


if __name__ == "__main__":
    main()
