"""The output folder of Kilosort or Phy. Each cluster is a unit."""

import ast
import re
import warnings
from pathlib import Path

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim.data.account import tally
from eventsim.data.outofcore.collector import Importer
from eventsim.data.outofcore.numbering import Roster
from eventsim.data.outofcore.timebase import in_milliseconds
from eventsim.data.spikes import Spikes
from eventsim.io.formats.tables.cells import names_in
from eventsim.io.formats.tables.npy_layout import StoredArray
from eventsim.io.formats.tables.text import TextTable
from eventsim.io.native.container import errors_naming
from eventsim.io.options import Reading


def read(path: Path, reading: Reading) -> Spikes:
    folder = path if path.is_dir() else path.parent
    rate = reading.rate or _sample_rate(folder / "params.py")
    assignments = next((p for n in ("clusters", "templates") if (p := folder / f"spike_{n}.npy").exists()), None)
    if assignments is None:
        raise EventsimError("it has neither spike_clusters.npy nor spike_templates.npy")
    chosen = None if reading.groups is None else _clusters_in(folder, {group.casefold() for group in reading.groups})
    importer, roster, n_chosen = Importer(reading.start or 0.0), Roster(), 0
    roster.codes(chosen or [])
    with (folder / "spike_times.npy").open("rb") as time_file, assignments.open("rb") as cluster_file:
        times, clusters = StoredArray(time_file, "spike_times.npy"), StoredArray(cluster_file, assignments.name)
        if times.size != clusters.size:
            raise EventsimError(f"it has {times.size:,} spike times, but {clusters.size:,} in {clusters.name}")
        for samples, ids in zip(times.blocks(), clusters.blocks(), strict=True):
            if samples.dtype.kind not in "iu" and (samples % 1).any():
                raise EventsimError("spike_times.npy must count samples, but has fractions, as times in seconds do")
            if chosen is not None:
                kept = np.isin(ids, chosen)
                tally(read=np.sum(~kept), deselected=np.sum(~kept))
                samples, ids = samples[kept], ids[kept]
            if samples.dtype == np.uint64:  # a negative index that the sorter stored without a sign
                samples = samples.view(np.int64)
            importer.add(in_milliseconds(samples, rate), roster.encode(ids))
            n_chosen += len(ids)
    spikes = importer.finish(resolution=1000.0 / rate, **(roster.ranked() if len(roster) else {}))
    if reading.start is None and (early := n_chosen - spikes.n_events):
        warnings.warn(f"{path}: left out {early:,} spikes before sample 0; a --start below 0 keeps them", stacklevel=2)
    return spikes


def _sample_rate(params: Path) -> float:
    """Parsed, never run."""
    text = params.read_text("latin-1") if params.exists() else ""
    values = re.findall(r"^(?:\xef\xbb\xbf)?sample_rate\s*=\s*([^#\r\n]*)", text, re.MULTILINE)
    try:
        rate = float(ast.literal_eval(values[-1].strip()))
    except (IndexError, SyntaxError, ValueError, TypeError):
        rate = 0.0
    if not 0 < rate < np.inf:
        raise EventsimError("it has no params.py that gives sample_rate as a plain number; give --rate HZ")
    return rate


def _clusters_in(folder: Path, groups: set[str]) -> list[int]:
    path = next((p for name in ("group", "KSLabel") if (p := folder / f"cluster_{name}.tsv").exists()), None)
    if path is None:
        raise EventsimError("it has no cluster_group.tsv to take groups from")
    with errors_naming(path):
        table = TextTable(path, lambda names: bool({"group", "KSLabel"} & set(names))).whole()
        ids = names_in(table.column(0))
        found = [
            str(name).casefold() for name in names_in(table["group" if "group" in table.column_names else "KSLabel"])
        ]
        if not groups & set(found):
            raise EventsimError(f"no cluster is {' or '.join(groups)}; the groups are {', '.join(sorted(set(found)))}")
        return [int(cluster) for cluster, group in zip(ids, found, strict=True) if group in groups]
