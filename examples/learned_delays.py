"""Delays alone can learn a pattern: they line its spikes up, so that they reach the neuron together.

python examples/learned_delays.py          # writes learned_delays.png
"""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure

import eventsim as es


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the same; it takes a moment")
    parser.parse_args()
    times = np.random.default_rng(0).uniform(0, 40, 30)
    pattern = es.Spikes.from_samples([(times, np.arange(30))], duration=200.0)
    link = es.Connection("input", "out", np.full((30, 1), 1 / 30), delay=np.full((30, 1), 40.0))
    network = es.Network(30, {"out": es.Population(1, es.LI(20.0, 5.0))}, [link], es.Readout("out", rule="peak"))

    model, peaks = es.Trainable(network, delays=True), []
    optimiser = torch.optim.Adam(model.delays, lr=0.5)  # the weights stay as they are
    for _ in range(200):
        peak = model(pattern).scores.sum()
        optimiser.zero_grad()
        (-peak).backward()
        optimiser.step()
        peaks.append(peak.item())
    arrivals = times + model.network().connections[0].delay[:, 0]
    print(f"the peak rose from {peaks[0]:.2f} to {peaks[-1]:.2f} of the highest possible")
    print(f"the spread of the arrivals fell from {times.std():.1f} to {arrivals.std():.2f} ms")

    figure = Figure(figsize=(10, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(times + 40, np.arange(30), "|", label="before")
    left.plot(arrivals, np.arange(30), "o", label="after")
    left.set(xlabel="arrival (ms)", ylabel="input")
    left.legend(frameon=False)
    right.plot(peaks)
    right.set(xlabel="step", ylabel="peak voltage")
    es.plot.save("learned_delays.png", figure)
    return peaks[-1], arrivals.std()


if __name__ == "__main__":
    main()
