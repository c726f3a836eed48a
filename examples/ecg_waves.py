"""Label each step of an ECG with its wave, by the voltages of a readout inside the network.

    python examples/ecg_waves.py FOLDER     # QTDB_train.mat and QTDB_test.mat
    python examples/ecg_waves.py --quick    # on made-up beats

The data is the QT Database (Laguna et al. 1997), as level-crossing events by Yin, Corradi and Bohté (2021).
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression

import eventsim as es

DT = 4.0  # ms; the recordings have 250 Hz


def recorded(file):
    """Events `[sample, step, unit]` and labels `[sample, step]`. A step with no label counts as the first class."""
    arrays = loadmat(file)
    return arrays["x"] > 0, arrays["y"].argmax(axis=2)


def made_up(n_samples, rng):
    phases = (np.arange(120) / 40 + rng.random((n_samples, 1))) % 1
    beats = np.stack([np.sin(2 * np.pi * phases), np.exp(-50 * (phases - 0.5) ** 2)], axis=2)
    return es.to_dense(es.encode.delta(beats, 1000 / DT, step=0.1), DT) > 0, (6 * phases).astype(int)


def as_spikes(frames):
    return es.Spikes.from_samples([(DT * np.nonzero(f)[0], np.nonzero(f)[1]) for f in frames], 4, DT * frames.shape[1])


def first_network(size, rng):
    """One recurrent layer, whose neurons have time constants and adaptations of many lengths."""
    tau_m, tau_a = np.geomspace(10, 200, size), rng.permutation(np.geomspace(50, 1000, size))
    cell = es.LIF(
        tau_m, 6.0, drive=rng.uniform(0, 1.2, size) / tau_m, adaptation=es.Adaptation(tau_a, threshold=20 / tau_a)
    )
    connections = [
        es.Connection("input", "hidden", rng.normal(0, 1, (4, size))),
        es.Connection("hidden", "hidden", rng.normal(0, 0.3 / size**0.5, (size, size)), DT),
        es.Connection("hidden", "out", rng.normal(0, 0.02, (size, 6))),
    ]
    populations = {"hidden": es.Population(size, cell), "out": es.Population(6, es.LI(np.full(6, 20.0), 0.0))}
    return es.Network(4, populations, connections)


def voltages(model, spikes):
    times = np.arange(0, spikes.durations[0], DT)
    return model(spikes, record=["out"], record_times=times).voltages["out"]


def trained(frames, labels, size, n_updates, rng, batch=32):
    """On stretches cut at random. The first steps of one, whose past the network has not seen, do not count."""
    model = es.Trainable(first_network(size, rng), dt=DT, learn=["weights", "tau_m", "drive"], dtype="float32")
    optimiser = torch.optim.Adam([*({"params": each} for each in model.weights), {"params": model.changes}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [0.01, 0.001, 0.002, 0.01], n_updates, pct_start=0.1)
    steps = np.arange(min(330, frames.shape[1]))
    latest = frames.shape[1] - len(steps)
    for update in range(1, n_updates + 1):
        starts = rng.integers(-100, latest + 50, (batch, 1)).clip(0, latest)
        chosen, counts = (rng.integers(len(frames), size=(batch, 1)), starts + steps), (steps >= 60) | (starts == 0)
        scores, targets = voltages(model, as_spikes(frames[chosen]))[counts], torch.tensor(labels[chosen][counts])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(scores, targets).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if update % 100 == 0:
            print(f"update {update}: {(scores.argmax(1) == targets).double().mean():.1%} of its steps", flush=True)
    return model


def baseline(train, test):
    """Logistic regression on the events so far, filtered with eight time constants."""

    def features(frames):
        filtered = [lfilter([tau**-0.5], [1, -np.exp(-1 / tau)], frames, axis=1) for tau in 2.0 ** np.arange(8)]
        return np.concatenate(filtered, axis=2).reshape(-1, 32)

    regression = LogisticRegression(max_iter=3000).fit(features(train[0])[::7], train[1].ravel()[::7])
    return regression.score(features(test[0]), test[1].ravel())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--updates", type=int, default=1800)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validate", action="store_true", help="score a sixth of the training set, not the test set")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    if arguments.folder is None:
        train, test = made_up(64, rng), made_up(16, rng)
    else:
        train, test = (recorded(arguments.folder / f"QTDB_{part}.mat") for part in ("train", "test"))
    if arguments.validate:
        held = np.arange(len(train[0])) % 6 == 0
        train, test = ([array[part] for array in train] for part in (~held, held))
    model = trained(*train, *((32, 80) if arguments.quick else (128, arguments.updates)), rng)
    accuracy = np.mean(voltages(model, as_spikes(test[0])).argmax(2).numpy() == test[1])
    print(f"{accuracy:.1%} of the steps are right; a causal regression gets {baseline(train, test):.1%}")
    return accuracy


if __name__ == "__main__":
    main()
