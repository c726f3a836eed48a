"""What each framework means by the graphs that it writes, in one table, and what a user adds to that.

Every one of them steps this recurrence, with x the weighted input of a step. They differ in how its numbers follow
from a node's parameters, and in what they do at the threshold::

    i = (1 - current_leak) i + gain x        v = v_leak + (1 - leak) (v - v_leak) + i
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_time, checked_whole
from eventsim._base.errors import EventsimError
from eventsim.io.damage import from_json
from eventsim.io.nir.graph import SINGLE_PRECISION, SPIKING, Clock, Graph, Parameters, tau_of
from eventsim.model.population import MOST_SPIKES_PER_STEP

NOT_SECONDS = 0.1
"""No framework steps by a tenth of a second or more, so a file with such a step counts in ms, or in steps."""

ASK_FOR_STEP = (
    "does not say how many ms of the recording one of its steps stands for. Give that as `step`, such as the length "
    "of the frames that it was trained on"
)


class Recurrence(NamedTuple):
    """The numbers of the recurrence above, for each neuron or for all."""

    gain: Any
    leak: Any = 0.0
    current_leak: Any = 1.0


class Exporter(NamedTuple):
    """A framework's defaults, or those with the user's corrections.

    Attributes:
        recurrence: of a node.
        source_dt: its step in the file's unit of time, or None if that must be found or given.
        reset: `"zero"` for the graph's own `v_reset`, `"subtract"`, or None if the user must say.
        strict: whether a voltage that only meets the threshold fires no spike.
        resets_late: whether a reset acts after the next step's decay.
        starts_at_reset: whether the voltage starts at `v_reset`, and not at rest.
        norm_input: for Sinabs, whether an input is scaled by the leak; None for each layer's own default.
    """

    recurrence: Callable[[Parameters, "Exporter"], Recurrence]
    source_dt: Any = None
    reset: str | None = "zero"
    spikes_per_step: int = 1
    strict: bool = True
    resets_late: bool = False
    starts_at_reset: bool = False
    norm_input: bool | None = None


def _euler(tau: NDArray[np.float64], dt: float) -> NDArray[np.float64]:
    if tau.min() < dt * (1 - SINGLE_PRECISION):
        raise EventsimError(
            f"its time constant of {tau.min():g} is shorter than a step of {dt:g}; give the right `exporter`, or its "
            "step in the file's own time unit as `source_dt`"
        )
    return dt / tau


def _exponential(tau: NDArray[np.float64], dt: float) -> NDArray[np.float64]:
    if tau.min() <= 0:
        raise EventsimError("its time constants must be positive")
    return -np.expm1(-dt / tau)


def _nir(node: Parameters, exporter: Exporter) -> Recurrence:
    """NIR's own equations by forward Euler, with a spike as a pulse one step wide."""
    if not node.leaks:
        return Recurrence(node("r") * exporter.source_dt)
    leak = _euler(node.tau_m(), exporter.source_dt)
    if not node.has_current:
        return Recurrence(node("r") * leak, leak)
    current_leak = _euler(node("tau_syn"), exporter.source_dt)
    return Recurrence(node("r") * leak * node("w_in", 1.0) * current_leak, leak, current_leak)


