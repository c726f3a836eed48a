"""What the commands share: their common options, and how they print."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from eventsim._base.errors import EventsimError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Model = Annotated[Path, typer.Argument(help="A model file, or a NIR graph.", show_default=False)]
Data = Annotated[Path, typer.Argument(help="A recording or a log, in any readable format.", show_default=False)]
Device = Annotated[str | None, typer.Option(help="cpu or cuda, for the clocked backend. Default: CUDA if present.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]
SourceDt = Annotated[float | None, typer.Option(help="For a NIR graph: its exporter's step, in the file's time unit.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")]


def show(facts: Mapping[str, Any], as_json: bool = False) -> None:
    """Print a result on standard output."""
    if as_json:
        print(json.dumps(facts, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)))
        return
    for name, fact in facts.items():
        if fact is not None:
            print(f"{name if ' ' in name else name.replace('_', ' ')}: {_shown(fact)}")


def _shown(fact: Any) -> str:
    if isinstance(fact, Mapping):
        return ", ".join(f"{name} {_shown(value)}" for name, value in fact.items() if value is not None)
    return f"{fact:.4g}" if isinstance(fact, float) else str(fact)


def note(message: str) -> None:
    """Tell the user something that is not the result."""
    print(message, file=sys.stderr)


def check_output(output: Path, inputs: Iterable[Path | None], is_model: bool = False) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace the wrong file."""
    if not output.absolute().parent.is_dir():
        raise EventsimError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.is_dir():
        raise EventsimError(f"cannot write {output}: it is a folder; give a file name")
    if output.exists() and any(source and source.exists() and output.samefile(source) for source in inputs):
        raise EventsimError(f"{output} is also an input, and writing would destroy it; choose another output name")
    if output.is_file():
        from eventsim.io.replacing import check_replaceable

        check_replaceable(output, is_model)
