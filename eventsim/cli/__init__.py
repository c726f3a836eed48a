"""The command line: it parses, calls the library and prints.

Command modules import nothing heavy at the top, so that `--help` answers at once.
"""

import io
import sys
from typing import Annotated

import typer

from eventsim._base.errors import EventsimError
from eventsim._base.progress import show_progress
from eventsim._base.version import __version__
from eventsim.cli.common import Command
from eventsim.cli.compare import compare
from eventsim.cli.convert import convert, fetch
from eventsim.cli.demo import demo
from eventsim.cli.looking import info, plot
from eventsim.cli.retrain import retrain
from eventsim.cli.run import run
from eventsim.cli.train import train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, convert, info, run, compare, retrain, plot, fetch):
    app.command(cls=Command)(command)
app.add_typer(train, name="train")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"eventsim {__version__}")
        raise typer.Exit


@app.callback()
def _eventsim(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Simulate recorded spikes exactly or on a clock, compare the two, and export the logs."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one message and exit status 1, with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may have letters that the terminal lacks
    try:
        with show_progress():
            app(arguments, prog_name="eventsim")
    except EventsimError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; use fewer units or neurons, or cut the recording into shorter samples")
