"""`eventsim info`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim._base.errors import EventsimError
from eventsim.cli import common
from eventsim.cli.common import AsJson, SourceDt, show

_MOST_LISTED = 60
_GUESSED = "Likely to work, but check the options, which are guesses"


def info(
    file: Annotated[Path, typer.Argument(help="A recording, a log or a model, in any readable format.")],
    exporter: common.Exporter = None,
    step: common.Step = None,
    reset: common.Reset = None,
    source_dt: SourceDt = None,
    as_json: AsJson = False,
) -> None:
    """Say what a file holds. For a container of arrays, list them and suggest how to convert it."""
    from eventsim.io.native.models import is_model, read_classifier_state
    from eventsim.io.saving import holds_model, load_network
    from eventsim.io.survey import survey

    facts: dict[str, Any]
    content: Any
    if holds_model(file):
        content = load_network(file, source_dt, exporter=exporter, step=step, reset=reset)
        state = read_classifier_state(file) if is_model(file) else None
        facts = {"kind": "model"}
        if state is not None:
            facts |= {"classifier": state.kind, "epochs": len(state.fitted["history_"]), "parameters": state.parameters}
    elif found := survey(file):
        return _show_container(file, *found, as_json)
    else:
        content = _opened(file)
        facts = {"kind": "log" if isinstance(content, es.Log) else "recording"}
        facts |= _trials_of(file, as_json)
    show(facts | (content.describe() if as_json else content.facts()), as_json)


def _show_container(
    file: Path, contents: dict[str, str], options: dict[str, Any] | None, problem: str | None, as_json: bool
) -> None:
    """Only what reads without options is read, so that no figure rests on a guess."""
    line = None if options is None else _convert_line(file, options)
    facts: dict[str, Any] = {"kind": "container"}
    if options == {}:
        try:
            data = es.open(file)
            facts["kind"] = "log" if isinstance(data, es.Log) else "recording"
            facts |= data.describe() if as_json else data.facts()
        except EventsimError as error:
            problem, line = str(error).removeprefix(f"{file}: "), None
    if as_json:
        show(facts | {"arrays": contents, "convert": line}, as_json)
    else:
        show(facts)
        shown = [f"  {name}: {description}" for name, description in contents.items()]
        print("arrays:", *shown[:_MOST_LISTED], *["  ... (--json lists all)"] * (len(shown) > _MOST_LISTED), sep="\n")
        if line:
            print(f"{_GUESSED if options else 'To convert it'}:\n  {line}")
        elif not problem:
            print("No array looks like spikes. If one is, give convert --variable, and --columns, --rows or --raster.")
    if problem:
        raise EventsimError(f"{file}: {problem}")


def _opened(file: Path) -> Any:
    """The source; or, if it needs options, its error with those that are likely."""
    from eventsim.io.survey import options_for

    try:
        return es.open(file)
    except EventsimError as error:
        if options := options_for(file):
            raise EventsimError(f"{error}\n{_GUESSED}:\n  {_convert_line(file, options)}") from None
        raise


def _convert_line(file: Path, options: dict[str, Any]) -> str:
    words = ["eventsim", "convert", str(file), f"{file.resolve().stem}-spikes.h5"]
    for name, value in options.items():
        words += [
            f"--{name.replace('_', '-')}",
            str(value).removesuffix(".0") if isinstance(value, float) else str(value),
        ]
    return shlex.join(words)


def _trials_of(file: Path, as_json: bool) -> dict[str, Any]:
    """What a session that is not yet cut offers to `convert --align` and `--label`."""
    from eventsim.io.formats import recognise
    from eventsim.io.formats.physiology import nwb

    if recognise(file).name != "nwb" or not nwb.has_uncut_trials(file):
        return {}
    columns = nwb.trial_columns(file)
    return {"trials": len(columns.pop("id")), "trial_columns": list(columns) if as_json else ", ".join(columns)}
