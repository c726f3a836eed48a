"""``eventsim demo``."""

from pathlib import Path
from typing import Annotated

import typer

from eventsim._base.errors import EventsimError

_FILES = (
    "train.h5",
    "test.h5",
    "tempotron.h5",
    "ell.h5",
    "log.h5",
    "log.csv",
    "log.csv.json",
    "report.html",
    "demo.png",
)
_MARK = "ABOUT.txt"
_ABOUT = "Made by 'eventsim demo' from synthetic data. Running it again replaces these files.\n"


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to leave its files.")] = Path("eventsim-demo"),
) -> None:
    """Do the whole job on synthetic data: train, run, compare, export and draw."""
    from eventsim.cli.showcase import run_demo

    taken = [name for name in _FILES if (folder / name).exists()]
    if taken and not ((folder / _MARK).is_file() and (folder / _MARK).read_bytes() == _ABOUT.encode()):
        raise EventsimError(f"the demo would replace {folder / taken[0]}, which it did not make; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _MARK).exists():
        (folder / _MARK).write_bytes(_ABOUT.encode())
    run_demo(folder, lambda line: print(line, flush=True))
    print(f"\nIn {folder}: {', '.join(_FILES)}")
