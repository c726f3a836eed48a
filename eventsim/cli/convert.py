"""`eventsim convert`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_UNITS
from eventsim.cli.common import Force, Seed, note, show


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Encoding = Annotated[str | None, _option("NAME", "For images: latency (the default), rate or direct.")]


def convert(
    context: typer.Context,
    sources: Annotated[list[Path], typer.Argument(help="Files, folders or zips. Several are joined.")],
    output: Annotated[Path, typer.Argument(help="The suffix picks the format: .h5 .csv .tsv .parquet .nwb .npz")],
    to: Annotated[str | None, _option("FORMAT", "sonata or shd; or decisions, a CSV with a row per sample.")] = None,
    time_unit: Annotated[str | None, _option("UNIT", "s, ms, us or ns, where the source does not state it.")] = None,
    rate: Annotated[float | None, _option("HZ", "For times that count samples or steps.")] = None,
    start: Annotated[float | None, _option("MS", "Where samples begin on the source's clock; may be below 0.")] = None,
    n_units: Annotated[int | None, _option("N", "How many units there are, silent ones included.")] = None,
    sensor: Annotated[tuple[int, int] | None, _option("WIDTH HEIGHT", "Where the source does not state it.")] = None,
    variable: Annotated[str | None, _option("NAME", "An array, a group or a sheet; a,b for several arrays.")] = None,
    columns: Annotated[
        str | None, _option("LIST", "Name the columns, as in t,x,y,p; _ skips one. Or unit, or sample: times in each.")
    ] = None,
    rows: Annotated[str | None, _option("ROLE", "unit or sample: each line, row or cell has the times of one.")] = None,
    raster: Annotated[str | None, _option("AXES", "The axes of an array of counts, as in sample,time,unit.")] = None,
    bin: Annotated[float | None, _option("MS", "The width of a raster's bins.")] = None,
    time_column: Annotated[str | None, _option("COLUMN", "A table's times, by name or number.")] = None,
    unit_column: Annotated[str | None, _option("COLUMN", "A table's units; channel,unit gives one per pair.")] = None,
    sample_column: Annotated[
        str | None, _option("COLUMN", "A table's samples; session,trial gives one per pair.")
    ] = None,
    label: Annotated[
        str | None, _option("NAME", "The labels: a column of the trials or the table, or an array.")
    ] = None,
    ignore_columns: Annotated[str | None, _option("LIST", "A table's columns to pass over.")] = None,
    decimal: Annotated[str | None, _option("MARK", "A point or a comma, where the numbers leave it open.")] = None,
    graded: Annotated[bool, typer.Option("--graded", help="Multiply weights by a table's amplitude.")] = False,
    pattern: Annotated[str | None, _option("NAME", "What file names say, such as '{label}_u{unit}.txt'.")] = None,
    groups: Annotated[
        str | None, _option("LIST", "Phy cluster groups to keep, such as good,mua. Default: all but noise.")
    ] = None,
    encoding: Encoding = None,
    population: Annotated[str | None, _option("NAME", "Take one population of a log.")] = None,
    units: Annotated[str | None, _option("LIST", "Keep these unit ids, such as 3,7,10-19.")] = None,
    region: Annotated[tuple[int, int, int, int] | None, _option("X Y WIDTH HEIGHT", "Keep these pixels.")] = None,
    downsample: Annotated[int | None, _option("N", "Merge squares of N x N pixels.")] = None,
    merge_polarities: Annotated[bool, typer.Option("--merge-polarities", help="One unit per pixel.")] = False,
    trials: Annotated[Path | None, _option("FILE", "Cut one sample per row of this table or NWB file.")] = None,
    align: Annotated[str | None, _option("COLUMN", "The column of the trials that --window counts from.")] = None,
    trial_time_unit: Annotated[str | None, _option("UNIT", "For trials that do not state it.")] = None,
    period: Annotated[float | None, _option("MS", "Cut one sample per period.")] = None,
    window: Annotated[
        tuple[float, float] | None, _option("START STOP", "Keep these ms of each trial, period or sample.")
    ] = None,
    drop_unobserved: Annotated[
        bool, typer.Option("--drop-unobserved", help="Leave out NWB trials in which a unit was not observed.")
    ] = False,
    drop_empty: Annotated[bool, typer.Option("--drop-empty", help="Leave out samples without events.")] = False,
    split: Annotated[float | None, _option("FRACTION", "Hold out this part of each class in a second file.")] = None,
    held_out: Annotated[Path | None, _option("FILE", "That file. Default: OUTPUT with -test added.")] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Convert a recording or a log to another format, and shape it into labelled samples."""
    options = dict(context.params)
    options |= {"groups": groups and groups.split(","), "units": units and list(_ids(units))}
    del options["sources"], options["output"], options["force"]
    show_conversion(es.convert(sources, output, overwrite=force, **options))


def show_conversion(conversion: Any) -> None:
    from eventsim.data.log import Log

    show(conversion.account.lines())
    for path, data in conversion.written.items():
        print(f"wrote {path}", *(f"  {name}: {fact}" for name, fact in data.facts().items()), sep="\n")
        if not isinstance(data, Log) and len(data) > 1 and (empty := int((data.counts == 0).sum())):
            note(f"note: {empty:,} samples have no events. Windows and periods are in ms; --drop-empty leaves them out")


def _ids(text: str) -> Iterator[str]:
    for item in map(str.strip, text.split(",")):
        if not (span := re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", item)):
            yield item
        elif 0 < len(ids := range(int(span[1]), int(span[2]) + 1)) <= MAX_UNITS:
            yield from map(str, ids)
        else:
            raise EventsimError(f"--units {item} is not a range of units")
