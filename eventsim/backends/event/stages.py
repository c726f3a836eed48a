"""Which populations run as one stage, and the tables of their constants."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.simd import LANES
from eventsim.backends.event import tables
from eventsim.data.spikes import offsets_of
from eventsim.model.equations import DRIVE, JUMP, Equations, Term
from eventsim.model.network import Network
from eventsim.model.neuron import LI

_RESET_KINDS = {"subtract": tables.SUBTRACT, "hold": tables.HOLD, "shunt": tables.SHUNT, "none": tables.SHUNT}
_CLOSE_RATES = 0.05  # below this relative difference the two modes of a neuron would cost too many digits
_SLOW = 1e-4  # per ms; likewise, a difference of rates or a leak that is too small to divide by
_MOST_DECAY = 200.0  # time constants between origins: exp(200) is far from overflow
_MOST_CANCELLATION = 4.0
_MOST_KINDS = 8  # of neuron side by side in a cycle, past which one stage with constants per neuron is faster


class Stage:
    """Populations in a row, with the constants of a STAGE record.

    Attributes:
        firsts: the first neuron of each population, by name.
        terms: the place of each term, by its name.
        base: where each neuron's voltage settles. The engine counts from there.
    """

    def __init__(self, equations: dict[str, Equations]) -> None:
        self.equations = equations
        bounds = offsets_of([each.population.size for each in equations.values()])
        self.firsts = dict(zip(equations, bounds[:-1].tolist(), strict=True))
        self.n_neurons, self._sizes = int(bounds[-1]), np.diff(bounds)
        self.size = -(-self.n_neurons // LANES) * LANES
        self.fires = any(each.cell.reset_kind != "none" for each in equations.values())

        leak_rates, drives = (
            self._column([getattr(e.cell, name) for e in equations.values()]) for name in ("leak_rate", "drive")
        )
        # A constant drive moves the point where the voltage settles, unless that is too far off: then it is a current.
        settles = leak_rates > _SLOW
        self.base = self._column([e.cell.rest for e in equations.values()]) + drives * settles / np.where(
            settles, leak_rates, 1
        )
        kinds = {name: term.is_threshold for each in equations.values() for name, term in each.terms.items()}
        if (drives * ~settles).any():
            kinds[DRIVE] = False
        self.terms: dict[Hashable, int] = {name: r for r, name in enumerate(sorted(kinds, key=kinds.__getitem__))}
        self.n_currents = sum(not is_threshold for is_threshold in kinds.values())
        self._lay_terms(leak_rates, drives * ~settles)
        self._lay_cells(leak_rates)

    def term_of(self, name: Hashable) -> int:
        return tables.NO_TERM if name == JUMP else self.terms[name]

    def kernel_bounds(self, name: Hashable) -> dict[str, float]:
        """Of the inputs to a term, as the fields of a LINK."""
        if name == JUMP:
            return {"jump": 1.0, "gain": 0.0, "peak": 1.0}
        jump, gain = (self.arrays[table][self.terms[name]].max() for table in ("jumps", "gains"))
        return {"jump": jump, "gain": gain, "peak": np.inf if name == DRIVE else 1.0}

    def _column(self, values: Sequence[Any]) -> NDArray[np.float64]:
        """One value if all neurons have the same, and else one per neuron, padded to whole lanes."""
        if not any(map(np.ndim, values)) and len(set(map(float, values))) == 1:
            return np.full(1, values[0], np.float64)
        column = np.concatenate(
            [np.full(size, value, np.float64) for size, value in zip(self._sizes, values, strict=True)]
        )
        return column[:1] if (column == column[0]).all() else np.pad(column, (0, self.size - len(column)), "edge")

    def _lay_terms(self, leak_rates: NDArray[np.float64], lasting_drives: NDArray[np.float64]) -> None:
        columns: dict[str, list[NDArray[np.float64]]] = {"rate": [], "gain": [], "jump": [], "at_spike": []}
        for name in self.terms:
            # A population that lacks the term gets no input to it, so it can borrow another's constants.
            lenders = (each.terms[name] for each in self.equations.values() if name in each.terms)
            absent = Term(*(np.ravel(value)[0] for value in next(lenders, Term(0.0))[:3]))
            for field, column in columns.items():
                column.append(
                    self._column([getattr(each.terms.get(name, absent), field) for each in self.equations.values()])
                )
        self.stride = int(any(len(column) > 1 for each in ([leak_rates], *columns.values()) for column in each))
        self.width = self.size if self.stride else LANES
        leak_rates = np.full(self.width, leak_rates)
        rates, gains, jumps, at_spike = (
            np.array([np.full(self.width, column) for column in each]).reshape(-1, self.width)
            for each in columns.values()
        )
        offsets = mode_offsets(leak_rates, rates)
        offsets[self.n_currents :] = 1.0  # unused, but not 0, which would ask for the slower formulas
        with np.errstate(divide="ignore"):
            peaks = np.array([1.0 / _gain_of(leak_rates, rate) for rate in rates]).reshape(rates.shape)
        pace = max(
            np.append(rates, leak_rates).max() / _MOST_DECAY,
            np.abs((rates - leak_rates) * (offsets == 0)).max(initial=0) / _MOST_CANCELLATION,
        )
        self.lifetime = 1.0 / pace if pace else np.inf

        state = np.zeros((1 + len(self.terms), self.size))
        state[0] = self._column([each.population.v_start for each in self.equations.values()]) - self.base
        self.u_start = state[0].copy()
        if DRIVE in self.terms:
            state[1 + self.terms[DRIVE]] = lasting_drives
            state[0] += lasting_drives * offsets[self.terms[DRIVE], : self.size if self.stride else 1]
        self.arrays: dict[str, NDArray[Any]] = {
            "leak_rates": leak_rates, "rates": rates, "mode_offsets": offsets, "gains": gains, "jumps": jumps,
            "peaks": peaks, "at_spike": at_spike, "first_state": state,
        }  # fmt: skip

    def _lay_cells(self, leak_rates: NDArray[np.float64]) -> None:
        cells = [each.cell for each in self.equations.values()]
        kinds = self._column([_RESET_KINDS[cell.reset_kind] for cell in cells])
        resets = [
            c.reset if c.reset_kind == "hold" else c.threshold - c.rest if c.reset_kind == "subtract" else 0
            for c in cells
        ]
        thresholds = self._column([each.firing_level for each in self.equations.values()]) - self.base
        columns = {
            "leak_rate": leak_rates,
            "threshold": np.where(thresholds == 0, 1e-90, thresholds),  # V only nears where it settles
            "reset": self._column(resets) - self.base * (kinds == tables.HOLD),
            "refractory": self._column([cell.refractory for cell in cells]),
            "reset_kind": kinds,
        }
        self.arrays["cells"] = table = np.empty(max(map(len, columns.values())), tables.CELL)
        for name, column in columns.items():
            table[name] = column
        self.arrays["first_thresholds"] = self.only_real(columns["threshold"])
        if len(cells) > 1:
            self.arrays["population_of"] = np.repeat(np.arange(len(cells), dtype=np.int32), self._sizes)

    def only_real(self, thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
        """One threshold per neuron, which the padding never reaches."""
        return np.where(np.arange(self.size) < self.n_neurons, thresholds, np.inf)


def mode_offsets(leak_rates: Any, rates: Any) -> NDArray[np.float64]:
    """`1 / (rate - leak_rate)`, or 0 where the two are too close for that."""
    is_close = np.abs(rates - leak_rates) <= np.maximum(_CLOSE_RATES * np.maximum(rates, leak_rates), _SLOW)
    return 1.0 / np.where(is_close, np.inf, rates - leak_rates)


def _gain_of(leak_rates: NDArray[np.float64], rates: NDArray[np.float64]) -> NDArray[np.float64]:
    """The current that makes a voltage peak at 1; for one that never decays, the leak that it settles against."""
    taus = (
        np.divide(1.0, each, out=np.full(len(each), fill), where=each > 0)
        for each, fill in ((leak_rates, np.inf), (rates, 0.0))
    )
    tau_m, tau_s = (np.where((tau > 0) & (tau < np.inf), tau.clip(1e-9, 1e9), tau) for tau in taus)
    return np.where(rates > 0, LI(tau_m, tau_s).current_gain, leak_rates)


def stages_of(network: Network, group: Sequence[str]) -> list[Stage]:
    """The stages of populations that share a cycle. Those of one kind are fused, unless a zero delay orders them."""
    equations, depth = {name: Equations.of(network, name) for name in group}, dict.fromkeys(group, 0)
    for name in group:
        depth[name] = max(
            (depth[c.source] + 1 for c in network.incoming(name) if c.source in depth and not c.min_delay), default=0
        )
    stages: list[Stage] = []
    for level in range(max(depth.values()) + 1):
        kinds: dict[Hashable, dict[str, Equations]] = {}
        for name in (name for name in network.populations if depth.get(name) == level):
            kinds.setdefault(_kind_of(name, equations[name]), {})[name] = equations[name]
        everyone = {name: each for kind in kinds.values() for name, each in kind.items()}
        stages += map(Stage, kinds.values() if len(kinds) <= _MOST_KINDS else [everyone])
    return stages


def _kind_of(name: str, equations: Equations) -> Hashable:
    """Equal for populations whose neurons share their time constants and adaptation."""
    cell = equations.cell
    numbers: list[Any] = [cell.tau_m, cell.tau_s, *(value for each in cell.adaptation for value in vars(each).values())]
    return name if any(map(np.ndim, numbers)) else tuple(numbers)
