"""How a tempotron's error grows when the spikes of its learned patterns are jittered."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import eventsim as es


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("spike_jitter.png"))
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    rng, copies = np.random.default_rng(0), 10 if arguments.quick else 100
    templates = es.generate.latency_patterns(20 if arguments.quick else 100, seed=rng)
    repeated = templates[np.tile(np.arange(len(templates)), copies)]
    sigmas = [0, 0.5, 1, 2, 3, 5, 8, 12, 20]

    figure = Figure((5.5, 3.4), layout="constrained")
    axes, curves = figure.subplots(), []
    for label, training in (
        ("the templates", templates),
        ("copies jittered by 3 ms", es.generate.jitter(repeated, 3.0, rng)),
    ):
        tempotron = es.Tempotron(10.0, 2.5, max_epochs=300, random_state=0).fit(training)
        errors = [1 - tempotron.score(es.generate.jitter(repeated, sigma, rng)) for sigma in sigmas]
        print(f"trained on {label}:", ", ".join(f"{e:.1%} at {s} ms" for s, e in zip(sigmas, errors, strict=True)))
        curves.append(dict(zip(sigmas, errors, strict=True)))
        axes.plot(sigmas, errors, "o-", label=f"trained on {label}")
    axes.set(xlabel="jitter of fresh copies (ms)", ylabel="error")
    axes.legend(frameon=False)
    figure.savefig(arguments.output, dpi=100)
    return curves


if __name__ == "__main__":
    main()