def _snntorch(node: Parameters, exporter: Exporter) -> Recurrence:
    """It writes `dt / (1 - beta)` of the raw beta, which it clamps to [0, 1] as it runs."""

    def clamped(tau: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.clip(exporter.source_dt / tau, 0, 1)

    leak = clamped(node.tau_m(allow_infinite=True)) if node.leaks else 0.0
    return Recurrence(1.0, leak, clamped(node("tau_syn", allow_infinite=True)) if node.has_current else 1.0)


def _sinabs(node: Parameters, exporter: Exporter) -> Recurrence:
    if not node.leaks:
        return Recurrence(node("r"))
    leak = _exponential(node.tau_m(), exporter.source_dt)
    is_normed = node.fires if exporter.norm_input is None else exporter.norm_input
    return Recurrence(node("r") * (leak if is_normed else 1.0), leak)


def _norse(node: Parameters, exporter: Exporter) -> Recurrence:
    """Release 1.1 writes `tau * dt`, and later ones `tau`. Only the latter is ever as long as a step."""
    if not node.leaks:
        return Recurrence(node("r"))
    dt = exporter.source_dt
    gain, leak, current_leak = _nir(node, exporter._replace(source_dt=dt if node.tau_m().min() >= dt else dt * dt))
    adds_plainly = node.has_current and (node("w_in", 1.0) == 1).all()
    return Recurrence(gain / current_leak if adds_plainly else gain, leak, current_leak)


def _rockpool(node: Parameters, exporter: Exporter) -> Recurrence:
    """A current decays once before it acts. Its `LI` is such a current alone."""
    leak = _exponential(node.tau_m(), exporter.source_dt)
    if not node.has_current:
        return Recurrence(1.0 if node.fires else 1 - leak, leak)
    current_leak = _exponential(node("tau_syn"), exporter.source_dt)
    return Recurrence(1 - current_leak, leak, current_leak)


NIR = Exporter(_nir)

EXPORTERS = {
    "snntorch": Exporter(_snntorch, 1e-4, reset=None, resets_late=True),
    "spikingjelly": Exporter(_nir, 1e-4, strict=False, starts_at_reset=True),
    "sinabs": Exporter(_sinabs, 1.0, reset=None, spikes_per_step=MOST_SPIKES_PER_STEP, strict=False),
    "norse": Exporter(_norse, 1e-3),
    "rockpool": Exporter(_rockpool, reset="subtract", spikes_per_step=MOST_SPIKES_PER_STEP, strict=False),
}


def rockpool_step(graph: Graph) -> float | None:
    """Rockpool writes `r = (tau / dt) exp(-dt / tau)`, from which its step follows to float32's precision."""
    from scipy.special import lambertw

    for node in graph.nodes.values():
        if "r" in node and (tau := tau_of(node)) is not None and np.min(node["r"]) > 0:
            return float(f"{np.ravel(tau)[0] * lambertw(1 / np.ravel(node['r'])[0]).real:.5g}")
    return None


@dataclass(frozen=True)
class Options:
    """The arguments of `eventsim.load`, which documents them."""

    source_dt: float | None = None
    exporter: str | None = None
    step: float | None = None
    reset: str | None = None
    spikes_per_step: float | None = None
    norm_input: bool | None = None
    readout: str | None = None

    def settled(self, graph: Graph, notes: list[str]) -> tuple[Exporter, Clock]:
        """How the graph's neurons behave, and its step."""
        if "eventsim" in graph.metadata:
            return self._of_own_file(graph, notes)
        exporter = NIR if self.exporter is None else named(EXPORTERS, self.exporter, "exporter")
        exporter = exporter._replace(source_dt=self._source_dt(graph, exporter), **self._corrections(exporter))
        if exporter.reset is None and any(node["type"] in SPIKING for node in graph.nodes.values()):
            raise EventsimError(
                f"a graph from {self.exporter} omits how its neurons reset. Give `reset='subtract'`, which is that "
                "framework's default, or `reset='zero'`"
            )
        if self.step is None and self.exporter is not None and not self._is_from("rockpool"):
            raise EventsimError(f"a graph from {self.exporter} {ASK_FOR_STEP}")
        dt = exporter.source_dt
        own_step = float(f"{dt * (1 if dt >= NOT_SECONDS else 1000):.12g}")
        return exporter, Clock(dt, own_step if self.step is None else checked_time("`step`", self.step))

    def _is_from(self, exporter: str) -> bool:
        return str(self.exporter).lower() == exporter

    def _source_dt(self, graph: Graph, exporter: Exporter) -> float:
        dt: Any = exporter.source_dt if self.source_dt is None else self.source_dt
        if dt is None and self._is_from("rockpool"):
            dt = rockpool_step(graph)
        if not isinstance(dt, Real) or not 0 < float(dt) < math.inf:
            raise EventsimError(
                f"a NIR graph does not say what its numbers mean. Name its `exporter` ({', '.join(EXPORTERS)}), or for "
                "NIR's own equations give their step as `source_dt`, above 0 and in the file's time unit"
            )
        return float(dt)

    def _corrections(self, exporter: Exporter) -> dict[str, Any]:
        if self.reset not in (None, "subtract", "zero"):
            raise EventsimError(f"`reset` must be 'subtract' or 'zero', not {self.reset!r}")
        if self.norm_input is not None and not self._is_from("sinabs"):
            raise EventsimError("`norm_input` is for `exporter='sinabs'`")
        most: Any = MOST_SPIKES_PER_STEP if self.spikes_per_step == math.inf else self.spikes_per_step
        if most is not None:
            most = checked_whole("`spikes_per_step`", most, most=MOST_SPIKES_PER_STEP)
        return given({"reset": self.reset, "spikes_per_step": most, "norm_input": self.norm_input})

    def _of_own_file(self, graph: Graph, notes: list[str]) -> tuple[Exporter, Clock]:
        if needless := [name for name in given(vars(self)) if name not in ("source_dt", "readout")]:
            raise EventsimError(f"eventsim wrote this graph, with all that it means; leave out `{needless[0]}`")
        clock = Clock(float(graph.metadata["source_dt"]), float(from_json(graph.metadata["eventsim"])["step"]))
        if self.source_dt is not None and not math.isclose(self.source_dt, clock.source_dt):
            notes.append(f"it records its step as {clock.source_dt:g} s, which is used in place of `source_dt`")
        if "read_as" in graph.metadata:  # an importer that subtracts gives the numbers a meaning of its own
            exporter = named(EXPORTERS, graph.metadata["read_as"], "importer")
            return exporter._replace(source_dt=clock.source_dt, reset="subtract", norm_input=False), clock
        return NIR._replace(source_dt=clock.source_dt), clock


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def named(table: Mapping[str, Any], name: Any, argument: str) -> Any:
    """A framework's entry, however its name is capitalised."""
    if str(name).lower() not in table:
        raise EventsimError(f"`{argument}` must be one of {', '.join(table)}, not {name!r}")
    return table[name.lower()]
