"""``eventsim compare``."""

import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim.cli.common import AsJson, Device, Dtype, Force, Scheduler, Seed, SourceDt, show, with_flags

UNMET = 3
"""The exit status of ``--check`` when the tolerance is not met; 1 and 2 mean that the command could not run."""

_FOR_MODELS = ("dt", "isolate", "source_dt", "device", "dtype", "max_spikes", "duration", "seed", "scheduler")
_FOR_LOGS = ("population", "first_id", "recurrent")


def _limit(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"Tolerance: {text}", show_default=False)


def compare(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A model file or a NIR graph; or the first of two logs.")],
    data: Annotated[Path | None, typer.Argument(help="The recording to run it on; or the second log.")] = None,
    dt: Annotated[
        list[float] | None,
        typer.Option(metavar="MS", help="A step to try, as in --dt 2 --dt 0.5. Default: a sweep."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report as one HTML page.")] = None,
    max_decisions: Annotated[float | None, _limit("FRACTION", "decisions that may change. Default: 0.01.")] = None,
    max_unmatched: Annotated[float | None, _limit("FRACTION", "spikes without a partner. Default: 0.05.")] = None,
    max_accuracy_change: Annotated[float | None, _limit("FRACTION", "the change of accuracy.")] = None,
    max_shift: Annotated[float | None, _limit("MS", "the mean shift. Any limit given replaces the defaults.")] = None,
    check: Annotated[bool, typer.Option("--check", help=f"Exit with {UNMET} if the tolerance is not met.")] = False,
    isolate: Annotated[bool, typer.Option("--isolate", help="Also run each layer on its exact input.")] = False,
    window: Annotated[float | None, typer.Option(metavar="MS", help="For matching. Default: 5, or the step.")] = None,
    timescale: Annotated[float, typer.Option(metavar="MS", help="Of the van Rossum and Victor-Purpura distances.")] = 5,
    source_dt: SourceDt = None,
    device: Device = None,
    dtype: Dtype = None,
    max_spikes: Annotated[int, typer.Option(help="The budget of one population in one sample.")] = MAX_SPIKES,
    duration: Annotated[float | None, typer.Option(metavar="MS", help="Cut or extend every sample.")] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    population: Annotated[str | None, typer.Option(help="Of two logs: compare only this population.")] = None,
    first_id: Annotated[int | None, typer.Option(help="Of two logs: the second's id for neuron 0.")] = None,
    recurrent: Annotated[bool, typer.Option("--recurrent", help="Of two logs: judge them by statistics.")] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Find the time step that is enough: run a model exactly and on a clock, and say where the two part.

    Given two logs instead of a model and its data, compare those.
    """
    from eventsim import comparison
    from eventsim.io import saving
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
    with ExitStack() as stack:
        if saving.holds_model(model):
            _refuse(given, _FOR_LOGS, f"is for two logs, but {model} is a model")
            network, spikes = saving.load_network(model, source_dt), None if data is None else es.open(data)
            folder = stack.enter_context(shards.shard_folder(output or _stand_in(model, data, given)))
            report = comparison.compare(
                network, spikes, dt or None, isolate=isolate, device=device, dtype=dtype, max_spikes=max_spikes,
                duration=duration, seed=seed, client=stack.enter_context(shards.connected(scheduler)),
                folder=folder, **shared,
            )  # fmt: skip
        elif data is None:
            raise EventsimError(f"{model} holds spikes; give a second log to compare it with")
        else:
            first = es.open(model)
            _refuse(given, _FOR_MODELS, f"needs a model, but {model} holds spikes")
            report = comparison.compare_logs(
                first, es.open(data), population=population, first_id=first_id, recurrent=recurrent, **shared
            )
        words = [word for option in given.values() for word in option]
        report.settings["command"] = shlex.join(["eventsim", "compare", *map(str, filter(None, (model, data))), *words])
        if output is not None:
            report.save(output, overwrite=force)
    show(report.to_dict(), as_json=True) if as_json else print(with_flags(str(report)))
    if check and not report.passed:
        raise typer.Exit(UNMET)


def _given_options(context: typer.Context) -> dict[str, list[str]]:
    """The words of each option that is not at its default."""
    given = {}
    for option in context.command.params:
        name, value = str(option.name), context.params[str(option.name)]
        if option.param_type_name == "option" and value not in (option.default, (), []):
            values = value if isinstance(value, list | tuple) else [value]
            words = [word for each in values for word in (option.opts[0], str(each))]
            given[name] = option.opts[:1] if value is True else words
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
