"""Our neurons as NIR's, in the forms that the most frameworks read rightly."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.timing import nearest_steps
from eventsim.io.nir.graph import Clock, Node
from eventsim.io.nir.neurons import after_first_step
from eventsim.model.declared import PerNeuron
from eventsim.model.linear import Linear
from eventsim.model.network import Network
from eventsim.model.population import MOST_SPIKES_PER_STEP, Population

_NEVER = 1e20  # as a threshold, or as the steps of a time constant; float32 still holds it

HINT = "; `retrain` with an `importer` makes a network that it can take"


class Importer(NamedTuple):
    """What a framework's reader needs of a graph. None of them reads a Delay, or a neuron that does not fire.

    Attributes:
        source_dt: the step that it assumes of every file, if it cannot be told another.
        unit_r: whether a LIF node must have `r = 1`, or must not; None if it may.
        reads_if: whether it reads an IF node as one.
        reads_reset: whether it reads `v_reset`.
        reads_pooling: whether it reads AvgPool2d.
        starts_at_reset: whether its voltages start at `v_reset`, and not at rest.
        subtracts: whether its neurons reset by subtraction and may fire several spikes in a step, whatever the graph
            says. Those that do so also take a time constant as that of an exponential, and not of Euler's step.
        has_current: whether each of its neurons has a synaptic current, or none has; None if it reads both.
    """

    source_dt: float | None = None
    unit_r: bool | None = None
    reads_if: bool = True
    reads_reset: bool = True
    reads_pooling: bool = True
    starts_at_reset: bool = False
    subtracts: bool = False
    has_current: bool | None = None


IMPORTERS = {
    "snntorch": Importer(1e-4, unit_r=False, reads_if=False, reads_reset=False),
    "spikingjelly": Importer(starts_at_reset=True),
    "norse": Importer(unit_r=True, reads_reset=False, reads_pooling=False),
    "sinabs": Importer(1.0, reads_if=False, reads_pooling=False, subtracts=True, has_current=False),
    "rockpool": Importer(reads_if=False, reads_pooling=False, subtracts=True, has_current=True),
}


def readable_by(importer: Importer, network: Network) -> Network:
    """The nearest network that it takes, as it runs there: with its reset, one current at most, and no delays."""
    populations = {}
    for name, population in network.populations.items():
        cell, own = population.cell, {c.tau_s for c in network.incoming(name)} - {None}
        tau_s = own.pop() if len(own) == 1 else cell.tau_s
        if importer.has_current is not None and importer.has_current != np.all(tau_s):
            tau_s = np.minimum(cell.tau_m / 4, 5.0) if importer.has_current else 0.0
        changes: dict[str, Any] = {"tau_s": tau_s, "drive": 0.0 if np.any(tau_s) else cell.drive}
        if cell.fires:
            changes |= {"reset": "subtract" if importer.subtracts else cell.rest, "refractory": 0.0, "adaptation": ()}
        most = MOST_SPIKES_PER_STEP if importer.subtracts else 1
        populations[name] = replace(
            population, cell=replace(cell, **changes), v_init=None, spikes_per_step=most, current_leads=True
        )
    connections = [replace(c, delay=0.0, tau_s=None) for c in network.connections]
    return network.replace(populations=populations, connections=connections)


class Neuron(NamedTuple):
    """A population as a node.

    Attributes:
        input_for_jump: for each neuron, the input that adds 1 to its voltage.
        own_current: the term of the population's equations that the node itself has, if any. Each other current is an
            LI node in front of it.
    """

    node: Node
    input_for_jump: NDArray[np.float64]
    own_current: Any


def neuron_of(linear: Linear, clock: Clock, importer: Importer | None, shape: tuple[int, ...]) -> Neuron:
    population, cell, dt = linear.population, linear.cell, clock.source_dt
    if reason := _inexpressible(population, clock.ms, importer or Importer()):
        raise EventsimError(reason)

    def each(values: ArrayLike) -> NDArray[np.float64]:
        return np.full(population.size, values, np.float64).reshape(shape)

    needs, leaks, fires = importer or Importer(), np.all(cell.leak_rate > 0), cell.reset_kind != "none"
    terms = list(dict.fromkeys(term for _, term in linear.inputs))
    is_cuba = len(terms) == 1 and terms[0] in linear.terms and leaks and not np.any(cell.drive)
    # Importers take a rest of 0. A neuron that fires at rest keeps its own, since it starts from its reset.
    origin = cell.rest if np.all(cell.rest < cell.threshold) or not leaks else 0.0
    tau = euler_time(cell.leak_rate, clock) if leaks else np.array(_NEVER * dt)
    beside = {"origin": origin, "v_init": population.v_start - origin}
    input_for_jump: Any = 1.0
    if needs.has_current not in (None, is_cuba):
        raise EventsimError(
            f"this `importer` reads only neurons with {'one' if needs.has_current else 'no'} current{HINT}"
        )
    if needs.subtracts:
        tau = dt / np.maximum(clock.ms * cell.leak_rate, 1 / _NEVER)
        kind, parameters = "LI", {"tau": tau, "r": 1.0}
        if is_cuba:  # Rockpool finds its step from r, and lets a current decay once before it acts
            steps = clock.ms * _rate_of_all(linear, terms[0])
            kind, parameters = "CubaLI", {"tau_mem": tau, "tau_syn": dt / steps, "r": tau / dt - 1}
            input_for_jump = np.exp(steps)
    elif is_cuba:
        tau_syn = euler_time(_rate_of_all(linear, terms[0]), clock)
        kind, parameters = "CubaLI", {"tau_mem": tau, "tau_syn": tau_syn, "r": tau / dt, "w_in": tau_syn / dt}
    elif leaks or not needs.reads_if:
        # With r = 1, snnTorch reads a layer rightly only if its neurons share one tau. Norse ignores any other r.
        unit_r = np.ptp(tau) == 0 if needs.unit_r is None else needs.unit_r
        input_for_jump = tau / dt if unit_r else 1.0
        kind, parameters = "LI", {"tau": tau, "r": 1.0 if unit_r else tau / dt}
    else:
        kind, parameters = "I", {"r": 1 / dt}
    if kind != "I":
        parameters["v_leak"] = cell.rest - origin
    if fires:
        # NIR fires only above the threshold, so one that may be met is written a hair lower.
        lowered = 0.0 if cell.strict or needs.subtracts else 2 * (cell.threshold - linear.firing_levels[0])
        reset = 0.0 if needs.subtracts else cell.reset - origin
        parameters |= {"v_threshold": cell.threshold - origin - lowered, "v_reset": reset}
        beside |= {"threshold_lowered_by": lowered, "refractory": cell.refractory}
        if not needs.reads_reset and np.any(parameters["v_reset"]):
            raise EventsimError("this `importer` resets to the rest, whatever the graph says")
    elif importer is not None:
        parameters |= {"v_threshold": _NEVER, "v_reset": 0.0}
        beside["never_fires"] = 1.0
    node = {name: each(values) for name, values in parameters.items()}
    metadata = {name: each(values) for name, values in beside.items()}
    kind += "F" * ("v_threshold" in node)
    return Neuron(
        {"type": kind, "metadata": metadata} | node, each(input_for_jump).ravel(), terms[0] if is_cuba else None
    )


def current_node(linear: Linear, term: Any, clock: Clock) -> Node:
    """An LI node whose value is a synaptic current: each step adds its input to it."""
    if np.ptp(rate := _rate_of_all(linear, term)):
        raise EventsimError("a current beside a drive, another current or no leak needs one tau_s for all its neurons")
    tau = np.full(linear.population.size, euler_time(rate, clock))
    return {"type": "LI", "tau": tau, "r": tau / clock.source_dt, "v_leak": np.zeros_like(tau)}


def euler_time(rate: PerNeuron, clock: Clock) -> NDArray[np.float64]:
    """The time constant, in the file's unit, with which a step of forward Euler decays as this rate does."""
    if np.max(rate) * clock.ms > 10:
        raise EventsimError(f"its time constants are too short for a `step` of {clock.ms:g} ms")
    return -clock.source_dt / np.expm1(-clock.ms * np.asarray(rate))


