"""EventProp on four published tasks, beside logistic regression on binned counts.

    python examples/published_tasks.py braille braille.npz --seeds 3
    python examples/published_tasks.py yinyang FOLDER      # train_samples.npy, train_labels.npy, test_...
    python examples/published_tasks.py mnist FOLDER        # the four idx files, shown as latencies
    python examples/published_tasks.py nmnist FOLDER       # a folder per class; scored on five folds
    python examples/published_tasks.py --quick             # generated Yin-Yang points

Each task's settings were chosen on a validation part of its training samples.
"""

import argparse
from pathlib import Path

import numpy as np

import eventsim as es

SETTINGS = {
    "braille": {"hidden": [128, 128], "max_epochs": 15},
    "yinyang": {"label_smoothing": 0.0},
    "mnist": {"hidden": [350], "delays": False, "max_epochs": 12, "augment": [es.augment.Shift(pixels=1)]},
    "nmnist": {"hidden": [128], "max_epochs": 80, "augment": [es.augment.Shift(pixels=1)]},
}


def yin_yang(folder, part):
    """Four coordinates as spike times within 30 ms, and a fifth unit that fires at 0."""
    points, labels = (np.load(folder / f"{part}_{name}.npy") for name in ("samples", "labels"))
    return es.Spikes.from_samples([([*30 * point, 0], range(5)) for point in points], 5, 60.0, labels=labels)


def splits_of(task, path):
    """Pairs of training and test samples."""
    if path is None:
        return [(es.generate.yin_yang(2000, seed=0), es.generate.yin_yang(500, seed=1))]
    if task == "braille":
        arrays = np.load(path)
        events = 1000 * arrays["times_s"].astype(float), arrays["units"], arrays["offsets"]
        return [es.split(es.Spikes(*events, n_units=24, labels=arrays["labels"]), 0.2, seed=0)]
    if task == "yinyang":
        return [(yin_yang(path, "train"), yin_yang(path, "test"))]
    if task == "mnist":
        files = (next(path.glob(f"{part}-images*")) for part in ("train", "t10k"))
        return [[es.encode.latency(*es.read_images(file)) for file in files]]
    spikes = es.read(path)
    return [(spikes[train], spikes[test]) for train, test in es.folds(spikes, 5, seed=0)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", nargs="?", choices=SETTINGS, default="yinyang")
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=1, help="how many fits")
    parser.add_argument("--defaults", action="store_true", help="EventProp() as it comes")
    parser.add_argument("--no-delays", action="store_true")
    parser.add_argument("--others", action="store_true", help="instead, the tempotron and ELL")
    parser.add_argument("--quick", action="store_true", help="a small network for a few epochs")
    arguments = parser.parse_args()
    if arguments.path is None and arguments.task != "yinyang":
        parser.error(f"give the path of the {arguments.task} data")
    settings = {} if arguments.defaults else SETTINGS[arguments.task]
    settings = settings | ({"hidden": [48], "max_epochs": 8} if arguments.quick else {})
    settings |= {"delays": False} if arguments.no_delays else {}
    splits = splits_of(arguments.task, arguments.path)

    def accuracy(classifier):
        return np.mean([classifier.fit(train).score(test) for train, test in splits])

    if arguments.others:
        for classifier in (es.Tempotron(), es.Tempotron(voters=12, max_epochs=10), es.ELL()):
            print(f"{classifier}: {accuracy(classifier.set_params(random_state=0)):.2%}", flush=True)
        return None
    scores = []
    for seed in range(arguments.seeds):
        scores.append(accuracy(es.EventProp(**settings, random_state=seed)))
        print(f"seed {seed}: {scores[-1]:.2%}", flush=True)
    baseline = accuracy(es.BinnedLogistic())
    print(f"EventProp: {np.mean(scores):.2%} on average; logistic regression on binned counts: {baseline:.2%}")
    return np.mean(scores), baseline


if __name__ == "__main__":
    main()
