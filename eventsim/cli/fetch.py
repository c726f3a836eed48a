"""`eventsim fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from eventsim.cli.common import Force
from eventsim.cli.convert import Encoding, show_conversion


def fetch(
    name: Annotated[str, typer.Argument(help="nmnist, shd, ssc or mnist.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for NAME-train.h5 and the rest.")] = Path(),
    part: Annotated[str | None, typer.Option(help="Only this part: train, valid or test.")] = None,
    cache: Annotated[Path | None, typer.Option(envvar="EVENTSIM_CACHE", help="Where downloads are kept.")] = None,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Download the same files from here.")] = None,
    encoding: Encoding = None,
    force: Force = False,
) -> None:
    """Download a public data set, check it, and convert it."""
    from eventsim.io import datasets

    fetched = datasets.fetch(name, output, part=part, cache=cache, mirror=mirror, encoding=encoding, overwrite=force)
    for conversion in fetched.values():
        show_conversion(conversion)
