"""What a column's name says: its role and, for times, their unit."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from eventsim._base.errors import EventsimError
from eventsim.io.options import PER_SECOND

_NAMES = {
    "time": ["time t ts timestamp spiketime eventtime spike", "tick timestep"],
    "unit": [
        "unit neuron cell cluster node gid sender afferent sortcode spikecluster spikeunit",
        "channel electrode ch address addr i id",
    ],
    "sample": ["sample trial sweep", "recording epoch repetition"],
    "label": ["label class", "category condition stimulus target", "odor odour odorant"],
    "count": ["count spikecount nspikes numspikes n fired spiked isspike"],
    "signal": ["value rate firingrate spikerate voltage vm"],
    "population": ["population"],
    "amplitude": ["amplitude"],
    "x": ["x xs"],
    "y": ["y ys"],
    "polarity": ["polarity polarities p ps pol on"],
    "start": ["starttime start onset begin tstart trialstart"],
    "stop": ["stoptime stop endtime end tstop tend trialend trialstop"],
}
"""For each role, the names that have it. Those of a later entry count only if no column has an earlier one."""

_ROLE_OF = {
    name: (role, rank) for role, ranks in _NAMES.items() for rank, names in enumerate(ranks) for name in names.split()
}
_GROUPS = {
    "unit": "channel chan electrode ch tetrode tt shank probe array site",
    "sample": "session recording repetition rep block run day subject animal mouse rat monkey odor odour odorant",
}
"""Names of columns within which the numbers of units, or of samples, often start again."""

_ENDINGS = [
    s + end for s in ("", "s") for end in ("", "id", "ids", "index", "idx", "number", "num", "no", "nr", "name")
]


class Heading(NamedTuple):
    role: str | None
    rank: int
    per_second: float | None
    groups: str | None = None
    """The role, unit or sample, whose numbers may start again in each value of this column."""

    @staticmethod
    @lru_cache(1024)
    def of(name: str) -> "Heading":
        """Case, spacing and punctuation do not matter: "Spike Time (ms)" is `spike_time_ms`."""
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
        rate = PER_SECOND.get(words[-1]) if len(words) > 1 else None
        if rate or words[1:][-1:] == ["samples"]:
            words = [word for word in words[:-1] if word != "in"]
        joined = "".join(words)
        stems = {joined} | {stem for end in _ENDINGS if len(stem := joined.removesuffix(end)) > 2}
        groups = next((role for role, names in _GROUPS.items() if stems.intersection(names.split())), None)
        for known, (role, rank) in _ROLE_OF.items():
            if known in stems and (role not in ("time", "count") or joined in (known, f"{known}s")):
                return Heading(role, rank, rate, groups)
        return Heading(None, 0, rate, groups)


def column_for(role: str, names: Sequence[str], chosen: str | None = None) -> str | None:
    """The column that was `chosen`, or else the one whose name has this role."""
    if chosen is not None:
        return named(chosen, names)
    ranks = [(heading.rank, name) for name in names if (heading := Heading.of(name)).role == role]
    best = [name for rank, name in ranks if rank == min(ranks)[0]]
    if len(best) > 1:
        option = "`label`" if role == "label" else f"`{role}_column`" if role in ("time", "unit", "sample") else None
        fix = f"choose one with {option}" if option else "rename one"
        raise EventsimError(f"the columns {' and '.join(best)} could each be the {role}; {fix}")
    return best[0] if best else None


def named(chosen: str, names: Sequence[str]) -> str:
    """The column with this name in any letter case, or with this number, counted from 1."""
    chosen = str(chosen)
    if chosen in names:
        return chosen
    for number, name in enumerate(names, 1):
        if chosen.strip().casefold() in (name.casefold(), str(number)):
            return name
    raise EventsimError(f"it has no column {chosen!r}; its columns are {', '.join(names)}")
