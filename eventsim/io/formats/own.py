"""eventsim's own format, as an entry of the table of formats."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim.io.native import open_native, write_batches
from eventsim.io.options import Reading
from eventsim.log import Log
from eventsim.spikes import Spikes
from eventsim.streaming.account import tally


def read(path: Path, reading: Reading) -> Spikes | Log:
    data = open_native(path)
    tally(read=sum(spikes.n_events for spikes in data.values()) if isinstance(data, Log) else data.n_events)
    return data


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    write_batches(path, [data], provenance)
