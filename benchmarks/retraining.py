"""Test accuracy on a clock, with few bits and on Loihi, before and after `retrain` with its defaults.

python benchmarks/retraining.py yinyang FOLDER --seeds 3
python benchmarks/retraining.py braille braille.npz --seeds 3
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from common import row, table

import eventsim as es

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from published_tasks import splits_of

TASKS = {  # hidden neurons, and targets
    "yinyang": (64, [{"dt": 1.0}, {"dt": 1.0, "weight_bits": 4}, {"dt": 1.0, "weight_bits": 4, "chip": "loihi"}]),
    "braille": (128, [{"dt": 10.0, "weight_bits": 4, "chip": "loihi"}]),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("task", choices=TASKS)
parser.add_argument("path", type=Path)
parser.add_argument("--seeds", type=int, default=1)
arguments = parser.parse_args()
((train, test),), (size, targets) = splits_of(arguments.task, arguments.path), TASKS[arguments.task]


def accuracy(model, **target):
    return np.mean(es.simulate(model, test, "clocked", **target).decisions == test.labels)


table("Seed", "Target", "Exact", "On the target", "Retrained")
for seed in range(arguments.seeds):
    model = es.EventProp([size], delays=False, reset=0.0, random_state=seed).fit(train)
    for target in targets:
        retrained = es.retrain(model, train, **target, random_state=seed, show=lambda _: None)
        row(
            seed,
            target,
            *(f"{x:.1%}" for x in (model.score(test), accuracy(model, **target), accuracy(retrained, **target))),
        )
