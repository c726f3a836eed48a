"""`eventsim compare`."""

import csv
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim.cli import common
from eventsim.cli.common import AsJson, Chip, Device, Dtype, Force, Scheduler, Seed, network_of, show, with_flags

UNMET = 3
"""The exit status of `--check` when the tolerance is not met; 1 and 2 mean that the command could not run."""

_SWEEP = (
    "chip", "isolate", "energy_per_operation", "energy_per_update", "device", "dtype", "max_spikes", "duration", "seed",
)  # fmt: skip
_FOR_MODELS = ("dt", "weight_bits", "reference", "scheduler", *_SWEEP, *common.GRAPH_OPTIONS[:-1])
_FOR_LOGS = ("population", "first_id", "addresses", "tick", "recurrent")
_READING = (
    "time_unit", "rate", "start", "time_column", "unit_column", "sample_column", "label", "ignore_columns", "decimal",
    "period",
)  # fmt: skip


def _limit(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"Tolerance: {text}", show_default=False)


def _reading(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"To read the second file: {text}", show_default=False)


def compare(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model file or a NIR graph; or the first of two logs.")],
    data: Annotated[Path | None, typer.Argument(help="The recording to run it on; or the second log.")] = None,
    dt: Annotated[
        list[float] | None,
        typer.Option(metavar="MS", help="A step to try, as in --dt 2 --dt 0.5. Default: a sweep."),
    ] = None,
    weight_bits: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Bits to try at each step: --weight-bits 8 --weight-bits 4.")
    ] = None,
    chip: Chip = None,
    reference: Annotated[
        str | None, typer.Option(metavar="MS", help="A step, or exact. Default: the step it was trained on, or exact.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report as one HTML page.")] = None,
    max_decisions: Annotated[float | None, _limit("FRACTION", "decisions that may change. Default: 0.01.")] = None,
    max_unmatched: Annotated[float | None, _limit("FRACTION", "spikes without a partner. Default: 0.05.")] = None,
    max_accuracy_change: Annotated[float | None, _limit("FRACTION", "the change of accuracy.")] = None,
    max_shift: Annotated[float | None, _limit("MS", "the mean shift. Any limit given replaces the defaults.")] = None,
    check: Annotated[bool, typer.Option("--check", help=f"Exit with {UNMET} if the tolerance is not met.")] = False,
    isolate: Annotated[bool, typer.Option("--isolate", help="Also run each layer on the reference input.")] = False,
    window: Annotated[float | None, typer.Option(metavar="MS", help="For matching. Default: 5, or the step.")] = None,
    timescale: Annotated[float, typer.Option(metavar="MS", help="Of the van Rossum and Victor-Purpura distances.")] = 5,
    energy_per_operation: Annotated[float | None, typer.Option(metavar="PJ", help="Of a spike at a synapse.")] = None,
    energy_per_update: Annotated[float | None, typer.Option(metavar="PJ", help="Of a neuron's update.")] = None,
    exporter: common.Exporter = None,
    step: common.Step = None,
    reset: common.Reset = None,
    spikes_per_step: common.SpikesPerStep = None,
    norm_input: common.NormInput = None,
    readout: Annotated[
        str | None,
        typer.Option(metavar="RULE", help="For a NIR graph or two logs: count, first_spike, mean, last, peak."),
    ] = None,
    source_dt: common.SourceDt = None,
    device: Device = None,
    dtype: Dtype = None,
    max_spikes: Annotated[int, typer.Option(help="The budget of one population in one sample.")] = MAX_SPIKES,
    duration: Annotated[float | None, typer.Option(metavar="MS", help="Cut or extend every sample.")] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    population: Annotated[str | None, typer.Option(help="Of two logs: compare only this population.")] = None,
    first_id: Annotated[int | None, typer.Option(help="Of two logs: the second's id for neuron 0.")] = None,
    addresses: Annotated[
        str | None,
        typer.Option(metavar="MAP", help="Of two logs: the second's layers, as hidden=0,out=256 or in a CSV file."),
    ] = None,
    tick: Annotated[
        float | None, typer.Option(metavar="MS", help="Of two logs: what the second's times count.")
    ] = None,
    recurrent: Annotated[bool, typer.Option("--recurrent", help="Of two logs: judge them by statistics.")] = False,
    time_unit: Annotated[str | None, _reading("UNIT", "s, ms, us or ns.")] = None,
    rate: Annotated[float | None, _reading("HZ", "for times that count samples or steps.")] = None,
    start: Annotated[float | None, _reading("MS", "where samples begin on its clock.")] = None,
    time_column: Annotated[str | None, _reading("COLUMN", "a table's times, by name or number.")] = None,
    unit_column: Annotated[str | None, _reading("COLUMN", "its units or addresses.")] = None,
    sample_column: Annotated[str | None, _reading("COLUMN", "its samples.")] = None,
    label: Annotated[str | None, _reading("COLUMN", "its labels.")] = None,
    ignore_columns: Annotated[str | None, _reading("LIST", "columns to pass over.")] = None,
    decimal: Annotated[str | None, _reading("MARK", "a point or a comma.")] = None,
    period: Annotated[float | None, _reading("MS", "cut one sample per period.")] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Find the time step and the bits that are enough: say where each run of a model parts from a reference.

    Given two logs instead of a model and its data, compare those.
    """
    from eventsim import comparison
    from eventsim.io import saving
    from eventsim.io.native.models import LEARNED, is_model
    from eventsim.io.replacing import check_output
    from eventsim.simulation import shards

    if output is not None:
        check_output(output, "report", force, [model, data])
        if output.suffix.lower() not in (".html", ".htm"):
            raise EventsimError(
                f"the report is an HTML page, so {output} should end in .html; --json prints the figures"
            )
    limits = (max_decisions, max_accuracy_change, max_unmatched, max_shift)
    tolerance = None if limits == (None,) * 4 else comparison.Tolerance(*limits)
    shared: dict[str, Any] = {"tolerance": tolerance, "window": window, "timescale": timescale}
    given = _given_options(context)
    reading = {name: context.params[name] for name in _READING if name in given}
    with ExitStack() as stack:
        if saving.holds_model(model) or (given.keys() & {*_FOR_MODELS} and is_model(model, LEARNED)):
            _refuse(given, _FOR_LOGS, f"is for two logs, but {model} is a model")
            network = network_of(model, context)
            with _pointing_to_convert(_READING):
                spikes = None if data is None else es.open(data, **reading)
            folder = stack.enter_context(shards.shard_folder(output or _stand_in(model, data, given)))
            report = comparison.compare(
                network, spikes, dt or None, weight_bits=weight_bits or None, reference=_step_or_word(reference),
                client=stack.enter_context(shards.connected(scheduler)), folder=folder,
                **{name: context.params[name] for name in _SWEEP}, **shared,
            )  # fmt: skip
        elif data is None:
            raise EventsimError(f"{model} holds spikes; give a second log to compare it with")
        else:
            with _pointing_to_convert(()):
                first = es.open(model)
            _refuse(given, _FOR_MODELS, f"needs a model, but {model} holds spikes")
            with _pointing_to_convert(_READING):
                report = comparison.compare_logs(
                    first, data, population=population, first_id=first_id, addresses=_address_map(addresses),
                    tick=tick, readout=readout, recurrent=recurrent, **shared, **reading,
                )  # fmt: skip
        words = [word for option in given.values() for word in option]
        report.settings["command"] = shlex.join(["eventsim", "compare", *map(str, filter(None, (model, data))), *words])
        if output is not None:
            report.save(output, overwrite=force)
    show(report.to_dict(), as_json=True) if as_json else print(with_flags(str(report)))
    if check and not report.passed:
        raise typer.Exit(UNMET)


@contextmanager
def _pointing_to_convert(available: tuple[str, ...]) -> Iterator[None]:
    """A reader's message may ask for an option that this command lacks, or does not apply to that file."""
    try:
        yield
    except es.FormatError as error:
        asked = set(re.findall(r"`([a-z_]+)[=`]", str(error))) & set(es.ReadOptions.__annotations__)
        if not (lacking := sorted(asked - set(available))):
            raise
        options = " and ".join(f"`{name}`" for name in lacking)
        raise es.FormatError(
            f"{error}. To give this file {options}, pass it through 'eventsim convert' first"
        ) from None