def _rate_of_all(linear: Linear, term: Any) -> PerNeuron:
    if np.any(linear.terms[term].jump):
        raise EventsimError("its neurons must all have a synaptic current or none")
    return linear.terms[term].rate


def _inexpressible(population: Population, step: float, importer: Importer) -> str | None:
    cell = population.cell
    start = cell.reset if importer.starts_at_reset and cell.reset_kind == "hold" else cell.v_start
    leaks, usual_starts = cell.leak_rate > 0, (start, after_first_step(cell, step, start))
    resets = "by subtraction" if importer.subtracts else "to a voltage"
    starts = ", and this `importer` starts at the reset" * importer.starts_at_reset
    reasons = {
        f"NIR has no reset {cell.reset_kind!r} here, only a reset {resets}{HINT}": cell.reset_kind
        not in ("subtract" if importer.subtracts else "hold", "none"),
        f"NIR's neurons have no refractory time{HINT}": np.any(nearest_steps(cell.refractory, step)),
        "NIR's neurons have no adaptation": cell.adaptation,
        "NIR has no Poisson background": population.backgrounds,
        "NIR has no stimulus": population.stimuli,
        "NIR's neurons have no spikes_per_step above 1": population.spikes_per_step > 1 and not importer.subtracts,
        f"NIR has no starting voltage, v_init{starts}": not any(
            np.allclose(population.v_start, v, 1e-12, 0) for v in usual_starts
        ),
        "its neurons must all have a leak or none": leaks.any() != leaks.all(),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
