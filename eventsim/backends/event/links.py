"""Laying connections out as links, in the form in which their synapses are quickest to serve."""

from collections.abc import Hashable, Iterator, Sequence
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
from eventsim._base.vectors import FLOATS, INDICES, INTEGERS, Records, record, reserve, view
from eventsim.backends.background import train_constants
from eventsim.backends.event import tables
from eventsim.backends.event.arrivals import first_from
from eventsim.backends.event.sorting import sort_events
from eventsim.backends.event.stages import Stage
from eventsim.data.spikes import offsets_of
from eventsim.model.connection import Connection
from eventsim.model.equations import JUMP

_MOST_APART = 8  # connections between two stages, past which all of them become one link
_SPARSEST_MATRIX = 1 / 16
_SHORTEST_RUN = 6  # synapses, on average, that pay for a run's own exponentials
_SORTED_AT_ONCE = 2**21  # synapses


class Piece(NamedTuple):
    """A connection, and where its source and its target begin within their stages."""

    connection: Connection
    first_unit: int
    first_target: int


@dataclass
class Link:
    """The constant fields of a LINK record."""

    numbers: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    n_synapses: float = 0.0
    runs: NDArray[np.int64] | None = None
    """Where each run of synapses starts, and the last one ends."""
    _parted: dict[int, NDArray[np.int64]] = field(default_factory=dict)

    def runs_within(self, low: int, high: int, size: int) -> dict[str, NDArray[np.int64]]:
        """The part of each run that leads to the neurons `[low, high)` of `size`."""
        if self.runs is None:
            return {}
        edges = {0: self.runs[:-1], size: self.runs[1:]}
        if "row_of" in self.arrays:
            low, high = 0, size
        for edge in {low, high} - edges.keys() - self._parted.keys():
            _part_runs(self.runs, self.arrays["targets"], edge, parted := np.empty(len(self.runs) - 1, np.int64))
            self._parted[edge] = parted
        return {"run_starts": (edges | self._parted)[low], "run_stops": (edges | self._parted)[high]}


@kernel
def _part_runs(runs: Any, targets: Any, edge: int, parted: Any) -> None:
    for run in range(len(parted)):
        parted[run] = first_from(targets, runs[run], runs[run + 1], edge)


def links_of(stage: Stage, source: int, term: Hashable, pieces: Sequence[Piece]) -> Iterator[Link]:
    """The links for all connections from one source to one term of a stage."""
    pieces = [piece for piece in pieces if piece.connection.min_delay < np.inf and piece.connection.values.size]
    keeps_matrices, apart, listed = len(pieces) <= _MOST_APART, [], []
    for piece in pieces:
        if piece.connection.convolution:
            apart.append(([piece], _convolution(stage, piece)))
        elif keeps_matrices and _is_matrix(piece.connection):
            apart.append(([piece], _matrix(piece)))
        else:
            listed.append(piece)
    for group, link in [*apart, (listed, _listed(listed, bool(stage.stride)))] if listed else apart:
        yield _completed(link, stage, source, term, group)


def plastic_link(stage: Stage, source: int, first_unit: int, stand_in: Connection) -> Link:
    pieces = [Piece(stand_in, first_unit, 0)]
    link = _completed(_listed(pieces, singly=True), stage, source, JUMP, pieces)
    link.numbers["is_plastic"] = True
    return link


def _completed(link: Link, stage: Stage, source: int, term: Hashable, pieces: Sequence[Piece]) -> Link:
    first_unit = min(piece.first_unit for piece in pieces)
    n_units = max(piece.first_unit + piece.connection.shape[0] for piece in pieces) - first_unit
    link.numbers |= stage.kernel_bounds(term) | {
        "source": source, "term": stage.term_of(term), "first_unit": first_unit, "n_units": n_units,
        "delay": min(piece.connection.min_delay for piece in pieces),
        "longest_burst": max(256, int(16 * stage.size * n_units / max(link.n_synapses, n_units))),
    }  # fmt: skip
    return link


