"""``eventsim info``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim.cli import common
from eventsim.cli.common import AsJson, SourceDt, show


def info(
    file: Annotated[Path, typer.Argument(help="A recording, a log or a model, in any readable format.")],
    exporter: common.Exporter = None,
    step: common.Step = None,
    reset: common.Reset = None,
    source_dt: SourceDt = None,
    as_json: AsJson = False,
) -> None:
    """Say what a file holds."""
    from eventsim.io.native.models import is_model, read_classifier_state
    from eventsim.io.saving import holds_model, load_network

    facts: dict[str, Any]
    content: Any
    if holds_model(file):
        content = load_network(file, source_dt, exporter=exporter, step=step, reset=reset)
        state = read_classifier_state(file) if is_model(file) else None
        facts = {"kind": "model"}
        if state is not None:
            facts |= {"classifier": state.kind, "epochs": len(state.fitted["history_"]), "parameters": state.parameters}
    else:
        content = es.open(file)
        facts = {"kind": "log" if isinstance(content, es.Log) else "recording"}
        facts |= _trials_of(file, as_json)
    show(facts | (content.describe() if as_json else content.facts()), as_json)


def _trials_of(file: Path, as_json: bool) -> dict[str, Any]:
    """What a session that is not yet cut offers to ``convert --align`` and ``--label``."""
    from eventsim.io.formats import recognise
    from eventsim.io.formats.physiology import nwb

    if recognise(file).name != "nwb" or not nwb.has_uncut_trials(file):
        return {}
    columns = nwb.trial_columns(file)
    return {"trials": len(columns.pop("id")), "trial_columns": list(columns) if as_json else ", ".join(columns)}
