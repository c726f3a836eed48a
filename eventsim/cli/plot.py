"""`eventsim plot`."""

from pathlib import Path
from typing import Annotated

import typer

from eventsim.cli import common
from eventsim.cli.common import Force, SourceDt

_KINDS = "raster (the default), frames, voltages or confusion; of a model, weights (the default) or learning."


def plot(
    file: Annotated[Path, typer.Argument(help="A recording, a log or a model.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture: .png .pdf .svg .jpg .webp")],
    kind: Annotated[str | None, typer.Option(help=_KINDS)] = None,
    population: Annotated[
        str | None, typer.Option(help="Default: all in a raster, else a log's last or a model's first.")
    ] = None,
    sample: Annotated[int | None, typer.Option(help="Counted from 0. Default: the first, or for a raster all.")] = None,
    window: Annotated[tuple[float, float] | None, typer.Option(metavar="START STOP", help="The ms to show.")] = None,
    neurons: Annotated[
        list[int] | None, typer.Option("--neurons", "--neuron", help="Whose voltage or weights to show.")
    ] = None,
    count: Annotated[int | None, typer.Option(help="How many frames. Default: 10.")] = None,
    exporter: common.Exporter = None,
    step: common.Step = None,
    reset: common.Reset = None,
    source_dt: SourceDt = None,
    force: Force = False,
) -> None:
    """Draw a recording, a log or a model."""
    from eventsim.plot.files import draw_file

    choices = {"population": population, "sample": sample, "window": window, "neurons": neurons or None, "count": count}
    loading = {"source_dt": source_dt, "exporter": exporter, "step": step, "reset": reset}
    print(f"wrote {output}: {draw_file(file, output, kind, loading, force, **choices)}")
