"""Laying connections out as links, in the form in which their synapses are quickest to serve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import config
from numpy.typing import NDArray

from eventsim._base.jit import kernel
from eventsim._base.memory import aligned
from eventsim._base.parallel import on_threads
from eventsim._base.simd import LANES
from eventsim._base.structs import Struct
from eventsim._base.vectors import FLOATS, INDICES, INTEGERS, record, references_to, reserve, view
from eventsim.backends.event.schedule import arrivals
from eventsim.backends.event.schedule.link import Link
from eventsim.backends.event.schedule.records import (
    DELAYED,
    DENSE,
    EVENTS,
    LINK,
    RUNS,
    SHORT_LINK,
    SHORT_RUNS,
    SINGLES,
    SORTING,
)
from eventsim.backends.event.schedule.sorting import sort_events
from eventsim.data.spikes import offsets_of
from eventsim.model.connection import Connection

SHORT = 2**16
"""The most neurons whose numbers fit into 16 bits."""

_MOST_APART = 8  # connections between two pools, past which all of them become one link
_SHORTEST_RUN = 6  # synapses, on average, that pay for a run's own exponentials
_SORTED_AT_ONCE = 2**19  # synapses


class Piece(NamedTuple):
    """A connection, and where its source and its target begin within their pools."""

    connection: Connection
    first_unit: int
    first_target: int


class Target(NamedTuple):
    """What a link leads to: a variable of a pool of `size` neurons, whose solver may want its arrivals `singly`."""

    variable: int
    size: int
    singly: bool
    takes_delayed_rows: bool


@dataclass
class Synapses(Link):
    """A link of stored synapses. `runs` says where each run starts, and the last one ends."""

    runs: NDArray[np.int64] | None = None
    _parted: dict[int, NDArray[np.int64]] = field(default_factory=dict)

    def share(self, low: int, high: int, size: int) -> dict[str, Any]:
        if self.runs is None:
            return {}
        edges = {0: self.runs[:-1], size: self.runs[1:]}
        if "row_of" in self.fields:
            low, high = 0, size
        for edge in {low, high} - edges.keys() - self._parted.keys():
            _part_runs(self.runs, self.fields["targets"], edge, parted := np.empty(len(self.runs) - 1, np.int64))
            self._parted[edge] = parted
        return {"run_starts": (edges | self._parted)[low], "run_stops": (edges | self._parted)[high]}

    def add_load(self, load: NDArray[np.float64]) -> None:
        if "targets" not in self.fields or "row_of" in self.fields:
            return super().add_load(load)
        every = 1 + 2 * (len(self.fields["targets"]) >> 21)
        load += every * np.bincount(self.fields["targets"][::every], minlength=len(load))


@kernel
def _part_runs(runs: Any, targets: Any, edge: int, parted: Any) -> None:
    for run in range(len(parted)):
        parted[run] = arrivals.first_from(targets, runs[run], runs[run + 1], edge)


def links_of(pieces: Sequence[Piece], target: Target) -> Iterator[Synapses]:
    """The links for connections from one pool or outside source to one target."""
    pieces = [piece for piece in pieces if piece.connection.min_delay < np.inf and piece.connection.n_weights]
    keeps_matrices, rest = len(pieces) <= _MOST_APART, []
    for piece in pieces:
        if piece.connection.convolution:
            yield completed(_convolution(piece, target), [piece], target)
        elif keeps_matrices and _is_matrix(piece.connection, target):
            yield completed(_matrix(piece, target), [piece], target)
        else:
            rest.append(piece)
    if rest:
        yield completed(_listed(rest, target), rest, target)


def completed(link: Synapses, pieces: Sequence[Piece], target: Target) -> Synapses:
    first_unit = min(piece.first_unit for piece in pieces)
    n_units = max(piece.first_unit + piece.connection.shape[0] for piece in pieces) - first_unit
    link.source = pieces[0].connection.source
    link.fields |= {
        "first_unit": first_unit, "n_units": n_units, "delay": min(piece.connection.min_delay for piece in pieces),
        "longest_burst": max(256, int(16 * target.size * n_units / max(link.n_synapses, n_units))),
        "is_in_order": "delays" not in link.fields,
    }  # fmt: skip
    return link


def _is_matrix(connection: Connection, target: Target) -> bool:
    has_delays = connection.min_delay < connection.max_delay
    if connection.is_sparse or (has_delays and not target.takes_delayed_rows):
        return False
    return bool(np.count_nonzero(connection.values) >= (1 / 2 if has_delays else 1 / 16) * connection.n_weights)


def _matrix(piece: Piece, target: Target) -> Synapses:
    """With its rows padded at both ends, so that they line up with the lanes of the pool."""
    connection, margin = piece.connection, piece.first_target % LANES
    length = -(-(margin + connection.shape[1]) // LANES) * LANES
    length += 8 * (length % 32 == 0)  # or a column would crowd into few sets of the cache

    def padded(values: Any, blank: float) -> NDArray[np.float64]:
        table, stop = aligned((len(values), length)), margin + values.shape[1]
        table[:, :margin], table[:, margin:stop], table[:, stop:] = blank, values, blank
        return table

    fields = {
        "weights": padded(connection.values, 0.0),
        "first_target": piece.first_target - margin,
        "row_length": length,
    }
    link = Synapses(
        LINK, DENSE, target.variable, fields, {"list": arrivals.list_matrix_rows}, None, connection.n_weights
    )
    if (shortest := connection.min_delay) < (longest := connection.max_delay):
        fields |= {"delays": padded(connection.delay.clip(shortest, longest), shortest), "longest_delay": longest}
        link.form, link.routines["list"] = DELAYED, arrivals.list_delayed_rows
    return link


def _convolution(piece: Piece, target: Target) -> Synapses:
    assert piece.connection.convolution is not None
    rows, weights = piece.connection.convolution.shared_rows(), piece.connection.convolution.weights.ravel()
    fields = {"row_of": rows.row_of, "shifts": rows.shifts + np.int32(piece.first_target), "targets": rows.targets}
    link = _in_rows(fields | {"weights": weights[rows.places]}, rows.starts, target)
    link.n_synapses = float(np.diff(rows.starts)[rows.row_of].sum())
    return link


def _in_rows(fields: dict[str, Any], starts: Any, target: Target, runs: Any = None, delays: Any = None) -> Synapses:
    """Sorted synapses whose rows have these `starts`. Unless `runs` with `delays` are given, a row is one run."""
    n_runs = np.count_nonzero(np.diff(starts)) if runs is None else len(delays)
    is_short, fields["row_starts"] = fields["targets"].dtype == np.uint16, starts
    link = Synapses(SHORT_LINK if is_short else LINK, SINGLES, target.variable, fields, {}, n_synapses=starts[-1])
    if not target.singly and starts[-1] >= _SHORTEST_RUN * n_runs:
        link.form, link.runs = SHORT_RUNS if is_short else RUNS, starts if runs is None else runs
        link.routines["list"] = arrivals.list_runs if runs is None else arrivals.list_delayed_runs
        fields |= {} if runs is None else {"row_starts": np.searchsorted(runs, starts), "delays": delays}
    elif runs is None and "row_weights" in fields and (np.diff(starts) == 1).all():
        link.routines["list"], weights = arrivals.list_lone_synapses, fields["row_weights"]
        fields["row_weights"] = weights if np.ptp(weights) else weights[:1]
    else:
        link.routines["list"] = arrivals.list_short_rows if runs is None else arrivals.list_delayed_singles
        fields |= {} if runs is None else {"delays": np.append(np.repeat(delays, np.diff(runs)), np.zeros(LANES))}
    return link


def _listed(pieces: Sequence[Piece], target: Target) -> Synapses:
    """The synapses of all pieces in one list, row by row, and within a row by delay and then by target."""
    pieces, first_unit = sorted(pieces, key=lambda piece: piece.first_target), min(p.first_unit for p in pieces)
    counts = np.zeros(max(piece.first_unit + piece.connection.shape[0] for piece in pieces) - first_unit, np.int64)
    lists = [piece.connection.synapses() for piece in pieces]
    for piece, synapses in zip(pieces, lists, strict=True):
        counts[piece.first_unit - first_unit :][: len(synapses.starts) - 1] += np.diff(synapses.starts)
    starts, kind = offsets_of(counts), np.uint16 if target.size <= SHORT else np.int32
    has_delays = min(p.connection.min_delay for p in pieces) < max(p.connection.max_delay for p in pieces)
    fields = _row_weights(pieces, lists, first_unit, len(counts))
    if len(pieces) == 1 and not (has_delays or pieces[0].first_target) and lists[0].ascends:  # it serves as it is
        fields = fields or {"weights": lists[0].weights}
        return _in_rows(fields | {"targets": lists[0].targets.astype(kind, copy=False)}, starts, target)

    targets, weights = np.zeros(starts[-1] + LANES, kind), np.zeros(0 if fields else starts[-1] + LANES)

    def sort(rows: tuple[int, int], stop: Any = None) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Returns where these rows' runs start, and their delays."""
        (first, last), parts = starts[list(rows)], []
        for piece, synapses in zip(pieces, lists, strict=True):
            own = np.clip(np.subtract(rows, piece.first_unit - first_unit), 0, len(synapses.starts) - 1)
            if own[0] < own[1]:
                places = {"first_row": own[0] + piece.first_unit - first_unit, "first_target": piece.first_target}
                parts.append(Struct(_PART, **synapses.rows(*own), delay=piece.connection.min_delay, **places))
        runs, delays = np.empty(last - first, np.int64), np.empty(last - first)
        count = _sort_rows((job := Struct(_JOB, parts=parts)).record, *rows, first, targets, weights, runs, delays)
        del job
        return runs[:count].copy(), delays[:count].copy()

    bounds = np.unique([0, *np.searchsorted(starts[:-1], range(0, starts[-1], _SORTED_AT_ONCE)), len(counts)]).tolist()
    jobs = list(pairwise(bounds))
    done = list(on_threads(sort, jobs, config.NUMBA_NUM_THREADS) if len(jobs) > 1 else map(sort, jobs))
    fields |= {"targets": targets, "weights": weights}
    if not has_delays:
        return _in_rows(fields, starts, target)
    runs, delays = (np.concatenate(column) for column in zip(*done, strict=True))
    return _in_rows(fields, starts, target, np.append(runs, starts[-1]), delays)


