"""Reading, shaping and writing spikes, in every format."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.outofcore.spool import scratch
from eventsim.data.spikes import Spikes
from eventsim.io import formats
from eventsim.io.options import parse_options
from eventsim.io.pipeline import load_sources


def open(path: PathLike | Sequence[PathLike], **options: Any) -> Spikes | Log:
    """Like :func:`read`, for data of any size: the events stay on disk until they are needed.

    An eventsim file is read in place. A large source in another format is decoded once, into scratch files.
    """
    paths = [Path(each) for each in path] if isinstance(path, list | tuple) else [Path(path)]  # type: ignore[arg-type]
    return load_sources(paths, *parse_options(options))


def read(path: PathLike | Sequence[PathLike], **options: Any) -> Spikes | Log:
    """The recording or log in a file or folder of any supported format, in memory. Several paths are joined.

    The options are those of ``eventsim convert``: see :class:`~eventsim.io.options.Reading` and
    :class:`~eventsim.io.options.Shaping`.
    """
    with scratch(spill=False):
        return open(path, **options).load()


def write(
    path: PathLike, data: Spikes | Log, to: str | None = None, provenance: Mapping[str, Any] | None = None
) -> None:
    """Write a recording or a log, a block at a time. The suffix picks the format, unless ``to`` names one."""
    if not isinstance(data, Spikes | Log):
        raise EventsimError(f"write takes Spikes or a Log, not {type(data).__name__}; a model is written by save")
    target = formats.for_output(Path(path), to)
    with scratch(Path(path).absolute().parent):
        target.write(Path(path), data, provenance or {})
    if isinstance(data, Log) and data.voltages and target.name != formats.NATIVE:
        warnings.warn(f"{path} has the spikes but not the voltages, which only eventsim's format holds", stacklevel=2)