def background_links(stage: Stage) -> Iterator[Link]:
    """One for each number and term that any of the stage's populations has a background of."""
    everyone = stage.equations.items()
    for number, term in dict.fromkeys(
        (k, term) for _, each in everyone for k, (_, term) in enumerate(each.backgrounds)
    ):
        parts = [
            (name, each.population.size, next((b for b, t in each.backgrounds[number : number + 1] if t == term), None))
            for name, each in everyone
        ]
        numbers = stage.kernel_bounds(term) | {"kind": tables.BACKGROUND, "term": stage.term_of(term)}
        yield Link(numbers, train_constants(parts, number))


def _is_matrix(connection: Connection) -> bool:
    is_plain = not connection.is_sparse and connection.min_delay == connection.max_delay
    return is_plain and bool(np.count_nonzero(connection.values) >= _SPARSEST_MATRIX * connection.values.size)


def _matrix(piece: Piece) -> Link:
    """With its rows padded at both ends, so that they line up with the lanes of the stage."""
    (n_units, n_targets), margin = piece.connection.shape, piece.first_target % LANES
    weights = aligned((n_units, -(-(margin + n_targets) // LANES) * LANES))
    weights[:, :margin] = weights[:, margin + n_targets :] = 0
    weights[:, margin : margin + n_targets] = piece.connection.values
    numbers = {"kind": tables.DENSE, "first_target": piece.first_target - margin, "row_length": weights.shape[1]}
    return Link(numbers, {"weights": weights}, n_units * n_targets)


def _convolution(stage: Stage, piece: Piece) -> Link:
    assert piece.connection.convolution is not None
    rows, weights = piece.connection.convolution.shared_rows(), piece.connection.convolution.weights.ravel()
    arrays = {"row_of": rows.row_of, "shifts": rows.shifts + np.int32(piece.first_target), "targets": rows.targets}
    link = Link({}, arrays | {"weights": weights[rows.places]}, float(np.diff(rows.starts)[rows.row_of].sum()))
    return _in_rows(link, rows.starts, bool(stage.stride))


def _in_rows(link: Link, starts: NDArray[np.int64], singly: bool) -> Link:
    """With one delay for all, a row is one run."""
    in_runs = not singly and starts[-1] >= _SHORTEST_RUN * np.count_nonzero(np.diff(starts))
    link.numbers["kind"], link.runs = (tables.RUNS, starts) if in_runs else (tables.SINGLES, None)
    link.arrays["row_starts"] = starts
    return link


_PIECE = record(
    starts=INTEGERS,
    targets=INDICES,
    weights=FLOATS,
    delays=FLOATS,
    delay=float,
    first_row=np.int64,
    first_target=np.int64,
)
_SCRATCH = record(row=tables.EVENTS, spare=tables.EVENTS, buckets=INTEGERS)


def _listed(pieces: Sequence[Piece], singly: bool) -> Link:
    """The synapses of all pieces in one list, row by row, and within a row by delay and then by target."""
    first_unit = min(piece.first_unit for piece in pieces)
    counts = np.zeros(max(piece.first_unit + piece.connection.shape[0] for piece in pieces) - first_unit, np.int64)
    table = np.zeros(len(pieces), _PIECE)
    memory = Records(pieces=table)
    for k, (connection, unit, target) in enumerate(sorted(pieces, key=lambda piece: piece.first_target)):
        starts, targets, weights, delays = connection.synapses()
        counts[unit - first_unit :][: len(starts) - 1] += np.diff(starts)
        memory.bind(
            table[k : k + 1],
            starts=starts,
            targets=targets,
            weights=weights,
            delays=np.ravel(delays)[: len(weights) * np.ndim(delays)],
        )
        table[k]["delay"], table[k]["first_row"], table[k]["first_target"] = (
            connection.min_delay,
            unit - first_unit,
            target,
        )
    row_starts = offsets_of(counts)
    link = Link({}, {}, int(row_starts[-1]))
    has_delays = min(p.connection.min_delay for p in pieces) < max(p.connection.max_delay for p in pieces)
    if len(pieces) == 1 and not (has_delays or target) and _ascend(starts, targets):  # it serves as it is
        link.arrays = {"targets": targets, "weights": weights}
        return _in_rows(link, row_starts, singly)

    link.arrays = {"targets": np.zeros(row_starts[-1] + LANES, np.int32), "weights": np.zeros(row_starts[-1] + LANES)}
    bounds = np.unique([0, *np.searchsorted(row_starts[:-1], range(0, row_starts[-1], _SORTED_AT_ONCE)), len(counts)])

    def sort(rows: tuple[int, int], stop: Any = None) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Returns where these rows' runs start, and their delays."""
        first, last = row_starts[list(rows)]
        scratch = Records(scratch=np.zeros(1, _SCRATCH))
        runs, delays = np.empty(last - first, np.int64), np.empty(last - first)
        targets, weights = link.arrays.values()
        count = _sort_rows(table, *rows, first, targets, weights, runs, delays, scratch.tables["scratch"])
        return runs[:count].copy(), delays[:count].copy()

    parts = list(pairwise(bounds.tolist()))
    sorted_parts = list(on_threads(sort, parts, config.NUMBA_NUM_THREADS) if len(parts) > 1 else map(sort, parts))
    if not has_delays:
        return _in_rows(link, row_starts, singly)
    runs = np.concatenate([*(starts for starts, _ in sorted_parts), row_starts[-1:]])
    run_delays = np.concatenate([*(delays for _, delays in sorted_parts), np.zeros(0)])
    if not singly and row_starts[-1] >= _SHORTEST_RUN * len(run_delays):
        link.numbers["kind"], link.runs = tables.RUNS, runs
        link.arrays |= {"row_starts": np.searchsorted(runs, row_starts), "delays": run_delays}
    else:
        link.numbers["kind"] = tables.SINGLES
        link.arrays |= {
            "row_starts": row_starts,
            "delays": np.append(np.repeat(run_delays, np.diff(runs)), np.zeros(LANES)),
        }
    return link


def _ascend(starts: NDArray[np.int64], targets: NDArray[np.int32]) -> bool:
    drops = np.flatnonzero(targets[1:] < targets[:-1]) + 1
    return len(drops) < len(starts) and bool((starts[np.searchsorted(starts, drops)] == drops).all())


@kernel
def _sort_rows(
    pieces: Any, first_row: int, last_row: int, place: int, targets: Any, weights: Any, runs: Any, delays: Any,
    scratch: Any,
) -> int:  # fmt: skip
    """Write these rows' synapses from `place` on, and list their runs of one delay. Returns how many runs."""
    row, n_runs = scratch[0].row, 0
    for unit in range(first_row, last_row):
        row.length = 0
        for piece in pieces:
            own = unit - piece.first_row
            if 0 <= own < piece.starts.length - 1:
                start, stop = view(piece.starts)[own], view(piece.starts)[own + 1]
                synapses = reserve(row, row.length + stop - start)
                for k in range(start, stop):
                    synapse = synapses[row.length + k - start]
                    # Only a weight of 0 can have a delay below the shortest.
                    synapse.time = max(view(piece.delays)[k], piece.delay) if piece.delays.length else piece.delay
                    synapse.index, synapse.weight = view(piece.targets)[k] + piece.first_target, view(piece.weights)[k]
                row.length += stop - start
        sort_events(row, scratch[0])
        for k in range(row.length):
            synapse = view(row)[k]
            targets[place], weights[place] = synapse.index, synapse.weight
            if k == 0 or synapse.time != delays[n_runs - 1]:
                runs[n_runs], delays[n_runs] = place, synapse.time
                n_runs += 1
            place += 1
    return n_runs
