"""From files to files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eventsim import io
from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError
from eventsim.data import shaping
from eventsim.data.account import Account, accounting
from eventsim.data.log import Log
from eventsim.data.outofcore.spool import scratch
from eventsim.data.spikes import Spikes
from eventsim.io import formats
from eventsim.io.options import given, parse_options


class Conversion(NamedTuple):
    """The account of a conversion, and the data of each file that it wrote."""

    account: Account
    written: dict[Path, Spikes | Log]


def convert(
    source: PathLike | Sequence[PathLike],
    output: PathLike,
    to: str | None = None,
    *,
    split: float | None = None,
    held_out: PathLike | None = None,
    seed: int = 0,
    **options: Any,
) -> Conversion:
    """Read, shape and write in bounded memory.

    With ``split``, that fraction of the samples goes to ``held_out``. Other options are those of :func:`read`.
    """
    if held_out is not None and split is None:
        raise EventsimError("say how much to hold out with --split")
    outputs = [Path(output), *([] if split is None else [held_out_path(Path(output), held_out)])]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise EventsimError(f"the two parts of the split cannot both go to {output}")
    for path in outputs:
        formats.for_output(path, to)
    # The system's temporary folder may be small, or itself in memory.
    with accounting() as account, scratch(outputs[0].absolute().parent):
        data = io.open(source, **options)
    reading, steps = parse_options(options)
    provenance = {"sources": source if isinstance(source, list | tuple) else [source]}
    settings = {"options": given(reading) | given(steps), "account": vars(account) | {"kept": account.kept}}
    if split is not None:
        settings["split"] = {"fraction": split, "seed": seed}
    written = dict(zip(outputs, [data] if split is None else shaping.split(data, split, seed), strict=True))  # type: ignore[type-var]
    for path, part in written.items():
        io.write(path, part, to, {"conversion": provenance | settings})
    return Conversion(account, written)


def held_out_path(output: Path, held_out: PathLike | None) -> Path:
    return output.with_stem(f"{output.stem}-test") if held_out is None else Path(held_out)