def _step_or_word(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _address_map(text: str | None) -> dict[str, Any] | None:
    """From `hidden=0,out=256`, or from a CSV file with the address of every neuron."""
    if text is None:
        return None
    try:
        if not Path(text).is_file():
            return {name: int(first, 0) for name, first in (item.rsplit("=", 1) for item in text.split(","))}
        places: dict[str, dict[int, int]] = {}
        for row in csv.DictReader(Path(text).read_text(encoding="utf-8-sig").splitlines()):
            places.setdefault(row["population"], {})[int(row["neuron"])] = int(row["address"], 0)
        return {name: [neurons[k] for k in range(len(neurons))] for name, neurons in places.items()}
    except (ValueError, KeyError, TypeError, csv.Error):
        raise EventsimError(
            "--addresses takes each population's first address, as in hidden=0,out=256, or a CSV file with the columns "
            "population, neuron and address and a row for every neuron"
        ) from None


def _given_options(context: typer.Context) -> dict[str, list[str]]:
    """The words of each option that is not at its default."""
    given = {}
    for option in context.command.params:
        name, value = str(option.name), context.params[str(option.name)]
        if option.param_type_name == "option" and value not in (option.default, (), []):
            values = value if isinstance(value, list | tuple) else [value]
            words = [word for each in values for word in (option.opts[0], str(each))]
            given[name] = (option.opts if value else option.secondary_opts)[:1] if isinstance(value, bool) else words
    return given


def _refuse(given: dict[str, list[str]], names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if name in given:
            raise EventsimError(f"{given[name][0]} {reason}")


def _stand_in(model: Path, data: Path | None, given: dict[str, list[str]]) -> Path:
    """What a comparison that writes no file names its shards after: a place among the temporary files."""
    from eventsim.io.fingerprint import fingerprint

    job = fingerprint(Path.home(), model.absolute(), data and data.absolute(), given)[:16]
    return Path(tempfile.gettempdir()) / f"eventsim-compare-{job}"
