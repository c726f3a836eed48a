"""A multi-spike tempotron finds clue features in noise, told only how many spikes each trial deserves (Gütig 2016)."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import eventsim as es

REWARDS = [1, 2, 3, 0, 0, 0, 0, 0, 0, 0]  # three clues and seven distractors
WINDOW = 70.0  # a feature's 50 ms, and time for the voltage to answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("clue_features.png"))
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    train = es.generate.embedded_features(200 if arguments.quick else 2000, REWARDS, seed=0)
    test = es.generate.embedded_features(40 if arguments.quick else 200, REWARDS, features=train.features, seed=1)

    neuron = es.MultiSpikeTempotron(max_epochs=15 if arguments.quick else 30, random_state=0).fit(train.spikes)
    fired = es.simulate(neuron, test.spikes)["out"]
    print(f"exactly the right count in {neuron.score(test.spikes):.0%} of new trials, after {neuron.n_epochs_} epochs")

    responses = [[] for _ in REWARDS]
    for trial, occurrences in zip(fired, test.occurrences, strict=True):
        onsets = np.array([onset for onset, _ in occurrences])
        for (onset, feature), apart in zip(occurrences, np.abs(onsets - onsets[:, None]), strict=True):
            if (apart < WINDOW).sum() == 1:  # no neighbour can claim its spikes
                responses[feature].append(((trial.times >= onset) & (trial.times < onset + WINDOW)).sum())
    means = [np.mean(counts or [np.nan]) for counts in responses]
    print("spikes per feature:", np.round(means, 2), "wanted:", REWARDS)

    figure = Figure((10, 3.2), layout="constrained")
    trace, bars = figure.subplots(1, 2, width_ratios=[3, 1])
    shown = int(np.argsort(test.spikes.labels)[len(fired) // 2])  # a trial with the median count
    times = np.arange(0, test.spikes.durations[shown], 0.25)
    log = es.simulate(neuron, test.spikes[shown], record=["out"], record_times=times)
    for onset, feature in test.occurrences[shown]:
        trace.axvspan(
            onset, onset + 50, color=f"C{feature + 1}" if REWARDS[feature] else "0.8", alpha=0.45, linewidth=0
        )
    trace.plot(times, log.voltages["out"].values[0, :, 0], linewidth=0.7)
    trace.plot(log["out"].times, np.full(log["out"].n_events, 1.1), "k|")
    trace.set(xlabel="time (ms)", ylabel="voltage", title="A new trial: clues in colour, distractors in grey")
    bars.bar(range(len(REWARDS)), means, color=[f"C{k + 1}" if reward else "0.6" for k, reward in enumerate(REWARDS)])
    bars.plot(REWARDS, "k_", markersize=14, label="wanted")
    bars.set(xlabel="feature", xticks=range(len(REWARDS)), ylabel="spikes per occurrence")
    bars.legend(frameon=False)
    figure.savefig(arguments.output, dpi=100)
    return means


if __name__ == "__main__":
    main()
