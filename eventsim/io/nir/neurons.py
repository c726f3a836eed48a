"""NIR's neurons as ours, and ours as NIR's.

Exporters step NIR's equations by forward Euler, with a spike as a pulse one step wide. A step then multiplies the
voltage by ``1 - step / tau``, and the neuron here is the continuous one that decays by the same factor in that time.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.timing import nearest_steps
from eventsim.io.nir.graph import Node, per_element
from eventsim.model.equations import Equations
from eventsim.model.neuron import LIF, PerNeuron, response
from eventsim.model.population import Population

NEURONS = ("LIF", "CubaLIF", "IF")

SINGLE_PRECISION = 1e-6
"""The relative error of a parameter that was computed in float32, as most exporters' are."""

_LEAST_DECAY = 1e-12  # stands for a neuron that forgets everything in one step


class Clock(NamedTuple):
    """The exporter's step, in the file's time unit and in ms."""

    source_dt: float
    ms: float


class Neurons(NamedTuple):
    """The population of a node, and for each neuron the factor that turns NIR's weights into ours."""

    population: Population
    gain: NDArray[np.float64]

    @property
    def has_current(self) -> bool:
        return bool(np.any(self.population.cell.tau_s))


def neurons_of(node: Node, shape: tuple[int, ...], clock: Clock) -> Neurons:
    def parameter(name: str, default: float | None = None, holder: Node = node) -> NDArray[np.float64]:
        values = per_element(holder[name] if default is None else holder.get(name, default), shape)
        if not np.isfinite(values).all():
            raise EventsimError(f"its {name} holds NaN or infinity")
        return values

    def share(name: str) -> NDArray[np.float64]:
        """The fraction that decays in one step."""
        if (tau := parameter(name)).min() < clock.source_dt * (1 - SINGLE_PRECISION):
            raise EventsimError(
                f"its {name} of {tau.min():g} is shorter than source_dt={clock.source_dt:g}; "
                "give the exporter's step in the file's own time unit"
            )
        return clock.source_dt / tau

    def time_constant(share: NDArray[np.float64]) -> NDArray[np.float64]:
        return -clock.ms / np.log1p(-np.minimum(share, 1 - _LEAST_DECAY))

    lowered, refractory = (
        parameter(name, 0.0, node.get("metadata", {})) for name in ("threshold_lowered_by", "refractory")
    )
    fields: dict[str, Any] = {"tau_m": np.inf, "tau_s": 0.0, "refractory": refractory}
    fields |= {"threshold": parameter("v_threshold") + lowered, "reset": parameter("v_reset", 0.0)}
    gain = parameter("r") * clock.source_dt
    if node["type"] != "IF":
        leak = share("tau" if node["type"] == "LIF" else "tau_mem")
        fields |= {"tau_m": time_constant(leak), "rest": parameter("v_leak")}
        gain = parameter("r") * leak
    if node["type"] == "CubaLIF":
        fade = share("tau_syn")
        fields["tau_s"] = np.where(fade < 1 - SINGLE_PRECISION, time_constant(fade), 0.0)
        gain = gain * parameter("w_in", 1.0) * fade
    cell = LIF(**{name: _shared(values) for name, values in fields.items()}, strict=not lowered.any())
    # Their response in the step of the input is our kernel one step after it.
    gain = gain / np.where(cell.tau_s > 0, cell.kernel(clock.ms), 1.0)
    return Neurons(Population(math.prod(shape), cell, shape=shape if len(shape) > 1 else None), gain)


def driven(node: Node, population: Population, increment: NDArray[np.float64], step: float) -> Population:
    """``population`` with the constant drive that adds ``increment`` to the voltage in each step."""
    cell = replace(population.cell, drive=_shared(increment / response(population.cell.leak_rate, 0.0, step)))
    v_init = _shared(node.get("metadata", {}).get("v_init", _after_first_step(cell, step)))
    return replace(population, cell=cell, v_init=None if np.all(v_init == cell.v_start) else v_init)


