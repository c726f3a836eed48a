"""Plastic connections as links."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eventsim._base.generating import marked
from eventsim._base.jit import address_of
from eventsim._base.simd import LANES
from eventsim._base.structs import Struct, floats
from eventsim._base.vectors import fixed, record
from eventsim.backends.event.inputs.draws import keys_of
from eventsim.backends.event.schedule import arrivals
from eventsim.backends.event.schedule.link import Link
from eventsim.backends.event.schedule.records import LINK, POOL, SINGLES
from eventsim.backends.event.schedule.storage import Piece, Synapses, Target, completed, links_of
from eventsim.backends.event.solvers.walk import WALKING_POOL
from eventsim.backends.event.synapses import learning, scaling
from eventsim.backends.event.synapses.program import Program
from eventsim.backends.learned import Learned


@dataclass
class Plastic(Synapses):
    """The link of the connection that has this `number`. `columns` names the numbers that it keeps for a `Stream`."""

    number: int = 0
    columns: Sequence[str] = ()

    def _resumed(self, saved: Mapping[Hashable, Any], n_rows: int) -> Any:
        table = np.tile(self.fields["initial"], (n_rows, 1))
        for k, name in enumerate(self.columns):
            table[:, k] = saved.get(name, table[:, k])
        return table


@dataclass
class Learning(Plastic):
    def share(self, low: int, high: int, size: int) -> dict[str, Any]:
        lister = arrivals.list_delayed_runs if "delays" in self.fields else arrivals.list_runs
        on_spike = address_of(learning.on_spike, WALKING_POOL, self.dtype) if self.fields["listens"] else 0
        own = {
            "list_runs": address_of(lister, POOL, LINK),
            "on_spike": on_spike,
            "pack": floats(2 * len(self.columns), LANES),
            "chosen": np.zeros(3 * LANES, np.int32),
        }
        return super().share(low, high, size) | own

    def learn(self, structs: Sequence[Struct], first: Any, learned: Learned, own: slice, times: Any) -> None:
        """Start from the network's `first` plastic weights, of which it has its `own`, and write into `learned`."""
        self._synapses(structs, np.empty((own.stop - own.start, len(self.columns))), False)
        for struct in structs:
            struct.set(first_weights=first[own], last_weights=learned.last[own], record_times=times)
            struct.set(recorded=learned.recorded.ravel()[own.start :], record_stride=len(first))

    def resume(self, structs: Sequence[Struct], saved: Mapping[Hashable, Any]) -> None:
        weights, places = structs[0]["first_weights"], self.fields.get("places", slice(None))
        table = self._resumed({"w": weights[places]} | saved.get(("rule", self.number), {}), len(weights))
        self._synapses(structs, table, True, kept=np.empty_like(table))

    def pause(self, structs: Sequence[Struct]) -> dict[Hashable, Any]:
        columns = structs[0]["kept"].reshape(-1, len(self.columns)).T.copy()
        return {
            ("rule", self.number): dict(zip(self.columns[learning.WEIGHT :], columns[learning.WEIGHT :], strict=True))
        }

    @staticmethod
    def _synapses(structs: Sequence[Struct], table: Any, resumes: bool, **more: Any) -> None:
        for struct in structs:
            struct.set(synapses=table, resumes=resumes, **more)


@dataclass
class Scaling(Plastic):
    static: Any = None

    def share(self, low: int, high: int, size: int) -> dict[str, Any]:
        units = np.empty((self.fields["n_units"], len(self.columns)))
        return super().share(low, high, size) | {"list_static": address_of(*self.static), "units": units}

    def resume(self, structs: Sequence[Struct], saved: Mapping[Hashable, Any]) -> None:
        own = saved.get(("scales", self.number), {})
        for struct in structs if own else ():
            struct.set(units=self._resumed(own, self.fields["n_units"]), resumes=True, earlier=own["earlier"].copy())

    def pause(self, structs: Sequence[Struct]) -> dict[Hashable, Any]:
        columns = dict(zip(self.columns, structs[0]["units"].reshape(-1, len(self.columns)).T.copy(), strict=True))
        return {("scales", self.number): columns | {"earlier": structs[0]["earlier"].copy()}}


def plastic_links(number: int, piece: Piece, target: Target) -> Iterator[Link]:
    connection, rule = piece.connection, piece.connection.rule
    assert rule is not None
    program, constants = Program.of(rule)
    # Synapses that see the same spikes at different times stay alike, if they start where they settle.
    is_settled = all(rate * rule.initial[name] == inflow for name, (rate, inflow) in rule.decays.items())
    if rule.scales_spikes and (rule.dendritic or is_settled or connection.min_delay == connection.max_delay):
        for link in links_of([piece], target):
            fields: dict[str, Any] = {
                "constants": constants,
                "initial": np.array([0.0, *(rule.initial | {"w": 1.0}).values()]),
            }
            fields |= link.fields | {"lag": 0.0 if rule.dendritic else connection.min_delay}
            yield Scaling(
                marked(record(link.dtype, **scaling.SCALING_FIELDS), program), link.form, link.variable, fields,
                _routines_of(scaling), link.source, link.n_synapses, runs=link.runs, number=number,
                columns=["time", *rule.initial], static=(link.routines["list"], POOL, link.dtype),
            )  # fmt: skip
    elif connection.n_weights:
        columns = ["time", "cursor", *rule.initial, *["delay"] * rule.dendritic, *["counter"] * (rule.release < 1)]
        fields, runs = _in_runs(piece)
        shape = {f"{name}_at": columns.index(name) if name in columns else 0 for name in ("delay", "counter")}
        fields |= (shape := shape | {"width": len(columns), "listens": bool(rule.on_post)})
        fields["initial"] = np.array([rule.initial.get(name, 0.0) for name in columns])
        fields["constants"] = np.repeat(constants, LANES)
        fields |= {
            "key": keys_of("release", 1, number)[0],
            "least_draw": -np.log(rule.release) if rule.release else np.inf,
        }
        link = Learning(
            marked(fixed(learning.LEARNING_LINK, **shape), program), SINGLES, target.variable, fields,
            _routines_of(learning), n_synapses=4 * connection.n_weights, runs=runs, number=number, columns=columns,
        )  # fmt: skip
        yield completed(link, [piece], target)


def _routines_of(module: Any) -> dict[str, Any]:
    return {"begin": module.begin, "list": module.list_arrivals, "end": module.end}


def _in_runs(piece: Piece) -> tuple[dict[str, Any], Any]:
    """The fields of its synapses in the order of a link, and where their runs of one delay start."""
    starts, targets, _, delays = piece.connection.synapses()
    fields: dict[str, Any] = {"row_starts": starts, "targets": targets + np.int32(piece.first_target)}
    has_delays = piece.connection.min_delay < piece.connection.max_delay
    if has_delays or not piece.connection.synapses().ascends:
        rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        order = np.lexsort((targets, np.broadcast_to(delays, len(rows)), rows)).astype(np.int32)
        fields |= {"places": order, "targets": fields["targets"][order]}
    if not has_delays:
        return fields, starts
    delays = np.asarray(delays)[order]
    runs = np.flatnonzero(np.r_[True, (np.diff(delays) != 0) | (np.diff(rows) != 0), True])
    return fields | {"row_starts": np.searchsorted(runs, starts), "delays": delays[runs[:-1]]}, runs
