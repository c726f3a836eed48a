"""Laying a network out as the engine's records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.memory import aligned
from eventsim.backends.event import tables
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.network import Network, Population
from eventsim.model.neuron import LIF

_RESET_KINDS = {"subtract": tables.SUBTRACT, "hold": tables.HOLD, "shunt": tables.SHUNT}
_CLOSE_RATES = 0.05  # below this relative difference the two modes of a neuron would cost too many digits
_MOST_DECAY = 200.0  # time constants between origins: exp(200) is far from overflow
_MOST_CANCELLATION = 4.0


class Layout:
    """The records of one network, and the arrays that they refer to, which it keeps alive."""

    def __init__(self, network: Network) -> None:
        self.names = network.order
        self.source_of = {INPUT: tables.INPUT_SOURCE, BIAS: tables.BIAS_SOURCE}
        self.source_of |= {name: tables.FIRST_POPULATION + p for p, name in enumerate(self.names)}
        self.runs = np.zeros(1, tables.RUN)
        self.populations = np.zeros(len(self.names), tables.POPULATION)
        self.links = np.zeros(len(network.connections), tables.LINK)
        self.sources = np.zeros(len(self.source_of), tables.SOURCE)
        self.sources["frontier"] = np.inf
        self._arrays: dict[tuple[str, int, str], NDArray[Any]] = {}

        spans = [c.min_delay for c in network.connections] + [p.cell.refractory for p in network.populations.values()]
        self.populations["tick"] = min((float(np.min(s)) for s in spans if 0 < np.min(s) < np.inf), default=0.0)
        k = 0
        for p, name in enumerate(self.names):
            self._lay_population(p, network.populations[name])
            self.populations[p]["first_link"] = k
            for connection in network.incoming(name):
                self._lay_link(k, connection)
                k += 1
            self.populations[p]["last_link"] = k

    def bind(self, table: str, row: int, **arrays: NDArray[Any]) -> None:
        """Make fields of one record refer to contiguous arrays. For a heap, the array is its storage."""
        record = getattr(self, table)[row]
        for field, array in arrays.items():
            self._arrays[table, row, field] = array
            reference = (array.ctypes.data, array.size)
            record[field] = (reference, record[field]["count"]) if array.dtype == tables.ENTRY else reference

    def array(self, table: str, row: int, field: str) -> NDArray[Any]:
        return self._arrays[table, row, field]

    def _lay_population(self, p: int, population: Population) -> None:
        size, cell, record = population.size, population.cell, self.populations[p]
        cells = cell_table(cell)
        leak, current = cells["leak_rate"], cells["current_rate"]
        cancelling = np.where((cells["shear"] == 0) & (current > 0), np.abs(current - leak), 0.0)
        pace = max(leak.max() / _MOST_DECAY, current.max() / _MOST_DECAY, cancelling.max() / _MOST_CANCELLATION)
        record["size"], record["source"] = size, tables.FIRST_POPULATION + p
        record["reset_kind"], record["lowest_bar"] = _RESET_KINDS[cell.reset_kind], cells["bar"].min()
        record["uniform"] = (leak == leak[0]).all() and (current == current[0]).all() and not cells["drift"].any()
        record["span"] = 1.0 / pace if pace else np.inf
        words = np.zeros(-(-size // 8), np.int64)
        self.bind(
            "populations", p, cells=cells, u_start=np.full(size, population.v_start - cells["base"]),
            x=aligned(size), y=aligned(size), bars=aligned(size), flags=words.view(np.uint8), flag_words=words,
            neurons=np.empty(size, tables.NEURON), at_shunt=np.empty(2 * size),
            crossings=np.empty(3 * size + 64, tables.ENTRY), releases=np.empty(size, tables.ENTRY),
        )  # fmt: skip

    def _lay_link(self, k: int, connection: Connection) -> None:
        link = self.links[k]
        link["source"], link["delay"] = self.source_of[connection.source], connection.min_delay
        if not connection.is_sparse and not np.ndim(connection.delay):
            link["kind"] = tables.DENSE
            self.bind("links", k, weights=connection.weights)
            return
        starts, targets, weights, delays = connection.synapses()
        link["kind"] = tables.STAGGERED if isinstance(delays, np.ndarray) else tables.SPARSE
        if isinstance(delays, np.ndarray):
            sources = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            order = np.lexsort((delays, sources))
            order = order[weights[order] != 0]
            starts, targets, weights = (
                np.searchsorted(sources[order], np.arange(len(starts))),
                targets[order],
                weights[order],
            )
            self.bind("links", k, delays=delays[order])
        self.bind("links", k, row_starts=starts, targets=targets, weights=weights)


def cell_table(cell: LIF) -> NDArray[Any]:
    """One CELL record, or one per neuron if any field differs between neurons."""
    leak, current = cell.leak_rate, cell.current_rate
    base = cell.rest + cell.drive * np.where(leak > 0, cell.tau_m, 0.0)
    has_modes = (current > 0) & (np.abs(current - leak) > _CLOSE_RATES * np.maximum(current, leak))
    columns = {
        "leak_rate": leak,
        "current_rate": current,
        "current_gain": cell.current_gain,
        "jump_gain": cell.jump_gain,
        "drift": np.where(leak > 0, 0.0, cell.drive),
        "base": base,
        "bar": cell.firing_level - base,
        "reset": cell.threshold - cell.rest if isinstance(cell.reset, str) else cell.reset - base,
        "refractory": cell.refractory,
        "shear": 1.0 / np.where(has_modes, current - leak, np.inf),
    }
    cells = np.empty(max(np.size(column) for column in columns.values()), tables.CELL)
    for name, column in columns.items():
        cells[name] = column
    return cells
