"""Writing spikes in any format."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.outofcore.spool import scratch
from eventsim.data.spikes import Spikes
from eventsim.io import formats
from eventsim.io.replacing import Kind, check_manifest, check_output


def write(
    path: PathLike,
    data: Spikes | Log,
    to: str | None = None,
    provenance: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write a recording or a log, a block at a time. The file appears whole or not at all.

    Args:
        path: its suffix picks the format: `.h5`, `.csv`, `.tsv`, `.parquet`, `.nwb` or `.npz`.
        data: a recording or a log, in memory or opened.
        to: a format that no suffix names: `"sonata"`, `"shd"` or `"decisions"`.
        provenance: plain data to keep with the file.
        overwrite: replace any file. By default only one that eventsim wrote, and of the same kind, is replaced.

    Returns:
        Nothing.

    Example:
        >>> es.write("spikes.h5", es.generate.poisson(2, 10, 20.0, 100.0, seed=0))
        >>> len(es.read("spikes.h5"))
        2
    """
    if not isinstance(data, Spikes | Log):
        raise EventsimError(f"write takes Spikes or a Log, not {type(data).__name__}; a model is written by save")
    target = checked_target(Path(path), to, ["log" if isinstance(data, Log) else "recording"], overwrite)
    with scratch(Path(path).absolute().parent):
        target.write(Path(path), data, provenance or {})
    if isinstance(data, Log) and target.name != formats.NATIVE:
        more = {"the voltages": data.voltages, "the learned weights": data.network and data.network.plastic}
        if lost := " or ".join(name for name, held in more.items() if held):
            warnings.warn(f"{path} has the spikes but not {lost}, which only eventsim's format holds", stacklevel=2)


def checked_target(path: Path, to: str | None, kinds: list[Kind], overwrite: bool, **guards: Any) -> formats.Format:
    """The format of an output, if every file that it writes may be written. See `check_output`."""
    target = formats.for_output(path, to)
    check_output(path, "table of decisions" if target.name == "decisions" else kinds, overwrite, **guards)
    if target.name == "csv":
        check_manifest(path, overwrite)
    return target
