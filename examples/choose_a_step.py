"""Which time step is enough for this model, and which layer is to blame where it is not?

python examples/choose_a_step.py model.h5 test.h5 --report report.html
python examples/choose_a_step.py cnn_sinabs.nir nmnist/Test --exporter sinabs --reset subtract
python examples/choose_a_step.py --quick          # a tempotron on synthetic camera data
"""

import argparse
from pathlib import Path

import eventsim as es


def synthetic(n_samples):
    print("No model was given, so this is a tempotron trained on synthetic camera data.\n")
    recordings = es.generate.moving_shapes(2 * n_samples, seed=0)
    return es.Tempotron(tau_m=15.0, random_state=0).fit(recordings[:n_samples]), recordings[n_samples:]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, nargs="?", help="a model file or a NIR graph")
    parser.add_argument("data", type=Path, nargs="?", help="recordings to run it on")
    parser.add_argument("--exporter", help="for a NIR graph, the framework that wrote it")
    parser.add_argument("--reset", help="for a NIR graph, subtract or zero")
    parser.add_argument("--step", type=float, help="for a NIR graph, the ms that one of its steps stands for")
    parser.add_argument("--source-dt", type=float, help="for a NIR graph, its exporter's step")
    parser.add_argument("--report", type=Path, help="where to write the HTML report")
    parser.add_argument("--quick", action="store_true", help="fewer samples and steps")
    arguments = parser.parse_args()
    if arguments.model and not arguments.data:
        parser.error("a model needs data")

    if arguments.model:
        options = {name: getattr(arguments, name) for name in ("exporter", "reset", "step", "source_dt")}
        model, spikes = es.load(arguments.model, **options), es.open(arguments.data)
    else:
        model, spikes = synthetic(60 if arguments.quick else 300)
    steps = [5.0, 0.1] if arguments.quick else None
    with es.show_progress():
        # A chip that only has to classify may move its spikes as it likes.
        report = es.compare(model, spikes, steps, tolerance=es.Tolerance(decisions=0.01), isolate=True)
    print(report)

    row = report.recommended or report.clocked_rows[-1]
    own = {name: figures["isolated"]["unmatched"] for name, figures in row["populations"].items()}
    worst = max(own, key=own.get)
    print(f"\nAt {row['dt']:g} ms, {worst!r} errs most by itself: {own[worst]:.1%} of its spikes have no partner.")
    if arguments.report:
        report.save(arguments.report)
    return report


if __name__ == "__main__":
    main()
