"""The four regimes of a balanced network (Brunel 2000, figure 8), and what a step of 0.1 ms changes in one of them.

python examples/brunel.py              # writes brunel.png
python examples/brunel.py --compare    # also compares the asynchronous regime with a clock
"""

import argparse

from matplotlib.figure import Figure

import eventsim as es

REGIMES = {  # g, input as a multiple of what reaches the threshold, and NEST's rate in Hz (benchmarks/published.py)
    "synchronous regular": (3.0, 2.0, 333.0),
    "synchronous irregular, fast": (6.0, 4.0, 60.0),
    "asynchronous irregular": (5.0, 2.0, 37.4),
    "synchronous irregular, slow": (4.5, 0.9, 5.1),
}


def brunel(g, eta, seed=0):
    cell = es.LIF(tau_m=20.0, tau_s=0.0, threshold=20.0, reset=10.0, refractory=2.0)
    background, sizes = es.Poisson(rate=10_000.0 * eta, weight=0.1), {"exc": 10_000, "inh": 2500}
    wiring = es.Wiring({name: es.Population(n, cell, background=background) for name, n in sizes.items()}, seed=seed)
    for target in sizes:
        wiring.with_in_degree("exc", target, 1000, weight=0.1, delay=1.5)
        wiring.with_in_degree("inh", target, 250, weight=-0.1 * g, delay=1.5)
    return wiring.network()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--compare", action="store_true", help="also run the asynchronous regime on a clock")
    parser.add_argument("--quick", action="store_true", help="only the asynchronous regime, for a shorter time")
    arguments = parser.parse_args()
    duration, rates = 300.0 if arguments.quick else 700.0, {}
    figure = Figure(figsize=(11, 7), layout="constrained")
    for ax, (name, (g, eta, nest_rate)) in zip(figure.subplots(2, 2).flat, REGIMES.items(), strict=True):
        if arguments.quick and g != 5:
            continue
        log = es.simulate(brunel(g, eta), duration=duration)
        rates[name] = (log["exc"].times >= 200).sum() / 10_000 / ((duration - 200) / 1000)
        print(f"{name}: {rates[name]:.1f} Hz after the first 200 ms; NEST at 0.1 ms gives {nest_rate} Hz")
        es.plot.activity(log, ax, window=(duration - (40 if g == 3 else 100), duration), neurons=50)
        ax.set_title(f"{name}: g = {g:g}, input {eta:g} times threshold", fontsize=10)
    es.plot.save("brunel.png", figure)
    if arguments.compare:
        print(es.compare(brunel(5.0, 2.0), dt=[0.5, 0.1], duration=duration))
    return rates


if __name__ == "__main__":
    main()
