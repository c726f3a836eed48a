"""`eventsim compare`."""

import csv
import shlex
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim._base.errors import EventsimError
from eventsim.cli.common import (
    GRAPH,
    RUNNING,
    Option,
    among,
    flags_of,
    reading_options,
    show,
    spelled,
    taking,
    with_flags,
)
from eventsim.io.options import TABLE_OPTIONS

UNMET = 3
"""The exit status of `--check` when the tolerance is not met; 1 and 2 mean that the command could not run."""

_SWEEP = RUNNING | {
    "dt": Option(list[float], "A step to try, as in --dt 2 --dt 0.5. Default: a sweep.", "MS"),
    "weight_bits": Option(list[int], "Bits to try at each step: --weight-bits 8 --weight-bits 4.", "N"),
    "reference": Option(str, "A step, or exact. Default: the step it was trained on, or exact.", "MS"),
    "isolate": Option(bool, "Also run each layer on the reference input.", default=False),
    "energy_per_operation": Option(float, "Of a spike at a synapse.", "PJ"),
    "energy_per_update": Option(float, "Of a neuron's update.", "PJ"),
}
_LIMITS = {
    "max_decisions": Option(float, "Tolerance: decisions that may change. Default: 0.01.", "FRACTION"),
    "max_accuracy_change": Option(float, "Tolerance: the change of accuracy.", "FRACTION"),
    "max_unmatched": Option(float, "Tolerance: spikes without a partner. Default: 0.05.", "FRACTION"),
    "max_shift": Option(float, "Tolerance: the mean shift. Any limit given replaces the defaults.", "MS"),
}
_MATCHING = {
    "window": Option(float, "For matching. Default: 5, or the step.", "MS"),
    "timescale": Option(float, "Of the van Rossum and Victor-Purpura distances.", "MS", 5),
}
_LOGS = {
    "population": Option(str, "Of two logs: compare only this population."),
    "first_id": Option(int, "Of two logs: the second's id for neuron 0."),
    "addresses": Option(str, "Of two logs: the second's layers, as hidden=0,out=256 or in a CSV file.", "MAP"),
    "tick": Option(float, "Of two logs: what the second's times count.", "MS"),
    "recurrent": Option(bool, "Of two logs: judge them by statistics.", default=False),
}
_READING = reading_options(["time_unit", "rate", "start", *TABLE_OPTIONS, "decimal", "period"], "of the second file: ")


@taking(_SWEEP, _LIMITS, _MATCHING, GRAPH, _LOGS, _READING, "seed scheduler force json")
def compare(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model file or a NIR graph; or the first of two logs.")],
    data: Annotated[Path | None, typer.Argument(help="The recording to run it on; or the second log.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report as one HTML page.")] = None,
    check: Annotated[bool, typer.Option("--check", help=f"Exit with {UNMET} if the tolerance is not met.")] = False,
    **options: Any,
) -> None:
    """Find the time step and the bits that are enough: say where each run of a model parts from a reference.

    Given two logs instead of a model and its data, compare those.
    """
    from eventsim.io import saving
    from eventsim.io.fingerprint import fingerprint
    from eventsim.io.native.models import LEARNED, is_model
    from eventsim.io.reading import open_for
    from eventsim.io.replacing import check_output
    from eventsim.simulation import shards

    if output is not None:
        check_output(output, "report", options["force"], [model, data])
        if output.suffix.lower() not in (".html", ".htm"):
            raise EventsimError(f"the report is a page, so {output} should end in .html; --json prints the figures")
    tolerance = es.Tolerance(*map(options.get, _LIMITS)) if among(options, _LIMITS) else None
    given, shared = _given_options(context), among(options, _MATCHING)
    shared["tolerance"] = tolerance
    for_models = [name for name in given if name in (*_SWEEP, *GRAPH, "seed", "scheduler") and name != "readout"]
    with ExitStack() as stack:
        if saving.holds_model(model) or (for_models and is_model(model, LEARNED)):
            if for_logs := [name for name in given if name in _LOGS]:
                raise EventsimError(f"`{for_logs[0]}` is for two logs, but {model} is a model")
            network = saving.load_network(model, **among(options, GRAPH))
            spikes = None if data is None else open_for(network, data, **among(options, _READING))
            with suppress(ValueError, TypeError):  # else it is a word, or left out
                options["reference"] = float(options["reference"])
            job = fingerprint(Path.home(), model.absolute(), data and data.absolute(), given)[:16]
            stand_in = Path(tempfile.gettempdir(), f"eventsim-compare-{job}")  # for an output, to name the shards after
            shared["folder"] = stack.enter_context(shards.shard_folder(output or stand_in))
            shared["client"] = stack.enter_context(shards.connected(options["scheduler"]))
            report = es.compare(network, spikes, **among(options, _SWEEP, ["seed"]), **shared)
        elif data is None:
            raise EventsimError(f"{model} holds spikes; give a second log to compare it with")
        else:
            try:
                first = es.open(model)
            except es.FormatError as error:
                raise spelled(error, {}) from None  # the options for reading are for the second file
            if for_models:
                raise EventsimError(f"`{for_models[0]}` needs a model, but {model} holds spikes")
            options["addresses"] = _address_map(options["addresses"])
            report = es.compare_logs(first, data, **among(options, _LOGS, _READING, ["readout"]), **shared)
        words = [word for option in given.values() for word in option]
        report.settings["command"] = shlex.join(["eventsim", "compare", *map(str, filter(None, (model, data))), *words])
        if report.is_sweep and data is not None:
            graph = [word for name in GRAPH for word in given.get(name, ())]
            report.settings["retrain"] = shlex.join(["eventsim", "retrain", str(model), "TRAINING_DATA", *graph])
        if output is not None:
            report.save(output, overwrite=options["force"])
    show(report.to_dict(), as_json=True) if options["json"] else print(with_flags(str(report), flags_of(context)))
    if check and not report.passed:
        raise typer.Exit(UNMET)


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
