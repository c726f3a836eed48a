"""eventsim's own format, as an entry of the table of formats."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim.data.account import tally
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.io.native.spikes import open_native, write_batches
from eventsim.io.options import Reading


def read(path: Path, reading: Reading) -> Spikes | Log:
    data = open_native(path)
    tally(read=sum(spikes.n_events for spikes in data.values()) if isinstance(data, Log) else data.n_events)
    return data


def write(path: Path, data: Spikes | Log, provenance: Mapping[str, Any]) -> None:
    write_batches(path, [data], provenance)