def _row_weights(pieces: Sequence[Piece], lists: Sequence[Any], first_unit: int, n_units: int) -> dict[str, Any]:
    """The one weight of each row, if no row has several."""
    weights = np.full(n_units, np.nan)
    for piece, synapses in zip(pieces, lists, strict=True):
        if (own := synapses.row_weights) is None:
            return {}
        known = weights[piece.first_unit - first_unit :][: len(own)]
        if (np.abs(known - own) > 0).any():
            return {}
        np.fmax(known, own, out=known)
    return {"row_weights": np.nan_to_num(weights)}


_PART = record(  # some rows of a piece
    starts=INTEGERS,
    targets=INDICES,
    weights=FLOATS,
    delays=FLOATS,
    delay=float,
    first_row=np.int64,
    first_target=np.int64,
)
_JOB = record(SORTING, parts=references_to(_PART, "parts"), row=EVENTS)


@kernel
def _sort_rows(
    job: Any, first_row: int, last_row: int, place: int, targets: Any, weights: Any, runs: Any, delays: Any
) -> int:
    """Write these rows' synapses from `place` on, and list their runs of one delay. Returns how many runs."""
    row, n_runs = job.row, 0
    for unit in range(first_row, last_row):
        row.length = 0
        for p in range(job.parts.length):
            part = view(job.parts)[p]
            if 0 <= unit - part.first_row < part.starts.length - 1:
                start, stop = view(part.starts)[unit - part.first_row], view(part.starts)[unit - part.first_row + 1]
                synapses = reserve(row, row.length + stop - start)
                for k in range(start, stop):
                    synapse = synapses[row.length + k - start]
                    # Only a weight of 0 can have a delay below the shortest.
                    synapse.time = max(view(part.delays)[k], part.delay) if part.delays.length else part.delay
                    synapse.neuron, synapse.amount = view(part.targets)[k] + part.first_target, view(part.weights)[k]
                row.length += stop - start
        sort_events(view(row), row.length, job)
        for k in range(row.length):
            synapse = view(row)[k]
            targets[place] = synapse.neuron
            if len(weights):
                weights[place] = synapse.amount
            if k == 0 or synapse.time != delays[n_runs - 1]:
                runs[n_runs], delays[n_runs] = place, synapse.time
                n_runs += 1
            place += 1
    return n_runs
