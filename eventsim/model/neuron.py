"""The one neuron model, as plain data."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.immutable import ReadOnlyArrays
from eventsim._base.limits import TIME_CONSTANTS

PerNeuron: TypeAlias = float | NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class LIF(ReadOnlyArrays):
    """A leaky integrate-and-fire neuron. Any number may instead be an array with one value per neuron.

    Between spikes, with ``I`` the synaptic current::

        dV/dt = -(V - rest) / tau_m + I + drive        dI/dt = -I / tau_s

    An input of weight ``w`` raises ``I`` so that V peaks ``w`` higher, or with ``tau_s = 0`` makes V jump by ``w``.
    The neuron fires at the first time that ``V >= threshold``.

    Args:
        tau_m: membrane time constant in ms; ``inf`` for no leak.
        tau_s: synaptic time constant in ms.
        reset: ``"subtract"`` lowers V by ``threshold - rest``. A number sets V and holds it there while refractory.
            ``"shunt"`` allows one spike, after which inputs are ignored.
        refractory: ms after a spike in which there is no other.
        drive: a constant added to dV/dt, per ms.
        strict: fire only when ``V > threshold``, as NIR's neurons do.
    """

    tau_m: PerNeuron = 20.0
    tau_s: PerNeuron = 5.0
    rest: PerNeuron = 0.0
    threshold: PerNeuron = 1.0
    reset: Literal["subtract", "shunt"] | PerNeuron = "subtract"
    refractory: PerNeuron = 0.0
    drive: PerNeuron = 0.0
    strict: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.reset, str) and self.reset not in ("subtract", "shunt"):
            raise EventsimError(f"reset must be 'subtract', 'shunt' or a voltage, not {self.reset!r}")
        for name, value in self.numbers().items():
            object.__setattr__(self, name, per_neuron(name, value, allow_infinite=name == "tau_m"))
        if len({np.size(value) for value in self.numbers().values() if np.ndim(value)}) > 1:
            raise EventsimError("the arrays of a LIF must all have one value per neuron, but their lengths differ")
        if np.any(self.tau_m <= 0) or np.any(self.tau_s < 0) or np.any(self.refractory < 0):
            raise EventsimError("tau_m must be positive, and tau_s and refractory must not be negative")
        taus, (shortest, longest) = np.append(self.tau_m, self.tau_s), TIME_CONSTANTS
        if ((taus > 0) & (taus < shortest) | (taus > longest) & (taus < np.inf)).any():
            raise EventsimError(
                f"time constants must lie from {shortest:g} to {longest:g} ms; "
                "use tau_m=inf for no leak, and tau_s=0 for jumps"
            )
        if self.reset_kind == "hold" and np.any(np.greater_equal(self.reset, self.threshold)):
            raise EventsimError("a reset at or over threshold would fire for ever; lower the reset")
        if self.reset_kind == "subtract" and np.any(self.rest >= self.threshold):
            raise EventsimError("reset='subtract' needs rest below threshold; give a voltage as the reset instead")

    def numbers(self) -> dict[str, PerNeuron]:
        """The fields that are numbers or arrays."""
        left_out = {"strict"} | ({"reset"} if isinstance(self.reset, str) else set())
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in left_out}

    @property
    def reset_kind(self) -> str:
        """``"subtract"``, ``"shunt"``, or ``"hold"`` for a numeric reset."""
        return self.reset if isinstance(self.reset, str) else "hold"

    @property
    def v_start(self) -> PerNeuron:
        """Where V starts by default: at rest, or at the reset if the neuron would fire at rest."""
        if isinstance(self.reset, str):
            return self.rest
        return np.where(self.rest >= self.threshold, self.reset, self.rest)

    @cached_property
    def firing_level(self) -> NDArray[np.float64]:
        """The threshold, moved by a hair so that rounding cannot decide for a voltage that meets it exactly.

        Jumps meet it often, as when a weight of 1 relays a spike. A smooth crossing would be moved in time by the
        hair, so there it is finer.
        """
        only_jumps = (self.tau_s == 0) & (self.rest < self.threshold) & (self.drive == 0)
        hair = np.where(only_jumps, 2.0**-42, 2.0**-50) * np.abs(self.threshold - self.rest)
        return np.nextafter(self.threshold + hair, np.inf) if self.strict else self.threshold - hair

    @cached_property
    def leak_rate(self) -> NDArray[np.float64]:
        return 1.0 / np.asarray(self.tau_m)

    @cached_property
    def current_rate(self) -> NDArray[np.float64]:
        """``1 / tau_s``, or 0 for a neuron that has no current."""
        return 1.0 / np.where(self.tau_s > 0, self.tau_s, np.inf)

    @cached_property
    def peak_time(self) -> NDArray[np.float64]:
        """When the kernel peaks, in ms after the input."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = self.tau_s * self.leak_rate
            return np.where(self.tau_s > 0, self.tau_s * np.where(ratio == 1, 1.0, np.log(ratio) / (ratio - 1)), 0.0)

    @cached_property
    def current_gain(self) -> NDArray[np.float64]:
        """What an input of weight 1 adds to the current, which is the kernel's initial slope."""
        # At the peak the leak cancels the current: gain exp(-t/tau_s) = 1/tau_m, and so gain exp(-t/tau_m) = 1/tau_s.
        return self.current_rate * np.exp(self.leak_rate * np.where(self.leak_rate > 0, self.peak_time, 0.0))

    @cached_property
    def jump_gain(self) -> NDArray[np.float64]:
        """What an input of weight 1 adds to V at once."""
        return np.where(self.tau_s > 0, 0.0, 1.0)

    @property
    def response_time(self) -> float:
        """The ms after its last input within which the neuron still answers it.

        By then a current has fallen to exp(-10). A neuron that subtracts may also have spikes to catch up on, which
        its refractory time held back; what it had stored has then fallen to a twentieth.
        """
        backlog = 3 * np.minimum(self.tau_m, 10 * self.refractory) * (self.reset_kind == "subtract")
        return float(np.max(10 * self.tau_s + backlog))

    def current_response(self, elapsed: ArrayLike) -> NDArray[np.float64]:
        """What a current of 1 has added to V after ``elapsed`` ms, without loss of digits for close time constants."""
        slow, spread = np.minimum(self.leak_rate, self.current_rate), np.abs(self.current_rate - self.leak_rate)
        return np.exp(-slow * elapsed) * accumulated(spread, elapsed)

    def kernel(self, elapsed: ArrayLike) -> NDArray[np.float64]:
        """The voltage ``elapsed`` ms after one input of weight 1: 0 before it, and 1 at its peak."""
        after = np.maximum(elapsed, 0.0)
        value = self.current_gain * self.current_response(after) + self.jump_gain * np.exp(-self.leak_rate * after)
        return np.where(np.greater_equal(elapsed, 0), value, 0.0)

    def __str__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, str):
                return value
            return f"{value:g}" if np.ndim(value) == 0 else f"{value.min():g}..{value.max():g}"

        optional = [name for name in ("rest", "refractory", "drive") if np.any(getattr(self, name))]
        names = ["tau_m", "tau_s", "threshold", "reset", *optional]
        return ", ".join(f"{name}={shown(getattr(self, name))}" for name in names)


def accumulated(rate: ArrayLike, elapsed: ArrayLike) -> NDArray[np.float64]:
    """The integral of ``exp(-rate s)`` from 0 to ``elapsed``, also for a rate of 0."""
    rate = np.asarray(rate)
    return np.where(rate > 0, -np.expm1(-rate * elapsed) / np.where(rate > 0, rate, 1.0), elapsed)


def per_neuron(name: str, value: Any, allow_infinite: bool = False) -> PerNeuron:
    """``value`` as a float, or as a read-only array with one float per neuron."""
    array = np.array(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or not array.size:
        raise EventsimError(f"{name} must be a number or a flat array with one number per neuron")
    if (np.isnan(array) if allow_infinite else ~np.isfinite(array)).any():
        raise EventsimError(f"{name} must be finite, but holds NaN or infinity")
    array = array.astype(np.float64)
    array.flags.writeable = False
    return array if array.ndim else float(array)
