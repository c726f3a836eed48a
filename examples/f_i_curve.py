"""The f-I curves of an adapting neuron, at the onset of a step and once it has adapted (Benda and Herz 2003).

python examples/f_i_curve.py          # writes f_i_curve.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import eventsim as es

DRIVES = np.linspace(0.06, 0.5, 23)  # per ms, one neuron each
BRIAN2_RATES = (235.63, 111.41)  # Hz at the strongest drive, onset and adapted, at a step of 1 µs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="the same; it takes a moment")
    parser.parse_args()
    cell = es.LIF(tau_m=20.0, reset=0.0, refractory=2.0, adaptation=[es.Adaptation(tau=100.0, drive=-0.03)])
    step = es.Steps(times=[100.0, 1100.0], drives=[DRIVES, 0 * DRIVES])
    network = es.Network(0, {"cell": es.Population(len(DRIVES), cell, stimulus=step)})
    fired = es.simulate(network, duration=1200.0)["cell"]
    onset, adapted = np.array([1000 / np.diff(fired.times[fired.units == j])[[0, -1]] for j in range(len(DRIVES))]).T
    print(f"at the strongest drive {onset[-1]:.2f} Hz, adapting to {adapted[-1]:.2f} Hz; Brian2 gives {BRIAN2_RATES}")

    figure = Figure(figsize=(10, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    es.plot.raster(fired, left, window=(50, 500))
    right.plot(DRIVES, onset, "o-", label="first interval")
    right.plot(DRIVES, adapted, "o-", label="adapted")
    right.set(xlabel="drive (thresholds per ms)", ylabel="rate (Hz)")
    right.legend(frameon=False)
    es.plot.save("f_i_curve.png", figure)
    return onset[-1], adapted[-1]


if __name__ == "__main__":
    main()
