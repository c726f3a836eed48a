"""`eventsim demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from eventsim._base.errors import EventsimError
from eventsim.cli.common import Force

_FILES: dict[str, Any] = {
    "train.h5": "recording", "test.h5": "recording", "tempotron.h5": "model", "ell.h5": "model",
    "eventprop.h5": "model", "log.h5": "log", "log.csv": "log", "report.html": "report", "demo.png": "picture",
}  # fmt: skip
_MARK = "ABOUT.txt"
_ABOUT = "Made by 'eventsim demo' from synthetic data. Running it again replaces these files.\n"


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to leave its files.")] = Path("eventsim-demo"),
    force: Force = False,
) -> None:
    """Do the whole job on synthetic data: train, run, compare, export and draw."""
    from eventsim.cli.showcase import run_demo
    from eventsim.io.replacing import check_manifest, check_output

    taken = [name for name in _FILES if (folder / name).exists()]
    if taken and not force and not ((folder / _MARK).is_file() and (folder / _MARK).read_bytes() == _ABOUT.encode()):
        raise EventsimError(f"the demo would replace {folder / taken[0]}, which it did not make; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, kind in _FILES.items():
        check_output(folder / name, kind, force, sources=[] if kind == "recording" else None)
    check_manifest(folder / "log.csv", force)
    if not (folder / _MARK).exists():
        (folder / _MARK).write_bytes(_ABOUT.encode())
    run_demo(folder, lambda line: print(line, flush=True))
    print(f"\nIn {folder}: {', '.join(_FILES)}, and log.csv.json with the facts of log.csv")
