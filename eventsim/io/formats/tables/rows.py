"""Spikes and decisions as the rows of a table."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.log import Log, as_spikes
from eventsim.data.outofcore.lazy import EventBlock, is_graded
from eventsim.data.spikes import Spikes
from eventsim.io.formats.manifest import exported_blocks, exported_ids, populations_of


def spike_rows(data: Spikes | Log, spell: Callable[[str], str] = str) -> Iterator[pa.Table]:
    """One row per spike, population by population. The first table is empty. `spell` is applied to all text."""
    populations = populations_of(data)
    graded = any(map(is_graded, populations.values()))
    ids = {name: exported_ids(spikes.unit_ids) for name, spikes in populations.items()}
    kinds = {each.dtype.kind for each in ids.values() if each is not None}
    unit_type = pa.int64() if kinds <= {"i", "u"} else pa.string()

    labels = None if (known := as_spikes(data).labels) is None else _cells(known, spell)

    def table(name: str, block: EventBlock, names: pa.Array | None) -> pa.Table:
        columns: dict[str, Any] = {"sample": block.samples}
        if labels is not None:
            columns["label"] = labels.take(block.samples)
        if isinstance(data, Log):
            columns["population"] = pa.repeat(spell(name), len(block.times))
        columns["unit"] = (pa.array(block.units) if names is None else names.take(block.units)).cast(unit_type)
        columns["time_ms"] = block.times
        if graded:
            columns["amplitude"] = np.ones(len(block.times)) if block.amplitudes is None else block.amplitudes
        return pa.table(columns)

    yield table("", EventBlock(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64), None), None)
    for name, spikes in populations.items():
        names = None if (own := ids[name]) is None else _cells(own, spell)
        yield from (table(name, block, names) for _, block in exported_blocks(spikes))


def decision_rows(data: Spikes | Log, spell: Callable[[str], str]) -> Iterator[pa.Table]:
    """One row per sample, also for a sample without spikes."""
    if not isinstance(data, Log) or data.decisions is None or data.stored_scores is None:
        raise EventsimError("only the log of a run has decisions, and only whole: with no population or window chosen")
    at_once = 2**22 // max(spikes.n_units for spikes in data.values()) + 1  # scores may be as wide as a population
    for first in range(0, max(data.n_samples, 1), at_once):
        log = data.select(slice(first, first + at_once))
        columns = {"sample": first + np.arange(log.n_samples), "label": log.labels, "decision": log.decisions}
        if (scores := log.scores) is not None:
            columns |= {f"score_{k}": each for k, each in enumerate(scores.T)}
        yield pa.table({name: _cells(values, spell) for name, values in columns.items() if values is not None})


def _cells(values: NDArray[Any], spell: Callable[[str], str]) -> pa.Array:
    return pa.array(map(spell, values.tolist()), pa.string()) if values.dtype.kind == "U" else pa.array(values)