def node_of(population: Population, clock: Clock) -> tuple[Node, NDArray[np.float64]]:
    """The node of a population, with weights that stay as they are, and the bias that stands for its drive."""
    cell = population.cell
    if reason := _inexpressible(population, clock.ms):
        raise EventsimError(reason)

    def euler(tau: PerNeuron) -> NDArray[np.float64]:
        return -clock.source_dt / np.expm1(-clock.ms / np.asarray(tau))

    def each(values: ArrayLike) -> NDArray[np.float64]:
        return np.full(population.size, values, np.float64)

    origin = cell.rest if np.all(cell.leak_rate == 0) else 0.0  # an IF node has no rest, and starts from 0
    # NIR fires only above the threshold, so one that may be met is written a hair lower.
    lowered = 0.0 if cell.strict else 2 * (cell.threshold - Equations("", population, ()).firing_level)
    parameters: Node = {"v_threshold": cell.threshold - origin - lowered, "v_reset": np.asarray(cell.reset) - origin}
    if np.all(cell.leak_rate == 0):
        kind, parameters["r"] = "IF", 1 / clock.source_dt
    else:
        kind = "CubaLIF" if np.any(cell.tau_s) else "LIF"
        tau = parameters["tau_mem" if np.any(cell.tau_s) else "tau"] = euler(cell.tau_m)
        parameters |= {"r": tau / clock.source_dt, "v_leak": cell.rest}
    if kind == "CubaLIF":
        parameters |= {
            "tau_syn": euler(cell.tau_s),
            "w_in": cell.kernel(clock.ms) * euler(cell.tau_s) / clock.source_dt,
        }
    beside = {"threshold_lowered_by": lowered, "v_init": population.v_start - origin, "refractory": cell.refractory}
    metadata = {name: each(values) for name, values in beside.items()}
    node = {"type": kind, "metadata": metadata} | {name: each(values) for name, values in parameters.items()}
    return node, each(cell.drive * response(cell.leak_rate, 0.0, clock.ms))


def _inexpressible(population: Population, step: float) -> str | None:
    cell = population.cell
    leaks, has_current = cell.leak_rate > 0, np.asarray(cell.tau_s) > 0
    usual_starts = (cell.v_start, _after_first_step(cell, step))
    reasons = {
        f"NIR's neurons reset to a voltage, and have no reset={cell.reset_kind!r}": cell.reset_kind != "hold",
        "NIR's neurons have no refractory time": np.any(nearest_steps(cell.refractory, step)),
        "NIR has no starting voltage, v_init": not any(
            np.allclose(population.v_start, v, 1e-12, 0) for v in usual_starts
        ),
        "its neurons must all have a leak or none, and all have a synaptic current or none": any(
            each.any() != each.all() for each in (leaks, has_current)
        ),
        "NIR has no neuron with a synaptic current but no leak": has_current.any() and not leaks.any(),
        "NIR has no neuron with both a synaptic current and a drive": has_current.any() and np.any(cell.drive),
        f"its time constants are too short for a step of {step:g} ms": (
            np.maximum(cell.leak_rate, cell.current_rate).max() * step > 10
        ),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _after_first_step(cell: LIF, step: float) -> NDArray[np.float64]:
    """Where V must start here: an exporter's first step already leaks and drives, while ours only takes input."""
    leaked = cell.rest + (cell.v_start - cell.rest) * np.exp(-cell.leak_rate * step)
    return np.where(cell.tau_s > 0, cell.v_start, leaked + cell.drive * response(cell.leak_rate, 0.0, step))


def _shared(values: ArrayLike) -> PerNeuron:
    """One number if all neurons have the same, which is the backends' fast case."""
    flat = np.ravel(values).astype(np.float64)
    return float(flat[0]) if (flat == flat[0]).all() else flat
