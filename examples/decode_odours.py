"""Can a tempotron tell the stimulus from these neurons, and does it need their spike timing to do so?

    python examples/decode_odours.py --locust locust_al
    python examples/decode_odours.py --nwb session.nwb --align stim_on_time --window 0 500 --label object
    python examples/decode_odours.py --quick          # on synthetic trials

The locust recordings are C. Pouzat's: ten neurons of the antennal lobe under five odours (see datasets/locust.md).
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score, permutation_test_score

import eventsim as es


def locust_trials(folder):
    """One text file per neuron and odour, in samples at 15 kHz, with trials of 30 s laid end to end."""
    return es.read(
        folder,
        pattern="locust20010214_{label}_tetB_u{unit}.txt",
        rate=15_000,
        period=30_000,
        window=(10_000, 13_000),  # the response to the odour
        drop_empty=True,  # three trials of one odour were not recorded
    )


def synthetic_trials():
    """Three stimuli with equal spike counts, so that only timing tells them apart."""
    templates = es.generate.latency_patterns(3, n_units=30, duration=500.0, seed=0)
    labels = np.arange(60) % 3
    return es.generate.jitter(templates[labels].replace(labels=labels), 5.0, seed=0)


def folds(seed):
    return StratifiedKFold(5, shuffle=True, random_state=seed)


def decode(trials, epochs, shuffles, repeats):
    tempotron = es.Tempotron(max_epochs=epochs, random_state=0)
    score, shuffled, p = permutation_test_score(
        tempotron, trials, trials.labels, cv=folds(0), n_permutations=shuffles, random_state=0
    )
    print(
        f"five-fold accuracy {score:.1%}; with shuffled labels {shuffled.mean():.1%} (p = {p:.3g}, {shuffles} shuffles)"
    )

    baseline = cross_val_score(es.BinnedLogistic(), trials, trials.labels, cv=folds(0)).mean()
    verdict = "beats" if baseline > score else "does not beat"
    print(f"logistic regression on binned counts gets {baseline:.1%} on the same folds, and {verdict} the tempotron")

    def accuracy(sigma):
        """Jitter keeps every neuron's spike count, and blurs its timing on scales below ``sigma``."""
        jittered = (es.generate.jitter(trials, sigma, seed=seed) for seed in range(repeats))
        return np.mean(
            [cross_val_score(tempotron, each, trials.labels, cv=folds(i)) for i, each in enumerate(jittered)]
        )

    # Repeats reuse the same trials, so the uncertainty is set by their number, and not by the spread of the repeats.
    intact = accuracy(0.0)
    print(f"\njitter, in training and testing alike; mean of {repeats} splits\n{0:>8g} ms  {intact:6.1%}")
    harmful = []
    for sigma in np.median(trials.durations) * np.array([0.01, 0.03, 0.1, 0.3, 1.0]):
        blurred = accuracy(sigma)
        error = np.sqrt((intact * (1 - intact) + blurred * (1 - blurred)) / len(trials))
        print(f"{sigma:>8g} ms  {blurred:6.1%}  (change {blurred - intact:+.1%}, standard error {error:.1%})")
        if intact - blurred > 2 * error:
            harmful.append(sigma)
    if harmful:
        print(f"Timing matters: a jitter of {harmful[0]:g} ms lowers the accuracy by more than two standard errors.")
    else:
        print("No sign that timing matters: no jitter lowers the accuracy by two standard errors.")
    return score, shuffled.mean(), baseline, harmful


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--locust", type=Path, help="the folder of the locust text files")
    source.add_argument("--nwb", type=Path, help="an NWB file with units and trials")
    parser.add_argument("--label", default="label", help="the column of the NWB trials that names the stimulus")
    parser.add_argument("--align", help="the column that --window counts from; by default the trial's start")
    parser.add_argument("--window", type=float, nargs=2, metavar=("START", "STOP"), help="in ms")
    parser.add_argument("--quick", action="store_true", help="fewer epochs, shuffles and repeats")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Tempotron has not learned")  # nor should it, with shuffled labels

    with es.accounting() as account:
        if arguments.locust:
            trials = locust_trials(arguments.locust)
        elif arguments.nwb:
            trials = es.read(arguments.nwb, label=arguments.label, align=arguments.align, window=arguments.window)
        else:
            print("No recording was given, so these trials are synthetic.")
            trials = synthetic_trials()
    print(*([account] if account.read else []), trials, sep="\n")
    return decode(trials, *((20, 19, 1) if arguments.quick else (100, 199, 5)))


if __name__ == "__main__":
    main()
