"""Reading and writing spikes."""

from collections.abc import Mapping
from typing import Any

from eventsim.io.atomic import PathLike
from eventsim.io.native import open_native, write_batches
from eventsim.log import Log
from eventsim.spikes import Spikes


def open(path: PathLike) -> Spikes | Log:
    """Like :func:`read`, but the events of an eventsim file stay on disk until they are needed."""
    return open_native(path)


def read(path: PathLike) -> Spikes | Log:
    """The recording or log at ``path``, in memory."""
    return open(path).load()


def write(path: PathLike, data: Spikes | Log, provenance: Mapping[str, Any] | None = None) -> None:
    """Write a recording or a log."""
    write_batches(path, data.batches(), provenance)
