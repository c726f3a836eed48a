"""What the commands share: their common options, and how they print."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from eventsim._base.plain import to_json

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Model = Annotated[Path, typer.Argument(help="A model file, or a NIR graph.", show_default=False)]
Data = Annotated[Path, typer.Argument(help="A recording or a log, in any readable format.", show_default=False)]
Device = Annotated[str | None, typer.Option(help="cpu or cuda, for the clocked backend. Default: CUDA if it works.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output, whatever it holds.")]
Dtype = Annotated[str | None, typer.Option(help="float32 or float64, on a clock. Default: as trained, or float64.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]
Chip = Annotated[str | None, typer.Option(metavar="NAME", help="loihi or xylo: use that chip's integer arithmetic.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")]


def _of_graphs(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"For a NIR graph: {text}", show_default=False)


Exporter = Annotated[str | None, _of_graphs("NAME", "snntorch, spikingjelly, sinabs, norse or rockpool.")]
SourceDt = Annotated[float | None, _of_graphs("DT", "its exporter's step, in the file's time unit.")]
Step = Annotated[float | None, _of_graphs("MS", "how much of the recording one of its steps stands for.")]
Reset = Annotated[str | None, _of_graphs("KIND", "subtract or zero, which snnTorch and Sinabs omit.")]
SpikesPerStep = Annotated[int | None, _of_graphs("N", "the most spikes of a neuron in a step.")]
NormInput = Annotated[bool | None, _of_graphs("", "what Sinabs' leaky layers were given, if not their default.")]
Rule = Annotated[str | None, _of_graphs("RULE", "count, first_spike, or a voltage: mean, last or peak.")]

GRAPH_OPTIONS = ("source_dt", "exporter", "step", "reset", "spikes_per_step", "norm_input", "readout")


def network_of(path: Path, context: typer.Context) -> Any:
    """A model, loaded with those of the options for a NIR graph that the command has."""
    from eventsim.io.saving import load_network

    return load_network(path, **{name: context.params[name] for name in GRAPH_OPTIONS if name in context.params})


def show(facts: Mapping[str, Any], as_json: bool = False) -> None:
    """Print a result on standard output."""
    if as_json:
        print(to_json(facts))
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
    print(with_flags(message), file=sys.stderr)


def with_flags(message: str) -> str:
    """A message of the library, with each `argument` or `argument=value` as the command line spells it."""

    def flag(match: re.Match[str]) -> str:
        name, value = "force" if match[1] == "overwrite" else match[1], (match[2] or "True").strip("'")
        return f"--{name.replace('_', '-')}{'' if value == 'True' else ' ' + shlex.quote(value)}"

    return re.sub(r"`([a-z_]+)(?:=([^`]*))?`", flag, message)
