"""`eventsim demo`: the whole job on synthetic data."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim._base.errors import EventsimError
from eventsim.cli.common import taking

_FILES: dict[str, Any] = {
    "train.h5": "recording", "test.h5": "recording", "tempotron.h5": "model", "ell.h5": "model",
    "eventprop.h5": "model", "log.h5": "log", "log.csv": "log", "report.html": "report", "demo.png": "picture",
}  # fmt: skip
_MARK = "ABOUT.txt"
_ABOUT = "Made by 'eventsim demo' from synthetic data. Running it again replaces these files.\n"

_COMPILE = "import eventsim as es; es.EventProp(hidden=[32], max_epochs=2).fit(es.generate.moving_shapes(16))"


@taking("force")
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to leave its files.")] = Path("eventsim-demo"),
    **options: Any,
) -> None:
    """Do the whole job on synthetic data: train, run, compare, export and draw."""
    from eventsim.io.replacing import check_manifest, check_output

    force = options["force"]
    taken = [name for name in _FILES if (folder / name).exists()]
    if taken and not force and not ((folder / _MARK).is_file() and (folder / _MARK).read_bytes() == _ABOUT.encode()):
        raise EventsimError(f"the demo would replace {folder / taken[0]}, which it did not make; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, kind in _FILES.items():
        check_output(folder / name, kind, force, sources=[] if kind == "recording" else None)
    check_manifest(folder / "log.csv", force)
    if not (folder / _MARK).exists():
        (folder / _MARK).write_bytes(_ABOUT.encode())
    _run(folder, lambda line: print(line, flush=True))
    print(f"\nIn {folder}: {', '.join(_FILES)}, and log.csv.json with the facts of log.csv")


def _run(folder: Path, say: Callable[[str], None]) -> None:
    from matplotlib.figure import Figure

    from eventsim.io.replacing import DEMO_PROVENANCE

    say("Making synthetic event-camera recordings of four drifting shapes: 400 to train on and 100 to test.")
    train, test = es.generate.moving_shapes(400, seed=0), es.generate.moving_shapes(100, seed=1)
    es.write(folder / "train.h5", train, provenance=DEMO_PROVENANCE, overwrite=True)
    es.write(folder / "test.h5", test, provenance=DEMO_PROVENANCE, overwrite=True)

    say("Training a tempotron, an ELL network and an EventProp network. The first run also compiles the kernels.")
    # EventProp's kernels take the longest to compile, so another process does that meanwhile.
    with subprocess.Popen([sys.executable, "-P", "-c", _COMPILE], stderr=subprocess.DEVNULL):
        tempotron = es.Tempotron(max_epochs=30, random_state=0).fit(train)
        ell = es.ELL(hidden=[128], learning_rate=2e-3, batch_size=50, max_epochs=6, random_state=0).fit(train)
        log, baseline = es.simulate(ell, test), es.BinnedLogistic().fit(train).score(test)
    eventprop = es.EventProp(hidden=[32], max_epochs=6, random_state=0).fit(train)
    es.save(folder / "eventprop.h5", eventprop, overwrite=True)
    es.save(folder / "tempotron.h5", tempotron, overwrite=True)
    es.save(folder / "ell.h5", ell, overwrite=True)

    say(f"\nTest accuracy of the tempotron, event backend: {es.simulate(tempotron, test).accuracy:.0%}")
    say(f"Test accuracy of EventProp, event backend: {es.simulate(eventprop, test).accuracy:.0%}")
    say(f"Test accuracy of ELL, clocked backend at {ell.dt_:g} ms: {log.accuracy:.0%}")
    say(f"The baseline, logistic regression on binned counts: {baseline:.0%}")
    es.write(folder / "log.h5", log, overwrite=True)
    es.write(folder / "log.csv", log, overwrite=True)

    say("\nThe tempotron on the clocked backend, against its exact spikes:\n")
    report = es.compare(tempotron, test, dt=[10.0, 2.0, 0.5])
    say(str(report))
    report.save(folder / "report.html", overwrite=True)

    figure = Figure((12, 7), layout="constrained")
    axes = figure.subplot_mosaic([["input", "hidden"], ["voltage", "voltage"]])
    es.plot.raster(test[0], ax=axes["input"]).set_title("Synthetic camera events")
    es.plot.raster(log["hidden1"][0], ax=axes["hidden"]).set_title("ELL's hidden spikes")
    es.plot.tempotron(tempotron, test[0], ax=axes["voltage"])
    es.plot.save(folder / "demo.png", figure, dpi=110, overwrite=True)
